"""`--shared`, and what fresh sandboxes do about one another."""

import json
import os
import signal
from pathlib import Path

import pytest

from driver import AGENT, COPY, RW
from harness.images import busybox, file, layout, tar
from harness.processes import descendants, eventually, is_running, kernels

SHARED = (*RW, "--shared")
COMMITS = """import sqlite3
db = sqlite3.connect('app.db', timeout=600, isolation_level=None)
db.execute('pragma synchronous=off')
for _ in range(50):
    db.execute('begin immediate'); db.execute('update counter set n = n + 1'); db.execute('commit')"""


def shell(dev, script, **env):
    return dev.host([dev.programs / "ironctl-sh", "-c", script],
                    env={"IRONCTL_WORKSPACE": str(dev.project), "IRONCTL_SHARED": "1"} | env)


def only_one(ctl):
    (entry,) = ctl.ps().values()
    return entry


def test_exec_the_shell_and_a_server_meet_in_one_sandbox(dev):
    flags = (*AGENT, "--shared")
    dev.sh("echo page >~/index.html; cd; python3 -m http.server 8000 >/dev/null 2>&1 &", *flags)
    fetch = "until curl -fs http://127.0.0.1:8000/; do sleep 0.05; done"
    dev.mkdir("home/project/sub")
    assert shell(dev, fetch + "; echo $BASH").stdout == "page\n/bin/bash\n"
    # An editor starts its server with another environment than a terminal has.
    server = dev.serve(*flags, "--workspace", dev.project, cwd=dev.folder, env={"PATH": "/usr/bin:/bin", "TERM": "dumb"})
    assert server.run(fetch)["stdout"] == "page\n"
    assert "All calls share it" in server.request("tools/list")["result"]["tools"][0]["description"]
    server.input.close()
    assert server.process.wait() == 0
    assert dev.sh("pwd; " + fetch, *flags, "--workspace", "..", cwd=dev.project / "sub") == f"{dev.project}/sub\npage\n"
    assert {entry["name"] for entry in dev.json("logs")} == {only_one(dev)["name"]}
    assert dev.sh("test -e ~/index.html; echo $?", *AGENT) == "1\n", "without the flag a call is fresh"


def test_simultaneous_first_calls_get_one_sandbox_and_lose_no_commit(one_dev):
    one_dev.shell("""python3 -c "import sqlite3; sqlite3.connect('app.db').executescript(
        'create table counter (n); insert into counter values (0)')" """)
    calls = [one_dev.popen("exec", *AGENT, "--shared", "--", "python3", "-c", COMMITS) for _ in range(4)]
    assert [call.communicate() for call in calls] == [(b"", b"")] * 4
    assert len(one_dev.sandboxes()) == 1
    assert one_dev.shell("""python3 -c "import sqlite3; print(*sqlite3.connect('app.db').execute('select n from counter'))" """
                         ) == "(200,)\n"


@pytest.mark.parametrize("shared", [True, False])
def test_a_lock_holds_in_a_shared_sandbox_and_otherwise_a_note_says_that_it_does_not(one_dev, shared):
    flags = (*AGENT, "--shared") if shared else AGENT
    holder = one_dev.begin("flock lock sh -c 'echo held; cat'", *flags)
    second = one_dev.result("flock -n lock true", *flags)
    said = holder.communicate()[1].decode()
    if shared:
        assert (second["exit_code"], said) == (1, "") and "notes" not in second
    else:
        assert second["exit_code"] == 0
        assert all("locks do not hold" in note and "--shared" in note for note in (second["notes"][0], said))
    assert "notes" not in one_dev.result("true", *flags)


@pytest.mark.parametrize("other", [("--session", "s"), ("--workspace", "sub", *RW[2:], "--shared")], ids=["session", "below"])
def test_any_other_sandbox_in_the_workspace_draws_that_note(one_dev, other):
    one_dev.mkdir("home/project/sub")
    one_dev.start("s", *RW)
    holder = one_dev.begin("echo ready; cat", *other)
    assert "locks do not hold" in one_dev.result("true", *SHARED)["notes"][-1]
    assert b"locks do not hold" in holder.communicate()[1]


