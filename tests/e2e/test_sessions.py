"""Sessions, terminals, the audit log and the emergency stop."""

import fcntl
import json
import os
import pty
import select
import shutil
import signal
import struct
import termios
import time
from pathlib import Path

import pytest

from driver import AGENT
from harness import packages
from harness.processes import descendants, eventually, is_running, read, status_line

SESSION = ("--session", "s")


def text_of(result):
    return result["content"][0]["text"]


@pytest.mark.smoke
def test_files_and_processes_last_with_the_full_containment(core):
    run = core.start("s")
    run("echo kept >file; : >ticks; (while :; do echo tick; echo >>ticks; sleep 0.05; done) &")
    assert run("cat file; a=$(wc -l <ticks); until [ $(wc -l <ticks) -gt $((a + 5)) ]; do sleep 0.05; done") == "kept\n"
    result = core.result("id -u; unshare -U true; touch /x", *SESSION)
    assert result["containment"] == core.result("true")["containment"] and result["stdout"] == "65532\n"
    assert "not permitted" in result["stderr"] and "touch: /x" in result["stderr"]
    assert (core.home / "state/sessions/s/socket").stat().st_mode & 0o777 == 0o600
    assert "tick" in core.ok("logs", "s") and core.json("scan", "s")["score"] == 100


def test_commands_run_side_by_side_with_their_own_streams(ctl):
    run = ctl.start("s")
    waiting = ctl.begin("echo ready; until [ -e go ]; do sleep 0.05; done; cat; exit 3", *SESSION)
    run("touch go")
    data = os.urandom(3_000_000)
    assert waiting.communicate(data)[0] == data and waiting.returncode == 3
    trapping = ctl.begin("trap 'exit 7' TERM; echo ready; sleep 100 & wait", *SESSION)
    trapping.terminate()
    assert trapping.wait() == 7


def test_a_timeout_or_a_lost_caller_ends_only_that_commands_tree(core):
    run = core.start("s")
    run("(ulimit -m 500000; exec sleep 1001) &")
    result = core.result("(setsid sleep 1002 &); echo so far; sleep 1003", *SESSION, "--timeout", "3")
    assert (result["outcome"], result["stdout"]) == ("timed_out", "so far\n")
    assert run("ps | grep -o 'sleep 10[0-9]*$'") == "sleep 1001\n"
    core.begin("sleep 1004 & echo ready; wait", *SESSION).kill()
    assert eventually(lambda: run("ps | grep -o 'sleep 10[0-9]*$'") == "sleep 1001\n")


def test_a_frozen_guest_ends_the_session(ctl):
    ctl.start("s")
    command = ctl.begin("echo ready; sleep 1000", *SESSION)
    ctl.freeze_guest(ctl.ps()["s"]["owner_pid"])
    command.terminate()
    assert command.wait() == 137
    assert eventually(lambda: ctl.ps()["s"]["health"] == "killed")
    assert "stopped answering" in ctl.refusal("exec", *SESSION, "-c", "true")


def test_pip_and_npm_installs_last(one_dev, serve):
    if not (shutil.which("npm") or "").startswith("/usr/"):
        pytest.skip("npm is not under /usr, and so not in the host image")
    host = serve(packages.answer)
    run = one_dev.start("s", *AGENT, "--network", "restricted", "--allow-host", host)
    run("cd /tmp; " + packages.install(host))
    assert run("cd /tmp; " + packages.USE) == "from pip\nfrom npm\n"


