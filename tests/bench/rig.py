"""Runs and times things, and prints the figures."""

import math
import os
import random
import statistics
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Callable, Iterator, Mapping

from harness.mcp import Client

BUILD = Path(__file__).resolve().parents[2] / "build"
IRONCTL = BUILD / "ironctl"
Argv = list[str | Path]
# Any other variable reaches a peer on the host and not the sandbox, and some slow it, such as NODE_EXTRA_CA_CERTS.
INHERITED = ("PATH", "HOME", "USER", "LANG", "TMPDIR", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS", "IRONCTL_RUNSC")


class Rig:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.env = {name: os.environ[name] for name in INHERITED if name in os.environ}
        self.env["IRONCTL_HOME"] = str(folder / "ironctl")

    def run(self, *argv: str | Path, cwd: Path | None = None) -> str:
        return subprocess.run(argv, env=self.env, cwd=cwd, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                              check=True, text=True).stdout

    def make_project(self, files: int) -> Path:
        project = self.folder / f"project-{files}"
        for number in range(files):
            path = project / f"d{number // 100}/f{number}"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{number}\n")
        self.run("git", "init", "-q", project)
        os.sync()
        return project

    @contextmanager
    def server(self, *flags: str | Path) -> Iterator[Client]:
        with subprocess.Popen([IRONCTL, "mcp", "serve", *flags], env=self.env,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            yield Client(process)


def expect(got: object, wanted: object) -> None:
    """A figure counts only if the work was really done."""
    if got != wanted:
        raise RuntimeError(f"expected {wanted!r}, got {got!r}")


class Timing:
    """In ms."""

    def __init__(self, samples: list[float]) -> None:
        self.median, self.mean = statistics.median(samples), statistics.mean(samples)
        self.p99 = sorted(samples)[math.ceil(len(samples) * 0.99) - 1]


def time_in_turn(actions: Mapping[str, Callable[[], object]], rounds: int, rest: float = 0.0,
                 between: Callable[[], object] = lambda: None) -> dict[str, Timing]:
    """In turn, so that all meet the same noise, and shuffled, so that none always follows the same one."""
    samples: dict[str, list[float]] = {name: [] for name in actions}
    for _ in range(rounds + 1):
        for name, action in random.sample(list(actions.items()), len(actions)):
            between()
            time.sleep(rest)
            started = time.perf_counter()
            action()
            samples[name].append((time.perf_counter() - started) * 1000)
    # The first round fills the caches.
    timings = {name: Timing(times[1:]) for name, times in samples.items()}
    for name, timing in timings.items():
        print(f"  {name:<44} median {timing.median:9.1f} ms   p99 {timing.p99:9.1f} ms", flush=True)
    return timings


def race(actions: Mapping[str, Callable[[], object]], rounds: int, rest: float = 0.0,
         between: Callable[[], object] = lambda: None) -> list[float]:
    """The medians alone."""
    return [timing.median for timing in time_in_turn(actions, rounds, rest, between).values()]


def figure(name: str, value: float, unit: str, least: float | None = None, most: float | None = None) -> None:
    met = (least is None or value >= least) and (most is None or value <= most)
    target = f"at least {least:g}" if least is not None else f"at most {most:g}" if most is not None else ""
    print(f"{name}: {value:.2f} {unit}" + (f" (target: {target}; {'met' if met else 'MISSED'})" if target else ""))