def test_sandboxes_that_cannot_write_get_no_note(one_dev):
    one_dev.begin("echo ready; cat", "--workspace", ".")
    assert "notes" not in one_dev.result("true", *RW)


@pytest.mark.parametrize("holder", ["exec", "session"])
def test_no_two_sandboxes_have_one_package_cache_at_once(one_dev, holder):
    flags = (*RW, "--package-cache")
    server = one_dev.serve(*flags, "--warm", "1")
    server.run("touch ~/.cache/first")
    assert server.run("ls ~/.cache")["stdout"] == "first\n"
    assert eventually(lambda: any(entry["state"] == "warm" and entry["ready"] for entry in one_dev.ps().values()))
    if holder == "session":
        one_dev.start("s", *flags)
    running = one_dev.begin("ls ~/.cache; cat", *(["--session", "s"] if holder == "session" else flags))
    assert server.run("touch ~/.cache/second; ls ~/.cache")["stdout"] == "second\n"
    running.communicate()
    if holder == "session":
        one_dev.ok("stop", "s")
    assert server.run("ls ~/.cache")["stdout"] == "first\n"


@pytest.mark.parametrize("wider", [
    ("--workspace-mode", "rw"), ("--network", "allow"), ("--env", "TOKEN=other"), ("--mount", "/usr/share:/m"),
], ids=lambda flags: flags[0])
def test_another_policy_gets_another_sandbox(one_dev, wider):
    narrow = ("--workspace", ".", "--shared", "--env", "TOKEN=mine")
    one_dev.sh("touch /dev/shm/wide", *narrow, *wider)
    assert one_dev.sh("touch /dev/shm/narrow; ls /dev/shm; echo $TOKEN", *narrow) == "narrow\nmine\n"
    assert one_dev.sh("ls /dev/shm", *narrow, *wider) == "wide\n"


def test_a_session_that_has_taken_the_name_is_not_used(ctl):
    ctl.sh("true", "--shared")
    name = only_one(ctl)["name"]
    ctl.ok("rm", name)
    ctl.start(name, "--network", "allow")
    assert "network=none" in ctl.result("true", "--shared")["containment"]


def test_a_variables_value_shows_in_no_argv_no_name_and_no_file(ctl):
    names = []
    for value in ("hunter2", "hunter3"):
        ctl.sh("true", "--shared", "--env", "TOKEN", env={"TOKEN": value})
        entry = only_one(ctl)
        assert Path(f"/proc/{entry['owner_pid']}/cmdline").read_bytes() == b"ironctl-supervisor\0"
        assert ctl.host(["grep", "-r", value, ctl.home / "state"]).stdout == ""
        names.append(entry["name"])
        ctl.ok("rm", entry["name"])
    assert names[0] == names[1]


def test_a_calls_own_limits_apply_to_it_alone(ctl):
    ctl.sh("sleep 1001 &", "--shared", "--timeout", "30", "--max-output", "2")
    assert ctl.result("sleep 1002", "--shared", "--timeout", "0.2")["outcome"] == "timed_out"
    assert ctl.result("ps | grep -o 'sleep 10[0-9]*$'", "--shared", "--timeout", "60")["stdout"] == "sleep 1001\n"
    assert ctl.result("echo 0123456789", "--shared", "--max-output", "4")["omitted_bytes"]["stdout"] == 7
    assert [entry.get("timeout_seconds") for entry in ctl.json("logs")] == [30, 0.2, 60, None]


