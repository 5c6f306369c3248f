"""Scans that run another program. helm, kustomize and OpenTofu are real; nomad, bicep, az and cdk are stand-ins."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from scanning import NO_NETWORK, container, pod, refusal, score, scores, tool, unknown
from test_scan_cloud import group, nomad, stack, task


@pytest.fixture
def offline(me):
    me.env["PATH"] = f"{tool('helm').parent}:{me.env['PATH']}"
    me.prefix = NO_NETWORK
    return me


def make_chart(ctl, folder="chart"):
    ctl.write(f"{folder}/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}")
    ctl.write(f"{folder}/values.yaml", "{uid: 1000, hostPID: false}")
    text = yaml.safe_dump(pod(hostPID="PID", containers=[container(runAsUser="UID")]))
    ctl.write(f"{folder}/templates/pod.yaml",
              text.replace(": PID", ": {{ .Values.hostPID }}").replace("UID", "{{ .Values.uid }}"))
    ctl.write(f"{folder}/templates/map.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: m}}")


def test_helm_with_values(offline):
    make_chart(offline)
    offline.write('a,"b".yaml', "uid: 0")
    offline.write("-c.yaml", "hostPID: true")
    assert score(offline, "--helm", "chart") == score(offline, "--helm", "Chart.yaml", cwd=offline.folder / "chart") == 89
    report = offline.json("scan", "--helm", "chart", "--values", 'a,"b".yaml', "--values=-c.yaml")
    assert (report["score"], report["dimensions"][0]["file"]) == (64, "chart/templates/pod.yaml")
    assert "line" not in report["dimensions"][0]
    assert offline.run("scan", "--helm", "chart", "--check", "--values=-c.yaml").returncode == 1
    offline.shell("helm package chart")
    assert offline.json("scan", "--helm", "shop-1.0.0.tgz")["file"] == "shop-1.0.0.tgz"


def test_helm_failures(offline):
    make_chart(offline)
    assert "No such file" in refusal(offline, "--helm", "some-repository/chart")
    assert "No such file" in refusal(offline, "--helm", "chart", "--values", "gone.yaml")
    offline.write("chart/templates/pod.yaml", "")
    assert "chart has no workload" in refusal(offline, "--helm", "chart")
    offline.write("chart/templates/pod.yaml", '{{ fail "set a password" }}')
    assert "set a password" in refusal(offline, "--helm", "chart")


def make_overlays(ctl):
    ctl.write("k/base/pod.yaml", yaml.safe_dump(pod()))
    ctl.write("k/base/kustomization.yaml", "resources: [pod.yaml]")
    ctl.write("k/prod/kustomization.yaml", "{resources: [../base], namePrefix: prod-, patches: [{path: patch.yaml}]}")
    ctl.write("k/prod/patch.yaml", yaml.safe_dump(pod(containers=[{"name": "app", "securityContext": {"privileged": True}}])))


def test_kustomize(offline):
    make_overlays(offline)
    assert score(offline, "--kustomize", "k/base") == 89
    report = offline.json("scan", "--kustomize", "k/prod")
    assert (report["score"], report["file"]) == (44, "k/prod/kustomization.yaml")
    assert "no folder with a kustomization.yaml" in refusal(offline, "--kustomize", "k")
    (offline.folder / "k/base/pod.yaml").unlink()
    assert "kustomize ended with code 1" in refusal(offline, "--kustomize", "k/prod")


def test_kustomize_runs_no_plugin_of_the_project(offline):
    make_overlays(offline)
    offline.write("k/base/plugin", f"#!/bin/sh\ntouch {offline.folder}/ran\ncat\n", 0o755)
    offline.write("k/base/plugin.yaml", yaml.safe_dump({"apiVersion": "a/v1", "kind": "A", "metadata": {
        "name": "a", "annotations": {"config.kubernetes.io/function": "exec: {path: ./plugin}"}}}))
    offline.write("k/base/kustomization.yaml", "{resources: [pod.yaml], transformers: [plugin.yaml]}")
    assert "plugins" in refusal(offline, "--kustomize", "k/base")
    assert not (offline.folder / "ran").exists()


def test_a_repository_grades_what_is_rendered_and_not_its_parts(offline):
    make_overlays(offline)
    make_chart(offline, "k/chart")
    offline.write("k/chart/Dockerfile", "FROM scratch\n")
    offline.write("k/library/Chart.yaml", "{apiVersion: v2, name: common, version: 1.0.0, type: library}")
    offline.write("k/base/unused.yaml", yaml.safe_dump(pod("unused", hostIPC=True)))
    assert scores(offline.json("scan", "k/")) == {"Pod/unused, container app": 79, "Pod/app, container app": 89,
                                                  "k/chart/Dockerfile": 67, "Pod/prod-app, container app": 44}


def test_a_remote_base_is_left_to_kustomize(me):
    me.write("p/kustomization.yaml", "resources: ['https://app.invalid/base']")
    assert score(me, "p/", "--kubectl-bin", stand_in(me, "kubectl", "kustomize ./p/", pod())) == 89


def test_kustomizations_that_name_each_other_do_not_hide(offline):
    make_overlays(offline)
    offline.write("k/base/kustomization.yaml", "resources: [pod.yaml, ../prod]")
    offline.write("k/good.yaml", yaml.safe_dump(pod()))
    assert "cycle" in refusal(offline, "k/")


TERRAFORM = """
terraform {
  required_providers {
    kubernetes = { source = "hashicorp/kubernetes" }
  }
}
resource "terraform_data" "later" {}
locals {
  pods = {
    hardened = { uid = 1000, path = "/srv", init = [] }
    socket   = { uid = 1000, path = "/run", init = [] }
    init     = { uid = 1000, path = "/srv", init = [1] }
    later    = { uid = length(terraform_data.later.id), path = terraform_data.later.id, init = [] }
  }
}
resource "kubernetes_deployment_v1" "web" {
  for_each = local.pods
  metadata { name = each.key }
  spec {
    selector { match_labels = { app = "web" } }
    template {
      metadata { labels = { app = "web" } }
      spec {
        security_context {
          run_as_user = each.value.uid
          seccomp_profile { type = "RuntimeDefault" }
        }
        volume {
          name = "data"
          host_path { path = each.value.path }
        }
        dynamic "init_container" {
          for_each = each.value.init
          content {
            name = "init"
            security_context { privileged = true }
          }
        }
        container {
          name = "app"
          volume_mount {
            name       = "data"
            mount_path = "/data"
          }
          security_context {
            read_only_root_filesystem = true
            capabilities { drop = ["ALL"] }
          }
        }
      }
    }
  }
}
resource "kubernetes_cron_job_v1" "nightly" {
  metadata { name = "nightly" }
  spec {
    schedule = "@daily"
    job_template {
      metadata {}
      spec {
        template {
          metadata {}
          spec {
            host_pid = true
            container { name = "job" }
          }
        }
      }
    }
  }
}
"""


def test_a_real_opentofu_plan(me):
    project = me.write("infra/main.tf", TERRAFORM).parent
    assert "terraform plan -out" in refusal(me, "--terraform", "infra") and "main.tf" in refusal(me, "infra/")
    (provider,) = tool("tofu").parents[1].glob("**/terraform-provider-kubernetes_*")
    mirror = me.mkdir("home/mirror/registry.opentofu.org/hashicorp/kubernetes") / provider.parts[-3] / provider.parts[-2]
    mirror.mkdir(parents=True)
    shutil.copy(provider, mirror)
    for words in ["init", "-plugin-dir", me.user_home / "mirror"], ["plan", "-out=tfplan"], ["show", "-json", "tfplan"]:
        done = subprocess.run([*NO_NETWORK, tool("tofu"), *words], cwd=project, env=me.env, capture_output=True, check=False)
        assert done.returncode == 0, done.stderr
    web = 'kubernetes_deployment_v1.web["{}"], container {}'.format
    expected = {web("hardened", "app"): 89, web("socket", "app"): 74, web("init", "init"): 34, web("later", "app"): 59,
                "kubernetes_cron_job_v1.nightly, container job": 19}
    report = me.json("scan", "--terraform", "-", "--all", input=done.stdout)
    assert scores(report) == expected
    assert [unknown(each) for each in report["targets"] if each["score"] == 59] == [["user.nonroot", "docker.sock"]]
    # `init` links to a provider that lies in a mirror, and copies one that it downloads.
    (link,) = filter(Path.is_symlink, project.glob(".terraform/providers/*/*/*/*/*"))
    link.unlink()
    mirror.rename(link)
    assert scores(me.json("scan", "infra/", env={"TOFU": str(tool("tofu"))})) == expected


def stand_in(ctl, name, words, document):
    ctl.write(f"{name}.json", json.dumps(document))
    return ctl.write(f"bin/{name}", f'#!/bin/sh\n[ "$*" = "{words}" ] && exec /bin/cat {ctl.folder}/{name}.json\n'
                                    'echo "wrong words: $*" >&2; exit 3\n', 0o755)


@pytest.mark.parametrize("flag, target, name, words, document, expected", [
    ("--nomad", "p/web.nomad.hcl", "nomad", "job run -output ./p/web.nomad.hcl", nomad(), 100),
    ("--bicep", "p/main.bicep", "bicep", "build ./p/main.bicep --stdout", group(), 79),
    ("--bicep", "p/main.bicep", "az", "bicep build --file ./p/main.bicep --stdout", group(), 79),
    ("--kustomize", "p/kustomization.yaml", "kubectl", "kustomize ./p/", pod(), 89),
    ("--helm", "p/Chart.yaml", "helm", "template release ./p/", pod(), 89),
], ids=["nomad", "bicep", "az", "kubectl", "helm"])
def test_a_helper_is_found_or_the_scan_fails(me, flag, target, name, words, document, expected):
    me.write(target, "")
    program = stand_in(me, name, words, document)
    me.env["PATH"] = "/nonexistent"
    assert "on PATH. Install it" in refusal(me, flag, target) and "on PATH. Install it" in refusal(me, "p/")
    assert "cannot find" in refusal(me, flag, target, f"--{name}-bin", "gone")
    assert "ended with code 1" in refusal(me, flag, target, f"--{name}-bin", "/bin/false")
    assert " has no " in refusal(me, flag, target, f"--{name}-bin", "/bin/true")
    assert score(me, flag, target, f"--{name}-bin", program) == expected
    assert score(me, flag, target, env={name.upper(): str(program)}) == expected
    assert score(me, "p/", env={"PATH": str(program.parent)}) == expected


def test_a_cdk_app_runs_only_in_the_sandbox(anyone):
    anyone.write("app/cdk.json", "{}")
    anyone.write("app/template", json.dumps(stack(task(pidMode="host"))))
    anyone.write("app/cdk.out/Stale.template.json", json.dumps(stack(task(networkMode="host"))))
    secret = anyone.write("home/secret", "")
    anyone.write("app/node_modules/.bin/cdk", f"""#!/bin/sh
touch ran {anyone.folder}/ran
dmesg | grep -q gVisor && [ ! -e {secret} ] && [ -z "$AWS_SECRET_ACCESS_KEY" ] || exit 9
for out; do :; done
mkdir -p "$out/assembly-Prod" && cp template "$out/assembly-Prod/Web.template.json"
""", 0o755)
    for target in ["--cdk", "app", "--all"], ["app/"]:
        assert scores(anyone.json("scan", *target, env={"AWS_SECRET_ACCESS_KEY": "x"})) == {"Web/Task, container app": 90}
    assert not list(anyone.folder.glob("**/ran"))
    assert score(anyone, "--cdk", "app/cdk.out") == 75
    assert "give cdk.out to --cdk" in refusal(anyone, "--cdk", "app", env={"IRONCTL_RUNSC": "/nonexistent"})
    assert not list(anyone.folder.glob("**/ran"))
