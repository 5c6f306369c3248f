"""The user's own toolchains, the packages' settings and git's settings work in the agent profile."""

import os
import shutil
from pathlib import Path

import pytest

from driver import AGENT

SECRET = "the-users-own-token"


def install(dev, name, says=None):
    """Returns its directory."""
    return dev.write(f"home/{name}", f"#!/bin/sh\necho {says or Path(name).name}\n", 0o755).parent


def path_with(*directories):
    return {"PATH": ":".join(map(str, [*directories, "/usr/bin", "/bin"]))}


def notes(result):
    return " ".join(result.get("notes", []))


def test_toolchains_run_in_the_order_of_path_and_cannot_be_changed(dev):
    node = install(dev, ".nvm/versions/node/v99/bin/node", "from-nvm")
    install(dev, ".rustup/toolchains/stable/bin/rustc")
    cargo = dev.write("home/.cargo/bin/cargo", "#!/bin/sh\n$RUSTUP_HOME/toolchains/stable/bin/rustc\n", 0o755).parent
    # As uv leaves them: each reached by a symlink.
    python = install(dev, ".local/share/uv/python/3.99.1/bin/python3", "from-uv")
    (python.parents[1] / "3.99").symlink_to("3.99.1")
    venv = dev.mkdir("home/project/.venv/bin")
    (venv / "python").symlink_to(python.parents[1] / "3.99/bin/python3")
    (dev.mkdir("home/.local/bin") / "zig").symlink_to(install(dev, "zig/bin/zig") / "zig")
    (dev.mkdir("shells") / "1").symlink_to(install(dev, ".fnm/node-versions/v1/installation/bin/yarn").parent)
    env = path_with(venv, node, cargo, dev.user_home / ".local/bin", dev.folder / "shells/1/bin")
    script = f"node; cargo; python; zig; yarn; echo $VIRTUAL_ENV; echo x 2>/dev/null >{node}/node || echo refused"
    assert dev.sh(script, *AGENT, env=env | {"VIRTUAL_ENV": str(venv.parent)}).split() == [
        "from-nvm", "rustc", "from-uv", "zig", "yarn", str(venv.parent), "refused"]
    assert str(cargo) in dev.ok("policy", "show", *AGENT, env=env)


def test_tools_outside_any_bin_work_or_get_a_note(one_dev):
    home = one_dev.user_home
    install(one_dev, "sdk/tool-1.2/go", "my-go")
    (home / "sdk/current").symlink_to("tool-1.2")
    zig = one_dev.write("home/apps/zig/zig", '#!/bin/sh\ncat $(dirname $(readlink -f $0))/lib/std\n', 0o755)
    one_dev.write("home/apps/zig/lib/std", "std\n")
    (one_dev.mkdir("home/.local/bin") / "zig").symlink_to(zig)
    (one_dev.mkdir("other-project") / "planted").symlink_to(install(one_dev, "private/make"))
    env = path_with(home / "sdk/current", install(one_dev, ".dotnet/dotnet"), home / ".local/bin",
                    one_dev.folder / "other-project/planted")
    assert one_dev.sh("go; dotnet; zig", *AGENT, env=env).split() == ["my-go", "dotnet", "std"]
    assert "planted is on your PATH, but this sandbox is not shown it" in notes(one_dev.result("make -v", *AGENT, env=env))


def test_credentials_stay_out(dev):
    node, cargo = install(dev, ".nvm/versions/node/v99/bin/node"), install(dev, ".cargo/bin/cargo")
    files = [".cargo/credentials.toml", ".npmrc", ".m2/settings.xml", ".nvm/versions/node/v99/etc/npmrc", ".ssh/id",
             "miniconda3/.condarc", ".sdkman/candidates/maven/3/conf/settings.xml", ".local/share/keyrings/login",
             "ops/id_rsa", "ops/.env.production", "ops/config/.env", "tool/lib/.env", "miniconda3/envs/e/conda-meta/state",
             ".pyenv/versions/3/envs/a/pip.conf", ".local/share/pnpm/global/5/.npmrc"]
    paths = [dev.write(f"home/{name}", f"<password>{SECRET}\n") for name in files]
    (dev.project / "bin").symlink_to(dev.user_home / ".ssh")
    env = path_with(node, cargo, cargo.parent, dev.user_home, dev.user_home / ".local", dev.project / "bin",
                    install(dev, "ops/deploy"), install(dev, "tool/bin/tool"))
    script = f"node; cat {' '.join(map(str, paths))} 2>/dev/null; :"
    assert dev.sh(script, *AGENT, env=env) == "node\n"
    unprotected = dev.sh(script, *AGENT, "--toolchains", "false", "--mount", dev.user_home, env=env)
    assert unprotected.count(SECRET) == len(files)


def test_a_program_that_only_the_host_has_gets_a_note_whose_cure_works(one_dev):
    env = path_with(install(one_dev, ".cargo/bin/mytool"))
    off = (*AGENT, "--toolchains", "false")
    cure = notes(one_dev.result("mytool", *off, env=env)).split()[-2:]
    assert cure[0] == "--mount" and one_dev.sh("mytool", *off, *cure, env=env) == "mytool\n"
    assert notes(one_dev.result("nosuchtool", *off, env=env)) == ""


