"""What a release stored still opens whole, and all that it offered is still there. See tests/data/released/README.md."""

import hashlib
import json
import os
import re
import shlex
import shutil
import tarfile
from collections import defaultdict
from pathlib import Path

import pytest

from driver import COPY, ROOT, TOKEN
from harness import images
from harness.http import EXEC, Caller, exec_params, modern
from harness.mcp import MODERN

DATA = ROOT / "tests/data/released"
RELEASES = sorted(path.name for path in DATA.iterdir() if path.is_dir())
# The stored paths are absolute.
STORED = Path("/tmp/ironctl-released")


def recorded(release, name, seen):
    """What the release gave for the same steps. While it is being recorded, `seen` is written instead."""
    path = DATA / release / name
    if os.environ.get("IRONCTL_TEST_RECORD") == release:
        lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in seen.items()]
        path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        pytest.skip(f"recorded {path}")
    return json.loads(path.read_text())


# What was stored


def unpack(ctl, release):
    """Gives `ctl` a /tmp of its own with the release's files, and returns where this process finds them."""
    if os.geteuid() != 0:
        pytest.skip("a private /tmp that keeps a user's subordinate ids takes root")
    private = ctl.mkdir("tmp")
    ctl.shell(f"tar -xpz --no-same-owner -C {private}", input=(DATA / release / "stored.tar.gz").read_bytes())
    steps = []
    for needed in (ctl.programs, ctl.folder):
        if needed.is_relative_to("/tmp"):
            target = ctl.mkdir(private / needed.relative_to("/tmp"))
            steps.append(["mount", "--bind", needed, target])
    steps += [["mount", "--rbind", private, "/tmp"], ["cd", STORED / "app"]]
    script = "".join(shlex.join(map(str, step)) + "; " for step in steps) + 'exec "$@"'
    ctl.prefix = ["unshare", "-m", "sh", "-ec", script, "sh", *ctl.prefix]
    ctl.env["IRONCTL_HOME"] = str(STORED / "home")
    return private / STORED.name


def files_in(directory):
    return [[str(path.relative_to(directory)), path.read_text()] for path in sorted(directory.rglob("*")) if path.is_file()]


def read_images(ctl):
    # So that an image needs no shell of its own.
    busybox = shutil.copy("/bin/busybox", ctl.mkdir("tools"))
    for image in ctl.json("image", "ls"):
        name = image["name"]
        if name in ("builtin", "host"):
            continue
        yield f"image {name}", image
        ctl.ok("image", "export", name, ctl.folder / "exported.tar")
        with tarfile.open(ctl.folder / "exported.tar") as archive:
            yield f"image {name}, exported", {member.name: hashlib.sha256(archive.extractfile(member).read()).hexdigest()
                                              for member in archive if member.isfile()}
        script = "for name in /* /etc/*; do if [ -f $name ]; then echo $name $(/tmp/busybox md5sum <$name); fi; done"
        listing = ctl.ok("exec", "--image", name, "--mount", f"{busybox}:/tmp/busybox", "--", "/tmp/busybox", "sh", "-c", script)
        # ironctl itself writes /etc/hosts.
        yield f"image {name}, run", {path: digest for path, digest, _ in map(str.split, listing.splitlines())
                                     if path != "/etc/hosts"}


def read_policy(ctl, text):
    profiles = json.loads(re.sub(r"//.*|,(?=\s*[]}])", "", text))["profiles"]
    for flags in [(), *(("--profile", name) for name in profiles)]:
        values = {entry["name"]: entry["value"] for entry in ctl.json("policy", "show", *flags)}
        del values["runsc"]
        yield " ".join(("policy", *flags)), values


def read_sessions(ctl, project):
    for name, entry in ctl.ps().items():
        yield f"session {name}", entry
        yield f"session {name}, output", ctl.ok("logs", name).partition("--- recent output ---\n")[2]
        yield f"session {name}, changes", ctl.json("diff", name)
        yield f"session {name}, patch", ctl.ok("diff", name)
        run = ctl.start(name)
        yield f"session {name}, started again", run("pwd; grep -r '' . | sort")
        yield f"session {name}, cache", run("grep -r '' ~/.cache | sort")
        ctl.ok("stop", name)
        yield f"session {name}, project before apply", files_in(project)
        ctl.ok("apply", name)
        yield f"session {name}, project after apply", files_in(project)


