"""What checkpoints add to a call, beside the host's `git status`, and what they take on disk."""

import os
import time
from pathlib import Path

from bench.rig import IRONCTL, Rig, expect, figure, race


def stored(rig: Rig, project: Path) -> int:
    rig.run(IRONCTL, "prune")
    name = project.name.replace("-", "_")
    return sum(path.stat().st_size for path in rig.folder.glob(f"ironctl/state/checkpoints/v1-{name}-*/store.db*"))


def measure(rig: Rig, files: int) -> None:
    project = rig.make_project(files)
    rig.run("sh", "-ec", "git add .; git -c gc.auto=0 -c user.name=a -c user.email=a@b commit -qm all; git gc -q", cwd=project)
    os.sync()

    def call(count: int, script: str = "echo hi", *flags: str) -> None:
        expect(rig.run(IRONCTL, "exec", "--workspace", project, "--workspace-mode", "rw", "--checkpoints", str(count), *flags,
                       "-c", script, cwd=project), "hi\n")

    started = time.perf_counter()
    call(100)
    figure(f"the first call among {files:,} files", time.perf_counter() - started, "s")
    git_ms, fresh_ms, fresh_kept_ms, shared_ms, shared_kept_ms = race({
        "git status": lambda: expect(rig.run("git", "status", "--porcelain", cwd=project), ""),
        "fresh sandbox": lambda: call(0),
        "fresh sandbox, checkpoints": lambda: call(100),
        "shared sandbox": lambda: call(0, "echo hi", "--shared"),
        "shared sandbox, checkpoints": lambda: call(100, "echo hi", "--shared"),
    }, rounds=40, rest=0.05)
    for kind, added in (("fresh", fresh_kept_ms - fresh_ms), ("shared", shared_kept_ms - shared_ms)):
        figure(f"checkpoints among {files:,} files, {kind}", added / git_ms, "times git status", most=1.5)

    first = stored(rig, project)
    figure("the store after the first", first / 2**20, "MiB")
    for number in range(20):
        call(100, f"echo more >>d{number}/f{number * 100}; echo hi", "--shared")
    figure("each one-line change adds", (stored(rig, project) - first) / 20 / 1024, "KiB")


def run(rig: Rig) -> None:
    for files in (10_000, 100_000):
        measure(rig, files)
