"""The other sandboxes. Each function returns an action that runs a script in a fresh one, and gives its output."""

import json
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import Callable, Iterator

from bench.rig import IRONCTL, Argv, Rig
from harness import debian

SRT_VERSION = "0.0.84"
Peer = Callable[[str], Argv]


def runsc() -> str:
    return shutil.which(os.environ.get("IRONCTL_RUNSC", "runsc")) or "runsc"


def builtin_rootfs(rig: Rig) -> str:
    return str(json.loads(rig.run(IRONCTL, "spec"))["root"]["path"])


def bare_runsc(rig: Rig) -> Peer:
    """Runs the bundle that `ironctl spec` prints, with the script in place of ironctl's init."""
    spec = json.loads(rig.run(IRONCTL, "spec"))
    spec["process"] |= {"user": {"uid": 65532, "gid": 65532}, "capabilities": {}}
    user = [] if os.geteuid() == 0 else ["--rootless", "--ignore-cgroups"]

    def command(script: str) -> Argv:
        spec["process"]["args"] = ["/bin/sh", "-c", script]
        bundle = rig.folder / f"bundle-{abs(hash(script))}"
        bundle.mkdir(exist_ok=True)
        (bundle / "config.json").write_text(json.dumps(spec))
        return [runsc(), f"--root={rig.folder}/runsc", "--network=none", "--oci-seccomp", *user,
                "run", "--bundle", bundle, f"ironctl-bench-{os.getpid()}"]
    return command


def bubblewrap(rig: Rig) -> Peer:
    rootfs = builtin_rootfs(rig)
    return lambda script: ["bwrap", "--unshare-all", "--die-with-parent", "--ro-bind", rootfs, "/", "--proc", "/proc",
                           "--dev", "/dev", "--tmpfs", "/tmp", "/bin/sh", "-c", script]


def bubblewrap_on_host_tools(project: Path) -> Peer:
    return lambda script: ["bwrap", "--unshare-all", "--die-with-parent", "--ro-bind", "/", "/", "--proc", "/proc", "--dev",
                           "/dev",
                           "--tmpfs", "/tmp", "--bind", project, project, "--chdir", project, "/bin/sh", "-c", script]


def runsc_wrapper(rig: Rig, *flags: str) -> Path:
    wrapper = rig.folder / f"runsc-{abs(hash(flags))}"
    wrapper.write_text(f'#!/bin/sh\nexec {runsc()} --network=none {" ".join(flags)} "$@"\n')
    wrapper.chmod(0o755)
    return wrapper


def podman_program(rig: Rig, *runsc_flags: str) -> Argv:
    """With runsc, and a store of its own."""
    wrapper = runsc_wrapper(rig, *runsc_flags, *(["--ignore-cgroups"] if os.geteuid() else []))
    return ["podman", "--root", rig.folder / "podman", "--runroot", rig.folder / "podman-run", "--tmpdir",
            rig.folder / "podman-tmp", "--cgroup-manager", "cgroupfs", "--events-backend", "none", "--runtime", wrapper]


@contextmanager
def podman_on_host_tools(rig: Rig, project: Path, *runsc_flags: str) -> Iterator[Peer]:
    """The host's /usr is part of its root, as an image's would be."""
    program = podman_program(rig, *runsc_flags)
    root = Path(tempfile.mkdtemp(dir=rig.folder))
    rig.run("sh", "-ec", "mkdir usr; cp -P /bin /lib /lib64 .; cp -rP --parents /etc/alternatives /etc/ld.so.cache .", cwd=root)
    unshare: Argv = ["unshare", "-m"] if os.geteuid() == 0 else [*program, "unshare", "unshare", "-m"]
    bind: Argv = ["sh", "-ec", 'mount --rbind -o ro /usr "$0/usr"; exec "$@"', root]
    try:
        yield lambda script: [*unshare, *bind, *program, "run", "--rm", "--network", "none", "--read-only", "--cap-drop", "all",
                              "--ulimit", "nofile=16384:16384", "--ulimit", "nproc=1024:1024", "-e", "HOME=/tmp",
                              "-v", f"{project}:{project}", "-w", project, "--rootfs", root, "/bin/sh", "-c", script]
    finally:
        rig.run(*program, "system", "migrate")


@contextmanager
def podman(rig: Rig) -> Iterator[Peer]:
    """With the built-in image and the default policy's limits."""
    program = podman_program(rig)
    limits = ["--memory", "512m", "--cpus", "1"] if os.geteuid() == 0 else []
    rig.run(*program, "import", "--quiet", IRONCTL.parent / "builtin.tar", "localhost/builtin")
    try:
        yield lambda script: [*program, "run", "--rm", "--network", "none", "--read-only", "--cap-drop", "all",
                              "--security-opt", "no-new-privileges", "--user", "65532", "--ulimit", "nofile=1024:1024",
                              "--ulimit", "nproc=256:256", *limits, "localhost/builtin", "/bin/sh", "-c", script]
    finally:
        rig.run(*program, "rmi", "--all", "--force")


def srt(rig: Rig) -> Peer:
    """Anthropic's sandbox-runtime, which shares the host's kernel."""
    folder: Path = debian.cache_folder() / f"srt-{SRT_VERSION}"
    if not (folder / "node_modules/.bin/srt").exists():
        # With the caller's whole environment, which may say how to reach the registry.
        subprocess.run(["npm", "install", "--silent", "--ignore-scripts", "--prefix", folder,
                        f"@anthropic-ai/sandbox-runtime@{SRT_VERSION}"], check=True)
    settings = rig.folder / "srt.json"
    settings.write_text(json.dumps({"network": {"allowedDomains": [], "deniedDomains": []},
                                    "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}}))
    return lambda script: [folder / "node_modules/.bin/srt", "--settings", settings, "-c", script]
