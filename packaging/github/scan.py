"""The scan step of action.yml. It takes its inputs from INPUT_* variables, and needs only Python's own library."""

import hashlib
import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any

# GitHub takes 65,536 characters in a comment, and 1 MiB in a step's summary.
LONGEST_REPORT = 60_000
MOST_COMMENT_PAGES = 30


class Refusal(Exception):
    """The target was not graded."""


def given(name: str) -> str:
    return os.environ.get("INPUT_" + name.upper().replace("-", "_"), "").strip()


def is_on(name: str) -> bool:
    if given(name).lower() not in ("true", "false", ""):
        raise Refusal(f"{name} is true or false, not {given(name)!r}")
    return given(name).lower() == "true"


def annotate(level: str, text: str) -> None:
    print(f"::{level}::" + text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A"), flush=True)


def show(text: str) -> None:
    """In the log, where the runner would obey a line of a scanned file that looks like a command."""
    token = secrets.token_hex(16)
    print(f"::stop-commands::{token}\n{text}\n::{token}::", flush=True)


def target_words() -> list[str]:
    mode, target = given("mode").lower() or "container", given("target")
    if not target:
        raise Refusal("target is empty")
    path = os.path.join(".", target)
    if mode == "container":
        if not re.fullmatch(r"\w[\w.-]*", target):
            raise Refusal(f"{target!r} is no container's name. For a path, set mode")
        words = [target]
    elif mode == "repository":
        words = [path]
    elif mode == "dockerfile":
        words = ["--dockerfile", path]
    elif re.fullmatch(r"[a-z][a-z0-9-]*", mode):
        words = [f"--{mode}", target if not target.startswith("-") else path]
    else:
        raise Refusal(f"{mode!r} is no mode")
    for name in "service", "values", "exclude":
        words += [f"--{name}={line.strip()}" for line in given(name).splitlines() if line.strip()]
    return words


def scan(*words: str) -> tuple[bool, str]:
    """Whether the gate passed, and the report."""
    # Neither ironctl nor the programs that it runs on the project need the token.
    environment = {name: value for name, value in os.environ.items() if name != "INPUT_GITHUB_TOKEN"}
    done = subprocess.run(["ironctl", "scan", *words], env=environment, stdin=subprocess.DEVNULL, capture_output=True,
                          encoding="utf-8", errors="replace", check=False)
    if done.returncode not in (0, 1):
        raise Refusal(done.stderr.strip() or f"ironctl ended with code {done.returncode}")
    return done.returncode == 0, done.stdout


def grade(folder: Path, outputs: dict[str, str]) -> str:
    """Fills the outputs in, and returns the report in Markdown."""
    target = target_words()
    files = {name: (flag, str(folder / file)) for switch, name, flag, file in [
        ("badge", "badge-path", "--badge", "badge.svg"),
        ("upload-sarif", "sarif-path", "--sarif", "scan.sarif")] if is_on(switch)}
    checks = is_on("policy-check")
    graded = target + ([] if given("service") or given("mode").lower() in ("", "container") else ["--all"])
    passed, text = scan(*graded, "--json", f"--min-score={given('min-score') or 0}",
                        *(word for flag_and_path in files.values() for word in flag_and_path))
    if not text.startswith("{"):
        raise Refusal(f"{given('mode')!r} is no mode")
    report = json.loads(text)
    markdown = scan(*graded, "--md")[1]
    held = True
    if checks:
        held, violations = scan(*target, "--check", "--md")
        markdown += "\n" + violations
    outputs |= {name: path for name, (_, path) in files.items()}
    outputs |= {"score": str(report["score"]), "grade": report["grade"], "passed": json.dumps(passed),
                "policy-passed": json.dumps(held)}
    return markdown


def call(method: str, path: str, body: object = None) -> Any:
    request = urllib.request.Request(os.environ["GITHUB_API_URL"] + path, method=method,
                                     data=None if body is None else json.dumps(body).encode(),
                                     headers={"Accept": "application/vnd.github+json", "Content-Type": "application/json"})
    request.add_unredirected_header("Authorization", "Bearer " + given("github-token"))
    with urllib.request.urlopen(request, timeout=30) as response:
        return json.load(response)


def own_login() -> str | None:
    """None for the token of a workflow or an app, which is no user's."""
    try:
        return str(call("GET", "/user")["login"])
    except urllib.error.HTTPError as error:
        if error.code != 403:
            raise
        return None


def comment(key: str, markdown: str) -> None:
    number = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes()).get("pull_request", {}).get("number")
    if number is None:
        return
    issues, marker, login = f"/repos/{os.environ['GITHUB_REPOSITORY']}/issues", f"<!-- {key} -->", own_login()
    body = {"body": f"{marker}\n{markdown}"}
    for page in range(1, MOST_COMMENT_PAGES + 1):
        comments = call("GET", f"{issues}/{number}/comments?per_page=100&page={page}")
        for each in comments:
            author = each["user"] or {}
            # Anybody can write the marker.
            if each["body"].startswith(marker) and (author.get("login") == login if login else author.get("type") == "Bot"):
                call("PATCH", f"{issues}/comments/{each['id']}", body)
                return
        if len(comments) < 100:
            break
    call("POST", f"{issues}/{number}/comments", body)


def shortened(markdown: str) -> str:
    if len(markdown) <= LONGEST_REPORT:
        return markdown
    return markdown[:LONGEST_REPORT].rpartition("\n")[0] + "\n\nThe job's log has the rest.\n"


def append(variable: str, text: str) -> None:
    with open(os.environ[variable], "a", encoding="utf-8") as file:
        file.write(text)


def main() -> int:
    folder = Path(tempfile.mkdtemp(prefix="ironctl-scan-", dir=os.environ["RUNNER_TEMP"]))
    # One comment, and one set of alerts, for each thing that a workflow scans.
    scanned = json.dumps([given(name) for name in ("mode", "target", "service", "values")])
    key = "ironctl-scan-" + hashlib.sha256(scanned.encode()).hexdigest()[:12]
    outputs = {"key": key, "scorecard": str(folder / "scorecard.md"), "passed": "false", "policy-passed": "false"}
    comments = False
    try:
        comments = is_on("comment")
        markdown = grade(folder, outputs)
    except Refusal as refusal:
        annotate("error", str(refusal))
        # This replaces the comment too, which would go on showing an earlier score.
        markdown = "### The containment scan could not grade its target\n\nThe job's log says why.\n"
    Path(outputs["scorecard"]).write_text(markdown, encoding="utf-8")
    show(markdown)
    append("GITHUB_OUTPUT", "".join(f"{name}={value}\n" for name, value in outputs.items()))
    append("GITHUB_STEP_SUMMARY", shortened(markdown))
    if comments:
        try:
            comment(key, shortened(markdown))
        except (OSError, ValueError) as error:
            annotate("warning", f"No comment was left: {error}. It needs `pull-requests: write`, which a fork does not get")
    if "score" not in outputs:
        return 2
    if outputs["passed"] == "false":
        annotate("error", f"The score of {outputs['score']} is below min-score {given('min-score')}")
    if outputs["policy-passed"] == "false":
        annotate("error", "A pod breaks an admission rule")
    return int("false" in (outputs["passed"], outputs["policy-passed"]))


if __name__ == "__main__":
    sys.exit(main())