@pytest.mark.parametrize("flags", [(), SESSION], ids=["one-shot", "session"])
def test_a_real_terminal(ctl, flags):
    def expect(text):
        seen = b""
        while text.encode() not in seen:
            assert select.select([screen], [], [], 20)[0], seen
            seen += os.read(screen, 4096)

    def enter(keys, then):
        os.write(screen, keys.encode())
        expect(then)

    if flags:
        ctl.start("s")
    screen, terminal = pty.openpty()
    fcntl.ioctl(screen, termios.TIOCSWINSZ, struct.pack("4H", 30, 100, 0, 0))
    before = termios.tcgetattr(terminal)
    process = ctl.popen("exec", "-t", *flags, stdin=terminal, stdout=terminal, stderr=terminal, start_new_session=True,
                        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))
    expect("$ ")
    enter("stty size\r", "30 100")
    enter("sh -c 'trap \"stty size; exit\" WINCH; echo $((1+1))w; while :; do sleep 0.1; done'\r", "2w")
    fcntl.ioctl(screen, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
    expect("40 120")
    # With no exec, during which gVisor can lose the stop.
    enter("sh -c 'echo $((1+2))s; while :; do :; done'\r", "3s")
    enter("\x1a", "Stopped")
    enter("bg; jobs; kill %1\r", "Running")
    enter("sh -c 'echo $((2+2))s; exec sleep 100'\r", "4s")
    enter("\x03", "$ ")
    enter("vi note\r", "note 1/1")
    enter("ihello\x1b", "Modified")
    enter(":wq\r", "$ ")
    enter("tr a-z A-Z <note; exit 6\r", "HELLO")
    assert process.wait() == 6 and termios.tcgetattr(terminal) == before


def test_ps_stats_stop_and_rm(anyone):
    run = anyone.start("s", "--memory", "256m", "--env", "A=b")
    server = anyone.serve("--warm", "1")
    assert eventually(lambda: sorted(entry["state"] for entry in anyone.ps().values()) == ["running", "warm"])
    server.input.close()
    assert anyone.ps()["s"].items() >= {"health": "healthy", "image": "builtin", "profile": "default"}.items()
    run("head -c 50000000 /dev/zero >big; (while :; do :; done) & sleep 100 &")
    # The count is that of the guest's last answer.
    assert eventually(lambda: anyone.json("stats", "s")[0]["processes"] == 3)
    (stats,) = anyone.json("stats", "s")
    assert stats["cpu_percent"] > 0 and 50e6 < stats["memory_bytes"] < stats["memory_limit"] == 256 << 20

    processes = descendants(anyone.ps()["s"]["owner_pid"])
    anyone.ok("stop", "s")
    assert not any(map(is_running, processes)) and anyone.ps()["s"]["state"] == "stopped"
    assert "ironctl start --name s" in anyone.refusal("exec", *SESSION, "-c", "true")
    anyone.start("s")
    assert "memory=256m" in anyone.result("true", *SESSION)["containment"]
    anyone.ok("rm", "s")
    assert "s" not in anyone.ps()


def test_bad_input_leaves_other_sessions_alone(ctl):
    run = ctl.start("s")
    ctl.start("broken")
    ctl.ok("stop", "broken")
    ctl.write("ironctl/state/sessions/broken/session.json", '{"version": 1')
    for args, message in [
        ("start --name s", "is taken"), ("start --name ../x", "not a session's name"), ("rm ../s", "not a session's name"),
        ("stop t", "there is no session 't'"), ("logs t", "there is no session"), ("diff s", "no copy of a workspace"),
        ("start --name broken", "is damaged"), ("start --name new --image nope", "there is no image"),
        ("exec --session s --memory 1g -c true", "cannot change a running session"),
    ]:
        assert message in ctl.refusal(*args.split())
    assert {name: entry["health"] for name, entry in ctl.ps().items()} == {"s": "healthy", "broken": "damaged"}
    ctl.ok("rm", "--force", "broken")
    assert run("echo fine") == "fine\n"
    full = ctl.in_namespace("mount -t tmpfs -o size=4k none $IRONCTL_HOME/state; head -c 4096 /dev/zero >$IRONCTL_HOME/state/f",
                            "start", "--name", "n")
    assert full.returncode == 125 and "Free some space" in full.stderr


def test_sessions_over_mcp(anyone):
    anyone.start("mine")
    server = anyone.serve("--warm", "0")
    handle = server.tool("sandbox_start")["structuredContent"]["session"]
    server.run("echo kept >file", session=handle)
    call = server.start("sleep 1000", session=handle)
    assert eventually(lambda: "sleep 1000" in server.run("ps", session=handle)["stdout"])
    server.notify("notifications/cancelled", {"requestId": call})
    assert eventually(lambda: "sleep 1000" not in server.run("ps", session=handle)["stdout"])
    assert server.run("cat file -", session=handle, stdin="in")["stdout"] == "kept\nin"
    for name in anyone.ps():
        assert len(handle) > 32 and "unknown session" in text_of(server.call("true", session=name))
    assert not server.tool("sandbox_stop", session=handle)["isError"]
    assert "unknown session" in text_of(server.call("true", session=handle))
    server.tool("sandbox_start")
    server.process.kill()
    assert eventually(lambda: list(anyone.ps()) == ["mine"])


def test_handles_are_limited_and_expire(ctl):
    server = ctl.serve("--warm", "0")
    assert [server.tool("sandbox_start")["isError"] for _ in range(9)] == [False] * 8 + [True]
    server.input.close()
    assert server.process.wait() == 0 and ctl.ps() == {}
    server = ctl.serve("--warm", "0", "--session-idle", "1")
    handle = server.tool("sandbox_start")["structuredContent"]["session"]
    assert eventually(lambda: not any((ctl.home / "state/sessions").iterdir()))
    assert eventually(lambda: "expired" in text_of(server.call("true", session=handle)))


def test_every_command_is_in_the_audit_log(ctl, serve):
    host = serve(lambda exchange: exchange.reply(200))
    ctl.result(f"wget -qO- http://{host}/ http://a.test/", "--env", "TOKEN=hunter2", "--network", "restricted",
               "--allow-host", host)
    ctl.serve("--warm", "0").call("sleep 9", timeout_seconds=0.1)
    killed = ctl.begin("echo ready; sleep 99")
    killed.kill()
    killed.wait()
    ctl.start("s", "--env", "TOKEN=hunter2")("printf 'a\x1b[2Jb'")
    entries = [json.loads(line) for line in (ctl.home / "state/audit.jsonl").read_text().splitlines()]
    assert [(entry["version"], entry["outcome"]) for entry in entries] == [
        (1, "exited"), (1, "timed_out"), (1, "killed"), (1, "exited")]
    assert (entries[0]["hosts_reached"], entries[0]["hosts_refused"]) == ([host], ["a.test:80"])
    assert entries[0]["policy"]["env"] == ["TOKEN"] and ctl.json("logs", "s") == entries[3:]
    assert ctl.host(["grep", "-r", "hunter2", ctl.home / "state"]).stdout == ""
    shown = ctl.ok("logs", "s")
    assert "\x1b" not in shown and shown.endswith("--- recent output ---\na\\x1b[2Jb")


def test_a_supervisors_own_failure_reaches_the_user_and_both_logs(ctl):
    ctl.start("s")
    command = ctl.begin("echo ready; sleep 1000", *SESSION)
    owner = ctl.ps()["s"]["owner_pid"]
    used = {int(name) for name in os.listdir(f"/proc/{owner}/fd")}
    first_free = min(set(range(len(used) + 1)) - used)
    ctl.shell(f"prlimit --pid {owner} --nofile={first_free}")
    cause = "Too many open files"
    assert ctl.run("exec", *SESSION, "-c", "true").returncode == 125
    assert command.wait() == 137 and cause in command.stderr.read().decode()
    assert eventually(lambda: not is_running(owner))
    assert cause in ctl.refusal("exec", *SESSION, "-c", "true")
    assert cause in (ctl.home / "state/supervisor.log").read_text()
    assert [(entry["command"], entry["outcome"]) for entry in ctl.json("logs")] == [("echo ready; sleep 1000", "killed")]


def test_the_diagnostic_log(ctl):
    debug = {"IRONCTL_LOG": "Debug", "TOKEN": "hunter2"}
    assert ctl.run("exec", "-c", "true").stderr == ""
    said = ctl.run("exec", "--env", "TOKEN", "-c", "true", env=debug).stderr
    assert "debug: ic-sbx-" in said and "ready: runtime=runsc" in said and "hunter2" not in said
    ctl.ok("start", "--name", "s", "--env", "TOKEN", env=debug)
    kept = (ctl.home / "state/supervisor.log").read_text()
    assert "ready: runtime=runsc" in kept and "hunter2" not in kept
    assert "IRONCTL_LOG is 'loud'" in ctl.refusal("ps", env={"IRONCTL_LOG": "loud"})

    server = ctl.serve("--runsc", "/nowhere/runsc", env={"IRONCTL_LOG": "warn"})
    assert b"was booted ahead: runsc was not found" in server.process.stderr.readline()


def test_the_log_rotates_and_can_be_followed(ctl):
    log = ctl.write("ironctl/state/audit.jsonl", "#" * (2**24 - 1) + "\n")
    follower = ctl.popen("logs", "-f")
    ctl.sh("echo first")
    assert b"echo first" in follower.stdout.readline()
    assert log.stat().st_size < 1000 and log.with_suffix(".jsonl.1").stat().st_size == 2**24


def test_the_emergency_stop(anyone):
    anyone.start("frozen")
    anyone.start("s")
    server = anyone.serve()
    server.tool("sandbox_start")
    stuck = anyone.begin("echo ready; sleep 1000")
    anyone.freeze_guest(stuck.pid)
    assert eventually(lambda: len(anyone.ps()) == 6)
    owners = {name: entry["owner_pid"] for name, entry in anyone.ps().items()}
    os.kill(owners["frozen"], signal.SIGSTOP)
    assert eventually(lambda: anyone.ps()["frozen"]["health"] == "unresponsive")
    processes = [pid for owner in owners.values() for pid in descendants(owner)] + [owners["frozen"], owners["s"]]

    anyone.ok("estop")
    assert not any(map(is_running, processes[:-2])) and eventually(lambda: not any(map(is_running, processes)))
    assert stuck.wait() == 137 and b"emergency stop" in stuck.stderr.read()
    for args in ("exec -c true", "exec --session s -c true", "start --name s"):
        assert "estop --clear" in anyone.refusal(*args.split())
    assert "estop --clear" in text_of(server.call("true"))
    anyone.ok("estop", "--clear")
    assert server.run("echo again")["stdout"] == "again\n"


def test_a_reused_pid_is_not_signalled(ctl):
    ctl.start("s")
    bystander = ctl.spawn(["sleep", "100"])
    records = {path: json.loads(path.read_text()) for path in
               [*ctl.home.glob("state/run/*/record.json"), ctl.home / "state/sessions/s/session.json"]}
    for path, record in records.items():
        path.write_text(json.dumps(record | {"runsc": bystander.pid, "supervisor": bystander.pid}))
    ctl.ok("estop")
    assert bystander.poll() is None
    assert eventually(lambda: ctl.sandboxes() == []), "its owner sees the switch, even if its record is useless"


def test_an_idle_session_sleeps_and_wakes(anyone):
    run = anyone.start("s")
    run("sleep 1 &")
    processes = descendants(anyone.ps()["s"]["owner_pid"])
    assert eventually(lambda: any(status_line(pid, "State") == "T (stopped)" and "runsc-sandbox" in read(
        Path(f"/proc/{pid}/cmdline")) for pid in processes))
    assert anyone.ps()["s"]["health"] == "healthy" and time.time() - 5 < int(run("date +%s")) < time.time() + 5


def test_a_restart_says_what_it_drops_and_a_failed_one_changes_nothing(ctl):
    ctl.start("s", "--memory", "256m")
    ctl.ok("stop", "s")
    assert "it now has no --memory" in ctl.refusal("start", "--name", "s", "--runsc", "/bin/false")
    ctl.start("s")
    assert "memory=256m" in ctl.result("true", *SESSION)["containment"]
