"""An agent's daily jobs, as whole calls, beside the host and the peers."""

import os
import statistics
import time
from pathlib import Path
from typing import Callable

from bench import chart, monorepo, peers
from bench.rig import BUILD, IRONCTL, Argv, Rig, expect, figure, race

PYTEST = "python3 -m pytest -q -p no:cacheprovider toolz/tests/test_itertoolz.py toolz/tests/test_dicttoolz.py"
# Each prints an answer that must be the host's, and can be run again.
BY_SIZE = {
    "git status": "git status --short",
    "git diff": "git diff",
    "git commit": "echo >>c/lua.h && git commit -qm Edit c/lua.h && git show --format=%s --shortstat",
    "grep -r": "grep -rl ImproperlyConfigured src --include='*.py' | wc -l",
    "ripgrep": "rg -l ImproperlyConfigured src | wc -l",
    "find": "find src -name '*.py' | wc -l",
}
JOBS = BY_SIZE | {
    "unpack and remove": "mkdir out && tar xf tree.tar --no-same-owner -C out && rm -rv out | wc -l",
    "make -j2": "cd c && make -sB -j2 2>/dev/null && ./lua -e 'print(6 * 7)'",
    "Python's start": "python3 -c 'print(6 * 7)'",
    "pytest": f"cd src && {PYTEST} | grep -o '[0-9]* passed'",
    "Node's require": "cd js && node -p 'Object.keys(require(\"rxjs\")).length'",
    "tsc": "cd js && node_modules/.bin/tsc --noEmit --lib es2018,dom --listFiles "
           "node_modules/rxjs/src/internal/Subject.ts | wc -l",
    "Node's tests": "cd js && node_modules/.bin/tape 'minimist/test/*.js' | grep '^# pass'",
    "npm ci": "cd install && npm ci -s --offline --no-update-notifier --no-audit --cache cache && ls node_modules | wc -l",
}
NATIVE, PODMAN, FLOOR = "native", "podman with runsc", "gVisor's floor"
FRESH, SHARED, COPY = "ironctl, fresh sandbox", "ironctl, shared sandbox", "ironctl, private copy"
Times = dict[str, dict[str, float]]


def check_out(rig: Rig, files: int) -> Path:
    project = rig.folder / f"project-{len(os.listdir(rig.folder))}"
    rig.run("cp", "-a", "--no-preserve=ownership", monorepo.fetch(files), project)
    with (project / "src/django/shortcuts.py").open("a") as edited:
        edited.write("# Not committed.\n")
    rig.run("git", "status", cwd=project)
    return project


def time_floor(rig: Rig, command: peers.Peer, script: str, answer: str) -> float:
    """The best of three runs, timed inside one sandbox."""
    timed = f"for run in 1 2 3; do a=$(date +%s%N); ({script}) >/tmp/out; echo $(($(date +%s%N) - a)); done; cat /tmp/out"
    *times, output = rig.run(*command(timed)).split("\n", 3)
    expect(output, answer)
    return min(map(int, times)) / 1e6


def time_jobs(rig: Rig, files: int, jobs: dict[str, str], with_peers: bool) -> Times:
    """Each way has a checkout of its own, so none pays for what another wrote."""
    places = {way: check_out(rig, files) for way in (NATIVE, PODMAN, FRESH, SHARED)}
    print(f"  {len(rig.run('git', 'ls-files', cwd=places[NATIVE]).splitlines())} tracked files")
    agent: Argv = ["--profile", "agent", "--writable-root"]
    rig.run(IRONCTL, "start", "--name", f"copy-{files}", *agent, "--workspace-mode", "copy", cwd=places[NATIVE])
    places |= {"bubblewrap": places[NATIVE], COPY: rig.folder}
    os.sync()
    times: Times = {}
    with peers.podman_on_host_tools(rig, places[PODMAN]) as podman, \
            peers.podman_on_host_tools(rig, places[PODMAN], "--file-access-mounts=exclusive", "--dcache=8000") as floor:
        ways: dict[str, peers.Peer] = {
            NATIVE: lambda script: ["sh", "-c", script],
            **({"bubblewrap": peers.bubblewrap_on_host_tools(places[NATIVE]), PODMAN: podman} if with_peers else {}),
            FRESH: lambda script: [IRONCTL, "exec", *agent, "-c", script],
            SHARED: lambda script: [IRONCTL, "exec", *agent, "--shared", "-c", script],
            COPY: lambda script: [IRONCTL, "exec", "--session", f"copy-{files}", "-c", script]}
        for job, script in jobs.items():
            answer = rig.run("sh", "-c", script, cwd=places[NATIVE])
            expect(answer.strip() in ("", "0"), False)

            def call(way: str) -> Callable[[], None]:
                return lambda: expect(rig.run(*ways[way](script), cwd=places[way]), answer)

            times[job] = dict(zip(ways, race({f"{job}: {way}": call(way) for way in ways}, rounds=3)))
            if with_peers:
                times[job][FLOOR] = time_floor(rig, floor, script, answer)
    rig.run(IRONCTL, "estop")
    rig.run(IRONCTL, "estop", "--clear")
    print(f"\n| Job | {' | '.join(times['find'])} |")
    for job, row in times.items():
        print(f"| {job} | {row[NATIVE]:.0f} ms | {' | '.join(f'{ms / row[NATIVE]:.1f}' for ms in list(row.values())[1:])} |")
    return times


def mean_ratio(times: Times, slower: str, faster: str) -> float:
    return statistics.geometric_mean(row[slower] / row[faster] for row in times.values())


def start_of_copy(rig: Rig) -> None:
    project = rig.make_project(100_000)
    start: Argv = [IRONCTL, "start", "--profile", "agent", "--workspace-mode", "copy", "--name"]
    cp_ms, our_ms = race({"cp -a": lambda: rig.run("cp", "-a", project, rig.folder / str(time.time())),
                          "start in copy mode": lambda: rig.run(*start, f"copy-{time.time_ns()}", cwd=project)},
                         rounds=3, between=os.sync)
    figure("a private copy of 100,000 files", our_ms / cp_ms, "times cp -a's time", most=0.25)


def run(rig: Rig) -> None:
    rig.env["PATH"] = "/usr/local/bin:/usr/bin:/bin"
    small = time_jobs(rig, 3_000, JOBS, with_peers=True)
    for way, most in {FRESH: None, SHARED: 4, COPY: 3, FLOOR: None}.items():
        figure(way, mean_ratio(small, way, NATIVE), "times the native time", most=most)
    for way in (FRESH, SHARED, COPY):
        figure(way, mean_ratio(small, PODMAN, way), "times as fast as podman", least=1.5)
        job = max(small, key=lambda job: small[job][way] / small[job][PODMAN])
        figure(f"{way}, at worst ({job})", small[job][way] / small[job][PODMAN], "times podman's time", most=1)
        figure(f"{way}, git status", small["git status"][way] / small["git status"][NATIVE], "times the native time", most=6)
    (BUILD / "speed.svg").write_text(chart.draw({way: mean_ratio(small, way, NATIVE) for way in small["find"] if way != FLOOR}))


def run_scale(rig: Rig) -> None:
    rig.env["PATH"] = "/usr/local/bin:/usr/bin:/bin"
    small, large = (time_jobs(rig, files, BY_SIZE, with_peers=False) for files in (3_000, 30_000))
    for way in (NATIVE, FRESH, SHARED, COPY):
        job = max(large, key=lambda job: large[job][way] / small[job][way])
        figure(f"{way}, the large project at worst ({job})", large[job][way] / small[job][way], "times as long",
               most=None if way == NATIVE else 10)
    start_of_copy(rig)
