"""The supervisor that keeps a sandbox booted for the next `ironctl-sh`."""

import contextlib
import os
import signal
from pathlib import Path

from harness.processes import eventually, is_running


def start(dev, script, env=None, **options):
    variables = {"IRONCTL_WORKSPACE": str(dev.project)} | (env or {})
    return dev.spawn([dev.programs / "ironctl-sh", "-c", script], variables, **options)


def output(dev, script, env=None, **options):
    out, err = start(dev, script, env, **options).communicate(b"in\n")
    return (out + err).decode()


def waiting(dev):
    return [entry for entry in dev.ps().values() if entry["state"] == "warm" and entry["ready"]]


def leave_one(dev, env=None):
    known = {entry["owner_pid"] for entry in waiting(dev)}
    assert output(dev, "echo first", env) == "first\n"
    assert eventually(lambda: {entry["owner_pid"] for entry in waiting(dev)} - known)
    return next(entry for entry in waiting(dev) if entry["owner_pid"] not in known)


def test_the_next_call_takes_the_sandbox_that_was_left_and_only_once(dev):
    left = leave_one(dev)
    dev.put("sub/late", "written since\n")
    process = start(dev, "cat late -; pwd; echo err >&2; touch /tmp/mine made; exit 5", cwd=dev.project / "sub")
    assert process.communicate(b"in\n") == (f"written since\nin\n{dev.project}/sub\n".encode(), b"err\n")
    assert process.returncode == 5 and (dev.project / "sub/made").stat().st_uid == dev.uid
    assert [entry["exit_code"] for entry in dev.json("logs") if entry["name"] == left["name"]] == [5]
    assert eventually(lambda: waiting(dev) and left["name"] not in dev.sandboxes())
    assert waiting(dev)[0]["owner_pid"] == left["owner_pid"]
    assert output(dev, "test -e /tmp/mine; echo $?") == "1\n"


def test_another_policy_gets_another_sandbox(one_dev):
    policy = one_dev.write("p.json", '{"env": ["SECRET"]}')
    env = {"IRONCTL_POLICY": str(policy), "SECRET": "one"}
    leave_one(one_dev, env)
    assert output(one_dev, "echo $SECRET", env | {"SECRET": "two"}) == "two\n"
    policy.write_text('{"env": ["SECRET"], "workspace_mode": "ro"}')
    assert "Read-only" in output(one_dev, "touch new", env)


def test_a_caller_who_sees_other_mounts_gets_another_sandbox(make_ironctl):
    dev = make_ironctl("root").with_project()
    dev.put("private/secret")
    leave_one(dev)
    dev.prefix = ["unshare", "-m", "sh", "-ec", 'mount -t tmpfs none private; exec "$@"', "sh"]
    assert output(dev, "ls private; echo end") == "end\n"


def test_a_caller_with_other_limits_gets_another_sandbox(one_dev):
    left = leave_one(one_dev)
    one_dev.prefix = [*one_dev.prefix, "prlimit", f"--fsize={2**40}"]
    assert output(one_dev, "echo ran") == "ran\n" and left["name"] not in one_dev.ok("logs", "--json")


def test_a_new_name_in_git_is_used_at_once(one_dev):
    leave_one(one_dev)
    one_dev.shell("git config --global user.name 'New Name'")
    assert output(one_dev, "git config user.name") == "New Name\n"


def test_a_secret_that_appears_meanwhile_is_hidden(one_dev):
    env = {"IRONCTL_POLICY": str(one_dev.write("p.json", '{"deny_paths": [".env"]}'))}
    leave_one(one_dev, env)
    one_dev.put(".env", "secret")
    assert output(one_dev, "cat .env; echo end", env) == "end\n"


