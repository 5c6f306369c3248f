"""`mcp serve --controlplane`, against our own server and against stand-ins for others."""

import json
import socket

import pytest

from driver import TOKEN
from harness.http import EXEC, Caller
from harness.processes import eventually
from harness.web import free_port, make_certificate

MINIMAL = {"stdout": "far\n", "stderr": "", "exit_code": 7, "image": "theirs", "containment": "runtime=other"}


def thin(ctl, url, *flags, **env):
    return ctl.serve(*flags, env={"IRONCLAW_CONTROLPLANE_URL": url, "IRONCLAW_API_TOKEN": TOKEN,
                                  "IRONCTL_RUNSC": "/absent"} | env)


def error_of(result):
    assert result["isError"] and "structuredContent" not in result, result
    return result["content"][0]["text"]


@pytest.fixture
def stand_in(serve):
    """A server that answers with `answer(exchange)`, and the requests that it got."""
    def start(answer):
        requests = []

        def handle(exchange):
            requests.append((exchange.path, exchange.headers["Authorization"], json.loads(exchange.body())))
            answer(exchange)
        return "http://" + serve(handle), requests
    return start


def test_it_runs_commands_on_our_server_and_keeps_nothing(make_ironctl):
    far, near = make_ironctl("user"), make_ironctl("user")
    server = far.listen("--memory", "300m", "--max-output", "1k")
    client = thin(near, f"http://{server.address}/mcp", http_proxy=f"http://127.0.0.1:{free_port()}")
    result = client.run("dmesg | head -1; seq 1000 >&2; exit 3")
    assert "Starting gVisor" in result["stdout"] and "memory=300m" in result["containment"]
    assert result["exit_code"] == 3 and result["omitted_bytes"]["stderr"] > 0
    late = client.call("sleep 100", timeout_seconds=0.2)
    assert late["isError"] and late["structuredContent"]["outcome"] == "timed_out"
    assert "absent" in error_of(client.call("true", image="absent"))
    assert "unknown argument" in error_of(client.call("cat", network="allow"))
    assert "IRONCLAW_API_TOKEN" in error_of(thin(near, f"http://{server.address}", IRONCLAW_API_TOKEN="wrong").call("true"))
    assert len(far.json("logs")) == 2 and not near.home.exists()


def test_it_has_the_servers_sessions_and_files(make_ironctl):
    far, near = make_ironctl("user"), make_ironctl("user")
    client = thin(near, "http://" + far.listen("--warm", "0").address, "--image", "builtin")
    ours, theirs = (server.request("tools/list")["result"]["tools"] for server in (client, far.serve("--warm", "0")))
    assert [tool["name"] for tool in ours] == [tool["name"] for tool in theirs]
    handle = client.tool("sandbox_start")["structuredContent"]["session"]
    client.tool("sandbox_write_file", session=handle, path="sub/a", content="GIF89a")
    assert client.run("cat a -", session=handle, cwd="sub", stdin="!")["stdout"] == "GIF89a!"
    assert client.tool("sandbox_read_file", session=handle, path="sub/a")["content"][0]["mimeType"] == "image/gif"
    assert client.tool("sandbox_stop", session=handle)["structuredContent"] == {"stopped": True}
    assert "unknown session" in error_of(client.call("true", session=handle)) and not near.home.exists()


def test_progress_and_cancellation_reach_across(ctl):
    server = ctl.listen("--warm", "0")
    client = thin(ctl, f"http://{server.address}")
    number = client.send("tools/call", {"name": "sandbox_exec", "_meta": {"progressToken": "p"},
                                        "arguments": {"command": "sleep 1000", "timeout_seconds": 600}})
    assert client.receive()["params"]["progressToken"] == "p" and eventually(ctl.sandboxes)
    client.notify("notifications/cancelled", {"requestId": number})
    assert eventually(lambda: not ctl.sandboxes())


def test_it_verifies_tls_and_can_itself_serve_http(ctl):
    certificate, key = make_certificate(ctl.folder)
    url = "https://" + ctl.listen("--tls-cert", certificate, "--tls-key", key).address
    refusal = error_of(thin(ctl, url).call("true"))
    assert "did not run" in refusal and "SSL_CERT_FILE" in refusal
    ctl.env |= {"SSL_CERT_FILE": str(certificate), "FAR_TOKEN": TOKEN + "\r\n"}
    gateway = ctl.listen("--controlplane", url, "--token-env", "FAR_TOKEN", token="near")
    assert Caller(gateway.address, "near").exec("echo hi").json()["stdout"] == "hi\n"


def test_it_follows_https_proxy_but_not_for_loopback(ctl, serve):
    def proxy(exchange):
        asked.append(exchange.requestline)
        exchange.tunnel(port)

    certificate, key = make_certificate(ctl.folder, "far.test")
    server = ctl.listen("--warm", "0", "--tls-cert", certificate, "--tls-key", key, "--server-name", "far.test")
    asked, port = [], int(server.address.split(":")[1])
    env = {"https_proxy": f"http://{serve(proxy)}", "SSL_CERT_FILE": str(certificate)}
    for url in ("https://far.test", f"https://{server.address}"):
        assert thin(ctl, url, **env).run("echo hi")["stdout"] == "hi\n"
    assert asked == ["CONNECT far.test:443 HTTP/1.1"]


