"""Scans of Compose files, manifests and bundles."""

import csv
import json

import pytest
import yaml

from driver import ROOT, shared
from scanning import refusal, score

DATA = ROOT / "tests/data/scan"
HARDENED = (DATA / "seed-hardened.yaml").read_text()
POD = (DATA / "pod-hardened.yaml").read_text()


def rows(folder):
    """Each labelled scan: the file, the arguments, and the score or "error"."""
    with open(folder / "expected.tsv") as table:
        for name, flag, service, expected, *_ in list(csv.reader(table, delimiter="\t"))[1:]:
            yield folder / name, [flag, folder / name, *([] if service == "-" else ["--service", service])], expected


@pytest.fixture(params=["own", "shared"])
def corpus(request):
    return list(rows(DATA if request.param == "own" else shared("corpus/scan")))


def test_labelled_scores(me, corpus):
    assert [(path.name, str(score(me, *args))) for path, args, _ in corpus] == [
        (path.name, expected) for path, _, expected in corpus]


def test_compose_fix_reaches_100(me, corpus):
    for path, args, expected in corpus:
        if args[0] == "--compose" and expected not in ("error", "100"):
            snippet = me.json("scan", *args, "--fix")["remediation"]["snippet"]
            fixed = f"{path.read_text()}\n---\n{snippet}".encode()
            assert score(me, "--compose", "-", *args[2:], input=fixed, cwd=path.parent) == 100, path


def strategic_merge(base, patch):
    if isinstance(patch, dict):
        base = base or {}
        return base | {key: strategic_merge(base.get(key), value) for key, value in patch.items()}
    if isinstance(patch, list) and patch and isinstance(patch[0], dict):
        key = "name" if "name" in patch[0] else "mountPath"
        changes = {item[key]: item for item in patch}
        merged = [strategic_merge(item, changes.get(item[key], {})) for item in base]
        return [item for item in merged if item.get("$patch") != "delete"]
    return patch


def test_kubernetes_fix_reaches_89(me, corpus):
    for path, args, expected in corpus:
        if args[0] != "--k8s" or expected == "error":
            continue
        objects = [item for document in yaml.safe_load_all(path.read_text()) if document
                   for item in document.get("items", [document])]
        for patch in yaml.safe_load_all(me.json("scan", *args, "--fix")["remediation"]["snippet"]):
            objects = [strategic_merge(item, patch)
                       if (item["kind"], item["metadata"]["name"]) == (patch["kind"], patch["metadata"]["name"])
                       else item for item in objects]
        assert score(me, "--k8s", "-", input=yaml.safe_dump_all(objects).encode()) == 89, path


@pytest.mark.parametrize("lines, dot_env, expected", [
    ("privileged: ${P}", "export P='yes'", 55),
    ("privileged: ${P}", "P=false # for now\r\n", 100),
    ("privileged: ${P:-false}", "P=$OTHER", 55),
    ("privileged: ${A:-${B:-off}}", "A=", 100),
    ("privileged: ${P}", "A=false\nP=${A}", 100),
    ("privileged: ${P}", 'P="${A:-${B:-true}}"', 55),
    ("privileged: ${P}", "P=${A}\nA=false", 55),
    ("pid: ${P}", "A=host\nP='${A}'", 100),
    ("pid: ${P}", 'A=host\nP="\\$A"', 100),
    ("pid: ${P}", "A=ho\nA=${A}st\nP=$A", 90),
    ("read_only: true", "", 100),
    ("pid: ${A-host}", "A=", 100),
    ("pid: ${A:+host}", "A=1", 90),
    ("pid: ${A", "", 90),
    ("pid: $$HOME", "", 100),
    ("pid: service:app", "", 90),
    ("cap_add: [$C]", "", 80),
    ("cap_add: [a, b, c, d, e]", "", 86),
    ("volumes: ['${HOME}/config:/c', 'C:\\data:/d', /var/run]", "", 100),
    ("volumes: ['${HOME}/run:/c']", "", 85),
    ("volumes: ['/run/user/1000/../1001//podman/:/c:ro']", "", 85),
    ("volumes: ['/run/user/1000/pulse:/c', '/runner:/d']", "", 100),
    ("volumes_from: [container:other]", "", 85),
    ("use_api_socket: true", "", 85),
    ("security_opt: ['seccomp=unconfined', 'seccomp=./unconfined.json']", "", 100),
    ("""security_opt: ['seccomp={"defaultAction": "SCMP_ACT_LOG"}']""", "", 85),
    ("privileged: maybe", "", "error"),
    ("cap_add: CHOWN", "", "error"),
    ("extends: app", "", "error"),
    ("extends: {file: /dev/zero, service: app}", "", "error"),
])
def test_compose_rules(me, lines, dot_env, expected):
    me.write(".env", dot_env)
    path = me.write("compose.yaml", f"{HARDENED}    {lines}\n")
    assert score(me, "--compose", path, env={"C": "CHOWN"}) == expected


def test_a_later_volume_replaces_one_with_its_target(me):
    text = HARDENED + "    volumes: ['/run:/x']\n---\nservices: {app: {volumes: [{source: ./a, target: /x}]}}\n"
    assert score(me, "--compose", "-", input=text.encode()) == 100


