"""Each protection holds, and the test that shows it fails when the protection is taken away."""

import contextlib
import json
import os
import platform
import socket

import pytest

from driver import ROOT
from harness.processes import descendants, eventually

x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="the system call numbers are x86-64's")

DENIED_CALLS = {
    "unshare": "272 0x10000000", "clone": "56 0x10000011", "setns": "308 -1 0", "mount": "165 0 0 0 0 0",
    "ptrace": "101 3 99999", "keyctl": "250 0 -3 0", "add_key": "248 0 0 0 0 0", "io_uring_setup": "425 0 0",
    "process_vm_readv": "310 99999", "perf_event_open": "298 0", "userfaultfd": "323 0",
}


def profile_allowing(ctl, names):
    profile = json.loads((ROOT / "profiles/seccomp/default.json").read_text())
    profile["syscalls"].append({"names": names, "action": "SCMP_ACT_ALLOW"})
    return ctl.write("profile.json", json.dumps(profile))


def snapshot(folder):
    return {path: (path.lstat().st_mode, path.lstat().st_ctime_ns) for path in [folder, *folder.rglob("*")]}


def test_spec_is_hardened_and_is_what_runs(anyone):
    flags = ["--memory", "256m", "--cpus", "1.5", "--pids", "100", "--tmp-size", "8m", "--env", "TOKEN=hunter2"]
    text = anyone.ok("spec", *flags)
    spec = json.loads(text)
    assert spec["process"]["noNewPrivileges"] and spec["root"]["readonly"]
    inits = ["CAP_KILL", "CAP_SETGID", "CAP_SETUID", "CAP_SETPCAP", "CAP_SYS_RESOURCE"]
    assert spec["process"]["capabilities"] == {
        "bounding": inits, "effective": inits, "permitted": inits, "inheritable": [], "ambient": []}
    assert spec["linux"]["namespaces"] == [{"type": kind} for kind in ("pid", "network", "ipc", "uts", "mount")]
    assert spec["linux"]["resources"]["memory"]["limit"] == 256 << 20
    assert spec["linux"]["resources"]["cpu"] == {"quota": 150000, "period": 100000}
    assert spec["linux"]["seccomp"]["defaultAction"] == "SCMP_ACT_ERRNO"
    assert "hunter2" not in text
    anyone.begin("echo ready; sleep 60", *flags)
    assert (anyone.home / "state/run" / anyone.sandboxes()[0] / "config.json").read_text() == text


@pytest.mark.parametrize("change, complaint", [
    ("flags.remove('--oci-seccomp')", "no seccomp filter"),
    ("[held.remove('CAP_SETUID') for held in spec['process']['capabilities'].values() if held]", "uid or gid is not 65532"),
    ("spec['process']['capabilities']['bounding'].append('CAP_CHOWN')", "it has capabilities"),
    ("spec['root']['readonly'] = False", "the root is writable"),
    ("spec['process']['rlimits'] = []", "process limit is not in force"),
])
@pytest.mark.parametrize("runtime", ["current", "2022"])
def test_a_weakened_sandbox_runs_nothing(make_ironctl, runtime, change, complaint):
    ctl = make_ironctl("user", runtime)
    message = ctl.refusal("exec", "--runsc", ctl.faulty_runsc(change), "-c", "echo ran")
    assert "failed its containment check" in message and complaint in message


@pytest.mark.parametrize("user", ["65532", "0"])
@pytest.mark.smoke
def test_a_command_cannot_touch_the_init(core, user):
    script = """kill -9 1; kill -STOP 1; kill -9 -1; kill -STOP -1; cat /proc/1/mem; ls /proc/1/root/
                grep -h '^Uid\\|^Cap[PEB]' /proc/1/status /proc/self/status >/dev/stdout"""
    result = core.result(script, "--user", user, "--timeout", "60")
    assert result["outcome"] == "exited" and result["stderr"].count("kill pid 1: Operation not permitted") == 2
    # CAP_KILL, CAP_SETGID, CAP_SETUID and CAP_SYS_RESOURCE.
    inits, none = f"{1 << 5 | 1 << 6 | 1 << 7 | 1 << 24:016x}", "0" * 16
    assert [line.split()[1] for line in result["stdout"].splitlines()] == ["65535", inits, inits, none, user, none, none, none]


