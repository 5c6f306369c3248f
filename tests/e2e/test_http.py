"""MCP and the exec route over HTTP."""

import json
import subprocess

import pytest

from driver import ROOT, TOKEN, node
from harness.http import EXEC, Caller, exec_params, modern
from harness.mcp import MODERN
from harness.processes import eventually

SCENARIOS = {
    "2025-11-25": ["server-initialize", "server-session-lifecycle", "ping", "tools-list", "dns-rebinding-protection",
                   "server-sse-multiple-streams"],
    MODERN: ["server-stateless", "caching", "http-header-validation", "tools-list", "dns-rebinding-protection",
             "server-sse-multiple-streams", "input-required-result-unsupported-methods"],
}
CLIENTS = ROOT / "tests/clients"


def legacy_call(number, command, **arguments):
    return {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": exec_params(command, **arguments)}


def is_running_a_call(server):
    return Caller(server.address, TOKEN).metrics()["calls_running"] > 0


@pytest.mark.parametrize("revision", SCENARIOS)
def test_conformance(make_ironctl, revision, tmp_path):
    server = make_ironctl().listen("--warm", "0", token=None)
    for scenario in SCENARIOS[revision]:
        done = subprocess.run([node(22), CLIENTS / "node_modules/.bin/conformance", "server", "--url",
                               f"http://{server.address}/mcp", "--spec-version", revision, "--scenario", scenario,
                               "--expected-failures", CLIENTS / "conformance-baseline.yaml"],
                              cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0 and "Passed: 0/" not in done.stdout, scenario + done.stdout + done.stderr


@pytest.mark.parametrize("revision", ["2025-03-26", "2025-11-25", MODERN])
def test_the_official_client(ctl, revision):
    server = ctl.listen()
    done = subprocess.run([node(18), CLIENTS / "official.mjs", revision, f"http://{server.address}/mcp", TOKEN],
                          capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert (seen["revision"], seen["tools"][0]) == (revision, "sandbox_exec")
    assert all(words in seen["result"]["content"][0]["text"] for words in ("Starting gVisor", "from stdin"))
    assert seen["progress"] > 0 and seen["timeout"]["isError"] and seen["refusal"]["isError"]


def test_a_modern_call_at_both_paths_needs_no_session(anyone):
    caller = Caller(anyone.listen().address, TOKEN)
    for path in ("/mcp", "/"):
        answer = caller.request("POST", path, *modern("tools/call", exec_params("dmesg | head -1")))
        assert "Starting gVisor" in answer.json()["result"]["structuredContent"]["stdout"]
        assert answer.headers["Mcp-Session-Id"] is None
    caller.headers["Accept"] = "application/json"
    slow = caller.call("sleep 0.7; echo late")
    assert slow.headers["Content-Type"] == "application/json" and "late" in slow.text


def test_statuses_of_modern_errors(ctl):
    caller = Caller(ctl.listen("--warm", "0").address, TOKEN)
    message, headers = modern("tools/call", exec_params(""))

    def outcome(message, headers):
        answer = caller.request("POST", "/mcp", message, headers)
        return answer.status, answer.json().get("error", {}).get("code")

    assert outcome(message, headers) == (200, None)
    assert outcome(message, headers | {"Mcp-Name": "=?base64?c2FuZGJveF9leGVj?="}) == (200, None)
    for name in headers:
        assert outcome(message, headers | {name: "2026-01-01"}) == (400, -32020)
        assert outcome(message, {key: value for key, value in headers.items() if key != name}) == (400, -32020)
    assert outcome(message | {"params": {}}, headers) == (400, -32602)
    assert outcome(b"{", headers) == (400, -32700)
    assert outcome([message], headers) == (400, -32600)
    assert outcome(*modern("ping")) == (404, -32601)
    assert outcome(*modern("tools/call", {"name": "nothing"})) == (200, -32602)
    assert caller.request("POST", "/mcp", {"jsonrpc": "2.0", "method": "notifications/x"}, headers).status == 202
    assert (caller.get("/mcp").status, caller.get(EXEC).headers["Allow"], caller.get("/other").status) == (405, "POST", 404)


def test_legacy_sessions(ctl):
    server = ctl.listen()
    old, new = Caller(server.address, TOKEN), Caller(server.address, TOKEN)
    assert old.request("POST", "/mcp", legacy_call(1, "true")).status == 400
    old.open_legacy("2025-03-26"), new.open_legacy()
    batch = old.request("POST", "/mcp", [legacy_call(1, "echo a"), legacy_call(2, "echo b")]).json()
    assert sorted(reply["id"] for reply in batch) == [1, 2] and "structuredContent" not in batch[0]["result"]
    assert "structuredContent" in new.request("POST", "/mcp", legacy_call(1, "true")).json()["result"]
    assert new.request("POST", "/mcp", legacy_call(1, "true"), {"MCP-Protocol-Version": "1999-01-01"}).status == 400
    assert new.request("DELETE", "/mcp").status == 200
    assert new.request("POST", "/mcp", legacy_call(1, "true")).status == 404


def test_a_legacy_call_outlives_its_connection_and_only_its_session_cancels_it(ctl):
    server = ctl.listen("--warm", "0")
    owner, other = Caller(server.address, TOKEN), Caller(server.address, TOKEN)
    owner.open_legacy(), other.open_legacy()
    owner.send("POST", "/mcp", legacy_call(1, "sleep 1000", timeout_seconds=600))
    assert owner.connection.getresponse().headers["Content-Type"] == "text/event-stream"
    owner.connection.close()
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
    for _ in range(1030):
        other.open_legacy()
    assert other.request("POST", "/mcp", cancel).status == 202
    assert not eventually(lambda: not is_running_a_call(server), 1)
    assert owner.request("POST", "/mcp", cancel).status == 202
    assert eventually(lambda: not ctl.sandboxes())


@pytest.mark.parametrize("route", ["streamed", "plain", "exec"])
def test_a_dropped_request_kills_its_sandbox(ctl, route):
    caller = Caller(ctl.listen("--warm", "0").address, TOKEN)
    message, headers = modern("tools/call", exec_params("sleep 1000", timeout_seconds=600))
    if route == "exec":
        caller.send("POST", EXEC, message["params"]["arguments"])
    else:
        caller.send("POST", "/mcp", message, headers | ({"Accept": "application/json"} if route == "plain" else {}))
    assert eventually(ctl.sandboxes) and not eventually(lambda: not ctl.sandboxes(), 1)
    caller.connection.close()
    assert eventually(lambda: not ctl.sandboxes())


def test_the_exec_route(ctl):
    server = ctl.listen()
    caller = Caller(server.address, TOKEN)
    answer = caller.exec("echo out; echo err >&2; exit 3", image="", timeout_seconds=0)
    result = answer.json()
    assert (answer.status, result["exit_code"], result["stdout"], result["stderr"]) == (200, 3, "out\n", "err\n")
    assert result.keys() == ctl.result("true").keys() and "gVisor" in result["containment"]
    assert caller.exec("cat", stdin="é").json()["stdout"] == "é"
    assert caller.exec("sleep 100", timeout_seconds=0.1).json()["outcome"] == "timed_out"
    failed = caller.exec("true", image="absent")
    assert (failed.status, failed.json()["exit_code"]) == (200, 125) and "absent" in failed.json()["launch_error"]
    for body, words in [(b"{", "line 1"), ([], "object"), ({}, "command is required"), ({"command": 1}, "string"),
                        ({"command": "true", "network": "allow"}, "unknown argument"),
                        ({"command": "true", "timeout_seconds": 601}, "at most 600")]:
        refused = caller.request("POST", EXEC, body)
        assert refused.status == 400 and words in refused.json()["error"]


def test_a_lone_surrogate_reads_as_the_replacement_character(ctl):
    caller = Caller(ctl.listen("--warm", "0").address, TOKEN)
    assert caller.exec("echo \ud83d").json()["stdout"] == "\ufffd\n"
    message, headers = modern("tools/call", exec_params("echo \ud83d"))
    reply = caller.request("POST", "/mcp", message | {"id": "\ud83d"}, headers).json()
    assert (reply["id"], reply["result"]["structuredContent"]["stdout"]) == ("\ud83d", "\ufffd\n")


def test_a_request_that_cannot_be_parsed_is_answered_with_its_id(ctl):
    caller = Caller(ctl.listen("--warm", "0").address, TOKEN)
    for params in (b"[" * 100 + b"]" * 100, b'"\xff"', b'"\n"'):
        answer = caller.request("POST", "/mcp", b'{"method":"ping","params":%s,"jsonrpc":"2.0","id":7}' % params)
        assert (answer.status, answer.json()["id"], answer.json()["error"]["code"]) == (400, 7, -32700)


def test_a_session_handle_works_across_requests(ctl):
    caller = Caller(ctl.listen("--warm", "0").address, TOKEN)
    started = caller.request("POST", "/mcp", *modern("tools/call", {"name": "sandbox_start"}))
    handle = started.json()["result"]["structuredContent"]["session"]
    caller.call("echo kept >/tmp/note", session=handle)
    assert caller.call("cat /tmp/note", session=handle).json()["result"]["structuredContent"]["stdout"] == "kept\n"


def test_a_stop_passes_a_full_queue_and_ends_the_commands_in_it(ctl):
    server = ctl.listen("--warm", "0", "--max-calls", "1", "--max-waiting", "1")
    caller, running, waiting = (Caller(server.address, TOKEN) for _ in range(3))
    started = caller.request("POST", "/mcp", *modern("tools/call", {"name": "sandbox_start"}))
    handle = started.json()["result"]["structuredContent"]["session"]
    assert eventually(lambda: not is_running_a_call(server))
    for client, gauge in [(running, "calls_running"), (waiting, "calls_waiting")]:
        client.send("POST", "/mcp", *modern("tools/call", exec_params("sleep 1000", session=handle, timeout_seconds=600)))
        assert eventually(lambda: caller.metrics()[gauge] == 1)
    assert caller.call("true").status == 429
    stop = caller.request("POST", "/mcp", *modern("tools/call", {"name": "sandbox_stop", "arguments": {"session": handle}}))
    assert (stop.status, stop.json()["result"].get("structuredContent")) == (200, {"stopped": True})
    assert running.receive().json()["result"]["isError"] and waiting.receive().json()["result"]["isError"]
