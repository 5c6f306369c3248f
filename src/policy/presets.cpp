#include "policy/presets.hpp"

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"

namespace ironctl {
namespace {

struct HostPreset {
  std::string_view name;
  std::string_view hosts;
};

// No general file host is here, such as a cloud's object store, because anybody can receive uploads there.
constexpr std::array kHostPresets{
    HostPreset{"apk", "dl-cdn.alpinelinux.org"},
    HostPreset{"apt",
               "deb.debian.org security.debian.org archive.ubuntu.com *.archive.ubuntu.com "
               "security.ubuntu.com ports.ubuntu.com"},
    HostPreset{"crates", "crates.io index.crates.io static.crates.io static.rust-lang.org"},
    HostPreset{"github",
               "github.com api.github.com codeload.github.com uploads.github.com ssh.github.com "
               "*.githubusercontent.com"},
    HostPreset{"gitlab", "gitlab.com"},
    HostPreset{"go", "proxy.golang.org sum.golang.org"},
    HostPreset{"gradle", "services.gradle.org plugins.gradle.org plugins-artifacts.gradle.org"},
    HostPreset{"maven", "repo.maven.apache.org repo1.maven.org"},
    HostPreset{"npm", "registry.npmjs.org registry.yarnpkg.com repo.yarnpkg.com nodejs.org"},
    HostPreset{"nuget", "api.nuget.org globalcdn.nuget.org"},
    HostPreset{"pypi", "pypi.org files.pythonhosted.org"},
    HostPreset{"rubygems", "rubygems.org index.rubygems.org"},
};

}  // namespace

std::vector<HostRule> preset_hosts(const std::string& name) {
  std::vector<std::string> names;
  for (const HostPreset& preset : kHostPresets) {
    names.emplace_back(preset.name);
    if (preset.name != name) continue;
    std::vector<HostRule> hosts;
    for (const std::string& host : split(preset.hosts, ' ')) hosts.push_back(HostRule::parse(host));
    return hosts;
  }
  throw Error(fmt::format("there is no preset {}, only: {}.{}", quote(name), join(names, ", "),
                          suggestion(name, names)));
}

}  // namespace ironctl