@pytest.mark.parametrize("far, near", [(429, 429), (500, 502), (401, 200)])
def test_a_relay_claims_a_failed_launch_only_when_nothing_ran(ctl, stand_in, far, near):
    url, _ = stand_in(lambda exchange: exchange.reply(far))
    answer = Caller(ctl.listen("--controlplane", url).address, TOKEN).exec("true")
    assert (answer.status, "launch_error" in answer.json()) == (near, near == 200)
    assert "to itself" in ctl.refusal("mcp", "serve", "--controlplane", url, "--http", url.removeprefix("http://"))


def test_the_emergency_stop_refuses_its_calls(ctl, stand_in):
    url, requests = stand_in(lambda exchange: exchange.reply(200, json.dumps(MINIMAL).encode()))
    ctl.ok("estop")
    assert "emergency stop" in error_of(thin(ctl, url).call("true")) and not requests


def test_the_request_and_a_minimal_answer(ctl, stand_in):
    url, requests = stand_in(lambda exchange: exchange.reply(200, json.dumps(MINIMAL).encode()))
    result = thin(ctl, url + "/").call("echo 'é'")
    assert not result["isError"] and MINIMAL.items() <= result["structuredContent"].items()
    assert result["content"][0]["text"].startswith("exit_code: 7\ncontainment: runtime=other\nimage: theirs\n--- stdout ---")
    with_defaults = thin(ctl, url + "/prefix", "--image", "alpine", "--timeout", "20")
    with_defaults.call("a"), with_defaults.call("b", image="other", timeout_seconds=5)
    assert "at most 20" in error_of(with_defaults.call("c", timeout_seconds=21))
    assert requests == [(EXEC, f"Bearer {TOKEN}", {"command": "echo 'é'"}),
                        ("/prefix" + EXEC, f"Bearer {TOKEN}", {"command": "a", "image": "alpine", "timeout_seconds": 20}),
                        ("/prefix" + EXEC, f"Bearer {TOKEN}", {"command": "b", "image": "other", "timeout_seconds": 5})]


@pytest.mark.parametrize("answer, words", [
    (lambda exchange: exchange.connection.shutdown(socket.SHUT_RDWR), "may have run"),
    (lambda exchange: exchange.reply(502, b"\x1b[31mbad gateway"), "may have run"),
    (lambda exchange: exchange.reply(429, b'{"error": "full"}', {"Retry-After": "0"}), "429: full"),
    (lambda exchange: exchange.reply(503, b'{"error": "the command did not run: ending"}'), "did not run: http"),
    (lambda exchange: exchange.reply(307, headers={"Location": "/again"}), "not followed"),
    (lambda exchange: exchange.reply(200, b"<html>"), "no result"),
    (lambda exchange: exchange.reply(200, b"{}"), "no result"),
    (lambda exchange: exchange.reply(200, json.dumps(MINIMAL | {"launch_error": "no room"}).encode()), "no room"),
])
def test_a_failure_is_a_tool_error_and_nothing_is_sent_twice(ctl, stand_in, answer, words):
    # The first call leaves a connection that a careless client would use again, and retry on.
    url, requests = stand_in(lambda exchange: answer(exchange) if requests[1:] else
                             exchange.reply(200, json.dumps(MINIMAL).encode()))
    client = thin(ctl, url, IRONCTL_RUNSC=ctl.runsc)
    client.run("first")
    message = error_of(client.call("second"))
    assert words in message and "\x1b" not in message
    assert [body["command"] for _, _, body in requests] == ["first", "second"] and not ctl.json("logs")


def test_an_answer_is_read_up_to_64_mib(ctl, stand_in):
    sizes = [2**26, 2**26 + 1]
    url, _ = stand_in(lambda exchange: exchange.reply(200, json.dumps(MINIMAL).encode().ljust(sizes.pop(0))))
    client = thin(ctl, url)
    assert client.run("fits")["stdout"] == MINIMAL["stdout"]
    message = error_of(client.call("one byte more"))
    assert "larger than the limit of 64.0 MiB" in message and "may have run" in message


def test_an_unreachable_server_is_never_replaced_by_this_machine(ctl):
    client = thin(ctl, f"http://127.0.0.1:{free_port()}", IRONCTL_RUNSC=ctl.runsc)
    assert "cannot be reached" in error_of(client.call("echo hi"))
    assert not ctl.json("logs") and not ctl.sandboxes()


@pytest.mark.parametrize("flags, words", [
    *[([flag, value], f"cannot enforce {flag}") for flag, value in
      [("--network", "deny"), ("--memory", "1g"), ("--workspace", "."), ("--profile", "agent"), ("--warm", "1")]],
    (["--require-cgroups"], "cannot enforce"),
    (["--token-env", "UNSET"], "is not set"),
])
def test_what_it_cannot_honour_is_refused(ctl, flags, words):
    assert words in ctl.refusal("mcp", "serve", "--controlplane", "http://127.0.0.1:1", *flags)


@pytest.mark.parametrize("url", ["", "localhost:9000", "file:///etc/passwd", "http://me:secret@localhost",
                                 "http://:secret@localhost", "http://localhost?secret"])
def test_a_bad_url_is_refused(ctl, url):
    refusal = ctl.refusal("mcp", "serve", "--controlplane", url)
    assert "https://HOST:PORT" in refusal and "secret" not in refusal