def test_a_command_that_stops_every_process_holds_up_no_other(ctl):
    """It also catches new commands between their change of uid and their exec, while they share the init's memory."""
    run = ctl.start("s")
    stopper = ctl.begin("echo ready; while :; do kill -STOP -1; done 2>/dev/null", "--session", "s")
    for _ in range(5):
        assert ctl.result("sleep 100", "--session", "s", "--timeout", "0.1")["outcome"] == "timed_out"
    stopper.kill()
    assert eventually(lambda: len(ctl.json("logs", "s")) == 6)
    assert run("echo alive") == "alive\n"


def test_each_command_of_a_session_is_checked(ctl):
    """A helper beside the init, with a capability that no plan gives, makes the root writable after the first."""
    ctl.start("s", "--runsc", ctl.faulty_runsc(f"""spec['linux']['seccomp']['defaultAction'] = 'SCMP_ACT_ALLOW'
    for name in ('bounding', 'effective', 'permitted'): spec['process']['capabilities'][name].append('CAP_SYS_ADMIN')
    spec['process']['args'] = ['/bin/sh', '-c', '(until [ -e /tmp/go ]; do sleep 0.05; done; mount -t tmpfs none /; '
        'touch /tmp/done) </dev/null & exec /tmp/probe without-sys-admin /dev/.ironctl-init']
    spec['mounts'].append(dict(destination='/tmp/probe', type='bind', source='{ctl.programs}/probe', options=['bind']))"""))
    ctl.sh("touch go; until [ -e done ]; do sleep 0.05; done", "--session", "s")
    result = ctl.result("echo ran", "--session", "s")
    assert (result["outcome"], result["stdout"]) == ("killed", "")
    assert "the command did not run: the root is writable" in result["notes"][0]


@x86_only
@pytest.mark.parametrize("profile, answer", [("default", "ok"), ("marketplace", "EPERM")])
def test_a_profile_can_deny_commands_the_calls_that_the_init_needs(core, profile, answer):
    result = core.probe("probe call 117 -1 -1 -1; probe call 119 -1 -1 -1", "--seccomp", profile)
    assert result["stdout"].split() == [answer, answer]


def test_a_runtime_that_is_not_gvisor_runs_nothing(ctl):
    on_the_host = "os.execv(spec['mounts'][-1]['source'], ['init'])"
    message = ctl.refusal("exec", "--runsc", ctl.faulty_runsc(on_the_host), "-c", f"touch {ctl.folder}/ran")
    assert "the kernel is not gVisor" in message and "no-new-privileges is off" in message
    assert not (ctl.folder / "ran").exists()


@x86_only
@pytest.mark.smoke
def test_seccomp_denies_dangerous_calls(core):
    script = "; ".join(f"probe call {call}" for call in DENIED_CALLS.values())
    assert core.probe(script + "; probe call 321 0")["stdout"].split() == ["EPERM"] * (len(DENIED_CALLS) + 1)
    loosened = core.probe(script, "--seccomp", profile_allowing(core, list(DENIED_CALLS)))
    answers = dict(zip(DENIED_CALLS, loosened["stdout"].split(), strict=True))
    assert answers["unshare"] == answers["clone"] == "ok" and "seccomp=custom" in loosened["containment"]
    assert [name for name, answer in answers.items() if answer == "EPERM"] in ([], ["mount"])


@x86_only
def test_new_calls_get_enosys_so_that_threads_work(core):
    assert core.probe("probe threads 20; probe call 435 0 0; probe call 437")["stdout"].split() == ["20", "ENOSYS", "ENOSYS"]


@x86_only
def test_calls_newer_than_gvisor_get_enosys(ctl):
    assert ctl.probe("probe call 452 -100 /tmp/probe 0755 0")["stdout"] == "ENOSYS\n"


def test_a_profile_with_no_name_that_gvisor_knows(core):
    profile = core.write("p.json", '\ufeff{"defaultAction": "SCMP_ACT_ALLOW", // rare\r\n"syscalls": '
                                   '[{"names": ["landlock_add_rule"], "action": "SCMP_ACT_ERRNO"}]}')
    assert core.sh("echo ran", "--seccomp", profile) == "ran\n"