@pytest.mark.parametrize("name, is_active", [(".venv", False), ("any-name", True)])
def test_a_venv_whose_interpreter_is_not_shown_gets_a_note(one_dev, name, is_active):
    (one_dev.mkdir(f"home/project/{name}/bin") / "python").symlink_to(install(one_dev, "own/bin/python3") / "python3")
    result = one_dev.result(f"{name}/bin/python", *AGENT, env={"VIRTUAL_ENV": str(one_dev.project / name)} if is_active else {})
    assert result["exit_code"] == 127 and "own/bin/python3" in notes(result)


def test_callers_with_other_paths_share_a_sandbox_and_each_gets_its_own_tools(one_dev):
    for version in "12":
        node = install(one_dev, f".nvm/versions/node/v{version}/bin/node", version)
        script = "echo x >>/tmp/calls; node; wc -l </tmp/calls"
        assert one_dev.sh(script, *AGENT, "--shared", env=path_with(node)).split() == [version, version]
    late = one_dev.result("late", *AGENT, "--shared", env=path_with(install(one_dev, "late/bin/late")))
    assert "was not when this sandbox started" in notes(late)


def test_toolchains_work_under_run(one_dev):
    env = path_with(install(one_dev, ".nvm/versions/node/v1/bin/node"), install(one_dev, ".cargo/bin/cargo"))
    assert one_dev.ok("run", "--discard", "--", "sh", "-c", "node; cargo", env=env).split() == ["node", "cargo"]


def test_pnpms_store_has_the_hosts_path_and_lasts_and_is_not_the_hosts(one_dev):
    store = one_dev.write("home/.local/share/pnpm/store/v10/private", SECRET).parents[1]
    assert one_dev.sh("cd $npm_config_store_dir; pwd; ls; echo kept >new", *AGENT) == f"{store}\n"
    assert one_dev.sh(f"cat {store}/new", *AGENT) == "kept\n" and not (store / "new").exists()


def test_the_host_image_has_the_settings_that_packages_ship_and_no_edited_one(one_dev):
    assert one_dev.sh("cat /etc/debian_version", *AGENT) == Path("/etc/debian_version").read_text()
    if shutil.which("mvn", path="/usr/bin"):
        assert "Apache Maven" in one_dev.sh("mvn -B -v", *AGENT)
    if os.geteuid() == 0:
        edit = f"mount --bind {one_dev.write('edited', SECRET)} /etc/debian_version; exec \"$@\""
        one_dev.prefix = ["unshare", "-m", "sh", "-ec", edit, "sh", *one_dev.prefix]
        fresh = {"IRONCTL_HOME": str(one_dev.folder / "other")}
        assert one_dev.shell("cat /etc/debian_version") == SECRET
        assert one_dev.sh("cat /etc/debian_version 2>/dev/null; :", *AGENT, env=fresh) == ""


def repository(dev, settings):
    dev.write("home/.gitconfig", "[user]\nname = A\nemail = a@example.com\n" + settings)
    dev.put("file", "text\n")
    dev.shell("git init -q")


def test_gits_settings_carry_over_without_credentials(dev):
    repository(dev, f"""[alias]\nsave = !git add . && git commit -qm \\"a b\\"\n[filter "up"]\nclean = tr a-z A-Z
[http]\nextraHeader = X: {SECRET}\n[url "https://{SECRET}@a.test/"]\ninsteadOf = https://a.test/\n[hub]\nkey = {SECRET}
[remote "origin"]\nproxy = bob:hunter2@proxy.test\n[alias]\nask = !curl -H X:hunter2 a.test\nsecrets = version\n""")
    dev.write("home/.config/git/attributes", "file filter=up\n")
    assert SECRET in dev.shell("git config --list")
    inside = dev.sh("git save; git config --list; git ask 2>&1; git secrets", *AGENT)
    assert SECRET not in inside and "hunter2" not in inside
    assert "may hold a credential" in inside.splitlines()[-2] and inside.splitlines()[-1].startswith("git version")
    assert dev.shell("git show HEAD:file; git log --format=%s") == "TEXT\na b\n"


def test_a_filter_that_is_missing_refuses_the_file(one_dev):
    repository(one_dev, '[filter "vault"]\nclean = no-such-program\n')
    one_dev.put(".gitattributes", "file filter=vault\n")
    assert "vault" in one_dev.result("git add file", *AGENT)["stderr"]
    assert one_dev.shell("git ls-files") == ""


def test_signing_and_hooks_that_cannot_hold_get_a_note(one_dev):
    repository(one_dev, f"[commit]\ngpgSign = true\n[core]\nhooksPath = {one_dev.mkdir('home/hooks')}\n[alias]\nci = commit\n")
    result = one_dev.result("git add . && git ci -qm one", *AGENT)
    assert result["exit_code"] == 0 and "nothing is signed" in notes(result) and "hooks do not run" in notes(result)
    assert notes(one_dev.result("git status", *AGENT)) == ""


@pytest.mark.parametrize("mode", ["rw", "ro"])
def test_in_a_subfolder_the_note_says_how_git_works(one_dev, mode):
    repository(one_dev, "")
    below, flags = one_dev.mkdir("home/project/web"), (*AGENT, "--workspace-mode", mode)
    assert f"--workspace {one_dev.project}" in notes(one_dev.result("git status", *flags, cwd=below))
    assert one_dev.sh("git rev-parse --show-prefix", *flags, "--workspace", one_dev.project, cwd=below) == "web/\n"
