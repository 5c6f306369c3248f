"""Runs and times things, and prints the figures."""

import os
import statistics
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Callable, Iterator, Mapping

from harness.mcp import Client

BUILD = Path(__file__).resolve().parents[2] / "build"
IRONCTL = BUILD / "ironctl"


class Rig:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.env = os.environ | {"IRONCTL_HOME": str(folder / "ironctl")}

    def run(self, *argv: str | Path, cwd: Path | None = None) -> str:
        return subprocess.run(argv, env=self.env, cwd=cwd, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                              check=True, text=True).stdout

    @contextmanager
    def server(self, *flags: str | Path) -> Iterator[Client]:
        with subprocess.Popen([IRONCTL, "mcp", "serve", *flags], env=self.env,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            yield Client(process)


def expect(got: object, wanted: object) -> None:
    """A figure counts only if the work was really done."""
    if got != wanted:
        raise RuntimeError(f"expected {wanted!r}, got {got!r}")


def race(actions: Mapping[str, Callable[[], object]], rounds: int, rest: float = 0.0,
         between: Callable[[], object] = lambda: None) -> list[float]:
    """Times the actions in turn, so that all meet the same noise. Returns their medians, in ms."""
    samples: dict[str, list[float]] = {name: [] for name in actions}
    for _ in range(rounds + 1):
        for name, action in actions.items():
            between()
            time.sleep(rest)
            started = time.perf_counter()
            action()
            samples[name].append((time.perf_counter() - started) * 1000)
    for name, times in samples.items():
        del times[0]  # the first round fills the caches
        print(f"  {name:<52} median {statistics.median(times):9.1f} ms   worst {max(times):9.1f} ms")
    return [statistics.median(times) for times in samples.values()]


def figure(name: str, value: float, unit: str, least: float | None = None, most: float | None = None) -> None:
    met = (least is None or value >= least) and (most is None or value <= most)
    target = f"at least {least:g}" if least is not None else f"at most {most:g}" if most is not None else ""
    print(f"{name}: {value:.2f} {unit}" + (f" (target: {target}; {'met' if met else 'MISSED'})" if target else ""))