def test_only_tmp_and_shm_are_writable_and_both_are_sized(core):
    script = "for d in / /etc /usr/bin /dev /tmp /dev/shm; do head -c 3000000 /dev/zero 2>&- >$d/f && echo $d; done; :"
    assert core.sh(script).split() == ["/tmp", "/dev/shm"]
    assert core.sh(script, "--tmp-size", "2m") == ""
    assert core.sh("touch /new 2>&1; grep ^Cap /proc/self/status | grep -c '[1-9]'; :", "--user", "0").endswith(
        "Read-only file system\n0\n")


def test_a_run_changes_nothing_and_leaves_nothing(core):
    core.sh("true")
    before = snapshot(core.home / "store")
    core.sh("echo x >/tmp/left; touch /etc/x /bin/x; :")
    assert core.sh("ls -A /tmp") == ""
    assert snapshot(core.home / "store") == before and core.sandboxes() == []


def test_the_hosts_loopback_is_out_of_reach_and_the_guests_own_works(core):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        assert core.result(f"nc -w 2 127.0.0.1 {port} </dev/null")["exit_code"] != 0
        with socket.create_connection(("127.0.0.1", port)) as from_host, listener.accept()[0] as first:
            assert first.getpeername() == from_host.getsockname()
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert core.sh("nc -l -p 9000 -e echo inside & until nc localhost 9000 2>/dev/null; do sleep 0.1; done") == "inside\n"


def test_the_control_socket_cannot_be_reopened(core):
    script = "for n in 0 1 2 3 4 5; do (echo junk >/proc/1/fd/$n) 2>/dev/null && echo opened $n; done; ls /proc/self/fd"
    assert core.sh(script).split() == ["0", "1", "2", "3"]


def test_the_callers_open_files_stay_outside(ctl):
    with open(ctl.write("private", "")) as private:
        process = ctl.begin("echo ready; sleep 60", pass_fds=[private.fileno()])
    runsc = descendants(process.pid)[0]
    held = []
    for fd in os.listdir(f"/proc/{runsc}/fd"):
        # runsc may still be closing what it needed for the start.
        with contextlib.suppress(FileNotFoundError):
            held.append(os.readlink(f"/proc/{runsc}/fd/{fd}"))
    assert held and str(ctl.folder / "private") not in held


@x86_only
def test_runsc_is_spared_its_waits_and_the_guest_notices_nothing(core):
    wrapper = core.faulty_runsc("""import ctypes
    membarrier = lambda command: ctypes.CDLL(None).syscall(324, command, 0, 0)
    assert membarrier(0) & 16 and membarrier(16) < 0 and os.readlink('/proc/self/fd/511') == 'anon_inode:[eventfd]'""")
    result = core.probe("probe call 324 16 0; probe call 324 1 0; ls /proc/$$/fd; exit", "--runsc", wrapper)
    assert result["stdout"].split() == ["ok", "ok", "0", "1", "2"]
    message = core.refusal("exec", "--runsc", core.faulty_runsc("spec['process']['args'] = ['/absent']"), "-c", "true")
    assert "/absent" in message and "membarrier" not in message


def test_as_many_mounts_as_the_limit_says(core):
    core.write("shown/file", "x")

    def flags(count):
        return [word for n in range(count) for word in ("--mount", f"{core.folder}/shown:/m/{n}")]
    room = 235 - core.ok("spec", *flags(1)).count('"rbind"') + 1
    core.prefix += ["prlimit", "--nofile=4096"]
    assert core.sh("cat /m/*/file | wc -c", *flags(room)) == f"{room}\n"
    assert "needs 236 mounts, and the limit is 235" in core.refusal("exec", *flags(room + 1), "-c", "true")


def test_more_files_than_the_host_lets_runsc_keep_open(core):
    for number in range(700):
        core.write(f"shown/{number}", "x")
    core.prefix += ["prlimit", "--nofile=1024"]
    assert core.sh("cat /m/* | wc -c", "--mount", f"{core.folder}/shown:/m") == "700\n"