def test_signals_reach_the_command_and_it_ends_with_its_caller(one_dev):
    standby = leave_one(one_dev)["owner_pid"]
    for number, code in [(signal.SIGTERM, 9), (signal.SIGKILL, -signal.SIGKILL)]:
        process = start(one_dev, "trap 'exit 9' TERM; echo ready; sleep 1000 & wait")
        process.stdout.readline()
        assert [entry["owner_pid"] for entry in one_dev.ps().values() if entry["state"] == "running"] == [standby]
        process.send_signal(number)
        assert process.wait() == code
        assert eventually(lambda: {entry["state"] for entry in one_dev.ps().values()} == {"warm"})


def test_calls_at_once_and_large_output(one_dev):
    leave_one(one_dev)
    processes = [start(one_dev, f"yes {number} | head -c 3000000") for number in range(4)]
    assert [process.communicate()[0] for process in processes] == [b"%d\n" % number * 1_500_000 for number in range(4)]


def shell_processes(dev):
    """All that run this suite's copy of ironctl-sh, as a standby does."""
    found = set()
    for link in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (link / "exe").readlink() == (dev.programs / "ironctl-sh").resolve():
                found.add(int(link.name))
    return found


def test_there_is_no_ninth_standby(one_dev):
    one_dev.env["IRONCTL_PROFILE"] = "default"
    earlier = shell_processes(one_dev)
    # Each value of a variable of ironctl's gets a standby of its own.
    callers = [start(one_dev, "true", {"IRONCTL_STANDBY": str(300 + number)}) for number in range(8)]
    assert [caller.wait() for caller in callers] == [0] * 8
    assert eventually(lambda: len(waiting(one_dev)) == 8)
    eight = {entry["owner_pid"] for entry in waiting(one_dev)}
    assert output(one_dev, "echo ran", {"IRONCTL_STANDBY": "400"}) == "ran\n"
    # The ninth was started before its caller ended, so it has given up once it is gone.
    assert eventually(lambda: shell_processes(one_dev) - earlier == eight)


def test_a_variables_value_shows_in_no_argv_and_no_name(one_dev):
    env = {"IRONCTL_POLICY": str(one_dev.write("p.json", '{"env": ["SECRET"]}'))}
    owners = [leave_one(one_dev, env | {"SECRET": value})["owner_pid"] for value in ("one", "two")]
    assert [Path(f"/proc/{pid}/cmdline").read_bytes() for pid in owners] == [b"ironctl-supervisor\0"] * 2
    # Each name ends with random digits, and what comes before them is the same.
    names = [path.name.rpartition("-")[0] for path in (one_dev.home / "state/standby").iterdir()]
    assert len(names) == 2 and names[0] == names[1]


def test_estop_ends_it(one_dev):
    standby = leave_one(one_dev)["owner_pid"]
    process = start(one_dev, "echo ready; sleep 1000")
    process.stdout.readline()
    one_dev.ok("estop")
    assert process.wait() == 137 and not is_running(standby) and not one_dev.sandboxes()
    assert "emergency stop" in output(one_dev, "echo ran") and not list((one_dev.home / "state/standby").iterdir())


def test_it_expires_and_can_be_turned_off(one_dev):
    assert "IRONCTL_STANDBY" in output(one_dev, "echo ran", {"IRONCTL_STANDBY": "soon"})
    earlier = shell_processes(one_dev)
    # A standby is started before its caller ends.
    assert output(one_dev, "echo ran", {"IRONCTL_STANDBY": "0"}) == "ran\n" and shell_processes(one_dev) <= earlier
    output(one_dev, "true", {"IRONCTL_STANDBY": "3"})
    assert eventually(one_dev.sandboxes)
    assert eventually(lambda: not one_dev.sandboxes() and not list((one_dev.home / "state/standby").iterdir()))


def test_a_frozen_or_killed_one_costs_no_command(one_dev):
    standby = leave_one(one_dev)["owner_pid"]
    os.kill(standby, signal.SIGSTOP)
    assert output(one_dev, "echo once >>count; cat count") == "once\n"
    os.kill(standby, signal.SIGKILL)
    assert eventually(lambda: not is_running(standby))
    assert output(one_dev, "cat count") == "once\n"
    assert eventually(lambda: waiting(one_dev) and len(one_dev.sandboxes()) == 1)
