"""SIGKILL at random moments leaves nothing behind, damages no image and loses no change.

--seed decides who is killed and after how long; what the victim is doing just then also depends on the machine.
"""

import contextlib
import ctypes
import hashlib
import itertools
import json
import os
import random
import shutil
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from driver import COPY
from harness import images
from harness.processes import descendants, eventually, is_running, read, status_line

PR_SET_CHILD_SUBREAPER = 36
FILES = 200


def words_of(pid):
    return read(Path(f"/proc/{pid}/cmdline")).split("\0")


def content(version, number):
    return f"{version} {number}\n".encode() * 100


class Chaos:
    def __init__(self, ctl, seed):
        self.ctl, self.random = ctl, random.Random(seed)
        self.strangers = set(descendants(os.getpid()))
        self.serial = itertools.count()
        self.killed, self.striking = threading.Event(), threading.Lock()
        # Changes that a command was told are made, and sandboxes that have been seen.
        self.promised, self.sandboxes = set(), set()
        self.base = images.busybox()
        self.versions = [next(self.serial)]
        ctl.put("kept", "the project's own\n")
        archive = self.archive(self.versions[0])
        self.import_time = self.timed(lambda: ctl.ok("image", "import", archive, "--tag", "app"))
        ctl.sh("true")
        self.boot_time = self.timed(self.find_cgroup_parents)

    @staticmethod
    def timed(action):
        started = time.monotonic()
        action()
        return time.monotonic() - started

    def find_cgroup_parents(self):
        process = self.ctl.begin("echo ready; cat")
        self.cgroup_parents = [folder.parent for folder in self.ctl.cgroups()]
        process.communicate()

    def archive(self, version):
        files = [images.file(f"data/{number}", content(version, number)) for number in range(FILES)]
        return self.ctl.write("app.tar", images.layout([self.base, images.tar(files)]).archive())

    def processes(self):
        """All that the test has started, orphans too."""
        return [pid for pid in descendants(os.getpid()) if pid not in self.strangers and is_running(pid)]

    # Work, which goes on until the kill has landed.

    def change(self, run):
        name = f"change-{next(self.serial)}"
        if run(f"echo {name} > {name} && echo done") == "done\n":
            self.promised.add(name)
        else:
            assert self.killed.is_set(), "a command failed before anything was killed"

    def use_server(self, flags):
        server = self.ctl.serve(*flags)

        def run(script, **arguments):
            if not flags:
                script = "cd /tmp && " + script
            return server.call(script, **arguments).get("structuredContent", {}).get("stdout")

        with contextlib.suppress(BrokenPipeError, json.JSONDecodeError):
            while not self.killed.is_set():
                self.change(run)
                session = server.tool("sandbox_start").get("structuredContent", {})
                self.change(lambda script: session and run(script, **session))
                server.tool("sandbox_stop", **session)
            # One that outlives its runsc goes on serving, once the sandbox that was struck has died.
            with self.striking:
                struck = self.struck
            assert eventually(lambda: not any(map(is_running, struck)))
            assert run("echo alive") == "alive\n"
        with self.striking, contextlib.suppress(BrokenPipeError):
            server.input.close()
        assert server.process.wait() == (-signal.SIGKILL if server.process.pid == self.victim else 0)
        if not flags:
            self.promised.clear()

    def use_session(self):
        while not self.killed.is_set():
            self.ctl.run("start", "--name", "work", *COPY)
            for _ in range(4):
                self.change(lambda script: self.ctl.run("exec", "--session", "work", "-c", script).stdout)
            # The victim may have been the last session's, just as it was ending. Then this one needs its stop.
            if self.killed.is_set() and self.role == "supervisor" and set(filter(self.plays, self.processes())) <= {self.victim}:
                return
            self.ctl.run("stop", "work")

    def use_exec(self):
        while not self.killed.is_set():
            self.change(lambda script: self.ctl.run("exec", *COPY, "-c", script).stdout)

    # Kills.

    def plays(self, pid):
        words = words_of(pid)
        if self.role == "runsc":
            return Path(words[0]).name in ("runsc", "runsc-gofer", "runsc-sandbox")
        if self.role == "server":
            return words[:3] == [self.ctl.program, "mcp", "serve"] and status_line(pid, "PPid") == str(os.getpid())
        # The leader of its session only forks it.
        return words[0] == "ironctl-supervisor" and os.getsid(pid) != pid

    def strike(self, delay, choice, called_off):
        while not called_off.wait(delay):
            delay = 0.002
            with self.striking, contextlib.suppress(ProcessLookupError):
                if found := [pid for pid in self.processes() if self.plays(pid)]:
                    self.victim = found[choice % len(found)]
                    # With the runsc that it belongs to, if any.
                    self.struck = [pid for pid in found if self.victim in (pid, *descendants(pid))]
                    self.sandboxes.update(self.ctl.sandboxes())
                    self.killed.set()
                    os.kill(self.victim, signal.SIGKILL)
                    return
            self.killed.clear()

    def kill_during(self, role, work):
        self.role, self.victim, self.struck, called_off = role, None, [], threading.Event()
        self.killed.clear()
        # Early moments, where most is half made, are drawn more often.
        delay = 5 * self.boot_time * self.random.random() ** 2
        with ThreadPoolExecutor(1) as thread:
            killer = thread.submit(self.strike, delay, self.random.randrange(6), called_off)
            # Also if it fails, or the work would never end.
            killer.add_done_callback(lambda _: self.killed.set())
            try:
                work()
            finally:
                called_off.set()
        killer.result()

    def kill_import(self):
        delay = self.import_time * self.random.random()
        while True:
            self.versions.append(next(self.serial))
            process = self.ctl.popen("image", "import", self.archive(self.versions[-1]), "--tag", "app")
            time.sleep(delay)
            process.kill()
            if process.wait() == -signal.SIGKILL:
                return
            assert process.returncode == 0, process.stderr.read()
            self.versions, delay = self.versions[-1:], delay * 0.8

    def kill(self, role):
        flags = self.random.choice([(), COPY])
        owners = {"server": lambda: self.use_server(flags), "supervisor": self.use_session, "exec": self.use_exec}
        if role == "import":
            self.kill_import()
        else:
            self.kill_during(role, owners[self.random.choice(list(owners)) if role == "runsc" else role])

    # Checks.

    def check_processes(self, patience=20):
        assert eventually(lambda: not self.processes(), patience), f"orphans: {list(map(words_of, self.processes()))}"

    def check_cgroups(self):
        left = [parent / name for parent in self.cgroup_parents for name in self.sandboxes if (parent / name).exists()]
        assert not left, f"cgroups: {left}"

    def check_mounts(self):
        assert str(self.ctl.folder) not in read(Path("/proc/self/mountinfo")), "a mount is left"

    def check_sessions(self):
        left = [path for path in self.ctl.home.glob("state/sessions/*")
                if not (path / ("session.json" if path.name == "work" else "baseline")).exists()]
        assert not left, f"sessions that nobody can use: {left}"

    def check_changes(self):
        """Applies them too, and removes the sessions."""
        for name, entry in self.ctl.ps().items():
            assert entry["state"] == "stopped" and entry["health"] != "damaged", f"state: {entry}"
            # A start that was killed early has no copy yet.
            if (self.ctl.home / "state/sessions" / name / "baseline").exists():
                self.ctl.ok("apply", name)
            self.ctl.ok("rm", name)
        assert (self.ctl.project / "kept").read_text() == "the project's own\n"
        lost = [name for name in self.promised if read(self.ctl.project / name) != name + "\n"]
        assert not lost, f"lost changes: {lost}"
        for path in self.ctl.project.glob("change-*"):
            path.unlink()
        self.promised.clear()

    def check_state(self):
        patterns = ("state/run/*", "state/sessions/*", "store/staging/*", "*/*.tmp", "*/*/*.tmp")
        left = [path for pattern in patterns for path in self.ctl.home.glob(pattern)]
        assert not left, f"state: {left}"

    def check_images(self, version):
        store = self.ctl.home / "store"
        assert self.ctl.images() == ["app"] and version in self.versions, "the image is neither the old nor the new"
        for blob in store.glob("blobs/sha256/*"):
            assert hashlib.sha256(blob.read_bytes()).hexdigest() == blob.name, f"damaged: {blob}"
        self.ctl.ok("image", "export", "app", "exported.tar", cwd=self.ctl.folder)
        (self.ctl.folder / "exported.tar").unlink()
        # Also one that has no name yet, since the next import would take it as it is.
        for data in store.glob("rootfs/*/data"):
            own = int(read(data / "0").partition(" ")[0] or -1)
            assert all(read(data / str(n)).encode() == content(own, n) for n in range(FILES)), f"damaged: {data}"

    def check(self):
        self.check_processes()
        self.sandboxes.update(self.ctl.sandboxes())
        # What a command wrote counts, even if nobody lived to say so.
        self.promised.update(path.name for path in self.ctl.home.glob("state/sessions/*/copy/change-*") if read(path))
        version = int(self.ctl.sh("read version rest < /data/0; echo $version", "--image", "app"))
        self.check_cgroups()
        self.check_mounts()
        self.check_sessions()
        self.check_images(version)
        self.versions = [version]
        self.check_changes()
        # An import's remains wait for the next change to the store.
        self.ctl.ok("image", "prune")
        self.check_state()
        assert len(list(self.ctl.home.glob("store/rootfs/*/data"))) == 1

    def tidy(self):
        """Hundreds of rounds must not use up this process's descriptors, nor pids."""
        for process in self.ctl.started:
            process.kill()
            process.wait()
            for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
                with contextlib.suppress(BrokenPipeError):
                    pipe.close()
        self.ctl.started.clear()
        for pid in set(descendants(os.getpid())) - self.strangers:
            with contextlib.suppress(ProcessLookupError, ChildProcessError):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