def test_it_shows_in_ps_stats_and_logs_and_ends_by_stop_and_estop(anyone):
    anyone.sh("echo said; sleep 1000 &", "--shared")
    entry = only_one(anyone)
    name = entry["name"]
    assert (entry["state"], entry["health"]) == ("running", "healthy") and name.startswith("shared-")
    assert anyone.json("stats", name)[0]["memory_bytes"] > 0
    assert anyone.sh("ps | grep -c 'sleep 100[0]'", "--session", name) == "1\n"
    processes = descendants(entry["owner_pid"])
    anyone.ok("stop", name)
    assert not any(map(is_running, processes)) and anyone.ps() == {}
    assert "--- recent output ---\nsaid\n" in anyone.ok("logs", name)
    command = anyone.begin("echo ready; sleep 1000", "--shared")
    anyone.ok("estop")
    assert command.wait() == 137 and anyone.ps() == {}
    assert "estop --clear" in anyone.refusal("exec", "--shared", "-c", "true")


@pytest.mark.parametrize("death, cause", [
    ("kernel", "the sandbox died"), ("supervisor", "its supervisor was killed"), ("memory", "ran out of memory"),
    ("idle", "as it was idle"),
])
def test_after_its_end_the_next_call_starts_another_and_says_what_was_lost(ctl, death, cause):
    flags = ("--shared", "--memory", "128m")
    ctl.sh("touch /tmp/lost", *flags, "--shared-idle", "1" if death == "idle" else "600")
    if death == "memory":
        assert ctl.result("dd if=/dev/zero of=/dev/null bs=200M count=1000", *flags)["outcome"] == "out_of_memory"
    elif death == "idle":
        assert eventually(lambda: not ctl.sandboxes())
    else:
        owner = only_one(ctl)["owner_pid"]
        processes = descendants(owner)
        os.kill(owner if death == "supervisor" else kernels(owner)[0], signal.SIGKILL)
        assert eventually(lambda: not any(map(is_running, processes)))
    result = ctl.result("ls /tmp; echo ran", *flags)
    (note,) = result["notes"]
    assert result["stdout"] == "ran\n" and cause in note and "/tmp" in note and "background processes" in note
    assert "notes" not in ctl.result("true", *flags)


def test_what_the_user_makes_between_calls_stays_and_is_protected(one_dev):
    one_dev.sh("true", *SHARED)
    # It pauses only once it has counted that no process is left.
    kernel = kernels(only_one(one_dev)["owner_pid"])[0]
    assert eventually(lambda: "T (stopped)" in Path(f"/proc/{kernel}/status").read_text())
    settings = one_dev.put(".vscode/settings.json", "mine")
    result = one_dev.result("echo theirs >.vscode/settings.json", *SHARED)
    assert [note.partition(",")[0] for note in result["notes"]] == [f"{settings} is protected"]
    assert settings.read_text() == "mine"


def test_a_server_learns_of_a_restart_that_somebody_else_made(one_dev):
    server = one_dev.serve(*SHARED)
    assert "notes" not in server.run("true")
    one_dev.ok("stop", only_one(one_dev)["name"])
    (note,) = one_dev.result("true", *SHARED)["notes"]
    assert "was stopped" in note
    assert server.run("true")["notes"] == [note] and "notes" not in server.run("true")


def test_a_quarantine_after_the_last_call_is_told(one_dev):
    one_dev.sh("(until [ -e go ]; do sleep 0.05; done; touch .envrc; sleep 1000) &", *SHARED)
    one_dev.put("go")
    assert eventually(lambda: list(one_dev.home.glob("state/quarantine/*/*")))
    assert ".envrc is protected" in one_dev.run("stop", only_one(one_dev)["name"]).stderr
    assert ".envrc is protected" in one_dev.result("true", *SHARED)["notes"][1]


@pytest.mark.parametrize("flags", [SHARED, ("--session", "s")], ids=["shared", "session"])
def test_it_follows_the_users_git_settings(one_dev, flags):
    one_dev.shell("git init -q")
    if flags != SHARED:
        one_dev.start("s", *RW)
    one_dev.sh("touch /tmp/kept", *flags)
    one_dev.shell("git config --global user.name 'New Name'")
    assert "New Name" in one_dev.sh("cat /tmp/kept $GIT_CONFIG_SYSTEM", *flags)
    one_dev.shell("git config --global core.hooksPath .myhooks")
    done = one_dev.run("exec", *flags, "-c", "mkdir .myhooks; echo planted >.myhooks/pre-commit")
    assert ".myhooks/pre-commit is protected" in done.stderr and not (one_dev.project / ".myhooks/pre-commit").exists()


