"""The writable root, a commit, and a build beside buildah with runsc."""

import os
from pathlib import Path

from bench import peers
from bench.images import peak_mib
from bench.rig import IRONCTL, Argv, Rig, expect, figure, race
from harness import debian
from harness.images import busybox, layout

TEN_STEPS = """FROM localhost/debian
COPY main.c /src/
RUN echo app:x:1000:1000::/srv/app:/bin/sh >>/etc/passwd
RUN mkdir -p /srv/app && chown app /srv/app
RUN gcc -o /usr/local/bin/hello /src/main.c
RUN python3 -c 'print(6 * 7)' >/srv/app/answer
COPY data /srv/app/data
RUN cp -r /usr/include/linux /srv/app/headers
RUN rm -r /usr/share/doc
RUN git init -q /srv/app/repository
RUN hello >/srv/app/greeting
"""


def starts(rig: Rig) -> None:
    project = rig.make_project(10)

    def start(*flags: str) -> None:
        expect(rig.run(IRONCTL, "exec", *flags, "-c", "echo hi", cwd=project), "hi\n")

    for profile in ("default", "agent"):
        plain_ms, writable_ms = race({f"{profile}": lambda: start("--profile", profile),
                                      f"{profile}, writable": lambda: start("--profile", profile, "--writable-root")}, rounds=40)
        figure(f"a start with a writable root, profile {profile}", writable_ms / plain_ms, "times as long", most=1.1)


def commits(rig: Rig) -> None:
    rig.run(IRONCTL, "image", "import", layout([busybox()]).write(rig.folder / "small"), "--tag", "small")
    for image in ("small", "debian"):
        rig.run(IRONCTL, "start", "--name", image, "--image", image, "--writable-root")
        rig.run(IRONCTL, "exec", "--session", image, "-c", "sudo sh -c 'echo >/changed'")
    small_ms, large_ms = race({
        "commit on a 2 MB image": lambda: rig.run(IRONCTL, "image", "commit", "small", "--tag", "kept"),
        "commit on the Debian image": lambda: rig.run(IRONCTL, "image", "commit", "debian", "--tag", "kept")}, rounds=5)
    rig.run(IRONCTL, "exec", "--image", "kept", "-c", "test -e /changed")
    rig.run(IRONCTL, "stop", "small", "debian")
    figure("a commit on the large image", large_ms / small_ms, "times as long as on the small one")


def builds(rig: Rig, base: Path) -> None:
    context = rig.make_project(200).rename(rig.folder / "context")
    (context / "d0").rename(context / "data")
    (context / "main.c").write_text('#include <stdio.h>\nint main() { puts("hello"); }\n')
    (context / "Dockerfile").write_text(TEN_STEPS)
    buildah: Argv = ["buildah", "--root", rig.folder / "buildah", "--runroot", rig.folder / "buildah-run", "--cgroup-manager",
                     "cgroupfs"]
    # buildah makes a name of the path, and not every temporary folder's is valid as one.
    pulled = rig.run(*buildah, "pull", "-q", f"oci:{base.name}:t", cwd=base.parent).strip()
    rig.run(*buildah, "tag", pulled, "localhost/debian")
    runsc = peers.runsc_wrapper(rig, "--overlay2=none", "--ignore-cgroups")
    # `runsc delete` waits for the gofer to be reaped, which buildah does only after it. So buildah is spared that wait.
    runtime = rig.folder / "runtime"
    runtime.write_text("#!/bin/sh\n"
                       f'case " $* " in *" delete "*) {runsc} "$@" >/dev/null 2>&1 & ;; *) exec {runsc} "$@" ;; esac\n')
    runtime.chmod(0o755)
    theirs: Argv = [*buildah, "bud", "-q", "--layers", "--network", "none", "--runtime", runtime, "--ulimit", "nofile=1024:1024",
                    "--ulimit", "nproc=1024:1024", "-t", "built"]
    ours: Argv = ["sh", "-c", 'progress=$("$@" 2>&1) || ! echo "$progress" >&2', "sh",
                  IRONCTL, "image", "build", "--tag", "built"]
    cases: list[tuple[str, Argv, float]] = [("ten steps", ["--no-cache"], 1), ("an unchanged rebuild", [], 0.2)]
    for name, flags, most in cases:
        their_ms, our_ms = race({f"buildah, {name}": lambda: rig.run(*theirs, *flags, context),
                                 f"ironctl, {name}": lambda: rig.run(*ours, *flags, context)}, rounds=3, between=os.sync)
        figure(name, our_ms / their_ms, "times buildah's time", most=most)
    race({"the first run, which unpacks it": lambda: expect(
        rig.run(IRONCTL, "exec", "--image", "built", "-c", "cat /srv/app/greeting"), "hello\n")},
        rounds=1, between=lambda: rig.run(*ours, "--no-cache", context))
    rig.run(*buildah, "rmi", "--all", "--force")
    rig.run("sh", "-c", 'umount "$0/overlay" 2>/dev/null; :', rig.folder / "buildah")
    for mib in (20, 2000):
        (context / "Dockerfile").write_text(f"FROM builtin\nRUN dd if=/dev/zero of=/big bs=1M count={mib}\n")
        figure(f"peak memory with a layer of {mib} MiB", peak_mib(rig, IRONCTL, "image", "build", "--tag", "big", context), "MiB")


def run(rig: Rig) -> None:
    starts(rig)
    base = layout([debian.rootfs_tar().read_bytes()], history=[{"created": "2024-01-01T00:00:00Z"}]).write(rig.folder / "debian")
    rig.run(IRONCTL, "image", "import", base, "--tag", "localhost/debian")
    commits(rig)
    builds(rig, base)
