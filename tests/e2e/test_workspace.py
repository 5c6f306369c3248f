"""The workspace, mounts and hidden paths."""

import os
import platform
import socket
import time

import pytest

from driver import AGENT, RW
from harness.images import busybox, file, layout
from harness.processes import descendants, eventually, is_running


def wait_until_warm(server):
    assert eventually(lambda: len(descendants(server.process.pid)) > 4)


def test_the_guest_works_as_the_owner_in_the_callers_folder(dev):
    dev.put("sub/private", "mine\n", 0o600)
    dev.project.chmod(0o700)
    dev.sh("true")
    store = dev.stored()
    result = dev.result("pwd; id -u; cat private; mkdir d; echo x >d/new", "--workspace", "..", "--workspace-mode", "rw",
                        cwd=dev.project / "sub")
    assert result["stdout"] == f"{dev.project}/sub\n65532\nmine\n" and "caps=none" in result["containment"]
    assert {(path.stat().st_uid, path.stat().st_gid) for path in dev.project.rglob("*")} == {
        (dev.project.stat().st_uid, dev.project.stat().st_gid)}
    assert sorted(path.name for path in dev.project.rglob("*")) == ["d", "new", "private", "sub"]
    assert dev.sh("pwd; ls ..", "--workspace", dev.project, cwd="/") == f"{dev.project}\nproject\n"
    assert dev.stored() == store and not any(dev.home.glob("store/rootfs/*/tmp/*"))


def test_root_writes_as_the_workspaces_owner(make_ironctl):
    root = make_ironctl("root").with_project()
    os.chown(root.project, 4321, 4322)
    root.sh("touch new", *RW)
    assert ((root.project / "new").stat().st_uid, (root.project / "new").stat().st_gid) == (4321, 4322)


def test_the_old_runsc_has_workspaces_too(make_ironctl):
    old = make_ironctl("user", "2022").with_project()
    old.sh("echo x >new", *RW)
    assert (old.project / "new").stat().st_uid == old.uid


def test_it_is_read_only_unless_asked(dev):
    assert "Read-only" in dev.result("touch new", "--workspace", ".")["stderr"]


@pytest.mark.parametrize("flags", ["--workspace .", "--workspace . --user 0", "--mount /:/host --mount .",
                                   "--workspace . --mount out:/out:rw", " ".join([*RW, "--mount .:/host"])])
def test_a_refused_write_truncates_nothing(dev, flags):
    """gVisor truncates before it checks that the mount is read-only."""
    dev.add_image("app", layout([busybox(file("usr/kept", b"safe"))]))
    dev.mkdir("home/project/out")
    hook = dev.put(".husky/hook", "safe")
    targets = f"{hook} /host{hook} /host/.husky/hook /usr/kept /dev/.ironctl-init"
    dev.sh(f"for path in {targets}; do (: >$path) 2>/dev/null; done; test ! -d /out || touch /out/new",
           "--image", "app", *flags.split())
    assert hook.read_text() == dev.sh("cat /usr/kept", "--image", "app") == "safe"


def test_without_subordinate_ids_the_cure_is_given(ctl):
    if not ctl.prefix:
        pytest.skip("only root can test as a user who has none")
    project = ctl.mkdir("project")
    message = ctl.refusal("exec", *RW, "-c", "touch new", cwd=project)
    assert "usermod --add-subuids" in message and "--user 0" in message
    assert "uid=0, caps=none" in ctl.result("touch new", *RW, "--user", "0", cwd=project)["containment"]
    assert (project / "new").stat().st_uid == ctl.uid and ctl.sh("ls", "--workspace", project) == "new\n"


def test_a_killed_owner_takes_a_remapped_sandbox_along(dev):
    process = dev.begin("echo ready; sleep 1000", *RW)
    processes = descendants(process.pid)
    process.kill()
    process.wait()
    assert eventually(lambda: not any(map(is_running, processes)))
    dev.ok("version")
    assert dev.sandboxes() == []


def test_a_warm_sandbox_sees_the_latest_edit(dev):
    server = dev.serve(*RW)
    for text in ("one", "second", "3"):
        wait_until_warm(server)
        dev.put("draft", text).rename(dev.project / "file")
        assert server.run("cat file")["stdout"] == text


