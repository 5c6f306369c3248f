"""`ironctl scan DIR`."""

import json
import os

import pytest
import yaml

from scanning import container, pod, refusal, score, scores
from test_scan_cloud import TERRAFORM_TASK, plan

SERVICE = {"image": "app", "user": "1000", "cap_drop": ["ALL"], "read_only": True, "network_mode": "none"}


@pytest.fixture
def repo(me):
    me.cwd = me.mkdir("repo")
    me.write("repo/deploy/pod.yaml", "{apiVersion: v1, kind: Service}\n---\n" + yaml.safe_dump(pod()))
    return me


def test_one_table_and_one_exit_code(repo):
    repo.write("repo/stack.YML", yaml.safe_dump({"services": {"db": SERVICE}}).encode("utf-16"))
    repo.write("repo/api/Dockerfile.dev", "FROM alpine:3\nUSER app\n")
    done = repo.run("scan", ".", "--min-score", "87", "--sarif", "../out")
    assert done.returncode == 1
    assert [line.split()[:4] for line in done.stdout.splitlines()[3:6]] == [
        ["86/100", "B", "dockerfile", "api/Dockerfile.dev:1"], ["89/100", "B", "k8s", "deploy/pod.yaml:9"],
        ["100/100", "A", "compose", "stack.YML:2"]]
    assert repo.run("scan", ".", "--min-score", "86").returncode == 0
    (run,) = json.loads((repo.folder / "out").read_text())["runs"]
    assert [(run["tool"]["driver"]["rules"][each["ruleIndex"]]["id"], each["ruleId"]) for each in run["results"]] == [
        (key, key) for key in ("dockerfile.base.pinned", "dockerfile.healthcheck", "network.isolated")]


def test_other_files_are_left_alone(repo):
    weak = yaml.safe_dump(pod(hostPID=True))
    for name, text in {"tsconfig.json": '{"paths": {"containers/*": [],, ', "empty.yaml": "", "node_modules/x/pod.yaml": weak,
                       ".git/pod.yaml": weak, "pod.txt": weak, ".gitlab-ci.yml": "services: [docker:dind]",
                       "ci.yml": "jobs: {a: {services: {db: {image: x}}}}", "Dockerfile.dockerignore": "*",
                       "Containerfile.5.gz": "\0", "dockerfile.go": "package x", "dockerfile.py": "from a import b",
                       "appsettings.json": '{"services": {"a": 1,}, // why\n}',
                       "values-prod.yaml": "services: {a: {image: {tag: 1}}}",
                       "main.tf": 'resource "aws_s3_bucket" "a" {}'}.items():
        repo.write(f"repo/{name}", text)
    os.mkfifo(repo.cwd / "pipe.yaml")
    (repo.cwd / "loop").symlink_to(".")
    (repo.cwd / "dangling.yaml").symlink_to("gone")
    assert scores(repo.json("scan", "./")) == {"Pod/app, container app": 89}


def test_each_file_that_cannot_be_graded_is_named(repo):
    repo.write("repo/roles/a/pod.yaml", "kind: Pod\nspec:\n  containers: {{ x }}\n")
    repo.write("repo/compose.yaml", "services: [")
    repo.write("repo/infra/Pulumi.yaml", "name: p")
    message = refusal(repo, ".")
    for part in "roles/a/pod.yaml:3:", "compose.yaml:2:", "infra/Pulumi.yaml:", "3 of the files", "--exclude":
        assert part in message
    assert score(repo, ".", "--exclude", "./roles/*/pod.yaml", "--exclude", "compose.*", "--exclude", "infra/") == 89
    assert "no workload is defined" in refusal(repo, ".", "--exclude", "*")


