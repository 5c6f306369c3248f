"""--check, --emit-policy and admission reviews."""

import contextlib
import json
import random
import shutil
import ssl
import subprocess
import urllib.error
import urllib.request

import pytest
import yaml

from harness.processes import eventually
from harness.web import free_port, make_certificate
from scanning import container, pod, refusal, score, tool

KEYS = ["user.nonroot", "caps.dropped", "seccomp", "network.isolated", "rootfs.readonly", "docker.sock", "namespaces.host"]


def mounting(path, **mount):
    return pod(volumes=[{"name": "v", "hostPath": {"path": path}}],
               containers=[container() | {"volumeMounts": [{"name": "v", "mountPath": "/m"} | mount]}])


PODS = [
    (pod(), []),
    (pod(hostNetwork=None), []),
    (pod(containers=[container(capabilities={"drop": ["all"], "add": ["CHOWN"]})]), []),
    (pod(securityContext={"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
         containers=[container(runAsUser=None, seccompProfile=None)]), []),
    (mounting("/srv/data"), []),
    (mounting("/run", subPath="app"), []),
    (pod(containers=[container(runAsUser=0, runAsNonRoot=True)]), ["user.nonroot"]),
    (pod(initContainers=[container("init", runAsUser=None)]), ["user.nonroot"]),
    (pod(containers=[container(privileged=True)]), ["caps.dropped"]),
    (pod(containers=[container(capabilities={"drop": ["ALL"], "add": ["ALL"]})]), ["caps.dropped"]),
    (pod(containers=[container(), container("b", seccompProfile={"type": "Unconfined"})]), ["seccomp"]),
    (pod(hostNetwork=True), ["network.isolated"]),
    (pod(containers=[container(readOnlyRootFilesystem=None)]), ["rootfs.readonly"]),
    (mounting("/var/run/docker.sock"), ["docker.sock"]),
    (mounting("/var", subPath="run"), ["docker.sock"]),
    (pod(hostIPC=True), ["namespaces.host"]),
]
WORST = mounting("/") | {"spec": mounting("/")["spec"] | {"hostPID": True, "hostNetwork": True,
                                                          "initContainers": [{"name": "bare", "image": "app"}]}}


def broken(ctl, manifest):
    done = ctl.run("scan", "--k8s", "-", "--check", "--json", input=json.dumps(manifest).encode())
    keys = sorted({each["key"] for each in json.loads(done.stdout)["violations"]}, key=KEYS.index)
    assert done.returncode == (1 if keys else 0)
    return keys


def test_check(me):
    assert [broken(me, manifest) for manifest, _ in PODS] == [keys for _, keys in PODS]
    assert broken(me, WORST) == KEYS
    done = me.run("scan", "--k8s", me.write("p.yaml", yaml.safe_dump(pod(hostIPC=True))).name, "--check")
    assert "namespaces.host  p.yaml:17" in done.stdout and "neither hostPID nor hostIPC" in done.stderr
    assert me.run("scan", "--k8s", "-", "--check", "--min-score", "90", input=json.dumps(pod()).encode()).returncode == 1


def policy(ctl, engine, manifest, *flags):
    text = ctl.ok("scan", "--k8s", "-", "--emit-policy", engine, *flags, input=json.dumps(manifest).encode())
    return list(yaml.safe_load_all(text))


def test_a_policy_has_the_broken_rules(me):
    def keys(*arguments):
        return [each["message"].split()[0] for each in policy(me, "vap", *arguments)[0]["spec"]["validations"]]
    assert keys(pod(hostNetwork=True, hostPID=True)) == ["network.isolated", "namespaces.host"]
    assert keys(pod(), "--all") == keys(WORST) == KEYS
    assert policy(me, "vap", pod()) == []


def test_all_engines_get_the_same_expressions(me):
    proven = policy(me, "vap", WORST)[0]["spec"]
    (kyverno,) = policy(me, "kyverno", WORST)
    assert [rule["validate"]["cel"] for rule in kyverno["spec"]["rules"]] == [
        {"variables": proven["variables"], "expressions": [each]} for each in proven["validations"]]
    gatekeeper = policy(me, "gatekeeper", WORST)
    templates, constraints = gatekeeper[:7], gatekeeper[7:]
    assert [each["spec"]["targets"][0]["code"][0]["source"] for each in templates] == [
        {"variables": proven["variables"], "validations": [each]} for each in proven["validations"]]
    assert [(each["metadata"]["name"], each["spec"]["crd"]["spec"]["names"]["kind"]) for each in templates] == [
        (each["kind"].lower(), each["kind"]) for each in constraints]


def review(**request):
    return json.dumps({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
                       "request": {"uid": 'u"1'} | request}).encode()


@pytest.mark.parametrize("text, flags, code, uid", [
    (review(object=pod()), ["--min-score", "89"], 0, 'u"1'),
    (review(object=None, oldObject=pod()), ["--check"], 0, 'u"1'),
    (review(object=pod(hostPID=True), oldObject=pod()), ["--min-score", "89"], 1, 'u"1'),
    (review(object=pod(hostPID=True)), ["--check"], 1, 'u"1'),
    (review(object=pod(hostPID="maybe")), [], 2, 'u"1'),
    (review(object={"kind": "ConfigMap"}), [], 2, 'u"1'),
    (review(object=pod())[:-9], [], 2, ""),
    (b"", [], 2, ""),
], ids=range(8))
def test_admission_response(me, text, flags, code, uid):
    done = me.run("scan", "--k8s-admission", "-", "--admission-response", *flags, input=text)
    answer = json.loads(done.stdout)
    response = answer.pop("response")
    assert answer == {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
    assert (done.returncode, response["uid"], response["allowed"]) == (code, uid, code == 0)
    assert response.get("status", {}).get("code") == (403 if code else None)
    assert bool(response.get("warnings")) == (code < 2)


def test_a_review_is_graded_like_a_manifest(me):
    assert score(me, "--k8s-admission", "-", input=review(object=pod(hostPID=True))) == 79
    assert "use --k8s" in refusal(me, "--k8s-admission", "-", input=json.dumps(pod()).encode())


@pytest.fixture
def cluster(tmp_path):
    """A real API server on loopback, with no nodes. Gives a function that makes a request of it."""
    certificate, key = make_certificate(tmp_path)
    (tmp_path / "tokens").write_text("a-token,tester,1,system:masters\n")
    store, peer, port = (f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port())
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}),
                                         urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=certificate)))

    def call(method, path, body=None):
        request = urllib.request.Request(f"https://127.0.0.1:{port}{path}", body and json.dumps(body).encode(), method=method,
                                         headers={"Authorization": "Bearer a-token", "Content-Type": "application/json"})
        try:
            with opener.open(request, timeout=30) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError as error:
            return 0, str(error)

    with contextlib.ExitStack() as stack:
        for argv in ([tool("etcd", "cluster-tools"), f"--data-dir={tmp_path}/etcd", f"--listen-client-urls={store}",
                      f"--advertise-client-urls={store}", f"--listen-peer-urls={peer}", f"--initial-cluster=default={peer}",
                      f"--initial-advertise-peer-urls={peer}"],
                     [tool("kube-apiserver", "cluster-tools"), f"--etcd-servers={store}", "--bind-address=127.0.0.1",
                      "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", f"--secure-port={port}",
                      f"--tls-cert-file={certificate}", f"--tls-private-key-file={key}", f"--token-auth-file={tmp_path}/tokens",
                      f"--service-account-key-file={certificate}", f"--service-account-signing-key-file={key}",
                      "--service-account-issuer=tester", "--service-cluster-ip-range=10.0.0.0/24", "--allow-privileged",
                      "--disable-admission-plugins=ServiceAccount"]):
            server = stack.enter_context(subprocess.Popen(argv, env={}, cwd=tmp_path))
            stack.callback(server.kill)
        assert eventually(lambda: call("GET", "/api/v1/namespaces/default")[0] == call("GET", "/readyz")[0] == 200, 120)
        yield call
    shutil.rmtree(tmp_path / "etcd")


