"""The proxy: a plain tunnel beside a pipe, and an intercepted host beside that tunnel."""

import statistics
import subprocess
import threading
import time
from functools import partial
from pathlib import Path
from typing import Iterator

from bench.rig import IRONCTL, Argv, Rig, expect, figure, race
from harness import web
from harness.internet import make_authority

DOWNLOAD = 512 << 20
TOKEN = "ghp_" + "b" * 36
CONNECTIONS = 200
CURL = 'curl -sS -H "Authorization: Bearer $TOKEN"'


def answer(together: threading.Barrier, block: bytes, exchange: web.Exchange) -> None:
    def events() -> Iterator[bytes]:
        for _ in range(100):
            time.sleep(0.02)
            yield b"%f\n" % time.time()

    kind, _, number = exchange.path[1:].partition("/")
    if kind == "events":
        return exchange.stream(events())
    if kind == "together":
        together.wait(120)
    size = int(number.partition("?")[0])
    exchange.reply(200, headers={"Content-Length": str(size)})
    for start in range(0, size, len(block)):
        exchange.wfile.write(block[:size - start])


def peak_mib(call: Argv, rig: Rig) -> float:
    """Of ironctl and its helper together, once the command has printed its last line."""
    with subprocess.Popen(call, env=rig.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        expect(process.stdout.readline().strip(), str(CONNECTIONS))
        children = [child for task in Path(f"/proc/{process.pid}/task").glob("*/children") for child in task.read_text().split()]
        statuses = [Path(f"/proc/{pid}/status").read_text() for pid in (process.pid, *children)]
        return sum(int(text.split("VmHWM:")[1].split()[0]) for text in statuses if text.startswith("Name:\tironctl")) / 1024


def run(rig: Rig) -> None:
    block = Path("/bin/bash").read_bytes()[:1 << 20]
    with web.serve(partial(answer, threading.Barrier(CONNECTIONS), block), make_authority(rig.folder)) as host:
        rig.env |= {"TOKEN": TOKEN, "SSL_CERT_FILE": str(rig.folder / "ca.pem")}
        base: Argv = [IRONCTL, "exec", "--image", "host", "--cpus", "2", "--memory", "2g"]
        ways: dict[str, Argv] = {"tunnel": [*base, "--network", "restricted", "--allow-host", host, "--shared"],
                                 "intercepted": [*base, "--secret", f"TOKEN@{host}", "--shared"]}

        def download(way: Argv) -> None:
            expect(rig.run(*way, "-c", f"{CURL} -o/dev/null -w%{{size_download}} https://{host}/bytes/{DOWNLOAD}"), str(DOWNLOAD))

        pipe_ms, tunnel_ms, intercepted_ms = race({
            "512 MiB through stdin": lambda: expect(rig.run(
                "sh", "-c", f'head -c {DOWNLOAD} /dev/zero | "$@" -- wc -c', "sh", *ways["tunnel"]), f"{DOWNLOAD}\n"),
            **{f"512 MiB over TLS, {name}": partial(download, way) for name, way in ways.items()}}, rounds=5)
        figure(f"a download in a tunnel, at {DOWNLOAD / tunnel_ms / 1000:.0f} MB/s", pipe_ms / tunnel_ms,
               "times the rate of a pipe")
        figure("an intercepted download", tunnel_ms / intercepted_ms, "times the rate of the tunnel", least=0.5)

        times: dict[str, list[float]] = {name: [] for name in ways}
        for name, way in [*ways.items()] * 5:
            lines = rig.run(*way, "-c",
                            f"{CURL} -w '%{{time_total}} %{{num_connects}}\\n' 'https://{host}/bytes/0?[1-201]'").splitlines()
            expect([line.split()[1] for line in lines], ["1"] + ["0"] * 200)
            times[name] += [float(line.split()[0]) * 1000 for line in lines[1:]]
        tunnel_ms, intercepted_ms = (statistics.median(samples) for samples in times.values())
        figure(f"a request on an open connection, {tunnel_ms:.2f} ms in the tunnel", intercepted_ms - tunnel_ms, "ms more",
               most=2)

        for name, way in ways.items():
            with subprocess.Popen([*way, "-c", f"{CURL} -N https://{host}/events"], env=rig.env, stdin=subprocess.DEVNULL,
                                  stdout=subprocess.PIPE) as process:
                delays = [(time.time() - float(line)) * 1000 for line in process.stdout or []]
            expect(len(delays), 100)
            figure(f"a streamed event, {name}", statistics.median(delays), "ms from the server to stdout")

        def at_once(mib: int) -> float:
            script = (f"{CURL} -Z --no-progress-meter --parallel-max {CONNECTIONS} --parallel-immediate "
                      "--cacert $NODE_EXTRA_CA_CERTS -o/dev/null -w '%{size_download}\\n' "
                      f"'https://{host}/together/{mib << 20}?[1-{CONNECTIONS}]' | grep -cx {mib << 20}; cat")
            return peak_mib([*ways["intercepted"][:-1], "-c", script], rig)

        small, large = at_once(2), at_once(16)
        figure(f"{CONNECTIONS} downloads at once, {small:.0f} MiB at 2 MiB each", large / small,
               "times the memory at 16 MiB each", most=1.25)