@contextlib.contextmanager
def chaos_for(ctl, seed):
    # Orphans then become this process's children, so none can hide, and no stranger is taken for one.
    prctl = ctypes.CDLL(None).prctl
    assert prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    try:
        chaos = Chaos(ctl, seed)
        try:
            yield chaos
        finally:
            chaos.tidy()
    finally:
        prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


@pytest.mark.timeout(1800)
def test_kills_at_random_moments(make_ironctl, pytestconfig):
    users = ["root", "user"] if os.geteuid() == 0 else ["user"]
    seed, kills = pytestconfig.getoption("seed"), pytestconfig.getoption("kills")
    roles = itertools.cycle(["server", "supervisor", "runsc", "import"])
    for place, user in enumerate(users):
        with chaos_for(make_ironctl(user).with_project(), f"{seed} {user}") as chaos:
            for number, role in zip(range(place, kills, len(users)), roles):
                print(f"--seed {seed}, kill {number} of {kills}: the {role} of {user}")
                chaos.kill(role)
                chaos.check()
                chaos.tidy()


def test_what_a_kill_just_before_a_rename_leaves_is_removed(ctl):
    """Chance seldom hits these moments."""
    draft = ctl.write("ironctl/store/images/docker.io+library+app:latest.json.0123abcd.tmp", "{")
    ctl.write("ironctl/state/sessions/early/session.json.0123abcd.tmp", "{")
    ctl.mkdir("ironctl/state/sessions/earlier")
    ctl.write("ironctl/state/sessions/precious/copy/work", "unapplied")
    ctl.ok("image", "prune")
    assert not draft.exists() and os.listdir(ctl.home / "state/sessions") == ["precious"]