def test_include_cycle_and_remote_are_refused(me):
    me.write("b.yaml", "include: [./a.yaml]\n")
    assert "cycle" in refusal(me, "--compose", me.write("a.yaml", "include: [b.yaml]\n" + HARDENED))
    assert "remote" in refusal(me, "--compose", me.write("c.yaml", "include: ['oci://app.invalid/x']\n" + HARDENED))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_encodings(me, encoding):
    as_json = json.dumps(yaml.safe_load(POD) | {"note": "\U0001f600"}, indent="\t")
    for flag, text, expected in ("--compose", HARDENED, 100), ("--k8s", POD, 89), ("--k8s", as_json, 89):
        assert score(me, flag, "-", input=text.replace("\n", "\r\n").encode(encoding)) == expected


@pytest.mark.parametrize("text, cause", [
    ("a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60)), "1000000 nodes"),
    (f"a: &a {'x' * 100000}\nb: [{'*a, ' * 1000}]", "in.yaml:2: aliases expand"),
    ("[" * 1000000, "200 levels"),
    ("a: " + "[" * 1000000, "200 levels"),
    ("a0: &a0 []\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}]\n" for i in range(300)), "200 levels"),
    ("a: &a [*a]", "in.yaml:1: the alias"),
    ('{"a": 1,\n "a": 2}', "in.yaml:2: duplicate key"),
    ("a: 1\nb: 'open\n", "from line 2"),
    ("a: 1\nb: \x01\n", "in.yaml:2: control characters"),
    ("", "in.yaml has no"),
], ids=lambda text: text[:16])
def test_bad_input_names_its_cause(me, text, cause):
    for flag in "--compose", "--k8s":
        assert cause in refusal(me, flag, me.write("in.yaml", text))


@pytest.mark.parametrize("args", [
    [], ["--compose", "a", "--k8s", "a"], ["--compose", "a", "--json", "--md"], ["--compose", "missing"],
    ["--k8s", "a", "--service", "app"], ["--compose", "a", "--service", "ap"], ["--compare", "./a"], ["./a"],
    ["--compose", "a", "--check"], ["--compose", "a", "--values", "a"], ["--dockerfile"], ["./", "--fix"], ["./missing/"],
    ["--compose", "a", "--admission-response"], ["--k8s", "a", "--emit-policy", "opa"], ["--image", "a", "a"],
    ["--compose", "a", "--badge", "no/folder"], ["--compose", "a", "--runtime", "lxc"], ["--bundle", "."],
], ids=" ".join)
def test_misuse_prints_no_score(me, args):
    me.write("a", HARDENED)
    assert refusal(me, *args).startswith("ironctl: ")


def merge_patch(base, patch):
    if not isinstance(patch, dict):
        return patch
    merged = (base or {}) | {key: merge_patch((base or {}).get(key), value) for key, value in patch.items()}
    return {key: value for key, value in merged.items() if value is not None}


