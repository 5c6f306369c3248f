"""One call, in a shared sandbox and in a fresh one: warm, cold and back to back, beside the peers."""

import subprocess
import time
from pathlib import Path
from typing import Callable

from bench import peers
from bench.rig import BUILD, IRONCTL, Argv, Rig, Timing, expect, figure, race, time_in_turn
from harness import images
from harness.mcp import Client
from harness.processes import status_kib

# Lets the pool refill, as it does while a model thinks.
REST = 0.4
ROUNDS = 100
BURST = 30
PROGRAM = "/bin/echo hi"
GIB = "dd if=/dev/zero bs=1M count=1024 2>/dev/null"


def saying_hi(rig: Rig, argv: Argv, cwd: Path | None = None) -> Callable[[], None]:
    return lambda: expect(rig.run(*argv, cwd=cwd), "hi\n")


def calling(server: Client, script: str) -> Callable[[], None]:
    return lambda: expect(server.run(script)["stdout"], "hi\n")


def time_back_to_back(action: Callable[[], None]) -> Timing:
    """Each call of a long burst, after those that have emptied the pool."""
    samples = []
    for _ in range(10 + BURST):
        started = time.perf_counter()
        action()
        samples.append((time.perf_counter() - started) * 1000)
    time.sleep(2)
    return Timing(samples[10:])


def stream(rig: Rig, bare: peers.Peer) -> None:
    def through_a_pipe(argv: Argv) -> Callable[[], None]:
        def action() -> None:
            with subprocess.Popen(argv, env=rig.env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
                expect(subprocess.check_output(["wc", "-c"], stdin=process.stdout), b"%d\n" % 2**30)
        return action

    bare_ms, our_ms = race({"1 GiB from bare runsc": through_a_pipe(bare(GIB)),
                            "1 GiB from ironctl exec": through_a_pipe([IRONCTL, "exec", "-c", GIB])}, rounds=5)
    figure(f"stdout, at {2**30 / our_ms / 1000:.0f} MB/s", bare_ms / our_ms, "times the rate of bare runsc", least=0.5)
    with rig.server() as server:
        expect(server.run(GIB, timeout_seconds=600)["omitted_bytes"]["stdout"], 2**30 - 2**14)
        figure("server's peak memory, with 1 GiB printed", status_kib(server.process.pid, "VmHWM") / 1024, "MiB", most=20)


def run(rig: Rig) -> None:
    bare, bubblewrap, srt = peers.bare_runsc(rig), peers.bubblewrap(rig), peers.srt(rig)
    project = rig.make_project(10)
    rig.env["IRONCTL_WORKSPACE"] = str(project)
    shell: Argv = [BUILD / "ironctl-sh", "-c", "true"]
    (rig.folder / "stored.tar").write_bytes(images.layout([images.busybox()]).archive())
    rig.run(IRONCTL, "image", "import", rig.folder / "stored.tar", "--tag", "stored")
    with rig.server() as server, rig.server("--image", "stored") as stored, rig.server("--shared") as shared, \
            peers.podman(rig) as podman:
        times = time_in_turn({
            "ironctl, shared call": calling(shared, "echo hi"),
            "ironctl-sh, shared": lambda: rig.run("env", "IRONCTL_SHARED=1", *shell, cwd=project),
            "ironctl, warm call": calling(server, "echo hi"),
            "bubblewrap": saying_hi(rig, bubblewrap("echo hi")),
            "ironctl, warm call of a program": calling(server, PROGRAM),
            "ironctl, warm call in a stored image": calling(stored, "echo hi"),
            "ironctl, cold exec": saying_hi(rig, [IRONCTL, "exec", "-c", "echo hi"]),
            "bare runsc run": saying_hi(rig, bare("echo hi")),
            "podman with runsc": saying_hi(rig, podman("echo hi")),
            "ironctl-sh, repeated": lambda: rig.run(*shell, cwd=project),
            "podman with runsc, a program": saying_hi(rig, podman(PROGRAM)),
            "srt": lambda: rig.run(*srt("true"), cwd=project),
        }, ROUNDS, REST) | time_in_turn({
            "ironctl-sh, cold": lambda: rig.run("env", "IRONCTL_STANDBY=0", *shell, cwd=project),
        }, ROUNDS // 4, REST) | time_in_turn({"ironctl, warm call after 6 s": calling(server, "echo hi")}, 8, 6)
        bursts = {"ironctl, shared, back to back": time_back_to_back(calling(shared, "echo hi")),
                  "ironctl, back to back": time_back_to_back(calling(server, "echo hi")),
                  "podman, back to back": time_back_to_back(saying_hi(rig, podman("echo hi"))),
                  "ironctl-sh, back to back": time_back_to_back(lambda: expect(rig.run(*shell, cwd=project), ""))}
    for name, timing in bursts.items():
        print(f"  {name:<44} mean   {timing.mean:9.1f} ms   p99 {timing.p99:9.1f} ms")

    def ratio(slower: str, faster: str) -> float:
        return times[slower].median / times[faster].median

    figure("shared call", ratio("ironctl, shared call", "bubblewrap"), "times bubblewrap's time", most=2)
    figure("warm call", ratio("ironctl, warm call", "bubblewrap"), "times bubblewrap's time", most=4)
    figure("warm call", ratio("podman with runsc", "ironctl, warm call"), "times as fast as podman")
    figure("warm call of a program", ratio("podman with runsc, a program", "ironctl, warm call of a program"),
           "times as fast as podman")
    figure("cold exec", ratio("bare runsc run", "ironctl, cold exec"), "times as fast as bare runsc", least=1)
    figure("calls back to back", bursts["podman, back to back"].mean / bursts["ironctl, back to back"].mean,
           "times the rate of podman", least=2.5)
    figure("ironctl-sh, repeated", ratio("srt", "ironctl-sh, repeated"), "times as fast as srt")
    figure("ironctl-sh, shared", ratio("srt", "ironctl-sh, shared"), "times as fast as srt")
    stream(rig, bare)
