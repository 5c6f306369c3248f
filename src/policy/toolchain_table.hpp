#pragma once

#include <array>
#include <string_view>

// All that ironctl knows of particular toolchains. Lists are separated by spaces.
namespace ironctl {

struct Toolchain {
  std::string_view name;
  // Names its root. It is set in the sandbox, whose HOME is another, unless the row is not `exported`.
  std::string_view variable;
  // Where the root is otherwise. "~" is the home, and "+" is XDG_DATA_HOME.
  std::string_view roots;
  // What is shown of the root; "." for all of it. A root that holds a login is never shown whole.
  std::string_view parts = ".";
  // Globs for the installations within it, each of which may have its own kCredentialFiles.
  std::string_view prefixes;
  bool exported = true;
};

inline constexpr std::array kToolchains{
    Toolchain{"nvm", "NVM_DIR", "~/.nvm ~/.config/nvm", ".", "versions/*/*"},
    Toolchain{"fnm", "FNM_DIR", "+/fnm ~/.fnm", ".", "node-versions/*/installation"},
    Toolchain{"volta", "VOLTA_HOME", "~/.volta", ".", "tools/image/node/*"},
    Toolchain{"nodenv", "NODENV_ROOT", "~/.nodenv", ".", "versions/*"},
    Toolchain{"pnpm", "PNPM_HOME", "+/pnpm", ".", "global/*"},
    Toolchain{"bun", "BUN_INSTALL", "~/.bun", "bin install/global", "install/global", false},
    Toolchain{"deno", "DENO_INSTALL", "~/.deno", "bin", "", false},
    Toolchain{"pyenv", "PYENV_ROOT", "~/.pyenv", ".", "versions/* versions/*/envs/*"},
    Toolchain{"uv", "UV_PYTHON_INSTALL_DIR", "+/uv/python", ".", "*"},
    Toolchain{"uv", "UV_TOOL_DIR", "+/uv/tools", ".", "*", false},
    Toolchain{"pipx", "PIPX_HOME", "+/pipx ~/.local/pipx", "venvs shared", "venvs/*", false},
    Toolchain{"pip", "PYTHONUSERBASE", "~/.local", "lib"},
    Toolchain{"conda", "MAMBA_ROOT_PREFIX",
              "~/miniconda3 ~/anaconda3 ~/miniforge3 ~/mambaforge ~/micromamba +/mamba", ".", "envs/*",
              false},
    Toolchain{"conda", "CONDA_ENVS_PATH", "~/.conda/envs", ".", "*", false},
    Toolchain{"rustup", "RUSTUP_HOME", "~/.rustup"},
    Toolchain{"cargo", "CARGO_HOME", "~/.cargo", "bin", "", false},
    Toolchain{"Go", "GOPATH", "~/go", "bin", "", false},
    Toolchain{"SDKMAN", "SDKMAN_DIR", "~/.sdkman", "candidates", "candidates/*/*", false},
    Toolchain{"rbenv", "RBENV_ROOT", "~/.rbenv"},
    Toolchain{"mise", "MISE_DATA_DIR", "+/mise", ".", "installs/*/*"},
    Toolchain{"asdf", "ASDF_DATA_DIR", "~/.asdf", ".", "installs/*/*"},
    Toolchain{"asdf", "", "~", ".tool-versions"},
    // Not etc and var, where its services keep their keys and data.
    Toolchain{"Homebrew", "HOMEBREW_PREFIX", "/home/linuxbrew/.linuxbrew ~/.linuxbrew",
              "bin sbin lib include share opt Cellar etc/ca-certificates"},
    Toolchain{"Nix", "", "/nix", "store"},
    Toolchain{"Guix", "", "/gnu", "store"},
};

// Where an installation may keep a login. They look empty.
constexpr std::string_view kCredentialFiles =
    ".npmrc etc/npmrc .condarc condarc condarc.d conda-meta/state pkgs/urls pkgs/urls.txt pip.conf .pypirc "
    ".netrc .env .env.* credentials credentials.toml .credentials.json .git/config .git-credentials id_rsa "
    "id_ecdsa id_ed25519";
// Maven does not start with an empty one, so this is hidden only if it has a password.
constexpr std::string_view kMavenSettings = "conf/settings.xml";

// Of an installation that is in no row, but whose bin is on PATH: what is shown of it, and the files that
// mark one which holds nothing else, and is shown whole.
constexpr std::string_view kPrefixParts = "lib lib64 libexec include share pyvenv.cfg";
constexpr std::string_view kPrefixMarks = "conda-meta lib/jvm.cfg pkg/tool bin/m2.conf";

// Each names an installation, and is passed on if that is in sight.
constexpr std::string_view kPrefixVariables = "VIRTUAL_ENV CONDA_PREFIX JAVA_HOME GOROOT MAVEN_HOME";
// Each chooses among installed versions, and is passed on.
constexpr std::string_view kVersionVariables =
    "PYENV_VERSION NODENV_VERSION RBENV_VERSION RUSTUP_TOOLCHAIN GOTOOLCHAIN CONDA_DEFAULT_ENV";

}  // namespace ironctl