@pytest.mark.parametrize("change, expected", [
    ({}, 100),
    ({"process": {"user": {"uid": 0}}}, 85),
    ({"process": {"capabilities": {"ambient": ["CAP_KILL"], "bounding": ["CAP_KILL", "CAP_CHOWN"]}}}, 92),
    ({"process": {"capabilities": None}, "root": {"readonly": None}}, 70),
    ({"linux": {"seccomp": {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": []}}}, 85),
    ({"hooks": {"prestart": [{"path": "/bin/true"}]}}, 89),
    ({"linux": {"namespaces": [{"type": "pid"}, {"type": "ipc"}, {"type": "network", "path": "/x"}]}}, 75),
    ({"mounts": [{"source": "/run", "destination": "/r"}, {"source": "proc", "destination": "/proc"}]}, 85),
    ({"process": {"user": {"uid": 0}},
      "linux": {"namespaces": [{"type": "user"}], "uidMappings": [{"containerID": 0, "hostID": 9, "size": 1}]}}, 72),
])
def test_bundle_and_its_fix(me, change, expected):
    # ironctl's own bundle, with a process like its commands in place of its init.
    hardened = json.loads(me.ok("spec"))
    hardened["process"] |= {"user": {"uid": 65532, "gid": 65532}, "capabilities": {"bounding": []}}
    config = merge_patch(hardened, change)
    me.write("bundle/config.json", json.dumps(config))
    report = me.json("scan", "--bundle", "bundle", "--fix")
    assert report["score"] == expected
    patch = json.loads(report["remediation"]["snippet"] or "{}")
    me.write("bundle/config.json", json.dumps(merge_patch(config, patch)))
    assert score(me, "--bundle", "bundle") == 100


SAFE = "user: '1000', cap_drop: [ALL], read_only: true, network_mode: none"
JSON_POD = json.dumps(yaml.safe_load(POD))


@pytest.mark.parametrize("flag, text, expected", [
    ("--k8s", JSON_POD + "\n\0\nunread", "error"),
    ("--k8s", JSON_POD + "\n---\n[{spec: {containers: [{securityContext: {privileged: true}}]}}]", 19),
    ("--k8s", JSON_POD + "\n---\n{apiVersion: v1, kind: List, items: {a: b}}", "error"),
    ("--k8s", JSON_POD + "\n---\n{apiVersion: v1, kind: Pod, spec: [a]}", "error"),
    ("--k8s", JSON_POD + "\n---\n{apiVersion: a.io/v1, spec: {template: {spec: {containers: {a: b}}}}}", "error"),
    ("--k8s", "spec: {securityContext: {runAsUser: abc}, containers: [{securityContext: {runAsUser: 1}}]}", "error"),
    ("--compose", f"services: {{w: {{{SAFE}, volumes: '/:/h'}}}}\n---\nservices: {{w: {{volumes: [a:/b]}}}}", "error"),
    ("--compose", "services: {w: {user: !!null 'null', cap_drop: [ALL], read_only: true, network_mode: none}}", 85),
    ("--compose", "services: {w: {user: '1', cap_drop: [ALL], read_only: true, networks: [host]}}\n"
                  "networks: {host: {external: True}}", 75),
    ("--compose", "services: {w: {user: ~, cap_drop: [ALL], read_only: true, network_mode: none}}", 85),
], ids=range(10))
def test_nothing_slips_past_unread(me, flag, text, expected):
    assert score(me, flag, me.write("in.yaml", text)) == expected


@pytest.mark.parametrize("dot_env", ['U=0\nNOTE="a\nU=1000\n"', "U=0\t# root", "U= # unset"])
def test_a_dot_env_cannot_disguise_root(me, dot_env):
    me.write(".env", dot_env)
    assert score(me, "--compose", me.write("c.yaml", f"services: {{w: {{{SAFE}}}}}".replace("1000", "${U}"))) == 85


def test_a_bases_reset_does_not_reach_an_included_service(me):
    me.write("inc.yaml", f"services: {{w: {{{SAFE}, privileged: true}}}}")
    path = me.write("c.yaml", "{include: [inc.yaml], services: {mid: {privileged: !reset null}, w: {extends: mid}}}")
    assert score(me, "--compose", path, "--service", "w") == 55


def test_sarif_has_the_findings_of_every_container(me):
    pod = yaml.safe_load(POD)
    strong = pod["spec"]["containers"][0] | {"volumeMounts": [{"name": "s", "mountPath": "/s"}]}
    pod["spec"] |= {"containers": [{"name": "bare"}, strong], "volumes": [{"name": "s", "hostPath": {"path": "/run"}}]}
    me.ok("scan", "--k8s", me.write("pod.json", json.dumps(pod)), "--sarif", "out")
    assert "docker.sock" in [result["ruleId"] for result in json.loads((me.folder / "out").read_text())["runs"][0]["results"]]


@pytest.mark.parametrize("kind", ["secrets", "configs"])
@pytest.mark.parametrize("grant, file, expected", [
    ("s", "/var/run/docker.sock", 85), ("{source: s, target: /x}", "/run/podman", 85), ("s", "'${WHERE}'", 85),
    ("s", "./password.txt", 100), ("other", "/var/run/docker.sock", 100)])
def test_a_secret_or_config_can_be_a_socket(me, kind, grant, file, expected):
    text = f"services: {{w: {{{SAFE}, {kind}: [{grant}, other]}}}}\n{kind}: {{s: {{file: {file}}}, other: {{file: ./a}}}}\n"
    report = me.json("scan", "--compose", "-", "--fix", input=text.encode())
    assert report["score"] == expected
    assert score(me, "--compose", "-", input=f"{text}---\n{report['remediation']['snippet']}".encode()) == 100


@pytest.mark.parametrize("entry, outer, expected", [
    ("db/compose.yaml", "", 100), ("db/compose.yaml", "U=0", 85), ("{path: db/compose.yaml, env_file: root.env}", "", 85),
    ("{path: db/compose.yaml, project_directory: other}", "", 85), ("{path: db/compose.yaml, env_file: gone.env}", "", "error")])
def test_an_included_file_has_its_own_dot_env(me, entry, outer, expected):
    me.write("db/compose.yaml", f"services: {{w: {{{SAFE}}}}}".replace("1000", "${U}"))
    for name, text in {"db/.env": "U=7", ".env": outer, "root.env": "U=root", "other/.env": "U=0"}.items():
        me.write(name, text)
    assert score(me, "--compose", me.write("compose.yaml", f"include: [{entry}]")) == expected


def test_a_dot_env_cannot_grow_without_end(me):
    me.write(".env", "A=xxxxxxxx\n" + "A=$A$A\n" * 60)
    assert ".env: variables expand to more than the limit" in refusal(me, "--compose", me.write("c.yaml", HARDENED))


@pytest.mark.parametrize("again, expected", [("{b: [1, 2], a: x}", 89), ("{a: x, b: [2, 1]}", "error"), ("{a: x}", "error")])
def test_a_key_may_repeat_with_the_same_value(me, again, expected):
    assert score(me, "--k8s", me.write("in.yaml", f"{POD}note: {{a: x, b: [1, 2]}}\nnote: {again}\n")) == expected
