"""`ironctl mcp serve` on stdio."""

import json
import os
import signal
import subprocess

import jsonschema
import pytest

from driver import ROOT, shared
from harness.mcp import MODERN, MODERN_META
from harness.processes import descendants, eventually, is_running, status_kib

REVISIONS = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", MODERN]


def text_of(result):
    return result["content"][0]["text"]


def start_with_progress(server, command):
    return server.send("tools/call", {"name": "sandbox_exec", "arguments": {"command": command},
                                      "_meta": {"progressToken": "p"}})


@pytest.mark.parametrize("revision", REVISIONS)
def test_the_official_client(make_ironctl, revision):
    ctl = make_ironctl()
    done = subprocess.run(["node", ROOT / "tests/clients/official.mjs", revision, ctl.program, "mcp", "serve"],
                          env=ctl.env | {"PATH": os.environ["PATH"]}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert (seen["revision"], seen["tools"][0]) == (revision, "sandbox_exec")
    assert "Starting gVisor" in text_of(seen["result"]) and "from stdin" in text_of(seen["result"])
    assert seen["progress"] > 0 and seen["timeout"]["isError"] and seen["refusal"]["isError"]


@pytest.mark.parametrize("revision", REVISIONS[1:])
def test_replies_match_the_schema(ctl, revision):
    schema = json.loads(shared(f"reference/mcp-schema/{revision}.json").read_text())
    section = "$defs" if "$defs" in schema else "definitions"

    def check(name, value):
        jsonschema.validate(value, schema | {"$ref": f"#/{section}/{name}"})

    def check_reply(name, reply):
        check("JSONRPCMessage", reply)
        check(name, reply["result"])

    server = ctl.serve()
    check_reply("DiscoverResult" if revision == MODERN else "InitializeResult", server.open(revision))
    check_reply("ListToolsResult", server.request("tools/list"))
    check("JSONRPCMessage", server.request("no/such/method"))
    for arguments in ({}, {"command": "echo hi"}):
        check_reply("CallToolResult", server.request("tools/call", {"name": "sandbox_exec", "arguments": arguments}))
    start_with_progress(server, "sleep 2")
    check("ProgressNotification", server.receive())


@pytest.mark.parametrize("revision", REVISIONS)
def test_each_revision_gets_only_its_own_members(ctl, revision):
    server = ctl.serve("--warm", "0")
    opening = server.open(revision)["result"]
    tool = server.request("tools/list")["result"]["tools"][0]
    result = server.call("echo hi")
    assert "ironclaw" in json.dumps(opening)
    assert ("annotations" in tool) == (revision >= "2025-03-26")
    assert ("outputSchema" in tool) == ("structuredContent" in result) == (revision >= "2025-06-18")
    assert ("resultType" in result) == (revision == MODERN)
    if "outputSchema" in tool:
        jsonschema.validate(result["structuredContent"], tool["outputSchema"] | {"additionalProperties": False})


def test_version_negotiation(ctl):
    server = ctl.serve("--warm", "0")
    for offered in (MODERN, "1999-01-01"):
        assert server.request("initialize", {"protocolVersion": offered})["result"]["protocolVersion"] == "2025-11-25"
    future = MODERN_META | {"io.modelcontextprotocol/protocolVersion": "2099-01-01"}
    error = server.request("tools/list", {"_meta": future})["error"]
    assert (error["code"], error["data"]) == (-32022, {"supported": [MODERN], "requested": "2099-01-01"})
    assert server.request("server/discover")["error"]["code"] == -32602
    assert server.request("ping", {"_meta": MODERN_META})["error"]["code"] == -32601


def test_batches_only_where_the_revision_has_them(ctl):
    batch = json.dumps([
        {"jsonrpc": "2.0", "id": "a", "method": "tools/call",
         "params": {"name": "sandbox_exec", "arguments": {"command": "echo hi"}}},
        {"jsonrpc": "2.0", "method": "notifications/initialized"},
        {"jsonrpc": "2.0", "id": 0, "method": "ping"}]).encode()
    server = ctl.serve("--warm", "0")
    server.write(batch)
    assert server.receive()["error"]["code"] == -32600
    server.open("2025-03-26")
    server.write(batch)
    assert {reply["id"] for reply in server.receive() if "result" in reply} == {"a", 0}


def test_the_text_form(core):
    server = core.serve()
    result = server.call("printf out; cat >&2; exit 3", stdin="in\0é")
    containment = result["structuredContent"]["containment"]
    assert not result["isError"] and text_of(result) == (
        f"exit_code: 3\ncontainment: {containment}\nimage: builtin\n--- stdout ---\nout\n--- stderr ---\nin\0é")
    late = server.call("sleep 100", timeout_seconds=0.2)
    assert late["isError"] and "\nimage: builtin\noutcome: timed_out\n" in text_of(late)


def test_the_description_states_the_policy(ctl):
    server = ctl.serve("--warm", "0", "--memory", "1g", "--pids", "77", "--timeout", "5")
    tool = server.request("tools/list")["result"]["tools"][0]
    assert all(part in tool["description"] for part in ("1g of memory", "77 processes", "No network", "Example"))
    assert all(parameter["description"] for parameter in tool["inputSchema"]["properties"].values())
    assert tool["annotations"] == {"readOnlyHint": True, "destructiveHint": False, "openWorldHint": False}
    assert "at most 5" in text_of(server.call("true", timeout_seconds=6))


def test_calls_take_sandboxes_that_were_booted_ahead_and_use_each_once(core):
    server = core.serve("--warm", "3")
    assert eventually(lambda: len(core.sandboxes()) == 3)
    warm = set(core.sandboxes())
    assert server.run("touch /tmp/mark")["exit_code"] == 0
    assert eventually(lambda: len(core.sandboxes()) == 3 and len(warm & set(core.sandboxes())) == 2)
    assert [server.run("ls /tmp")["stdout"] for _ in range(4)] == [""] * 4


def test_the_first_answer_does_not_wait_for_a_boot(ctl):
    server = ctl.serve("--runsc", ctl.faulty_runsc("import time; time.sleep(1000)"))
    assert server.open(MODERN)["result"]["supportedVersions"] == [MODERN]
    assert eventually(lambda: len(ctl.sandboxes()) == 2) and server.request("tools/list")["result"]["tools"]


def test_a_warm_sandbox_that_died_is_replaced(ctl):
    server = ctl.serve("--warm", "1")
    assert eventually(lambda: len(descendants(server.process.pid)) > 3)
    processes = descendants(server.process.pid)
    os.kill(processes[0], signal.SIGKILL)
    assert eventually(lambda: not any(map(is_running, processes)))
    assert server.run("echo hi")["stdout"] == "hi\n"


def test_the_call_after_running_out_of_memory_works(anyone):
    server = anyone.serve("--memory", "96m")
    assert server.call("tail /dev/zero")["structuredContent"]["outcome"] == "out_of_memory"
    assert server.run("echo hi")["stdout"] == "hi\n"


def test_calls_run_side_by_side_and_keep_their_own_results(ctl):
    server = ctl.serve()
    server.start("sleep 1000", timeout_seconds=600)
    sent = {server.start(f"echo {n}"): f"{n}\n" for n in range(12)}
    replies = [server.receive() for _ in sent]
    assert {reply["id"]: reply["result"]["structuredContent"]["stdout"] for reply in replies} == sent


def test_the_queue_is_bounded_and_cancelling_frees_a_place(ctl):
    server = ctl.serve("--warm", "0", "--max-calls", "1")
    waiting = [server.start("sleep 1000") for _ in range(1 + 128)]
    assert "the server is busy" in text_of(server.call("true"))
    for call in reversed(waiting):
        server.notify("notifications/cancelled", {"requestId": call})
    assert server.run("echo hi")["stdout"] == "hi\n"


def test_a_stop_passes_a_full_queue_and_ends_the_commands_in_it(ctl):
    server = ctl.serve("--warm", "0", "--max-calls", "1", "--max-waiting", "1")
    handle = server.tool("sandbox_start")["structuredContent"]["session"]
    # A call gives up its place only after its answer, so one or two of these are refused.
    calls = [server.start("sleep 1000", session=handle, timeout_seconds=600) for _ in range(3)]
    stop = server.send("tools/call", {"name": "sandbox_stop", "arguments": {"session": handle}})
    results = {reply["id"]: reply["result"] for reply in (server.receive() for _ in range(4))}
    assert any("the server is busy" in text_of(results[call]) for call in calls)
    assert results[stop]["structuredContent"] == {"stopped": True} and all(results[call]["isError"] for call in calls)


def test_progress_rises_and_cancelling_kills_the_sandbox(core):
    server = core.serve("--warm", "0")
    call = start_with_progress(server, "sleep 1000")
    first, second = server.receive()["params"], server.receive()["params"]
    assert first["progressToken"] == "p" and second["progress"] > first["progress"]
    # Progress is also sent while the image is unpacked.
    assert eventually(core.ps)
    processes = descendants(server.process.pid)
    server.notify("notifications/cancelled", {"requestId": call})
    assert processes and eventually(lambda: not any(map(is_running, processes)) and not core.sandboxes())
    ping = server.send("ping")
    # More progress may have been sent before the cancellation arrived.
    while (reply := server.receive()).get("method") == "notifications/progress":
        pass
    assert (reply["id"], reply["result"]) == (ping, {})


def test_a_flood_of_bytes_gives_a_small_valid_result_from_a_small_server(ctl):
    server = ctl.serve()
    result = server.run("echo first; head -c 9000 /dev/urandom; dd if=/dev/zero bs=1M count=256; echo last")
    assert result["stdout"].startswith("first\n") and result["stdout"].endswith("last\n")
    assert result["omitted_bytes"]["stdout"] > 255 << 20
    assert status_kib(server.process.pid, "VmHWM") < 128 << 10


def test_broken_messages_get_an_error_each_and_the_server_goes_on(ctl):
    server = ctl.serve("--warm", "0")
    for line, code, message in [
        (b"{broken", -32700, "not valid JSON"),
        (b'"\xff"', -32700, "UTF-8"),
        (b"x" * 100_000_000, -32600, "limit of 16.0 MiB"),
        (b"[" * 1_000_000, -32700, "nested deeper"),
        (b"42", -32600, "a request is an object"),
        (b"[]", -32600, "batch"),
        (b'{"jsonrpc":"2.0","id":null,"method":"ping"}', -32600, "integer id"),
        (b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":[]}', -32602, "params must be an object"),
        (b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"rm"}}', -32602, "unknown tool 'rm'"),
    ]:
        server.write(line)
        reply = server.receive()
        assert reply["error"]["code"] == code and message in reply["error"]["message"] and reply.get("id", 1) == 1
    server.write(b'\r\n{"jsonrpc":"2.0","method":"notifications/cancelled","params":7}\r')
    assert server.run("echo hi")["stdout"] == "hi\n"


def test_a_lone_surrogate_reads_as_the_replacement_character(ctl):
    server = ctl.serve("--warm", "0")
    assert server.run("printf %s '\ud83d \\ud83d 😀'; cat", stdin="\ude00")["stdout"] == "\ufffd \\ud83d 😀\ufffd"


def test_ids_and_progress_tokens_keep_their_lone_surrogates(ctl):
    server = ctl.serve("--warm", "0", "--max-calls", "1")
    for id, command in [("\ud83d", "sleep 1000"), ("\ud83e", "echo hi")]:
        params = {"name": "sandbox_exec", "arguments": {"command": command, "timeout_seconds": 600},
                  "_meta": {"progressToken": id}}
        server.write(json.dumps({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}).encode())
    assert server.receive()["params"]["progressToken"] == "\ud83d"
    server.notify("notifications/cancelled", {"requestId": "\ud83d"})
    while "id" not in (reply := server.receive()):
        assert reply["method"] == "notifications/progress"
    assert (reply["id"], reply["result"]["structuredContent"]["stdout"]) == ("\ud83e", "hi\n")


def test_a_request_that_cannot_be_parsed_is_answered_with_its_id(ctl):
    server = ctl.serve("--warm", "0")
    for params, message in [
        (b"[" * 100 + b"]" * 100, "nested deeper"),
        (b"[" + b"0," * 200_000 + b"0]", "200000 values"),
        (json.dumps(dict.fromkeys(range(4097))).encode(), "4096 keys"),
        (b'"\xff"', "UTF-8"),
        (b'"\t"', "control character"),
        (b'"\0"', "NUL"),
        (b'{"id":1,"text":"' + b"x" * 2**24 + b'"}', "limit of 16.0 MiB"),
    ]:
        for id, form in [(7, b'{"id":7,"jsonrpc":"2.0","method":"ping","params":%s}'),
                         ("last", b'{"method":"ping","params":%s,"jsonrpc":"2.0","id":"last"}'),
                         (None, b'{"jsonrpc":"2.0","method":"ping","params":%s}')]:
            server.write(form % params)
            reply = server.receive()
            assert reply.get("id") == id and message in reply["error"]["message"]


def test_bad_arguments_are_tool_errors(ctl):
    server = ctl.serve("--warm", "0")
    for arguments, message in [
        ({"command": None}, "command is required"),
        ({"command": ["ls"]}, "command must be a string"),
        ({"command": " "}, "the command is empty"),
        ({"command": "a\0b"}, "NUL"),
        ({"command": "#" * 2**17}, "the limit is 131071"),
        ({"command": "true", "stdin": "x" * (2**23 + 1)}, "limit of 8 MiB"),
        ({"command": "true", "image": "nope"}, "builtin"),
        ({"command": "true", "timeout_seconds": 601}, "at most 600"),
        ({"command": "true", "timeout_seconds": "5"}, "must be a number"),
        ({"command": "true", "network": "allow"}, "unknown argument 'network'"),
    ]:
        result = server.call(**arguments)
        assert result["isError"] and message in text_of(result) and "structuredContent" not in result
    assert ctl.sandboxes() == []


def test_the_tool_definitions_are_short(one_dev):
    server = one_dev.serve("--profile", "agent", "--warm", "0")
    assert len(json.dumps(server.request("tools/list")["result"]["tools"], separators=",:")) < 4800


def test_input_at_the_limits_runs(core):
    result = core.serve().run("wc -c #".ljust(2**17 - 1, "x"), stdin="x" * 2**23)
    assert result["stdout"] == f"{2**23}\n"


def test_a_call_that_is_piped_in_is_answered(ctl):
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call",
            "params": {"name": "sandbox_exec", "arguments": {"command": "echo hi; sleep 1000"}}}
    reply = json.loads(ctl.ok("mcp", "serve", input=json.dumps(call).encode()))
    assert reply["id"] == 1 and reply["result"]["isError"] and "the server is ending" in text_of(reply["result"])
