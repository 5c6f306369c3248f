"""What `run` adds to Claude Code's start, and `setup` to each of its commands. The agent has a made-up key, a home of its
own and a network namespace with only loopback, which takes root."""

import json
import os
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Iterator

from bench.rig import IRONCTL, Argv, Rig, expect, figure, race

TESTS = Path(__file__).resolve().parents[1]
CLAUDE = TESTS / "clients/editors/node_modules/.bin"


@contextmanager
def scripted_model(rig: Rig, steps: list[object]) -> Iterator[Argv]:
    """Gives the rig a cleared environment for the agent, and yields the words that enter the model's namespace."""
    (rig.folder / "home").mkdir()
    (rig.folder / "script.json").write_text(json.dumps(steps))
    with subprocess.Popen(["unshare", "-n", sys.executable, "-m", "harness.model", rig.folder], cwd=TESTS,
                          env={"PATH": os.defpath}, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as model:
        assert model.stdout
        rig.env = {"PATH": f"{CLAUDE}:/usr/sbin:{os.defpath}", "HOME": str(rig.folder / "home"),
                   "IRONCTL_HOME": rig.env["IRONCTL_HOME"], "ANTHROPIC_API_KEY": "made-up-key",
                   "ANTHROPIC_BASE_URL": "http://" + model.stdout.readline().strip(),
                   "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
        yield ["nsenter", "-t", str(model.pid), "-n"]


def first_request(rig: Rig, project: Path, beside_model: Argv) -> None:
    def seconds_to_it(*argv: str | Path) -> float:
        log.write_text("")
        started = time.time()
        expect(rig.run(*beside_model, *argv, "-p", "go", cwd=project).strip(), "All done.")
        return float(json.loads(log.read_text().splitlines()[0])["time"]) - started

    log = rig.folder / "requests.jsonl"
    rounds = [(seconds_to_it("claude"), seconds_to_it(IRONCTL, "run", "claude")) for _ in range(6)]
    native, inside = (statistics.median(times) for times in zip(*rounds[1:]))
    figure(f"the first request of `run claude`, against {native:.2f} s natively", inside, "s", most=round(1 + 2 * native, 2))


def each_command(rig: Rig, project: Path) -> None:
    def says_hi(shell: Argv) -> None:
        expect(rig.run(*shell, f"eval 'echo hi' < /dev/null && pwd -P >| {saved}", cwd=project), "hi\n")
        expect(saved.read_text(), f"{project}\n")
        saved.unlink()

    saved = rig.folder / "claude-0-cwd"
    rig.run(IRONCTL, "setup", "claude", "--project", "--checkpoints", "0", cwd=project)
    prefix = json.loads((project / ".claude/settings.local.json").read_text())["env"]["CLAUDE_CODE_SHELL_PREFIX"]
    bash_ms, ours_ms = race({"bash -c": partial(says_hi, ["bash", "-c"]), "the prefix of setup": partial(says_hi, [prefix])},
                            rounds=60, rest=0.2)
    figure("a command under setup, with no checkpoint", ours_ms - bash_ms, "ms more than bash -c", most=30)


def run(rig: Rig) -> None:
    if os.geteuid() != 0:
        return print("skipped: only root can make the agent's network namespace")
    with scripted_model(rig, []) as beside_model:
        project = rig.make_project(10_000)
        rig.run("sh", "-ec", "git add .; git -c gc.auto=0 -c user.name=a -c user.email=a@b commit -qm all; git gc -q; sync",
                cwd=project)
        first_request(rig, project, beside_model)
        each_command(rig, project)
