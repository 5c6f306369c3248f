"""Scans of cloud formats that need no helper program. The scores are model-labelled, from docs/scan-sources.md."""

import json

import pytest
import yaml

from scanning import TASK_CONTAINER, container, pod, refusal, score, scores, unknown


def task(*containers, **fields):
    return {"family": "web", "networkMode": "none", "containerDefinitions": list(containers) or [TASK_CONTAINER]} | fields


def capitalised(value):
    if isinstance(value, dict):
        return {key[0].upper() + key[1:]: capitalised(item) for key, item in value.items()}
    return [capitalised(item) for item in value] if isinstance(value, list) else value


def stack(properties):
    return {"Resources": {"Task": {"Type": "AWS::ECS::TaskDefinition", "Properties": capitalised(properties)}}}


def nomad(group=None, task=None, **config):
    config = {"cap_drop": ["all"], "readonly_rootfs": "true", "network_mode": "none"} | config
    tasks = [{"Name": "t", "Driver": "docker", "User": "nobody", "Config": config} | (task or {})]
    return {"Job": {"ID": "j", "TaskGroups": [{"Name": "g", "Tasks": tasks} | (group or {})]}}


def group(context=None, **properties):
    context = {"runAsUser": 1000, "capabilities": {"drop": ["ALL"]}} | (context or {})
    return {"type": "Microsoft.ContainerInstance/containerGroups", "name": "g",
            "properties": {"containers": [{"name": "c", "properties": {"securityContext": context}}]} | properties}


def knative(**context):
    return {"apiVersion": "serving.knative.dev/v1", "kind": "Service",
            "metadata": {"name": "s", "labels": {"cloud.googleapis.com/location": "europe-west1"}},
            "spec": {"template": {"spec": {"containers": [{"image": "app", "securityContext": context}]}}}}


def pulumi(kind, inputs):
    return {"deployment": {"resources": [{"urn": f"urn:pulumi:dev::p::{kind}::web", "type": kind, "inputs": inputs}]}}


def plan(kind, values, after_unknown=None):
    resource = {"address": f"module.m.{kind}.web", "mode": "managed", "type": kind, "values": values}
    return {"terraform_version": "1.9.0", "planned_values": {"root_module": {"child_modules": [{"resources": [resource]}]}},
            "resource_changes": [{"address": resource["address"], "change": {"after_unknown": after_unknown or {}}}]}


def template(*objects):
    return {"apiVersion": "template.openshift.io/v1", "kind": "Template", "objects": list(objects)}


def mounting(volume, mount, path):
    return pod(volumes=[{"name": volume, "hostPath": {"path": path}}],
               containers=[container() | {"volumeMounts": [{"name": mount, "mountPath": "/m"}]}])


