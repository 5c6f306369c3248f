"""Workspaces, beside Anthropic's sandbox-runtime."""

from functools import partial
from pathlib import Path

from bench import peers
from bench.rig import BUILD, IRONCTL, Argv, Rig, expect, figure, race


def deny_paths(rig: Rig, project: Path) -> None:
    (project / "d7/key.pem").write_text("secret")
    call: Argv = [IRONCTL, "exec", "--workspace", project, "-c", "wc -c <d7/key.pem"]
    patterns = [word for name in ("*.pem", "*.key", ".env", ".env.*", "id_*") for word in ("--deny-path", "**/" + name)]
    kinds: dict[str, list[str]] = {"fresh": [], "shared": ["--shared"]}
    for kind, flags in kinds.items():
        plain_ms, denying_ms = race({
            f"{kind}, no deny path": partial(says, rig, [*call, *flags], project, "6\n"),
            f"{kind}, five ** patterns": partial(says, rig, [*call, *flags, *patterns], project, "0\n"),
        }, rounds=15, rest=0.2)
        figure(f"a {kind} call with five ** patterns", denying_ms / plain_ms, "times as long as with none", most=2)


def says(rig: Rig, argv: Argv, directory: Path, output: str) -> None:
    expect(rig.run(*argv, cwd=directory), output)


def run(rig: Rig) -> None:
    srt, project = peers.srt(rig), rig.make_project(100_000)
    rig.env["IRONCTL_WORKSPACE"] = str(project)
    srt_ms, our_ms = race({"srt": lambda: rig.run(*srt("true"), cwd=project),
                           "ironctl-sh, repeated": lambda: rig.run(BUILD / "ironctl-sh", "-c", "true", cwd=project)},
                          rounds=15, rest=0.4)
    figure("ironctl-sh among 100,000 files", srt_ms / our_ms, "times as fast as srt")
    with rig.server() as plain, rig.server("--workspace", project, "--workspace-mode", "rw") as working:
        plain_ms, working_ms = race({
            "warm call": lambda: expect(plain.run("echo hi")["stdout"], "hi\n"),
            "warm call with the large workspace": lambda: expect(working.run("echo hi")["stdout"], "hi\n"),
        }, rounds=100, rest=0.4)
    figure("a warm call with a workspace", working_ms / plain_ms, "times as long as without", most=1.5)
    deny_paths(rig, project)