def cut_to(old, new):
    """`new` without the keys that have been added since `old`."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: cut_to(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [cut_to(*pair) for pair in zip(old, new)]
    return new


@pytest.mark.parametrize("release", RELEASES)
def test_what_a_release_stored_opens_whole(dev, release):
    if images.ARCHITECTURE != "amd64":
        pytest.skip("the stored images are for amd64")
    stored = unpack(dev, release)
    audit_log = stored / "home/state/audit.jsonl"
    old_log = audit_log.read_text()
    seen = {"audit log": dev.json("logs")}
    seen.update(read_policy(dev, (stored / "home/policy.json").read_text()))
    seen.update(read_images(dev))
    seen.update(read_sessions(dev, stored / "app"))
    script = "grep -r '' ~/.cache | sort"
    seen["cache, in a fresh sandbox"] = dev.sh(script, "--workspace", ".", "--package-cache")

    old = recorded(release, "stored.json", seen)
    assert cut_to(old, seen) == old
    entries = dev.json("logs")
    assert entries[:len(seen["audit log"])] == seen["audit log"] and entries[-1]["command"] == script
    assert audit_log.read_text().startswith(old_log) and script in audit_log.read_text()


# What was offered: for each subject, a set of facts that may only grow. A subject that ends in "requires" may only shrink.

TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "integer", float: "number", type(None): "any"}
EVERY_POLICY_KEY = {
    "profile": "mine", "image": "host", "pull": "missing", "plain_http": True, "timeout": 1.5, "memory": "1g", "cpus": 0.5,
    "pids": 99, "tmp_size": 1 << 20, "require_cgroups": True, "max_output": "1k", "seccomp": "marketplace",
    "env": {"A": "b"}, "user": 7, "workspace": ".", "workspace_mode": "copy", "mounts": ["/usr/share:/data:ro"],
    "deny_paths": ["*.key"], "package_cache": True, "network": "restricted", "allow_hosts": ["example.com:443"],
    "publish": ["8080:80"], "runsc": "/bin/true"}


def shape(value, path=""):
    """Yields "PATH: TYPE" for a JSON value and all that is in it."""
    yield f"{path}: {TYPES[type(value)]}"
    if isinstance(value, dict):
        for key, member in value.items():
            yield from shape(member, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from shape(item, path + "[]")


def schema_facts(schema, path=""):
    yield f"{path}: {schema['type']}"
    yield from (f"{path} = {value}" for value in schema.get("enum", []))
    for key, member in schema.get("properties", {}).items():
        yield from schema_facts(member, f"{path}.{key}")
    if "items" in schema:
        yield from schema_facts(schema["items"], path + "[]")


def survey_commands(ctl, words=()):
    text = ctl.ok(*words, "--help")
    if "Usage: ironctl COMMAND" in text:
        for name in re.findall(r"^  (\w+(?: \w+)?)  ", text, re.M):
            yield from survey_commands(ctl, name.split())
        return
    subject = " ".join(("ironctl", *words))
    yield f"{subject} requires", []
    operands = 0
    for usage in re.findall(r"^  (\S.{0,26}\S*)", text, re.M):
        name, *rest = re.split(r"  ", usage)[0].split()
        if not name.startswith("-"):
            operands += 1
            name = f"operand {operands}"
            yield subject, [name, f"{name} repeats"] if "..." in rest else [name]
        else:
            value = rest[0] if rest and rest[0] not in ("REQUIRED", "...") else ""
            yield subject, [flag + " VALUE" * bool(value) for flag in name.split(",")]
            if re.fullmatch(r"[a-z|]+", value):
                yield subject, [f"{name} {choice}" for choice in value.split("|")]
        if "REQUIRED" in rest:
            yield f"{subject} requires", [name]


def survey_policy(ctl):
    file = ctl.put("policy.json", json.dumps(EVERY_POLICY_KEY | {"$schema": "", "version": 1, "profiles": {"mine": {}}}))
    shown = ctl.json("policy", "show", "--policy", file)
    yield "policy show --json", shape(shown)
    yield "policy file", shape({entry["name"]: entry["value"] for entry in shown if str(file) in entry["source"]})
    file.unlink()
    yield "profiles", [name for name in ("default", "agent", "marketplace")
                       if ctl.run("policy", "show", "--profile", name).returncode == 0]


def survey_images(ctl, serve):
    layout = images.layout([images.tar([images.file("hello")])])

    def registry(exchange):
        name = layout.entries[0]["digest"] if "/manifests/" in exchange.path else exchange.path.rpartition("/")[2]
        exchange.reply(200, layout.files.get("blobs/" + name.replace(":", "/"), b"{}"), {"Content-Type": images.MANIFEST})

    yield "image import --json", shape(ctl.json("image", "import", "-", "--tag", "one", input=layout.archive()))
    yield "image pull --json", shape(ctl.json("image", "pull", "--plain-http", f"{serve(registry)}/two"))
    for command in ("ls", "prune"):
        yield f"image {command} --json", shape(ctl.json("image", command))


def survey_sandboxes(ctl, serve):
    allowed, refused = serve(lambda exchange: exchange.reply(200)), "unlisted.test"
    ctl.start("one", *COPY, "--network", "restricted", "--allow-host", allowed)
    # The refusal gives the result a note.
    script = f"echo new >file; for host in {allowed} {refused}; do no_proxy= wget -qO- http://$host; done"
    yield "exec --json", shape(json.loads(ctl.run("exec", "--session", "one", "--json", "--", "sh", "-c", script).stdout))
    for case, words in {"own code": ("-c", "exit 3"), "signal": ("-c", "kill $$"), "not found": ("--", "absent"),
                        "not runnable": ("--", "/etc/passwd"), "timeout": ("--timeout", "0.05", "-c", "sleep 100"),
                        "misuse": ("--no-such-flag",)}.items():
        yield "exit codes", [f"exec, {case}: {ctl.run('exec', '--session', 'one', *words).returncode}"]
    for words in (("ps",), ("stats",), ("diff", "one"), ("logs",), ("scan", "one")):
        yield f"{words[0]} --json", shape(ctl.json(*words))
    yield "audit.jsonl", shape([json.loads(line) for line in (ctl.home / "state/audit.jsonl").read_text().splitlines()])
    ctl.ok("stop", "one")
    yield "ps --json", shape(ctl.json("ps"))
    # A fresh sandbox's changes are kept as a session, which the result names.
    yield "exec --json", shape(ctl.result("echo new >file", *COPY))
    ctl.put("file", "other")
    yield "exit codes", [f"apply, conflict: {ctl.run('apply', 'one').returncode}"]
    shell = ctl.host([ctl.programs / "ironctl-sh", "-l", "-c", "exit $1", "sh", "3"],
                     env={"IRONCTL_WORKSPACE": str(ctl.project), "IRONCTL_PROFILE": "default", "IRONCTL_STANDBY": "0"})
    yield "exit codes", [f"ironctl-sh, own code: {shell.returncode}"]
    # Its values follow the sandbox's design, so only its keys count.
    yield "spec", {fact.partition(": ")[0].removesuffix("[]") for fact in shape(json.loads(ctl.ok("spec")))}


def survey_reports(ctl):
    yield "version --json", shape(ctl.json("version"))
    yield "exit codes", [f"--version: {ctl.run('--version').returncode}"]
    # With no runtime every host gives a cure, and the proofs take no time.
    doctor = ctl.run("doctor", "--prove", "--json", "--runsc", "/absent")
    yield "doctor --json", shape(json.loads(doctor.stdout))
    yield "exit codes", [f"doctor, failed: {doctor.returncode}"]
    file = ctl.put("compose.yaml", "services: {a: {image: x, privileged: true}, b: {image: x, runtime: runsc}}")
    scan = ("scan", "--compose", file, "--all")
    yield "scan --json", shape(ctl.json(*scan, "--fix", "--sarif", "sarif", "--badge-json", "badge-json"))
    yield "scan --json", shape(ctl.json("scan", "--compare", f"compose:{file}#a", f"compose:{file}#b"))
    for name in ("sarif", "badge-json"):
        yield f"scan --{name}", shape(json.loads((ctl.project / name).read_text()))
    yield "exit codes", [f"scan, low score: {ctl.run(*scan, '--min-score', '100').returncode}",
                         f"scan, misuse: {ctl.run('scan', '--no-such-flag').returncode}"]


def survey_mcp(ctl):
    server = ctl.serve("--warm", "0", *COPY)
    for revision in ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"):
        opening = server.open(revision)["result"]
        yield "mcp", [opening["protocolVersion"], opening["serverInfo"]["name"]]
    for tool in server.request("tools/list")["result"]["tools"]:
        name, output = tool["name"], tool.get("outputSchema")
        yield f"{name} input", schema_facts(tool["inputSchema"])
        yield f"{name} requires", tool["inputSchema"].get("required", [])
        if output:
            yield f"{name} output", [*schema_facts(output), *(f".{key} always" for key in output["required"])]
    started = server.tool("sandbox_start")
    yield "sandbox_start result", shape(started)
    handle = started["structuredContent"]["session"]
    yield "sandbox_exec result", shape(server.call("echo new >added", session=handle))
    for name in ("sandbox_changes", "sandbox_stop"):
        yield f"{name} result", shape(server.tool(name, session=handle))
    yield "mcp", server.open(MODERN)["result"]["supportedVersions"]


def survey_http(ctl):
    address = ctl.listen("--warm", "0").address
    caller = Caller(address, TOKEN)
    for body in ({"command": "cat", "image": "builtin", "stdin": "in", "timeout_seconds": 60},
                 {"command": "true", "image": "absent"}, {}):
        answer = caller.request("POST", EXEC, body)
        yield f"POST {EXEC}: {answer.status}", shape(answer.json())
    for path in ("/healthz", "/readyz", "/metrics"):
        yield "routes", [f"{method} {path}: {caller.request(method, path).status}" for method in ("GET", "HEAD")]
    yield "routes", [f"POST {EXEC}, no token: {Caller(address).exec('true').status}"]
    for path in ("/", "/mcp", "/mcp/"):
        yield "routes", [f"POST {path}: {caller.request('POST', path, *modern('tools/call', exec_params(''))).status}"]
        legacy = Caller(address, TOKEN)
        legacy.open_legacy()
        yield "routes", [f"DELETE {path}: {legacy.request('DELETE', path).status}"]
    yield "metrics", caller.metrics()


def breaks(old, new):
    """Each way in which a program that was written for `old` could fail with `new`."""
    found = []
    for subject, facts in old.items():
        now = set(new.get(subject, []))
        if subject.endswith(" requires"):
            found += [f"{subject} {fact}" for fact in sorted(now - set(facts))]
            continue
        now |= {fact.replace(": integer", ": number") for fact in now} | {fact.partition(": ")[0] + ": any" for fact in now}
        found += [f"{subject} lacks {fact}" for fact in facts if fact not in now]
    return found


def test_all_that_a_release_offered_is_still_there(one_dev, serve):
    facts = defaultdict(set)
    for survey in (survey_commands(one_dev), survey_policy(one_dev), survey_images(one_dev, serve),
                   survey_sandboxes(one_dev, serve), survey_reports(one_dev), survey_mcp(one_dev), survey_http(one_dev)):
        for subject, more in survey:
            facts[subject].update(more)
    seen = {subject: sorted(facts[subject]) for subject in sorted(facts)}
    assert [f"{release}: {fault}" for release in RELEASES
            for fault in breaks(recorded(release, "interface.json", seen), seen)] == []


def test_a_loss_is_noticed_and_an_addition_is_not():
    old = {"exec": ["--json", "-c VALUE"], "ps": list(shape([{"a": 1.5, "b": None, "c": 1}])), "rm requires": ["operand 1"]}
    grown = {"exec": [*old["exec"], "-x"], "ps": list(shape([{"a": 1, "b": "", "c": 1, "d": 1}])), "new requires": ["-x"]}
    assert breaks(old, grown) == []
    assert breaks(old, {"exec": ["--json VALUE"], "ps": list(shape([{"a": 1.5, "c": 1.5}])), "rm requires": ["-x"]}) == [
        "exec lacks --json", "exec lacks -c VALUE", "ps lacks [].b: any", "ps lacks [].c: integer", "rm requires -x"]
    stored = {"log": [{"a": 1}]}
    assert cut_to(stored, {"log": [{"a": 1, "b": 2}], "more": 1}) == stored
    for damaged in ({}, {"log": []}, {"log": [{}]}, {"log": [{"a": 2}]}, {"log": [{"a": 1}] * 2}):
        assert cut_to(stored, damaged) != stored