def test_mounts(one_dev):
    one_dev.write("data/file", "data\n")
    flags = ["--mount", "../../data:/usr/share/data", "--mount", f"{one_dev.mkdir('out')}:/var/out:rw",
             "--mount", "../../data/file"]
    script = f"cat /usr/share/data/file {one_dev.folder}/data/file >/var/out/copy; touch /usr/share/data/new"
    assert "Read-only" in one_dev.result(script, *flags)["stderr"]
    assert (one_dev.folder / "out/copy").read_text() == "data\ndata\n"


@pytest.mark.parametrize("source", ["data", "../shortcut"])
def test_a_command_cannot_redirect_a_mount(one_dev, source):
    one_dev.put("data/file")
    one_dev.write("home/.ssh/key", "secret")
    (one_dev.project.parent / "shortcut").symlink_to(one_dev.project / "data")
    flags = [*RW, "--mount", f"{source}:/data"]
    assert one_dev.result("rm -rf data; ln -sT ../.ssh data", *flags)["exit_code"] != 0
    one_dev.sh("rm -rf data; ln -s ../.ssh data", *RW)
    assert "is a symlink that sandboxed commands could have made" in one_dev.refusal("exec", *flags, "-c", "cat /data/key")


def test_denied_paths_are_hidden_by_every_name(dev):
    for name in (".env", "a/b/c.pem", "secrets/key", "real/token", "shown"):
        dev.put(name, f"<{name}>")
    (dev.project / "alias").symlink_to(".env")
    (dev.project / "link").symlink_to("real")
    script = "cat .env alias a/b/c.pem secrets/* link/token real/token /again/.env shown 2>/dev/null; :"
    flags = [*RW, "--mount", ".:/again"]
    assert dev.sh(script, *flags).count("<") == 8
    flags += [word for glob in (".env", "**/*.pem", "secrets/**", "link/token") for word in ("--deny-path", glob)]
    assert dev.sh(script, *flags) == "<shown>"
    dev.result("mv a moved; mv a/b a/moved; mv secrets open; ln .env hard; rm link; echo x >.env", *flags)
    assert dev.sh("grep -r '<' . | cut -d: -f2", *flags) == "<shown>\n"
    assert (dev.project / ".env").read_text() == "<.env>"


@pytest.mark.parametrize("existed", [True, False], ids=["replaced", "created"])
@pytest.mark.parametrize("glob, name", [(".env", ".env"), ("**/*.pem", "new/deep/key.pem")])
def test_a_secret_that_comes_later_is_not_shown(dev, existed, glob, name):
    def plant():
        dev.mkdir((dev.project / name).parent)
        dev.write("draft", "SECRET").rename(dev.project / name)

    def reset():
        (dev.project / name).unlink(missing_ok=True)
        if existed:
            dev.put(name, "old")

    reset()
    server = dev.serve(*RW, "--deny-path", glob)
    wait_until_warm(server)
    plant()
    result = server.run(f"cat {name}")
    assert (result["exit_code"], result["stdout"]) == (0, "")
    server.input.close()
    server.process.wait()

    reset()
    loop = f"echo ready; until read -r line 2>/dev/null <{name} || [ -n \"$line\" ]; do :; done; echo $line"
    process = dev.begin(loop, *RW, "--deny-path", glob)
    plant()
    out, err = process.communicate()
    assert (process.returncode, out) == (137, b"") and b"so the sandbox was ended" in err

    (dev.project / name).unlink()
    unguarded = dev.begin(loop, *RW)
    plant()
    assert unguarded.communicate()[0] == b"SECRET\n"


@pytest.mark.parametrize("before, change", [
    ("mkdir c; touch c/s", "mkdir new; echo SECRET >new/s; mv c old; mv new c"),
    ("mkdir c; ln -s ../later c/s", "echo SECRET >later"),
    ("mkdir c; touch dev; echo SECRET >prod; ln -s dev now; ln -s ../now c/s", "ln -sfn prod now"),
], ids=["its folder is replaced", "its target appears", "a link on the way changes"])
def test_a_secret_that_comes_by_a_detour_is_not_shown(one_dev, before, change):
    one_dev.shell(before)
    process = one_dev.begin("echo ready; read go; cat c/s", "--workspace", ".", "--deny-path", "c/s")
    one_dev.shell(change)
    assert process.communicate(b"\n")[0] == b"" and process.returncode in (0, 137)


