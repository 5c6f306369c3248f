"""Processes, memory, CPU and time."""

import fcntl
import os
import signal

import pytest

from harness.processes import descendants, eventually, is_running

SLEEPERS = "i=0; while [ $i -lt {} ]; do sleep 1000 & i=$((i+1)); done; echo started"


@pytest.mark.parametrize("limit", [2, 40])
@pytest.mark.smoke
def test_the_process_limit_counts_guest_processes_and_the_init(core, limit):
    result = core.result("i=0; while :; do echo $i; sleep 1000 & i=$((i+1)); done", "--pids", limit)
    assert result["outcome"] == "exited" and "can't fork" in result["stderr"]
    # The shell and the init are the other two.
    assert result["stdout"].split()[-1] == str(limit - 2)


def test_the_pids_cgroup_leaves_room_for_the_process_limit(make_ironctl):
    assert make_ironctl().sh(SLEEPERS.format(400), "--pids", "500") == "started\n"


@pytest.mark.smoke
def test_too_much_memory_is_reported_as_that(core):
    result = core.probe("echo before; probe memory 400; sleep 5", "--memory", "128m")
    assert (result["outcome"], result["exit_code"]) == ("out_of_memory", 137) and result["stdout"].startswith("before")
    assert core.probe("probe memory 400")["stdout"] == "allocated\n"


def test_files_in_tmp_count_as_memory(anyone):
    script = "head -c 400000000 /dev/zero >/tmp/big"
    assert anyone.result(script, "--memory", "128m", "--tmp-size", "1g")["outcome"] == "out_of_memory"


def test_the_cpu_limit_is_in_force(anyone):
    mechanism = anyone.result("true")["containment"]
    process = anyone.begin("echo ready; read never")
    if "cpus=1 (cgroup" in mechanism:
        files = [folder / name for folder in anyone.cgroups() for name in ("cpu.cfs_quota_us", "cpu.max")]
        (limit,) = [file for file in files if file.exists()]
        assert limit.read_text().split()[0] == "100000"
        assert set(descendants(process.pid)) <= set(map(int, (limit.parent / "cgroup.procs").read_text().split()))
    else:
        assert "cpus=1 (affinity; no cgroup)" in mechanism
        threads = [int(task) for pid in descendants(process.pid) for task in os.listdir(f"/proc/{pid}/task")]
        assert len(set().union(*map(os.sched_getaffinity, threads))) == 1


@pytest.mark.parametrize("until", ["ready", "called"])
def test_a_sandbox_that_boots_ahead_has_a_low_cpu_weight(make_ironctl, until):
    ctl = make_ironctl()
    if "cpus=1 (cgroup" not in ctl.result("true")["containment"]:
        pytest.skip("this user has no cpu cgroup")
    assert eventually(lambda: not ctl.sandboxes())
    gate = ctl.folder / "gate"
    with gate.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        held = ctl.faulty_runsc(f"import fcntl; fcntl.flock(open({str(gate)!r}), fcntl.LOCK_SH)")
        server = ctl.serve("--warm", "1", "--runsc", held)
        # It is listed once its cgroup is complete.
        assert eventually(ctl.ps)
        (name,) = ctl.ps()
        usual = {"cpu.shares": 1024, "cpu.weight": 100}
        (weight,) = [folder / file for folder in ctl.cgroups() for file in usual if (folder / file).exists()]
        assert int(weight.read_text()) == usual[weight.name] // 16
        if until == "called":
            server.start("true")
            assert eventually(lambda: int(weight.read_text()) == usual[weight.name])
        else:
            fcntl.flock(lock, fcntl.LOCK_UN)
            assert eventually(lambda: ctl.ps()[name]["ready"]) and int(weight.read_text()) == usual[weight.name]


def test_cgroups_lie_beneath_the_callers_own(make_ironctl):
    root = make_ironctl("root")
    own = [line.split(":")[2].strip() for line in open("/proc/self/cgroup") if ":memory:" in line]
    if not own:
        pytest.skip("this machine has no cgroup v1; `./dev test --vm` covers v2")
    root.begin("echo ready; sleep 60", "--require-cgroups")
    (memory,) = [folder for folder in root.cgroups() if (folder / "memory.limit_in_bytes").exists()]
    assert str(memory.parent).endswith(own[0].rstrip("/"))
    assert int((memory / "memory.limit_in_bytes").read_text()) == 512 << 20


def test_without_cgroups_the_result_says_so_or_the_run_is_refused(ctl):
    hide = "mount -t tmpfs -o ro none /sys/fs/cgroup"
    assert "memory=512m (watchdog; no cgroup)" in ctl.in_namespace(hide, "exec", "--json", "-c", "true").stdout
    refused = ctl.in_namespace(hide, "exec", "--require-cgroups", "-c", "echo ran")
    assert (refused.returncode, refused.stdout) == (125, "") and "systemd" in refused.stderr


def test_a_timeout_returns_the_output_so_far_of_a_dead_sandbox(core):
    server = core.serve("--warm", "0")
    server.start("echo so far; trap '' TERM; sleep 1000", timeout_seconds=4)
    assert eventually(lambda: len(descendants(server.process.pid)) > 3)
    processes = descendants(server.process.pid)
    result = server.receive()["result"]["structuredContent"]
    assert not any(map(is_running, processes))
    assert (result["outcome"], result["exit_code"], result["stdout"]) == ("timed_out", 124, "so far\n")


def test_the_host_keeps_the_deadline_when_the_guest_is_frozen(core):
    process = core.begin("echo ready; sleep 1000", "--timeout", "4")
    core.freeze_guest(process.pid)
    assert process.wait() == 124


def test_a_signal_ends_a_sandbox_whose_guest_is_frozen(ctl):
    process = ctl.begin("echo ready; sleep 1000")
    ctl.freeze_guest(process.pid)
    process.send_signal(signal.SIGINT)
    assert process.wait() == 137 and b"init stopped answering" in process.stderr.read()


def test_a_stalled_reader_does_not_delay_the_deadline(ctl):
    process = ctl.begin("yes", "--timeout", "3")
    processes = descendants(process.pid)
    assert eventually(lambda: not any(map(is_running, processes)))
    assert b"time limit of 3 s" in process.communicate()[1] and process.returncode == 124


def test_ctrl_z_does_not_lift_the_deadline(ctl):
    process = ctl.begin("echo ready; sleep 1000", "--timeout", "3", process_group=0)
    process.send_signal(signal.SIGTSTP)
    assert process.wait(20) == 124


@pytest.mark.parametrize("flags, code", [([], 143), (["--timeout", "3"], 124)])
def test_a_signal_ends_the_wait_for_a_stalled_reader(ctl, flags, code):
    process = ctl.begin("exec yes", *flags)
    assert not flags or eventually(lambda: not any(map(is_running, descendants(process.pid))))
    assert not eventually(lambda: process.poll() is not None, 1.5)
    process.terminate()
    assert process.wait(20) == code
