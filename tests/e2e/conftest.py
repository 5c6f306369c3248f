import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from agent_rig import AgentRig
from driver import BUILD, ORDINARY_UID, Ironctl
from harness import web
from harness.internet import Internet
from harness.processes import eventually
from harness.terminal import Terminal

PROGRAMS = ["ironctl", "ironctl-sh", "ironctl-image", "ironctl-http", "ironctl-guest", "ironctl-probe", "ironctl-tls",
            "builtin.tar", "builtin.sha256", "tests/probe"]


def pytest_addoption(parser):
    parser.addoption("--seed", type=int, default=1, help="of the chaos test, the soak and test_no_loss.py")
    parser.addoption("--kills", type=int, default=8, help="how many the chaos test makes")
    parser.addoption("--calls", type=int, default=120, help="how many the soak makes")
    parser.addoption("--full", action="store_true", default=False,
                     help="also the tests marked slow, and all that can run on the older runsc")
    parser.addoption("--agents", action="store_true", default=False, help="also the agents other than Claude Code")
    parser.addoption("--projects", action="store_true", default=False, help="also the real projects")
    parser.addoption("--sanitized", action="store_true", default=False,
                     help="the build has a sanitizer, so the soak lets memory grow")


def pytest_collection_modifyitems(config, items):
    def is_extra(item):
        on_old_runsc = item.callspec.params.get("core", "").endswith("2022") if hasattr(item, "callspec") else False
        is_slow = item.get_closest_marker("slow") or (on_old_runsc and not item.get_closest_marker("smoke"))
        return (is_slow and not config.getoption("--full")) or any(
            item.get_closest_marker(name) and not config.getoption(f"--{name}") for name in ("agents", "projects"))
    config.hook.pytest_deselected(items=[item for item in items if is_extra(item)])
    items[:] = [item for item in items if not is_extra(item)]


def remove_tree(folder):
    subprocess.run(["chmod", "-R", "u+rwX", folder], check=False, stderr=subprocess.DEVNULL)
    # What a test has just killed may be at its last write.
    assert eventually(lambda: subprocess.run(["rm", "-rf", folder], stderr=subprocess.DEVNULL).returncode == 0)


@pytest.fixture(scope="session")
def scratch():
    os.umask(0o022)
    # A background job ignores these, ironctl would inherit that, and it then passes none of them on.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    folder = Path(tempfile.mkdtemp(prefix="ic-")).resolve()
    folder.chmod(0o755)
    yield folder
    remove_tree(folder)


@pytest.fixture(scope="session")
def programs(scratch):
    """A copy of the build, since the ordinary user may not be able to enter the checkout."""
    folder = scratch / "bin"
    folder.mkdir()
    for name in PROGRAMS:
        shutil.copy(BUILD / name, folder, follow_symlinks=False)
    if (BUILD / "old-runsc/usr/bin/runsc").exists():
        shutil.copy(BUILD / "old-runsc/usr/bin/runsc", folder / "old-runsc")
    return folder


@pytest.fixture
def make_ironctl(scratch, programs):
    made = []

    def make(user=None, runtime="current"):
        if user == "root" and os.geteuid() != 0:
            pytest.skip("only root can test as root")
        uid = ORDINARY_UID if user == "user" and os.geteuid() == 0 else os.geteuid()
        runsc = shutil.which(os.environ.get("IRONCTL_RUNSC", "runsc"))
        if runtime == "2022":
            runsc = str(programs / "old-runsc")
            if not os.path.exists(runsc):
                pytest.skip("Debian 12's stock runsc is fetched only on Debian 12")
        folder = Path(tempfile.mkdtemp(dir=scratch))
        made.append(Ironctl(programs, folder, uid, runsc))
        made[-1].own(folder)
        return made[-1]

    yield make
    for ironctl in made:
        ironctl.close()
        remove_tree(ironctl.folder)


@pytest.fixture
def serve():
    """Starts servers on loopback for the length of a test."""
    with contextlib.ExitStack() as stack:
        yield lambda handle: stack.enter_context(web.serve(handle))


@pytest.fixture
def terminal():
    """Opens terminals in a user's project for the length of a test."""
    def open_for(user):
        opened.append(Terminal(user.folder, user.prefix, user.env | {"PATH": f"{user.programs}:{user.env['PATH']}"},
                               user.project))
        return opened[-1]

    opened = []
    yield open_for
    for one in opened:
        one.close()


@pytest.fixture
def internet(scratch):
    folder = Path(tempfile.mkdtemp(dir=scratch))
    folder.chmod(0o755)
    with Internet(folder) as pretence:
        yield pretence


@pytest.fixture
def ctl(make_ironctl):
    """As an ordinary user, for what does not depend on the user or the runtime."""
    return make_ironctl("user")


@pytest.fixture
def me(make_ironctl):
    """As the user who can read the checkout."""
    return make_ironctl()


@pytest.fixture(params=["root", "user"])
def anyone(request, make_ironctl):
    return make_ironctl(request.param)


@pytest.fixture(params=["root", "user"])
def dev(request, make_ironctl):
    """Somebody in a project's folder, who has subordinate ids and a name in git."""
    return make_ironctl(request.param).with_project()


@pytest.fixture
def one_dev(make_ironctl):
    return make_ironctl("user").with_project()


@pytest.fixture
def agent(request, one_dev):
    rig = AgentRig(one_dev, request.param)
    yield rig
    rig.close()


@pytest.fixture(params=["root-current", "user-current", "root-2022", "user-2022"])
def core(request, make_ironctl):
    """As both users, on both versions of runsc. The older one takes --full, or the mark `smoke`."""
    return make_ironctl(*request.param.split("-"))