SOCKET = "/var/run/docker.sock"
COMPUTED = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"
PULUMI_POD = "kubernetes:core/v1:Pod"
TERRAFORM_TASK = {"container_definitions": json.dumps([TASK_CONTAINER]), "network_mode": "none", "pid_mode": None, "volume": []}
APP_RUNNER = {"Service": {"ServiceName": "web", "SourceConfiguration": {}}}
DEPLOYMENT_CONFIG = {"apiVersion": "apps.openshift.io/v1", "kind": "DeploymentConfig", "spec": {"template": pod()}}
CASES = [
    ("ecs", task(), 100),
    ("ecs", {"taskDefinition": task(networkMode=None)}, 89),
    ("ecs", task(networkMode="host"), 75),
    ("ecs", task(pidMode="host"), 90),
    ("ecs", task(pidMode="task"), 100),
    ("ecs", task(TASK_CONTAINER, {"name": "init", "essential": False, "privileged": True}), 30),
    ("ecs", task(TASK_CONTAINER | {"user": "${USER}"}), 85),
    ("ecs", task(TASK_CONTAINER | {"dockerSecurityOptions": ["seccomp:unconfined"]}), 85),
    ("ecs", task(volumes=[{"name": "v", "host": {"sourcePath": SOCKET}}]), 85),
    ("ecs", task(volumes=[{"name": "v", "dockerVolumeConfiguration": {"driverOpts": {"device": "/run"}}}]), 85),
    ("ecs", task(volumes=[{"name": "v", "host": {}}]), 100),
    ("ecs", task(TASK_CONTAINER | {"User": "root"}), "error"),
    ("ecs", task(containerDefinitions=[]), "error"),
    ("cloudformation", stack(task()), 100),
    ("cloudformation", stack(task(networkMode={"Ref": "Mode"})), 75),
    ("cloudformation", stack(task(pidMode={"Fn::If": ["c", "host", "task"]})), 90),
    ("cloudformation", stack(task(TASK_CONTAINER | {"privileged": {"Ref": "P"}})), 55),
    ("cloudformation", stack(task(TASK_CONTAINER | {"linuxParameters": {"Ref": "P"}})), 80),
    ("cloudformation", stack(task(TASK_CONTAINER | {"linuxParameters": {"capabilities": {"drop": {"Ref": "P"}}}})), 80),
    ("cloudformation", stack(task(TASK_CONTAINER | {"dockerSecurityOptions": {"Ref": "P"}})), 85),
    ("cloudformation", stack(task(TASK_CONTAINER | {"user": "{{resolve:ssm:user}}"})), 85),
    ("cloudformation", stack(task(TASK_CONTAINER | {"image": {"Ref": "Image"}})), 100),
    ("cloudformation", stack(task(TASK_CONTAINER, {"Fn::If": ["c", {}, {}]})), 30),
    ("cloudformation", stack(task(volumes={"Ref": "V"})), 85),
    ("cloudformation", stack(task(containerDefinitions={"Ref": "C"})), 0),
    ("cloudformation", {"Resources": {"Fn::ForEach::T": ["N", ["a"], stack(task(pidMode="host"))["Resources"]]}}, 90),
    ("sam", stack(task()) | {"Transform": "AWS::Serverless-2016-10-31"}, 100),
    ("app-runner", APP_RUNNER, 48),
    ("nomad", nomad(), 100),
    ("nomad", nomad({"Networks": [{"Mode": "host"}]}, network_mode=None)["Job"], 75),
    ("nomad", nomad(network_mode=None), 89),
    ("nomad", nomad(privileged="true"), 55),
    ("nomad", nomad(security_opt=["seccomp=unconfined"], ipc_mode="host"), 75),
    ("nomad", nomad(volumes=[f"{SOCKET}:/s"]), 85),
    ("nomad", nomad(mount=[{"type": "bind", "source": "/run", "target": "/r"}]), 85),
    ("nomad", nomad({"Volumes": {"v": {"Type": "host", "Source": "s"}}}, {"VolumeMounts": [{"Volume": "v"}]}), 85),
    ("nomad", nomad({"Volumes": {"v": {"Type": "csi"}}}, {"VolumeMounts": [{"Volume": "v"}]}), 100),
    ("nomad", nomad(task={"User": "${NOMAD_META_user}"}), 85),
    ("nomad", nomad(task={"Driver": "raw_exec"}), 0),
    ("azure", {"resources": [{"properties": {"template": {"resources": [group()]}}}]}, 79),
    ("azure", {"type": group()["type"], "containers": [{"name": "c", "securityContext": None}]}, 48),
    ("azure", group({"runAsUser": "[parameters('uid')]"}), 64),
    ("azure", group({"runAsUser": "n/a"}), "error"),
    ("azure", group({"privileged": "[parameters('p')]"}), 34),
    ("azure", group(initContainers=[{"name": "i", "properties": {"securityContext": {"privileged": True}}}]), 19),
    ("azure", group(copy=[{"name": "initContainers", "count": 2, "input": {}}]), 0),
    ("cloudrun", knative(runAsUser=1000, readOnlyRootFilesystem=True), 89),
    ("cloudrun", knative(), 64),
    ("cloudrun", knative(capabilities={"add": ["NET_ADMIN"]}), 44),
    ("cloudrun", knative(seccompProfile={"type": "Unconfined"}), 49),
    ("cloudrun", {"apiVersion": "run.googleapis.com/v1", "kind": "Job", "spec": {"template": knative()}}, 64),
    ("openshift", DEPLOYMENT_CONFIG, 89),
    ("openshift", template({"kind": "Service", "spec": "${{SPEC}}"}, DEPLOYMENT_CONFIG), 89),
    ("openshift", template(pod(containers=[container(runAsUser="${{UID}}")])), 74),
    ("openshift", template(pod(hostNetwork="${{HOST}}")), 75),
    ("openshift", template(mounting("${NAME}-v", "${NAME}-v", "/run")), 74),
    ("openshift", template(mounting("${NAME}-v", "data", "/run")), 74),
    ("openshift", template(mounting("${NAME}-v", "${NAME}-v", "/srv")), 89),
    ("pulumi", pulumi(PULUMI_POD, pod()), 89),
    ("pulumi", pulumi(PULUMI_POD, pod(initContainers=[container(privileged=True)])), 44),
    ("pulumi", pulumi(PULUMI_POD, pod(hostPID=COMPUTED)), 79),
    ("pulumi", pulumi(PULUMI_POD, {"spec": COMPUTED}), 0),
    ("pulumi", {"steps": [{"newState": pulumi("aws-native:ecs:TaskDefinition", task())["deployment"]["resources"][0]}]}, 100),
    ("pulumi", pulumi("aws:ecs/taskDefinition:TaskDefinition", task(
        containerDefinitions=json.dumps([TASK_CONTAINER]), volumes=[{"hostPath": SOCKET}])), 85),
    ("pulumi", pulumi("aws:ecs/taskDefinition:TaskDefinition", task(
        containerDefinitions={"4dabf18193072939515e22adb298388d": "1b47061264138c4ac30d75fd1eb44270", "ciphertext": "x"})), 0),
    ("terraform", plan("aws_ecs_task_definition", TERRAFORM_TASK), 100),
    ("terraform", plan("aws_ecs_task_definition", TERRAFORM_TASK | {"volume": [{"host_path": SOCKET}]}), 85),
    ("terraform", plan("aws_ecs_task_definition", TERRAFORM_TASK | {"volume": [{}]}, {"volume": [{"host_path": True}]}), 85),
    ("terraform", plan("aws_ecs_task_definition", TERRAFORM_TASK, {"pid_mode": True}), 90),
    ("terraform", plan("aws_ecs_task_definition", {}, {"container_definitions": True}), 0),
    ("terraform", plan("aws_ecs_task_definition", {"container_definitions": "[{"}), "error"),
    ("terraform", plan("aws_ecs_task_definition", TERRAFORM_TASK) | {"errored": True}, "error"),
    ("terraform", plan("kubernetes_manifest", {"manifest": pod(hostPID=True)}), 79),
    ("terraform", plan("helm_release", {}), 0),
    ("terraform", {"terraform_version": "1.9.0", "lineage": "x", "resources": [
        {"type": "aws_ecs_task_definition", "name": "web", "instances": [{"attributes": TERRAFORM_TASK}]}]}, 100),
]
FORMATS = sorted({name for name, _, _ in CASES})