def test_a_glob_reaches_into_a_mount_in_the_workspace(one_dev):
    one_dev.mkdir("home/project/data")
    one_dev.write("ext/deep/k.pem", "SECRET")
    flags = ["--workspace", ".", "--mount", f"../../ext:{one_dev.project}/data"]
    assert one_dev.sh("cat data/deep/k.pem", *flags) == "SECRET"
    assert one_dev.sh("cat data/deep/k.pem", *flags, "--deny-path", "**/*.pem") == ""


def test_a_path_that_goes_during_a_boot_is_not_made_again(one_dev):
    server = one_dev.serve(*RW, "--deny-path", ".env")
    for step in range(12):
        one_dev.put(".env")
        time.sleep(0.03 * step)
        (one_dev.project / ".env").unlink()
        assert server.run("ls -A")["exit_code"] == 0
        assert eventually(lambda: not any(one_dev.project.iterdir()))


@pytest.mark.parametrize("flags", [["--deny-path", "in/data"], ["--mount", "../../ext:{}/in/data"]], ids=["a mask", "a mount"])
def test_a_mount_point_that_goes_as_runsc_starts_is_not_made_again(one_dev, flags):
    place = one_dev.mkdir("home/project/in/data")
    one_dev.mkdir("ext")
    one_dev.put("kept")
    racing = one_dev.faulty_runsc(f"os.removedirs('{place}')")
    assert one_dev.sh("ls", *RW, flags[0], flags[1].format(one_dev.project), "--runsc", racing) == "kept\n"
    assert os.listdir(one_dev.project) == ["kept"]


def test_ironctls_own_folders_are_never_shown(one_dev):
    one_dev.write("ironctl/policy.json", "{}")
    assert one_dev.sh("ls -A /host/ironctl; ls /host/home", "--mount", f"{one_dev.folder}:/host:rw") == "project\n"
    assert "ironctl's own" in one_dev.refusal("exec", "--mount", one_dev.home / "store", "-c", "true")
    script = "ls -A .local/state/ironctl .local/share/ironctl/store; echo {} >.config/ironctl/policy.json"
    result = one_dev.result(script, *RW, cwd=one_dev.user_home, env={"IRONCTL_HOME": None})
    assert "run" not in result["stdout"] and "rootfs" not in result["stdout"] and "can't create" in result["stderr"]


def test_a_host_socket_cannot_be_reached(dev):
    connect = "python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"s\")'"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(dev.project / "s"))
        dev.own(dev.project / "s")
        listener.listen()
        assert dev.result(connect, *AGENT)["exit_code"] == 1
        opened = dev.faulty_runsc("flags[flags.index('--host-uds=none')] = '--host-uds=open'")
        assert dev.result(connect, *AGENT, "--runsc", opened)["exit_code"] == 0


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the system call numbers are x86-64's")
def test_nothing_becomes_setuid(dev):
    calls = ["90 f 04755", "268 -100 f 02755", "91 0 04755", "2 a 0101 04755", "257 -100 b 0101 02755", "85 c 04755",
             "133 d 0104755", "259 -100 e 0104755"]
    script = "touch f; exec <f; " + "; ".join(f"probe call {call}" for call in calls)
    assert dev.probe(script + "; probe call 90 f 0755", *RW)["stdout"].split() == ["EPERM"] * len(calls) + ["ok"]
    # Packages need such modes in a writable root, so there the host alone refuses them.
    dev.probe(script + "; probe call 83 g 02755; probe call 258 -100 h 02755", *RW, "--writable-root")
    assert not any(path.stat().st_mode & 0o6000 for path in dev.project.iterdir())
    assert dev.probe("touch f; probe call 90 f 04755")["stdout"] == "ok\n"
