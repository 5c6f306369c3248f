"""What a team's server costs: forwarding, sessions, calls and files."""

import json
import os
import ssl
import subprocess
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Callable, Iterator

from bench.rig import IRONCTL, Argv, Rig, expect, figure, race
from harness import web
from harness.http import Caller, Session, address_of
from harness.processes import descendants, read, status_kib

SESSIONS = 200
GIB = 2**30


@contextmanager
def server(rig: Rig, port: int, *flags: str | Path) -> Iterator[int]:
    with subprocess.Popen([IRONCTL, "mcp", "serve", "--http", f":{port}", *flags], env=rig.env,
                          stderr=subprocess.PIPE) as process:
        try:
            address_of(process)
            yield process.pid
        finally:
            process.terminate()


def forwarding(rig: Rig) -> None:
    certificate, key = web.make_certificate(rig.folder)
    ports = [web.free_port(), web.free_port()]
    with ExitStack() as stack:
        for number, port in enumerate(ports):
            stack.enter_context(server(rig, port, "--warm=0", "--tls-cert", certificate, "--tls-key", key, f"--replica={number}",
                                       *(f"--peer=https://127.0.0.1:{peer}" for peer in ports)))
        near, far = (Caller(f"127.0.0.1:{port}", tls=ssl.create_default_context(cafile=certificate)) for port in ports)
        handle = near.start().handle

        def plain(caller: Caller) -> None:
            expect(Session(caller, handle).sh("echo hi"), "hi\n")

        def mcp(caller: Caller) -> None:
            expect(caller.tool("sandbox_exec", command="echo hi", session=handle)["structuredContent"]["stdout"], "hi\n")

        for name, call in {"a plain call": plain, "an MCP call": mcp}.items():
            direct_ms, forwarded_ms = race({name: partial(call, near), f"{name}, forwarded": partial(call, far)}, 200, rest=0.02)
            figure(f"forwarding {name} over TLS", forwarded_ms - direct_ms, "ms more", most=2)


def busy_seconds() -> float:
    user, nice, system, _, _, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")


def cpu_of(name: str, action: Callable[[], object], times: int) -> None:
    before = busy_seconds()
    for _ in range(times):
        action()
    figure(name, (busy_seconds() - before) * 1000 / times, "ms of the machine's CPU")


def many_sessions(rig: Rig) -> None:
    port = web.free_port()
    with server(rig, port, "--warm=0", f"--max-sessions={SESSIONS}"):
        caller = Caller(f"127.0.0.1:{port}")
        sessions: list[Session] = []
        cpu_of("a fresh call", lambda: expect(caller.exec("echo hi").json()["stdout"], "hi\n"), 30)
        cpu_of("a session's start", lambda: sessions.append(caller.start()), SESSIONS)
        turn = iter(sessions)
        cpu_of("a call in a session", lambda: expect(next(turn).sh("echo hi"), "hi\n"), SESSIONS)
        time.sleep(8)
        cpu_of(f"a second with {SESSIONS} idle sessions", lambda: time.sleep(1), 5)
        records = (rig.folder / "ironctl/state/sessions").glob("*/session.json")
        owners = [json.loads(record.read_text())["supervisor"] for record in records]
        expect(len(owners), SESSIONS)
        kib = sum(int(read(Path(f"/proc/{pid}/smaps_rollup")).partition("Pss:")[2].partition("kB")[0] or 0)
                  for owner in owners for pid in {owner, *descendants(owner)})
        figure(f"each of {SESSIONS} sessions", kib / 1024 / SESSIONS, "MiB (PSS)")


def transfers(rig: Rig) -> None:
    port = web.free_port()
    source = rig.folder / "source"
    rig.run("sh", "-c", f'head -c {GIB} /dev/urandom >"$0"', source)
    with server(rig, port, "--warm=0", "--memory=4g", "--tmp-size=3g", "--cpus=2") as pid:
        session = Caller(f"127.0.0.1:{port}").start()
        url = f"http://127.0.0.1:{port}{session.target('file', 'file')}"
        name = next((rig.folder / "ironctl/state/sessions").iterdir()).name
        pipe: Argv = [IRONCTL, "exec", "--session", name]

        def count(*argv: str | Path) -> None:
            expect(rig.run("sh", "-c", '"$@" | wc -c', "sh", *argv), f"{GIB}\n")

        session.put("file", "file", bytes(2**24))
        before = status_kib(pid, "VmHWM")
        pipe_ms, our_ms = race({"1 GiB in, by a pipe": lambda: rig.run("sh", "-c", 'cat "$0" | "$@"', source, *pipe, "-c",
                                                                       "cat >file"),
                                "1 GiB in, over HTTP": lambda: rig.run("curl", "-fsST", source, url)},
                               rounds=3, between=lambda: session.sh("rm -f file"))
        figure(f"an upload, at {GIB / our_ms / 1000:.0f} MB/s", pipe_ms / our_ms, "times the rate of a pipe", least=0.5)
        rig.run("curl", "-fsST", source, url)
        rig.run("sh", "-c", 'curl -fsS "$1" | cmp - "$0"', source, url)
        pipe_ms, our_ms = race({"1 GiB out, by a pipe": lambda: count(*pipe, "--", "cat", "file"),
                                "1 GiB out, over HTTP": lambda: count("curl", "-fsS", url)}, rounds=3)
        figure(f"a download, at {GIB / our_ms / 1000:.0f} MB/s", pipe_ms / our_ms, "times the rate of a pipe", least=0.5)
        figure(f"the server's peak memory, {before / 1024:.0f} MiB after 16 MiB", status_kib(pid, "VmHWM") / before,
               "times that after 1 GiB", most=1.25)


def run(rig: Rig) -> None:
    forwarding(rig)
    transfers(rig)
    many_sessions(rig)