def random_pod(dice):
    def rarely(usual, *others):
        return dice.choice(others) if dice.random() < 0.12 else usual

    def some_container(name):
        capabilities = rarely({"drop": ["ALL"]}, None, {"drop": ["KILL"]}, {"drop": ["All"], "add": ["cap_all"]})
        mount = {"name": "v", "mountPath": rarely("/m", "/Docker.sock"), "subPath": rarely("", "run", "podman", "a")}
        return container(name, runAsUser=rarely(1000, 0, None, None), runAsNonRoot=rarely(None, True, False),
                         privileged=rarely(None, True, False), readOnlyRootFilesystem=rarely(True, False, None),
                         seccompProfile=rarely(filtered, None, {"type": "Unconfined"}),
                         capabilities=capabilities) | {"volumeMounts": [mount]}
    filtered = {"type": "RuntimeDefault"}
    names = ["var", "run", "run", "user", "7", "docker", "containerd", ".", "", "srv"]
    path = "/" + "/".join(dice.choices(names, k=dice.randrange(4)))
    return pod(containers=[some_container("a")], initContainers=rarely([], [some_container("b")]),
               hostPID=rarely(None, True, False), hostIPC=rarely(None, True), hostNetwork=rarely(None, True, False),
               securityContext=dice.choice([None, {"runAsUser": 0}, {"runAsNonRoot": True}, {"seccompProfile": filtered}]),
               volumes=[{"name": "v", "hostPath": {"path": path}}])


@pytest.mark.slow
def test_a_real_api_server_agrees_with_check(me, cluster):
    pods = "/api/v1/namespaces/default/pods"
    assert cluster("POST", pods + "?dryRun=All", WORST)[0] == 201
    for document, kind in zip(policy(me, "vap", WORST), ["validatingadmissionpolicies", "validatingadmissionpolicybindings"]):
        status, text = cluster("POST", f"/apis/admissionregistration.k8s.io/v1/{kind}?fieldValidation=Strict", document)
        assert status == 201, text
    assert eventually(lambda: cluster("POST", pods + "?dryRun=All", WORST)[0] != 201, 30)
    dice = random.Random(1)
    first_broken = set()
    for manifest in [manifest for manifest, _ in PODS] + [random_pod(dice) for _ in range(400)]:
        keys = broken(me, manifest)
        status, text = cluster("POST", pods + "?dryRun=All", manifest)
        # The server names the first rule that is broken.
        assert f"denied request: {keys[0]} requires" in text if keys else status == 201, (manifest, text)
        first_broken.add(keys[0] if keys else None)
    assert first_broken == {None, *KEYS}
    assert cluster("POST", "/api/v1/namespaces/kube-system/pods?dryRun=All", WORST)[0] == 201
    running = json.loads(cluster("POST", pods, pod())[1])
    for debugger, status in (container("debug", privileged=True), 422), (container("debug"), 200):
        running["spec"]["ephemeralContainers"] = [debugger]
        assert cluster("PUT", pods + "/app/ephemeralcontainers", running)[0] == status
