"""The server image and the Helm chart on a real cluster. `./dev test --cluster` runs it."""

import http.server
import json
import os
import ssl
import tarfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

from harness import images, web
from harness.http import Caller, Session
from harness.processes import eventually
from node import BUILD, NODE, Node

CHART = BUILD.parent / "packaging/helm/ironctl"
IMAGE = Path(os.environ["IRONCTL_TEST_IMAGE"])
with tarfile.open(IMAGE) as archive:
    IMAGE_NAME = json.load(archive.extractfile("manifest.json"))[0]["RepoTags"][0]
CLIENTS = {"ann": {"token": "ann's"}, "bob": {"token": "bob's"}}


def clients_secret(clients):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "clients"},
            "stringData": {"clients.json": json.dumps({"clients": clients})}}


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    made = Node(tmp_path_factory.mktemp("node"))
    made.load(IMAGE.read_bytes())
    yield made
    made.ended.set()


@pytest.fixture(scope="module")
def service(node, tmp_path_factory):
    """Installs the chart, and gives a function that makes a new connection to its Service."""
    folder = tmp_path_factory.mktemp("service")
    folder.chmod(0o755)
    certificate, key = web.make_certificate(folder, "ironctl.default.svc")
    (folder / "app.tar").write_bytes(images.layout([images.busybox(images.file("app", b"loaded\n"))]).archive())
    node.run("kubectl", "create", "secret", "tls", "tls", f"--cert={certificate}", f"--key={key}")
    node.apply(clients_secret(CLIENTS))
    # Debian's containerd is too old for hostUsers: false.
    values = {"rights": "privileged", "clientsSecret": "clients", "tls": {"secret": "tls"}, "cpuRequest": "100m",
              "budget": {"memoryMiB": 1024, "headroomMiB": 256}, "sessionGraceSeconds": 8, "drainDelaySeconds": 4,
              "policy": {"memory": "128m", "network": "restricted", "allow_hosts": [f"{NODE}:8000"]},
              "images": [{"tag": "app", "file": "app.tar"}], "imagesVolume": {"hostPath": {"path": str(folder)}}}
    node.run("helm", "install", "ironctl", CHART, "--values", node.write("values.json", values))
    node.run("kubectl", "rollout", "status", "statefulset/ironctl", "--timeout=180s")
    address = node.get("/api/v1/namespaces/default/services/ironctl")["spec"]["clusterIP"] + ":9000"
    trust = ssl.create_default_context(cafile=certificate)
    trust.check_hostname = False

    def connect(token="ann's"):
        caller = Caller(address, token, trust)
        caller.headers["Host"] = "ironctl.default.svc"
        return caller

    probe = ["curl", "-fsk", "--max-time", "2", f"https://{address}/readyz"]
    assert eventually(lambda: node.attempt(*probe).returncode == 0), (node.folder / "kube-proxy.log").read_text()
    return connect


def test_calls_and_sessions_through_three_replicas(node, service):
    assert service().exec("cat /app; dmesg | head -1", image="app").json()["stdout"].endswith("Starting gVisor...\n")
    sessions = {}
    while len(sessions) < 3:
        session = service().start()
        if sessions.setdefault(session.handle.split("-")[1], session) is not session:
            session.stop()
    editor = service()
    editor.open_legacy()
    for handle in (session.handle for session in sessions.values()):
        for number in range(5):
            editor.connection.close()
            editor.tool("sandbox_exec", session=handle, command=f"echo legacy >>{number}")
            service().tool("sandbox_exec", session=handle, command=f"echo modern >>{number}")
            assert Session(service(), handle).get("file", str(number)).text == "legacy\nmodern\n"
        assert Session(service("bob's"), handle).exec("true").status == 404
        assert Session(service(), handle).stop().status == 200
    assert "Proved" in node.run("kubectl", "exec", "ironctl-0", "--", "ironctl", "doctor", "--prove", "--memory=128m")
    pod = node.get("/api/v1/namespaces/default/pods/ironctl-0")
    assert not any("projected" in volume for volume in pod["spec"]["volumes"])
    assert not any("\nState:\tZ" in path.read_text() for path in Path("/proc").glob("*/status")
                   if path.exists() and "ironctl" in path.read_text())


def test_a_token_changes_with_no_restart(node, service):
    session = service("bob's").start()
    node.apply(clients_secret(CLIENTS | {"bob": {"token": "y" * 32}}))
    assert eventually(lambda: time.sleep(1) or Session(service("y" * 32), session.handle).exec("true").status == 200, 120)


def test_a_full_replica_refuses_and_is_not_killed(node, service):
    caller, sessions = service(), []
    while (answer := caller.request("POST", "/v1/sessions")).status == 201:
        sessions.append(Session(caller, answer.json()["session"]))
    assert answer.status == 429 and len(sessions) >= 7
    fill = "head -c 60000000 /dev/zero >/tmp/fill; tail /dev/zero"
    with ThreadPoolExecutor(8) as threads:
        ends = threads.map(lambda session: Session(service(), session.handle).exec(fill).json()["outcome"], sessions)
        assert set(ends) == {"out_of_memory"}
    assert eventually(lambda: caller.exec("true").status == 200)
    pods = node.get("/api/v1/namespaces/default/pods")["items"]
    assert [pod["status"]["containerStatuses"][0]["restartCount"] for pod in pods] == [0, 0, 0]