def test_it_follows_a_new_image_and_a_replaced_mount(ctl):
    def put(text):
        os.replace(ctl.write("draft", text), ctl.folder / "mounted")

    flags = ("--shared", "--image", "app", "--mount", f"{ctl.folder}/mounted:/mounted")
    put("a")
    ctl.add_image("app", layout([busybox(), tar([file("version", b"1")])]))
    assert ctl.sh("cat /version /mounted", *flags) == "1a"
    ctl.add_image("app", layout([busybox(), tar([file("version", b"2")])]))
    result = ctl.result("cat /version /mounted", *flags)
    assert result["stdout"] == "2a" and "the image app was replaced" in result["notes"][0]
    put("b")
    assert ctl.sh("cat /version /mounted", *flags) == "2b"


def test_a_new_policy_is_told_of_the_sandbox_that_the_old_one_has_left(one_dev):
    one_dev.sh("true", *SHARED)
    old = only_one(one_dev)["name"]
    assert f"`ironctl stop {old}`" in one_dev.result("true", *SHARED, "--deny-path", ".env")["notes"][0]


def test_a_workspace_that_was_replaced_is_the_new_one(one_dev):
    one_dev.put("old")
    assert one_dev.sh("ls", *SHARED) == "old\n"
    one_dev.shell("mv project aside; mkdir project; touch project/new", cwd=one_dev.user_home)
    result = one_dev.result("ls", *SHARED)
    assert result["stdout"] == "new\n" and "workspace was removed or replaced" in result["notes"][0]


def test_in_copy_mode_the_changes_outlast_it(one_dev):
    flags = (*COPY, "--shared", "--env", "TOKEN=mine")
    name = one_dev.result("echo one >made", *flags)["session"]
    one_dev.ok("stop", name)
    other = one_dev.result("ls", *COPY, "--shared", "--env", "TOKEN=other")
    assert other["stdout"] == "" and other["session"] != name and "notes" not in other
    assert one_dev.sh("echo two >>made; cat made", *flags) == "one\ntwo\n" and not (one_dev.project / "made").exists()
    one_dev.ok("apply", name)
    assert (one_dev.project / "made").read_text() == "one\ntwo\n"


def test_a_failed_start_is_told_and_leaves_nothing(ctl):
    assert "runsc was not found" in ctl.refusal("exec", "--shared", "--runsc", "/nowhere", "-c", "true")
    assert "Leave out --shared" in ctl.refusal("start", "--name", "s", "--shared")
    assert ctl.ps() == {} and not list((ctl.home / "state/sessions").iterdir())


def test_the_shells_variables(one_dev):
    assert "IRONCTL_SHARED" in shell(one_dev, "true", IRONCTL_SHARED="perhaps").stderr
    assert shell(one_dev, "true", IRONCTL_SHARED="0", IRONCTL_STANDBY="0").returncode == 0 and one_dev.ps() == {}
    assert shell(one_dev, "true", IRONCTL_SHARED_IDLE="1").returncode == 0
    assert eventually(lambda: not one_dev.sandboxes())


@pytest.mark.parametrize("flags, policy, written", [
    (AGENT, {}, True), (("--profile", "code"), {"profiles": {"code": {"profile": "agent"}}}, True),
    (AGENT, {"shared": False}, False), ((), {}, False),
])
def test_mcp_install_writes_the_flag_for_the_agent_profile(one_dev, flags, policy, written):
    one_dev.write("ironctl/policy.json", json.dumps(policy))
    assert one_dev.ok("mcp", "install", "cursor", "--print", *flags).count('"--shared"') == int(written)