def test_each_check_can_fail(make_ironctl):
    ctl = make_ironctl().with_project()
    with chaos_for(ctl, 0) as chaos:
        chaos.change(ctl.start("work", *COPY))
        with pytest.raises(AssertionError, match="orphans.*runsc"):
            chaos.check_processes(patience=0)
        with pytest.raises(AssertionError, match="state.*ic-sbx-"):
            chaos.check_state()
        chaos.sandboxes.update(ctl.sandboxes())
        if chaos.cgroup_parents:
            with pytest.raises(AssertionError, match="cgroups"):
                chaos.check_cgroups()

        ctl.ok("stop", "work")
        (ctl.home / "state/sessions/work/session.json").unlink()
        with pytest.raises(AssertionError, match="nobody can use"):
            chaos.check_sessions()
        shutil.rmtree(ctl.home / "state/sessions/work")
        with pytest.raises(AssertionError, match="lost changes"):
            chaos.check_changes()

        for pattern in ("rootfs/*/data/7", "blobs/sha256/*"):
            damaged = next(ctl.home.glob("store/" + pattern))
            damaged.write_text("cut")
            with pytest.raises(AssertionError, match="damaged: .*/" + pattern.partition("/")[0]):
                chaos.check_images(chaos.versions[0])

        if os.geteuid() == 0:
            subprocess.run(["mount", "-t", "tmpfs", "left", ctl.mkdir("left")], check=True)
            try:
                with pytest.raises(AssertionError, match="a mount is left"):
                    chaos.check_mounts()
            finally:
                subprocess.run(["umount", ctl.folder / "left"], check=True)