def test_a_roll_under_load_loses_no_call_and_runs_none_twice(node, service):
    ran, answered, refused, enough = Counter(), [], [], threading.Event()

    class Tally(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            ran[self.path[1:]] += 1
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nok")

    def load(kind):
        caller, session, number = service(), None, 0
        if kind == "legacy":
            caller.open_legacy()
        while not enough.wait(0.2):
            # The Service chooses a replica for each connection.
            caller.connection.close()
            word = f"{kind}-{(number := number + 1)}"
            command = f"wget -qO- http://{NODE}:8000/{word}"
            if kind == "session":
                session = session or caller.start()
                answer = session.exec(command)
                if answer.status in (404, 503):
                    refused.append(word)
                    session = None
                    continue
                result = answer.json()
            else:
                result = caller.exec(command).json() if kind == "plain" else \
                    caller.tool("sandbox_exec", command=command)["structuredContent"]
            assert result.get("stdout") == "ok", (word, result)
            answered.append(word)

    def pods():
        return {pod["metadata"]["uid"] for pod in node.get("/api/v1/namespaces/default/pods")["items"]}

    before = pods()
    with http.server.ThreadingHTTPServer((NODE, 8000), Tally) as tally, ThreadPoolExecutor(5) as threads:
        threads.submit(tally.serve_forever)
        loads = [threads.submit(load, kind) for kind in ("plain", "modern", "legacy", "session")]
        try:
            assert eventually(lambda: len(answered) > 10 or any(part.done() for part in loads))
            node.run("kubectl", "rollout", "restart", "statefulset/ironctl")
            node.run("kubectl", "rollout", "status", "statefulset/ironctl", "--timeout=400s")
        finally:
            enough.set()
            failures = [part.exception() for part in loads]
            tally.shutdown()
    assert failures == [None] * 4 and not before & pods() and len(pods()) == 3
    assert ran == Counter(answered) and refused
    print(f"{len(answered)} calls ran once each, and {len(refused)} were told that their session had ended")


@pytest.mark.parametrize("context, cure", [({"seccompProfile": {"type": "RuntimeDefault"}}, "seccompProfile"),
                                           ({"seccompProfile": {"type": "Unconfined"}}, "procMount: Unmasked")])
def test_doctor_names_the_right_that_a_pod_lacks(node, context, cure):
    name = "doctor-" + context["seccompProfile"]["type"].lower()
    node.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": {
        "restartPolicy": "Never", "automountServiceAccountToken": False, "volumes": [{"name": "state", "emptyDir": {}}],
        "containers": [{"name": "it", "image": IMAGE_NAME, "args": ["doctor"], "securityContext": context,
                        "volumeMounts": [{"name": "state", "mountPath": "/var/lib/ironctl"}]}]}})
    node.run("kubectl", "wait", "--for=jsonpath={.status.phase}=Failed", f"pod/{name}", "--timeout=120s")
    assert f"Cure: Set {cure}" in node.run("kubectl", "logs", name)


def test_the_default_rights_pass_the_api_server_and_are_enough_under_podman(node):
    rendered = node.run("helm", "template", "other", CHART, "--set=tokenSecret=t,autoscaling.enabled=true,storage.size=1Gi",
                        "--set=autoscaling.cpuUtilization=70")
    node.run("kubectl", "apply", "--dry-run=server", "-f", "-", input=rendered.encode())
    pod = next(part for part in yaml.safe_load_all(rendered) if part["kind"] == "StatefulSet")["spec"]["template"]["spec"]
    assert (pod["hostUsers"], pod["securityContext"]["runAsUser"], pod["containers"][0]["securityContext"]) == (False, 65532, {
        "readOnlyRootFilesystem": True, "allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]},
        "procMount": "Unmasked", "seccompProfile": {"type": "Unconfined"}, "appArmorProfile": {"type": "Unconfined"},
        "seLinuxOptions": {}})
    same = ["--uidmap=0:200000:65536", "--user=65532:65532", "--read-only", "--security-opt=no-new-privileges", "--cap-drop=ALL",
            "--security-opt=unmask=ALL", "--security-opt=seccomp=unconfined", "--security-opt=apparmor=unconfined"]
    podman = ["podman", "--runtime=runc", "--cgroup-manager=cgroupfs", "--events-backend=none"]
    node.run(*podman, "load", "--input", IMAGE)
    # As the kubelet makes an emptyDir.
    node.run("mkdir", "-m777", "/var/lib/empty-dir")
    assert "Proved" in node.run(*podman, "run", "--rm", "--network=none", "--ulimit=nofile=4096:4096", "--ulimit=nproc=4096:4096",
                                "--volume=/var/lib/empty-dir:/var/lib/ironctl", *same, IMAGE_NAME, "doctor", "--prove")
