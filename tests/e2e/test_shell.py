"""`ironctl-sh`, the stand-in for $SHELL."""

import signal

import pytest


def start(dev, *args, env=None, **options):
    return dev.spawn([dev.programs / "ironctl-sh", *args], {"IRONCTL_WORKSPACE": str(dev.project)} | (env or {}), **options)


def test_it_keeps_the_folder_stdin_and_exit_code(dev):
    dev.put("sub/run.sh", 'echo "$0 $1"')
    process = start(dev, "-c", '[[ -n $BASH ]] && dmesg | grep -c "Starting gVisor"; pwd; cat; echo $0 $1; exit 5',
                    "zero", "one", cwd=dev.project / "sub")
    assert process.communicate(b"in\n")[0].decode() == f"1\n{dev.project}/sub\nin\nzero one\n"
    assert process.returncode == 5
    assert start(dev, "-lc", "touch new; echo login").communicate()[0] == b"login\n" and (dev.project / "new").exists()
    assert start(dev, "sub/run.sh", "x").communicate()[0] == b"sub/run.sh x\n"


def test_it_passes_on_signals(one_dev):
    process = start(one_dev, "-c", "trap 'exit 9' TERM; echo ready; sleep 1000 & wait")
    process.stdout.readline()
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 9


def test_the_profile_and_the_policy_come_from_variables(one_dev):
    policy = one_dev.write("p.json", '{"workspace": "home/project", "profiles": {"architect": {"workspace_mode": "ro"}}}')
    env = {"IRONCTL_WORKSPACE": None, "IRONCTL_POLICY": str(policy)}
    assert start(one_dev, "-c", "touch new", env=env).wait() == 0
    assert b"Read-only" in start(one_dev, "-c", "touch new", env=env | {"IRONCTL_PROFILE": "architect"}).communicate()[1]


@pytest.mark.parametrize("env, folder, message", [
    ({"IRONCTL_WORKSPACE": None}, "home/project", "Set IRONCTL_WORKSPACE"),
    ({"IRONCTL_WORKSPACE": "."}, "home/project", "Make it an absolute path"),
    ({"IRONCTL_POLICY": "p.json"}, "home/project", "Make it an absolute path"),
    ({}, "home/project-2", "outside the workspace"),
    ({"IRONCTL_RUNSC": "/nowhere"}, "home/project", "runsc was not found"),
])
def test_it_never_falls_back_to_the_host(one_dev, env, folder, message):
    process = start(one_dev, "-c", "echo ran", env=env, cwd=one_dev.mkdir(folder))
    out, err = process.communicate()
    assert (process.returncode, out) == (125, b"") and message in err.decode()
