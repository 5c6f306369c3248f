"""Scans of running things: our own sandboxes, and containers of an engine."""

import json
import shlex
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import images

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
                               '"image inspect team/app:1") echo \'[{"Config": {"User": "7"}}]\';;\n'
                               "info*) cat info.json;;\n*) echo no such container >&2; exit 1;;\nesac\n", 0o755)


def docker_data(**host):
    """A key that is given as ... is left out."""
    host = {"Privileged": False, "CapAdd": None, "CapDrop": ["ALL"], "SecurityOpt": None, "NetworkMode": "none",
            "ReadonlyRootfs": True, "PidMode": "", "IpcMode": "private"} | host
    return {"Config": {"User": "1000"}, "Mounts": [], "HostConfig": {key: host[key] for key in host if host[key] is not ...}}


@pytest.mark.parametrize("container, expected", [
    (docker_data(), 100),
    (docker_data(SecurityOpt=["seccomp:unconfined"]), 85),
    (docker_data(Binds=["/var/run:/r:ro"]), 85),
    (docker_data(NetworkMode=""), 75),
    (docker_data(NetworkMode="container:gone"), 75),
    (docker_data(PidMode="container:web"), 90),
    (docker_data(SecurityOpt=...), 85),
    (docker_data(Privileged=...), 55),
    (docker_data(CapAdd=...), 80),
    (docker_data(PidMode=...), 90),
    (docker_data(IpcMode=...), 90),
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


DOCKER_DEFAULTS = ["CAP_" + name for name in ("CHOWN DAC_OVERRIDE FSETID FOWNER MKNOD NET_RAW SETGID SETUID SETFCAP SETPCAP "
                                              "NET_BIND_SERVICE SYS_CHROOT KILL AUDIT_WRITE").split()]


@pytest.mark.parametrize("host, capabilities", [
    ({"CapDrop": DOCKER_DEFAULTS}, ("PASS", 20)),
    ({"CapDrop": DOCKER_DEFAULTS[1:], "CapAdd": ["CAP_SYS_TIME"]}, ("WARN", 12)),
    ({"CapDrop": None}, ("FAIL", 4)),
    ({"CapDrop": DOCKER_DEFAULTS, "Privileged": ...}, ("UNKNOWN", 0)),
])
def test_what_nerdctl_does_not_report_is_unknown(ctl, host, capabilities):
    container = docker_data(SecurityOpt=..., **host)
    by_name = ctl.json("scan", "web", "--nerdctl-bin", fake_docker(ctl, container))
    container["Config"]["Labels"] = {"nerdctl/state-dir": "/x"}
    by_data = ctl.json("scan", "web", env={"DOCKER": str(fake_docker(ctl, container)), "IRONCTL_SCAN_RUNTIME": "docker"})
    for report in by_name, by_data:
        marks = [(each["verdict"], each["score"]) for each in report["dimensions"]]
        assert (report["source"], marks[1], marks[2], marks[6]) == ("nerdctl", capabilities, ("UNKNOWN", 0), ("UNKNOWN", 0))


def test_sarif_of_a_container_has_a_physical_location(ctl):
    ctl.ok("scan", "web", "--docker-bin", fake_docker(ctl, docker_data(ReadonlyRootfs=False)), "--sarif", "out")
    (result,) = json.loads((ctl.folder / "out").read_text())["runs"][0]["results"]
    assert result["locations"][0]["physicalLocation"] == {"artifactLocation": {"uri": "docker/web"}, "region": {"startLine": 1}}


def test_an_engines_image_gets_no_score(ctl):
    docker = fake_docker(ctl, {})
    report = ctl.json("scan", "team/app:1", "--docker-bin", docker)
    assert (report["mode"], [each["verdict"] for each in report["dimensions"]]) == ("image", ["PASS"] + ["N/A"] * 6)
    assert not {"score", "grade", "max"} & (report.keys() | report["dimensions"][0].keys())
    assert "/100" not in ctl.ok("scan", "team/app:1", "--docker-bin", docker)
    for flags in ["--min-score", "0"], ["--fix"], ["--md"], ["--sarif", "out"], ["--badge", "out"], ["--badge-md", "out"]:
        done = ctl.run("scan", "team/app:1", "--docker-bin", docker, *flags)
        assert (done.returncode, done.stdout) == (2, "") and "gets no score" in done.stderr
    assert not (ctl.folder / "out").exists()


@pytest.mark.parametrize("user, verdict", [("", "FAIL"), ("app", "PASS")])
def test_an_image_of_the_store_needs_no_engine(ctl, user, verdict):
    ctl.add_image("tool", images.layout([images.busybox()], config={"User": user}))
    for target in ["tool"], ["--image", "tool"]:
        report = json.loads(scan_with_no_engine(ctl, *target, "--json").stdout)
        assert (report["mode"], report["source"], report["dimensions"][0]["verdict"]) == ("image", "ironctl", verdict)
