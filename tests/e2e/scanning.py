"""What the tests of `ironctl scan` share."""

import json
import os

import pytest

from driver import BUILD

CONTEXT = {"runAsUser": 1000, "readOnlyRootFilesystem": True, "capabilities": {"drop": ["ALL"]},
           "seccompProfile": {"type": "RuntimeDefault"}}
TASK_CONTAINER = {"name": "app", "user": "1000", "readonlyRootFilesystem": True,
                  "linuxParameters": {"capabilities": {"drop": ["ALL"]}}}
# Whatever is run with this reaches nothing but its own loopback.
NO_NETWORK = ["unshare", "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]


def container(name="app", **context):
    """It scores 89 in a pod(). A setting that is None is left out."""
    return {"name": name, "image": "app",
            "securityContext": {key: value for key, value in (CONTEXT | context).items() if value is not None}}


def pod(name="app", **spec):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name},
            "spec": {"hostNetwork": False, "containers": [container()]} | spec}


def tool(name, folder="scan-tools"):
    program = BUILD / folder / "bin" / name
    if not program.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"install micromamba, for ./dev test to fetch {name}")
    return program


def score(ctl, *args, **options):
    done = ctl.run("scan", "--json", *args, **options)
    if done.returncode == 2 and done.stdout == "":
        return "error"
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["score"]


def refusal(ctl, *args, **options):
    done = ctl.run("scan", "--min-score", "0", *args, **options)
    assert (done.returncode, done.stdout) == (2, ""), done.stderr
    return done.stderr


def scores(report):
    return {each["target"]: each["score"] for each in report["targets"]}


def unknown(report):
    return [each["key"] for each in report["dimensions"] if each["verdict"] == "UNKNOWN"]
