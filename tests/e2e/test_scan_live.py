"""Scans of running things: our own sandboxes, and containers of an engine."""

import json
import shlex
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

HARDENED = "--user 65532 --cap-drop ALL --network none --read-only"


def scan_with_no_engine(ctl, *args):
    return ctl.host(["env", "PATH=/nonexistent", ctl.program, "scan", *args])


# One Podman store serves them all.
pytestmark = pytest.mark.xdist_group("podman")


@pytest.mark.parametrize("flags, expected", [
    ([], 100), (["--network", "restricted", "--allow-host", "app.invalid"], 89), (["--network", "allow"], 89)])
def test_own_sandbox_needs_no_engine(ctl, flags, expected):
    ctl.begin("echo up; sleep 60", *flags)
    report = json.loads(scan_with_no_engine(ctl, ctl.sandboxes()[0], "--fix", "--json").stdout)
    assert (report["score"], report["hardenedRuntime"]) == (expected, "gVisor")
    assert ("--network deny" in report["remediation"]["snippet"]) == (expected < 100)


def test_published_port_is_a_way_in(ctl):
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    ctl.begin("echo up; sleep 60", "--publish", f"{port}:80")
    assert ctl.json("scan", ctl.sandboxes()[0])["score"] == 89


def test_no_such_target(ctl):
    for name in "web", "ic-sbx-gone":
        done = scan_with_no_engine(ctl, name)
        assert (done.returncode, done.stdout) == (2, "") and "no live sandbox" in done.stderr


class Podman:
    """With storage of its own, and a busybox for a root."""

    def __init__(self, folder):
        self.rootfs = folder / "rootfs"
        (self.rootfs / "bin").mkdir(parents=True)
        shutil.copy(shutil.which("busybox"), self.rootfs / "bin/sleep")
        self.program = folder / "podman"
        self.program.write_text(
            f"#!/bin/sh\nexec {shutil.which('podman')} --root {folder}/root --runroot {folder}/run "
            f"--tmpdir {folder}/tmp --network-config-dir {folder}/net --storage-driver vfs --runtime runc "
            '--cgroup-manager cgroupfs --events-backend none "$@"\n')
        self.program.chmod(0o755)
        self.made = []

    def make(self, flags, verb="create"):
        self.made.append(f"scan-{len(self.made)}")
        # Its default limits are above what a nested container may ask for.
        return subprocess.run([self.program, *verb.split(), "--name", self.made[-1], "--ulimit", "nofile=1024:1024",
                               "--ulimit", "nproc=1024:1024", *shlex.split(flags), "--rootfs", self.rootfs,
                               "/bin/sleep", "300"], capture_output=True, text=True, check=False)

    def scan(self, ctl, flags, verb="create"):
        done = self.make(flags, verb)
        if "statfs /dev/mqueue" in done.stderr:
            pytest.skip("rootless Podman cannot share the host's IPC on a machine with no /dev/mqueue")
        assert done.returncode == 0, done.stderr
        return ctl.json("scan", self.made[-1], "--runtime", "podman", "--podman-bin", self.program, "--fix")


@pytest.fixture(scope="module")
def podman():
    if not all(shutil.which(name) for name in ("podman", "runc", "busybox")):
        pytest.skip("podman, runc or busybox is not installed")
    with tempfile.TemporaryDirectory(prefix="ic-pm-", ignore_cleanup_errors=True) as folder:
        Path(folder).chmod(0o755)
        engine = Podman(Path(folder))
        try:
            if (done := engine.make("--network none", "run -d")).returncode != 0:
                pytest.skip(f"podman cannot start a container here: {done.stderr}")
            yield engine
        finally:
            # One at a time, as a container cannot go before those that joined it.
            for name in reversed(engine.made):
                subprocess.run([engine.program, "rm", "--force", "--ignore", "--time", "0", name],
                               capture_output=True, check=False)


@pytest.mark.parametrize("flags, expected", [
    (HARDENED, 100),
    (f"{HARDENED} --cap-add NET_BIND_SERVICE", 96),
    (f"{HARDENED} --security-opt seccomp=unconfined", 85),
    (f"{HARDENED} --ipc host", 90),
    ("--user 65532 --network none --read-only", 84),
    ("--cap-drop ALL --network none --read-only --read-only-tmpfs=false --uidmap 0:1:1000", 97),
    ("--user 65532 --cap-drop ALL --read-only --network container:scan-0", 100),
])
def test_running_podman_container(make_ironctl, podman, flags, expected):
    assert podman.scan(make_ironctl(), flags, "run -d")["score"] == expected


@pytest.mark.parametrize("flags, expected", [
    (f"{HARDENED} --pid host", 90),
    (f"{HARDENED} --ipc host", 90),
    (f"{HARDENED} --privileged", 55),
    (f"{HARDENED} -v {{rootfs}}/bin/sleep:/var/run/docker.sock:ro", 85),
    ("--user 65532 --cap-drop ALL --read-only --network host", 75),
    ("--user 65532 --cap-drop ALL --read-only", 89),
    ("--user 65532 --cap-add SYS_ADMIN --read-only --network none", 80),
])
def test_podman_container_that_is_only_created(make_ironctl, podman, flags, expected):
    assert podman.scan(make_ironctl(), flags.format(rootfs=podman.rootfs))["score"] == expected


def test_podman_fix_reaches_100(make_ironctl, podman):
    snippet = podman.scan(make_ironctl(), "")["remediation"]["snippet"]
    assert podman.scan(make_ironctl(), snippet.splitlines()[-1], "run -d")["score"] == 100


def fake_docker(ctl, container, runtimes=None):
    ctl.write("inspect.json", json.dumps([container]))
    ctl.write("info.json", json.dumps(runtimes))
    return ctl.write("docker", '#!/bin/sh\ncase "$*" in\n"container inspect web") cat inspect.json;;\n'
                               "info*) cat info.json;;\n*) echo no such container >&2; exit 1;;\nesac\n", 0o755)


def docker_data(**host):
    return {"Config": {"User": "1000"}, "Mounts": [],
            "HostConfig": {"CapDrop": ["ALL"], "NetworkMode": "none", "ReadonlyRootfs": True} | host}


@pytest.mark.parametrize("container, expected", [
    (docker_data(), 100),
    (docker_data(SecurityOpt=["seccomp:unconfined"]), 85),
    (docker_data(Binds=["/var/run:/r:ro"]), 85),
    (docker_data(NetworkMode=""), 75),
    (docker_data(NetworkMode="container:gone"), 75),
    (docker_data(PidMode="container:web"), 90),
    ({key: value for key, value in docker_data().items() if key != "Mounts"}, 85),
])
def test_docker_shape(ctl, container, expected):
    assert ctl.json("scan", "web", "--docker-bin", fake_docker(ctl, container))["score"] == expected


def test_engine_failures(ctl):
    docker = fake_docker(ctl, {"Config": {}})
    for name, cause in ("web", "no HostConfig"), ("other", "no such container"):
        done = ctl.run("scan", name, "--docker-bin", docker)
        assert (done.returncode, done.stdout) == (2, "") and cause in done.stderr


@pytest.mark.parametrize("flags", [[], ["--oci-seccomp"]])
def test_note_on_a_profile_that_runsc_ignores(ctl, flags):
    docker = fake_docker(ctl, docker_data(Runtime="runsc"), {"runsc": {"path": "runsc", "runtimeArgs": flags}})
    assert ("lacks --oci-seccomp" in ctl.ok("scan", "web", "--docker-bin", docker)) == (not flags)