def test_an_override_is_graded_over_its_base(repo):
    repo.write("repo/compose.yaml", yaml.safe_dump({"services": {"web": SERVICE, "db": SERVICE}}))
    repo.write("repo/compose.override.yaml", "services: {web: {pid: host}}")
    repo.write("repo/compose.prod.yaml", "services: {web: {ports: ['80']}}")
    targets = repo.json("scan", ".", "--exclude", "deploy")["targets"]
    assert [(each["file"], each["target"], each["score"]) for each in targets] == [
        ("compose.override.yaml", "web", 90), ("compose.prod.yaml", "web", 100), ("compose.yaml", "db", 100),
        ("compose.yaml", "web", 100)]


def test_a_folder_that_cannot_be_read_fails_the_scan(ctl):
    ctl.write("repo/pod.yaml", yaml.safe_dump(pod()))
    ctl.mkdir("repo/closed").chmod(0)
    assert "repo/closed" in refusal(ctl, "repo/")
    assert score(ctl, "repo/", "--exclude", "closed") == 89


def test_a_bare_word_is_a_containers_name(repo):
    assert "write ./deploy" in refusal(repo, "deploy", env={"PATH": "/nonexistent"})
    assert "'deploy/gone' is no file or folder" in refusal(repo, "deploy/gone", env={"PATH": "/nonexistent"})


def test_a_plan_speaks_only_for_its_own_resources(repo):
    repo.write("repo/plan.json", json.dumps(plan("aws_ecs_task_definition", TERRAFORM_TASK)))
    repo.write("repo/modules/m/main.tf", 'resource "aws_ecs_task_definition" "web" {\n}\n')
    assert score(repo, ".") == 89
    repo.write("repo/other/main.tf", 'resource "aws_ecs_task_definition" "worker" {\r\n}\r\n')
    assert "other/main.tf: 'aws_ecs_task_definition.worker' is in no plan" in refusal(repo, ".")
    repo.write("repo/other/main.tf", 'resource "aws_ecs_task_definition" "web" {\n}\n')
    assert "'aws_ecs_task_definition.web' is in no plan" in refusal(repo, ".")


WEAK_POD = pod(hostPID=True)["spec"]
CUSTOM = {"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": "t"}}


@pytest.mark.parametrize("name, content", [
    ("job.yaml", CUSTOM | {"spec": {"jobTargetRef": {"template": {"spec": WEAK_POD}}}}),
    ("job.yaml", CUSTOM | {"spec": {"roles": [{"template": {"spec": WEAK_POD}}]}}),
    ("job.yaml", CUSTOM | {"apiVersion": "tekton.dev/v1", "kind": "Task", "spec": {"steps": [{"image": "a"}]}}),
    ("pod.yaml.template", pod(hostPID=True)),
    ("socket.yaml", pod(volumes=[{"name": "v", "hostPath": {"path": "${SOCKET}"}}],
                        containers=[container() | {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}])),
    ("prod.yaml", {"services": {"web": {"privileged": True}}}),
    ("compose-prod.yaml", {"services": {"web": {"user": "root"}}}),
    ("main.tf.json", {"resource": {"aws_ecs_task_definition": {"web": {}}}}),
    ("plan.json", plan("kubectl_manifest", {"yaml_body": yaml.safe_dump(pod(hostPID=True))})),
    ("stack.json", {"Resources": {"Job": {"Type": "AWS::Batch::JobDefinition"}}}),
    ("Dockerfile.go", "# Builds it.\nFROM golang\n"), ("api-Dockerfile", "FROM alpine\n")])
def test_no_gate_passes_over_a_weak_workload_beside_good_ones(repo, name, content):
    repo.write("repo/compose.yaml", yaml.safe_dump({"services": {"web": SERVICE}}))
    assert repo.run("scan", ".", "--min-score", "89").returncode == 0
    repo.write(f"repo/{name}", content if isinstance(content, str) else json.dumps(content))
    done = repo.run("scan", ".", "--min-score", "89")
    assert done.returncode == (2 if name == "main.tf.json" else 1) and name in done.stdout + done.stderr
