"""Workspaces and the proxy, beside Anthropic's sandbox-runtime and a plain pipe."""

from functools import partial
from pathlib import Path

from bench import peers
from bench.rig import BUILD, IRONCTL, Argv, Rig, expect, figure, race
from harness import web

DOWNLOAD = 512 << 20


def download(rig: Rig) -> None:
    def send(exchange: web.Exchange) -> None:
        exchange.reply(200, headers={"Content-Length": str(DOWNLOAD)})
        for _ in range(DOWNLOAD >> 20):
            exchange.wfile.write(bytes(1 << 20))

    with web.serve(send) as host:
        pipe_ms, proxy_ms = race({
            "512 MiB through stdin": lambda: expect(rig.run(
                "sh", "-c", f'head -c {DOWNLOAD} /dev/zero | "$0" exec --image host --cpus 2 -- wc -c', IRONCTL),
                f"{DOWNLOAD}\n"),
            "512 MiB through the proxy": lambda: expect(rig.run(
                IRONCTL, "exec", "--image", "host", "--cpus", "2", "--network", "restricted", "--allow-host", host, "--",
                "curl", "-so/dev/null", "-w%{size_download}", f"http://{host}/"), str(DOWNLOAD)),
        }, rounds=3)
    figure("a download", DOWNLOAD / proxy_ms / 1000, "MB/s", least=min(100, DOWNLOAD / pipe_ms / 2000))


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
    download(rig)