@pytest.mark.parametrize("name, document, expected", CASES, ids=[f"{case[0]}-{n}" for n, case in enumerate(CASES)])
def test_score_by_flag_and_in_a_repository(me, name, document, expected):
    path = me.write("repo/deploy/in.json", json.dumps(document, indent=1))
    assert score(me, f"--{name}", path) == expected
    assert score(me, "repo/") == expected
    if expected == "error":
        return
    assert me.json("scan", "repo/")["source"] == name
    report = me.json("scan", f"--{name}", "repo", "--fix")
    assert (report["source"], report["score"]) == (name, expected)
    assert all(each["file"] == "repo/deploy/in.json" and each["line"] > 0 for each in report["dimensions"])
    assert [item["key"] for item in report["remediation"]["items"] if item["fix"]] == [
        each["key"] for each in report["dimensions"] if each["verdict"] != "PASS"]


@pytest.mark.parametrize("name", [*FORMATS, "cdk", "k8s-admission"])
def test_a_gate_never_passes_on_what_was_not_graded(me, name):
    assert "in.json:2: bad YAML" in refusal(me, f"--{name}", me.write("in.json", '{"a": [\n}'))
    assert "in.json " in refusal(me, f"--{name}", me.write("in.json", '{"a": 1}'))
    assert "No such file" in refusal(me, f"--{name}", "missing.json")


@pytest.mark.parametrize("name", FORMATS)
def test_a_file_as_editors_save_it(me, name):
    document, expected = next(case[1:] for case in CASES if case[0] == name)
    text = "// Exported\n" + json.dumps(document, indent="\t").replace("\n", " /* note */\r\n", 1)
    for content in text.encode("utf-8-sig"), text.encode("utf-16"), yaml.safe_dump(document).encode():
        me.write("repo/in.json", content)
        assert score(me, f"--{name}", "repo/in.json") == expected


def test_short_forms_of_intrinsics_are_unknown_with_their_lines(me):
    path = me.write("t.yaml", """Resources:
  Task:
    Type: AWS::ECS::TaskDefinition
    Properties:
      NetworkMode: !Ref none
      ContainerDefinitions:
        - Name: !Sub ${Name}-app
          User: !GetAtt Ids.App
          ReadonlyRootFilesystem: !If [Hard, true, false]
""")
    report = me.json("scan", "--cloudformation", path)
    assert unknown(report) == ["user.nonroot", "network.isolated", "rootfs.readonly", "namespaces.host"]
    assert [each["line"] for each in report["dimensions"]] == [8, 7, 7, 5, 9, 7, 5]


def test_the_weakest_of_a_folder_counts(me):
    me.write("tasks/a.json", json.dumps(task(family="a")))
    me.write("tasks/b.json", json.dumps(task(family="b", ipcMode="host")))
    assert "weakest of 2 workloads" in me.ok("scan", "--ecs", "tasks")
    assert scores(me.json("scan", "--ecs", "tasks", "--all")) == {"task a, container app": 100, "task b, container app": 90}
    assert me.json("scan", "--compare", "ecs:tasks/a.json", "ecs:tasks/b.json")["delta"] == -10


def test_knative_elsewhere_is_only_a_pod(me):
    me.write("repo/s.json", json.dumps(knative() | {"metadata": {"name": "s"}}))
    assert (me.json("scan", "repo/")["source"], score(me, "repo/")) == ("k8s", 19)
