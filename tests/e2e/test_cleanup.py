"""Nothing outlives its owner."""

import shutil
import signal
from pathlib import Path

import pytest

from conftest import remove_tree
from harness.processes import descendants, eventually, is_running


def assert_nothing_is_left(ctl, processes, cgroups):
    assert processes and eventually(lambda: not any(map(is_running, processes)))
    ctl.ok("version")
    assert ctl.sandboxes() == [] and not any(folder.exists() for folder in cgroups)
    assert str(ctl.home) not in Path("/proc/self/mountinfo").read_text()


@pytest.mark.parametrize("ending", ["end of input", signal.SIGTERM, signal.SIGKILL])
def test_a_servers_sandboxes_end_with_it(core, ending):
    server = core.serve()
    server.run("true")
    server.start("trap '' TERM; sleep 1000")
    assert eventually(lambda: sorted(entry["state"] for entry in core.ps().values()) == ["running", "warm", "warm"]
                      and len(core.sandboxes()) == 3)
    processes, cgroups = descendants(server.process.pid), core.cgroups()
    if ending == "end of input":
        server.input.close()
    else:
        server.process.send_signal(ending)
    assert eventually(lambda: not any(map(is_running, processes)))
    assert server.process.wait() == (-ending if ending == signal.SIGKILL else 0)
    assert_nothing_is_left(core, processes, cgroups)


def test_a_killed_exec_takes_its_sandbox_along(core):
    process = core.begin("echo ready; sleep 1000")
    processes, cgroups = descendants(process.pid), core.cgroups()
    process.kill()
    process.wait()
    assert len(core.sandboxes()) == 1
    assert_nothing_is_left(core, processes, cgroups)


@pytest.mark.parametrize("kind", ["session", "shared", "exec"])
def test_a_sandbox_ends_when_the_state_directory_is_removed(anyone, kind):
    if kind == "session":
        anyone.start("s")
    flags = {"session": ["--session", "s"], "shared": ["--shared"], "exec": []}[kind]
    command = anyone.begin("echo ready; sleep 1000", *flags)
    (owner,) = [entry["owner_pid"] for entry in anyone.ps().values()]
    processes, cgroups = [owner, *descendants(owner)], anyone.cgroups()
    # At one stroke, as rm -rf can meet the files that are still being written there.
    (anyone.home / "state").rename(anyone.folder / "removed")
    shutil.rmtree(anyone.folder / "removed")
    assert command.wait() == 137 and b"state directory was removed" in command.stderr.read()
    assert_nothing_is_left(anyone, processes, cgroups)
    assert [entry["outcome"] for entry in anyone.json("logs")] == ["killed"]


def test_no_command_runs_in_an_image_that_was_removed(ctl):
    server = ctl.serve("--warm", "1")
    ctl.start("s")
    ctl.sh("true", "--shared")
    assert eventually(lambda: any(entry["state"] == "warm" and entry["ready"] for entry in ctl.ps().values()))
    (ctl.home / "store").rename(ctl.folder / "removed")
    remove_tree(ctl.folder / "removed")
    assert server.run("ls /etc/passwd")["stdout"] == "/etc/passwd\n"
    assert "removed from the store" in ctl.refusal("exec", "--session", "s", "-c", "ls /")
    result = ctl.result("ls /etc/passwd", "--shared")
    assert result["stdout"] == "/etc/passwd\n" and "removed from the store" in result["notes"][0]


def test_a_sweep_spares_the_living(anyone):
    process = anyone.begin("echo ready; cat")
    anyone.sh("true")
    assert len(anyone.sandboxes()) == 1
    assert process.communicate(b"alive")[0] == b"alive"


def test_first_runs_at_once_share_one_rootfs(ctl):
    runs = [ctl.popen("exec", "-c", f"echo {n}") for n in range(4)]
    assert [run.communicate()[0] for run in runs] == [b"0\n", b"1\n", b"2\n", b"3\n"]
    assert len(list((ctl.home / "store/rootfs").iterdir())) == 1


def test_a_long_home_and_a_strict_umask(anyone):
    home = anyone.folder / ("long name %COMMAND% " * 8)
    assert anyone.sh("echo ran", env={"IRONCTL_HOME": str(home)}, umask=0o077) == "ran\n"


def test_without_ironctl_home_xdg_is_followed(ctl):
    ctl.sh("true", env={"IRONCTL_HOME": None, "XDG_DATA_HOME": str(ctl.folder / "data")})
    assert (ctl.folder / "data/ironctl/store/version").read_text() == "1\n"
    assert (ctl.user_home / ".local/state/ironctl/run").is_dir()


def test_a_store_of_a_later_format_is_left_alone(ctl):
    ctl.write("ironctl/store/version", "2\n")
    assert "has format '2'" in ctl.refusal("exec", "-c", "true")
