"""What a scan prints and writes."""

import contextlib
import json
import os
import pty
from xml.etree import ElementTree

import pytest

from driver import ROOT

DATA = ROOT / "tests/data/scan"
WEAK, HARDENED = DATA / "seed-weak.yaml", DATA / "seed-hardened.yaml"


def test_a_failed_gate_still_writes_everything(me):
    done = me.run("scan", "--compose", WEAK, "--min-score", "24", "--badge", "b.svg", "--badge-json", "b.json",
                  "--sarif", "s.json")
    assert done.returncode == 1 and "23/100 F (wide open)" in done.stdout and "\x1b" not in done.stdout
    assert me.run("scan", "--compose", WEAK, "--min-score", "23").returncode == 0
    assert [text.text for text in ElementTree.parse(me.folder / "b.svg").iterfind(".//{*}text")] == [
        "containment", "23/100 F"]
    assert json.loads((me.folder / "b.json").read_text())["message"] == "23/100 F"
    results = json.loads((me.folder / "s.json").read_text())["runs"][0]["results"]
    assert {found["ruleId"]: (found["level"], found["locations"][0]["physicalLocation"]["region"]["startLine"])
            for found in results} == {
        "user.nonroot": ("error", 4), "caps.dropped": ("error", 2), "network.isolated": ("warning", 2),
        "rootfs.readonly": ("warning", 2), "docker.sock": ("error", 6), "namespaces.host": ("warning", 5)}


def test_a_finding_points_into_the_file_that_was_extended(me):
    me.write("sub/base.json", '{"services": {"base": {\n"image": "x",\n"user": 0\n}}}')
    me.write("c.yaml", "services: {app: {extends: {file: sub/base.json, service: base}}}")
    user = me.json("scan", "--compose", "c.yaml")["dimensions"][0]
    assert (user["file"], user["line"]) == ("sub/base.json", 3)


def test_colour_on_a_terminal(me):
    ours, theirs = pty.openpty()
    me.ok("scan", "--compose", WEAK, stdout=theirs)
    os.close(theirs)
    seen = b""
    # A terminal hands its output over in pieces, and fails at the end.
    with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while piece := terminal.read(65536):
            seen += piece
    assert b"\x1b[31m[x] FAIL" in seen


def test_all_gates_on_the_weakest(me):
    args = ["scan", "--k8s", DATA / "pod-second-document.yaml", "--all"]
    report = me.json(*args)
    assert (report["score"], [each["score"] for each in report["targets"]]) == (44, [89, 44])
    done = me.run(*args, "--min-score", "45")
    assert done.returncode == 1 and "89/100 B" in done.stdout and "Weakest of 2" in done.stdout


def test_compare(me):
    assert me.json("scan", "--compare", WEAK, f"compose:{HARDENED}#app")["delta"] == 77
    done = me.run("scan", "--compare", DATA / "pod-hardened.yaml", WEAK, "--min-score", "50")
    assert done.returncode == 1 and "-66" in done.stdout


@pytest.mark.parametrize("flags", [[], ["--all"], ["--fix"]])
def test_names_stay_text(me, flags):
    name = "<b>|[x](y)\x1b[2J\n# `z`"
    path = me.write("c.json", json.dumps({"services": {name: {"user": name}}}))
    assert "\x1b" not in me.ok("scan", "--compose", path, *flags)
    markdown = me.ok("scan", "--compose", path, "--md", *flags)
    prose = "\n".join(line for line in markdown.splitlines() if not line.startswith("    "))
    assert r"&lt;b&gt;\|\[x\](y)" in prose and "<b>" not in prose and "\n# " not in markdown
    assert me.json("scan", "--compose", path, *flags)["target"] == name


def test_notes(me):
    me.write("compose.override.yaml", "")
    path = me.write("compose.yaml", "services: {a: {cap_add: [sys_admin], devices: [/dev/kvm], runtime: runsc,"
                                    " mem_limit: 1g, user: '${U:-7}'}}")
    report = me.json("scan", "--compose", path)
    assert report["hardenedRuntime"] == "gVisor"
    for part in "SYS_ADMIN", "/dev/kvm", "on: CPU, processes", "--oci-seccomp", "${U:-7}", "compose.override.yaml":
        assert part in "\n".join(report["notes"])


def test_sarif_doubles_braces(me):
    me.ok("scan", "--compose", "./" + me.write("c.yaml", "services: {'a{0}': {user: '${U}'}}").name, "--sarif", "out")
    result = json.loads((me.folder / "out").read_text())["runs"][0]["results"][0]
    assert result["message"]["text"].startswith("a{{0}}: cannot tell: user is '${{U}}'")
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "c.yaml"


def test_badge_in_markdown(me):
    me.ok("scan", "--compose", WEAK, "--badge-md", "drawn.md")
    me.ok("scan", "--compose", WEAK, "--badge-md", "own.md", "--badge", "a (b).svg")
    assert [(me.folder / name).read_text() for name in ("drawn.md", "own.md")] == [
        "![containment: 23/100 F](https://img.shields.io/badge/containment-23%2F100%20F-c42b2b)\n",
        "![containment: 23/100 F](a%20%28b%29.svg)\n"]


def test_remediate_is_fix(me):
    assert me.ok("scan", "--compose", WEAK, "--remediate") == me.ok("scan", "--compose", WEAK, "--fix") != me.ok(
        "scan", "--compose", WEAK)
