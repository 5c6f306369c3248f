"""The GitHub Actions and the pre-commit hooks. A runner is played by the test, and GitHub by a server on loopback."""

import json
import re
import shutil
from pathlib import Path

import pytest
import yaml

from driver import ROOT
from scanning import pod, tool


class Runner:
    def __init__(self, ctl):
        self.ctl, self.root = ctl, ROOT
        self.env = {"PATH": f"{ctl.programs}:/usr/bin:/bin", "RUNNER_TEMP": str(ctl.mkdir("temp")), "GITHUB_REPOSITORY": "o/r",
                    "GITHUB_EVENT_PATH": str(ctl.write("event", "{}"))}

    def use(self, action=".", **inputs):
        """Runs the action's own steps. Returns the exit code, the log and the outputs."""
        definition = yaml.safe_load((self.root / action / "action.yml").read_text())
        values = {name: inputs.pop(name.replace("-", "_"), each.get("default")) for name, each in definition["inputs"].items()}
        assert not inputs
        context = {f"inputs.{name}": value for name, value in values.items()} | {
            "github.server_url": f"file://{self.ctl.folder}", "github.action_repository": "origin"}
        files = {name: str(self.ctl.write(name, "")) for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
        log = ""
        for step in (step for step in definition["runs"]["steps"] if "run" in step):
            env = {name: re.sub(r"\$\{\{ (\S+) }}", lambda found: context[found[1]], text) for name, text in step["env"].items()}
            done = self.ctl.host(["bash", "-ec", step["run"]],
                                 env=self.env | env | files | {"GITHUB_ACTION_PATH": str(self.root / action)})
            log += done.stdout + done.stderr
            if done.returncode != 0:
                break
        written = dict(line.split("=", 1) for line in Path(files["GITHUB_OUTPUT"]).read_text().splitlines())
        return done.returncode, log, {name: written[name] for name in definition["outputs"] if name in written}


@pytest.fixture
def runner(me):
    me.write("pod.yaml", yaml.safe_dump(pod(hostPID=True)))
    return Runner(me)


@pytest.fixture
def github(runner, serve):
    """The comments of pull request 7, which starts with a full page of other people's."""
    comments = [{"id": number, "body": "Fine.", "user": {"type": "User", "login": "a"}} for number in range(100)]

    def handle(exchange):
        body = exchange.body()
        if exchange.path == "/user" or exchange.headers["Authorization"] != "Bearer may-write":
            return exchange.reply(403)
        if exchange.command == "POST" and exchange.path == "/repos/o/r/issues/7/comments":
            comments.append(json.loads(body) | {"id": len(comments), "user": {"type": "Bot"}})
        elif exchange.command == "PATCH":
            comments[int(exchange.path.removeprefix("/repos/o/r/issues/comments/"))] |= json.loads(body)
        page = int(exchange.path.partition("&page=")[2] or 1)
        return exchange.reply(200, json.dumps(comments[(page - 1) * 100:page * 100]).encode())

    runner.env["GITHUB_API_URL"] = "http://" + serve(handle)
    runner.ctl.write("event", '{"pull_request": {"number": 7}}')
    return comments


@pytest.mark.parametrize("inputs, code, passed, policy_passed", [
    ({}, 0, "true", "true"), ({"min_score": "80"}, 1, "false", "true"), ({"policy_check": "True"}, 1, "true", "false")])
def test_outputs_and_gates(runner, inputs, code, passed, policy_passed):
    status, log, outputs = runner.use(target="pod.yaml", mode="k8s", badge="true", upload_sarif="true", **inputs)
    assert (status, outputs["score"], outputs["grade"], outputs["passed"], outputs["policy-passed"]) == (
        code, "79", "B", passed, policy_passed), log
    for name, part in ("scorecard", "79/100 B"), ("badge-path", "<svg"), ("sarif-path", "namespaces.host"):
        assert part in Path(outputs[name]).read_text()
    assert "79/100 B" in (runner.ctl.folder / "GITHUB_STEP_SUMMARY").read_text()


@pytest.mark.parametrize("inputs, expected", [
    ({"mode": "repository", "target": "app", "exclude": "Dockerfile\nother"}, "48"),
    ({"mode": "dockerfile", "target": "app/Dockerfile"}, "47"),
    ({"mode": "compose", "target": "app/compose.yaml"}, "48"),
    ({"mode": "compose", "target": "app/compose.yaml", "service": "b"}, "63")])
def test_modes(runner, inputs, expected):
    runner.ctl.write("app/Dockerfile", "FROM a")
    runner.ctl.write("app/compose.yaml", "services: {a: {image: a}, b: {image: b, user: app}}")
    assert runner.use(**inputs)[2]["score"] == expected


def test_the_default_mode_is_a_container(runner):
    runner.ctl.start("box")
    assert runner.use(target="box")[2]["score"] == "100"


@pytest.mark.parametrize("inputs", [
    {"target": "gone.yaml"}, {"mode": "k9s"}, {"mode": "json"}, {"mode": "help"}, {"badge": "yes"},
    {"min_score": "high"}, {"target": "--help", "mode": "container"}, {"target": ""}], ids=str)
def test_what_was_not_graded_fails_the_job(runner, inputs):
    status, log, outputs = runner.use(**{"target": "pod.yaml", "mode": "k8s"} | inputs)
    assert (status, outputs["passed"], "score" in outputs) == (2, "false", False) and "::error::" in log


def test_one_comment_is_kept_up_to_date(runner, github):
    def scan(**inputs):
        return runner.use(**{"target": "pod.yaml", "mode": "k8s", "github_token": "may-write"} | inputs)
    scan()
    assert len(github) == 101 and "79/100" in github[100]["body"]
    github[0]["body"] = copied = github[100]["body"]
    runner.ctl.write("pod.yaml", yaml.safe_dump_all(pod(f"app-{number}") for number in range(1000)))
    scan()
    assert len(github) == 101 and "89/100" in github[100]["body"] and len(github[100]["body"]) < 65536
    assert github[0]["body"] == copied
    status, log, _ = scan(github_token="read-only")
    assert status == 0 and "::warning::No comment was left" in log
    runner.ctl.write("pod.yaml", "[")
    scan(comment="false")
    assert "89/100" in github[100]["body"]
    scan()
    assert len(github) == 101 and "/100" not in github[100]["body"]


def test_text_of_a_scanned_file_stays_text(runner, github):
    name = "x\n::error::forged ##[error]forged @team #1 <img src=x> $(touch ran)"
    runner.ctl.write("$(touch ran).yaml", yaml.safe_dump(pod(name, hostPID=True)))
    status, log, _ = runner.use(target="$(touch ran).yaml", mode="k8s", policy_check="true", github_token="may-write")
    obeyed = re.sub(r"::stop-commands::(\w+)\n.*?\n::\1::\n", "", log, flags=re.DOTALL)
    assert status == 1 and "forged" in log and "forged" not in obeyed
    assert "forged" in github[100]["body"] and not re.search("@team|#1|<img|\n::", github[100]["body"])
    runner.ctl.write("pod.yaml", yaml.safe_dump(pod(hostPID=name)))
    log = runner.use(target="pod.yaml", mode="k8s")[1]
    assert [line[:16] for line in log.splitlines() if "forged" in line] == ["::error::ironctl"]
    assert not (runner.ctl.folder / "ran").exists()


@pytest.fixture
def bare_runner(runner):
    """It has no ironctl. apt-get and `./dev package` are stand-ins, as test_package.py tests the real ones."""
    ctl = runner.ctl
    runner.root = ctl.mkdir("origin")
    for name in "setup/action.yml", "packaging/github/install", "tools/packages.sh":
        shutil.copy(ROOT / name, ctl.mkdir(f"origin/{Path(name).parent}"))
    ctl.write("origin/dev", '#!/bin/sh\ncd "${0%/*}" && cp revision ironctl.deb && echo "$PWD/ironctl.deb"\n', 0o755)
    ctl.shell("cd origin; echo tagged >revision; git init -q; git add .; git -c user.name=a -c user.email=a@b commit -qm a;"
              "git tag v1; echo own >revision")
    ctl.write("bin/sudo", '#!/bin/sh\nexec "$@"\n', 0o755)
    ctl.write("bin/apt-get", f"""#!/bin/sh
for last; do :; done
case $last in *.deb) cp "$last" {ctl.folder}/installed; ln -s {ctl.program} {ctl.folder}/bin/ironctl;; esac
""", 0o755)
    runner.env["PATH"] = f"{ctl.folder}/bin:/usr/bin:/bin"
    if shutil.which("ironctl", path=runner.env["PATH"]):
        pytest.skip("this machine has an ironctl installed")
    return runner


@pytest.mark.parametrize("inputs, installed", [({}, "own\n"), ({"version": "v1"}, "tagged\n"), ({"package": "a.deb"}, "given")])
def test_setup_installs_and_boots_a_sandbox(bare_runner, inputs, installed):
    bare_runner.ctl.write("a.deb", "given")
    status, log, outputs = bare_runner.use("setup", **inputs)
    assert status == 0, log
    assert (bare_runner.ctl.folder / "installed").read_text() == Path(outputs["package"]).read_text() == installed


def test_setup_fails_with_the_cause(bare_runner):
    for inputs, cause in [({"version": "--upload-pack=x"}, "version must be"), ({"version": "v9"}, "no tag or branch v9"),
                          ({"package": "gone.deb"}, "names no file")]:
        status, log, _ = bare_runner.use("setup", **inputs)
        assert status == 1 and cause in log
    bare_runner.env["IRONCTL_RUNSC"] = "/nonexistent"
    status, log, _ = bare_runner.use("setup")
    assert status == 1 and "No sandbox boots" in log


def test_actionlint_accepts_the_actions_and_the_manuals_workflow(me):
    (example,) = re.findall(r"```yaml\n(on:.*?)```", (ROOT / "docs/scan-ci.md").read_text(), re.DOTALL)
    me.write(".github/workflows/example.yml", re.sub(r"OWNER/ironctl/?(\w*)@\S+", r"./\1", example))
    for folder in ".", "setup":
        action = yaml.safe_load(me.write(f"{folder}/action.yml", (ROOT / folder / "action.yml").read_text()).read_text())
        # actionlint does not read a composite action's steps, so they are put in a workflow.
        call = {"inputs": {name: {"type": "string"} for name in action["inputs"]}}
        job = {"runs-on": "ubuntu-latest", "steps": action["runs"]["steps"],
               "outputs": {name: each["value"] for name, each in action["outputs"].items()}}
        me.write(f".github/workflows/steps-{folder}.yml", yaml.safe_dump({"on": {"workflow_call": call}, "jobs": {"a": job}}))
    me.shell("git init -q")
    done = me.host([tool("actionlint")])
    assert (done.returncode, done.stdout) == (0, "")
    me.write(".github/workflows/example.yml", re.sub(r"OWNER/ironctl/?(\w*)@\S+", r"./\1", example).replace("min-score", "least"))
    assert 'input "least" is not defined' in me.host([tool("actionlint")]).stdout


def test_pre_commit_hooks(me):
    me.write("hooks/.pre-commit-hooks.yaml", (ROOT / ".pre-commit-hooks.yaml").read_text())
    me.shell("cd hooks; git init -q; git add .; git -c user.name=a -c user.email=a@b commit -qm a; git tag v1")
    hooks = [{"id": "ironctl-scan-dockerfile"}, {"id": "ironctl-scan"}]
    me.cwd = me.write("project/.pre-commit-config.yaml", yaml.safe_dump({"repos": [
        {"repo": str(me.folder / "hooks"), "rev": "v1", "hooks": hooks}]})).parent
    me.write("project/Dockerfile.dockerignore", "*\n")
    for text, results in ("FROM alpine:3\nUSER app\n", ["Passed"] * 2), ("FROM alpine\n", ["Failed"] * 2):
        me.write("project/a b/Dockerfile", text)
        done = me.host(["sh", "-c", "git init -q; git add .; pre-commit run"], env={"PATH": f"{me.programs}:/usr/bin:/bin"})
        assert re.findall(r"\.\.(\w+)\n", done.stdout) == results, done.stdout + done.stderr
