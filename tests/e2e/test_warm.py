"""Sandboxes that are booted ahead."""

import contextlib
import time
from pathlib import Path

import pytest

from driver import RW
from harness.processes import eventually, kernels, status_line


def test_gvisor_finds_the_range_for_its_stub_empty(anyone):
    server = anyone.serve()
    await_ready(anyone, server)
    lines = Path(f"/proc/{kernels(server.process.pid)[0]}/maps").read_text().splitlines()
    ranges = [[int(address, 16) for address in line.split()[0].split("-")] for line in lines]
    [stack] = [start for (start, _), line in zip(ranges, lines) if line.endswith("[stack]")]
    reserved = [start for start, end in ranges if end - start > 128 << 20]
    assert reserved and max(reserved) < stack * 63 // 64


def await_ready(ctl, server):
    wanted = {"state": "warm", "ready": True, "owner_pid": server.process.pid}
    assert eventually(lambda: any(wanted.items() <= entry.items() for entry in ctl.ps().values()))


def run_warm(ctl, server, script, **arguments):
    await_ready(ctl, server)
    return server.run(script, **arguments)


def test_a_warm_sandbox_keeps_the_limits(core):
    server = core.serve("--warm", "1", "--memory", "128m", "--env", "HOME=/tmp/it's")
    assert run_warm(core, server, 'echo "$HOME"')["stdout"] == "/tmp/it's\n"
    assert run_warm(core, server, "while :; do :; done", timeout_seconds=0.2)["outcome"] == "timed_out"
    assert run_warm(core, server, "dd if=/dev/zero of=/dev/null bs=200M count=1000")["outcome"] == "out_of_memory"


@pytest.mark.parametrize("image", ["builtin", "host"])
def test_nothing_runs_before_a_call(ctl, image):
    # Process 1 is the init, and 2 was its own check of a process that is set up as a command is.
    assert run_warm(ctl, ctl.serve("--image", image, "--warm", "1"), "echo $$")["stdout"] == "3\n"


def test_a_folder_that_was_replaced_meanwhile_is_the_new_one(one_dev):
    one_dev.put("sub/old")
    server = one_dev.serve("--workspace", one_dev.project, *RW[2:], "--warm", "1", cwd=one_dev.project / "sub")
    assert run_warm(one_dev, server, "ls")["stdout"] == "old\n"
    await_ready(one_dev, server)
    one_dev.shell("mv sub sub-moved; mkdir sub; touch sub/new")
    # The server's current directory has moved with it, as a shell's does.
    assert server.run("pwd; ls . ../sub")["stdout"] == f"{one_dev.project}/sub-moved\n.:\nold\n\n../sub:\nnew\n"


def test_a_waiting_sandbox_sleeps_and_wakes_with_the_right_time(ctl):
    server = ctl.serve("--warm", "1")
    assert eventually(lambda: [status_line(pid, "State")[:1] for pid in kernels(server.process.pid)][:1] == ["T"])
    before = int(ctl.shell("sleep 2; date +%s"))
    assert before <= int(server.run("date +%s")["stdout"]) <= int(ctl.shell("date +%s"))


@pytest.mark.parametrize("flags, grows", [((), True), (("--warm", "2"), False)])
def test_the_pool_grows_after_a_burst_unless_its_size_is_given(ctl, flags, grows):
    """How many calls make one burst depends on the machine, so Demand's unit tests have the exact sizes."""
    server = ctl.serve(*flags)
    assert eventually(lambda: len(ctl.sandboxes()) == 2)
    for _ in range(8):
        server.start("true")
    assert [server.receive()["result"]["isError"] for _ in range(8)] == [False] * 8

    def at_rest():
        entries = list(ctl.ps().values())
        warm = [entry for entry in entries if entry["state"] == "warm" and entry["ready"]]
        return len(warm) == len(ctl.sandboxes()) and (len(warm) > 2 if grows else len(warm) == 2)
    assert eventually(at_rest)


def test_the_pool_is_full_again_after_files_came_and_went(one_dev):
    server = one_dev.serve(*RW, "--warm", "1")
    await_ready(one_dev, server)
    # Some of the replacements meet a change while they are still being planned.
    for _ in range(400):
        # runsc puts something where a mount point has gone, and it takes ironctl a moment to remove that.
        with contextlib.suppress(OSError):
            path = one_dev.put(".mcp.json")
            time.sleep(0.002)
            path.unlink()
        time.sleep(0.002)
    assert run_warm(one_dev, server, "echo hi")["stdout"] == "hi\n"
