"""Who may talk to the HTTP server, and how much."""

import json
import os
import select
import signal
import socket
import ssl
import time
from pathlib import Path

import pytest

from driver import RW, TOKEN
from harness import web
from harness.http import EXEC, Caller, address_of, modern
from harness.processes import eventually
from harness.web import make_certificate


def connect(server):
    host, port = server.address.split(":")
    return socket.create_connection((host, int(port)))


def has_closed(connection):
    try:
        return bool(select.select([connection], [], [], 0)[0]) and not connection.recv(65536)
    except ConnectionError:
        return True


@pytest.mark.parametrize("flags, words", [
    (["--http", "0.0.0.0:0"], "IRONCLAW_MCP_AUTH_TOKEN"),
    (["--http", "[::]:0"], "IRONCLAW_MCP_AUTH_TOKEN"),
    (["--http", "0:0"], "IRONCLAW_MCP_AUTH_TOKEN"),
    (["--http", "9000"], "Write :PORT"),
    (["--http", ":70000"], "Write :PORT"),
    (["--http", "example.invalid:80"], "Write :PORT"),
    (["--http", ":0", "--auth-token", ""], "is empty"),
    (["--http", ":0", "--auth-token", " "], "printable ASCII"),
    (["--http", ":0", "--tls-cert", "/etc/passwd"], "both"),
    (["--http", ":0", "--tls-cert", "/etc/passwd", "--tls-key", "/etc/passwd"], "must be PEM"),
    (["--http", ":0", "--server-name", "https://a"], "no host name"),
    (["--http", ":0", "--memory", "lots"], "--memory"),
    (["--auth-token", "x"], "Add --http"),
])
def test_bad_flags_are_refused(ctl, flags, words):
    assert words in ctl.refusal("mcp", "serve", "--warm", "0", *flags)


def test_a_port_alone_is_loopback_and_a_taken_one_is_an_error(ctl):
    address = ctl.listen("--warm", "0").address
    assert address.startswith("127.0.0.1:")
    assert "Choose another address" in ctl.refusal("mcp", "serve", "--warm", "0", "--http", address)


def test_the_token_guards_all_but_the_probes_and_leaves_the_command_line(ctl):
    server = ctl.popen("mcp", "serve", "--http", ":0", "--auth-token", TOKEN)
    address = address_of(server)
    assert TOKEN not in Path(f"/proc/{server.pid}/cmdline").read_text()
    for token in (None, "wrong", TOKEN[:-1], TOKEN + "x", TOKEN.upper()):
        caller = Caller(address, token)
        answers = [caller.exec("true"), caller.call("true"), caller.get("/metrics"), caller.get(f"/mcp?token={TOKEN}")]
        assert {answer.status for answer in answers} == {401} and "Bearer" in answers[0].headers["WWW-Authenticate"]
        assert caller.get("/healthz").status == 200
    assert not ctl.json("logs")
    allowed = Caller(address).request("POST", EXEC, {"command": "env"}, {"authorization": f"bearer  {TOKEN}"})
    assert allowed.json()["exit_code"] == 0 and TOKEN not in allowed.text


@pytest.mark.parametrize("address", [":0", "[::1]:0"])
def test_with_no_token_only_the_own_user_is_served(make_ironctl, address):
    owner, stranger = make_ironctl("user"), make_ironctl("root")
    if "[" in address and "0" * 31 + "1" not in Path("/proc/net/if_inet6").read_text():
        pytest.skip("this machine has no IPv6")

    def status(user, server, token=""):
        return user.host(["curl", "-gso", "/dev/null", "-w", "%{http_code}", "-H", f"Authorization: Bearer {token}",
                          "-d", '{"command": "true"}', f"http://{server.address}{EXEC}"]).stdout

    server = owner.listen(token=None, address=address)
    assert (status(owner, server), status(stranger, server)) == ("200", "403")
    assert status(stranger, owner.listen(address=address), TOKEN) == "200"


def test_a_closed_socket_does_not_pass_for_roots(make_ironctl):
    owner, stranger = make_ironctl("root"), make_ironctl("user")
    server = owner.listen("--warm", "0", token=None)
    request = f"POST {EXEC} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n{{}}".encode()
    send = f"import socket; socket.create_connection(('127.0.0.1', {server.address.split(':')[1]})).sendall({request})"
    os.kill(server.pid, 19)
    assert stranger.host(["/usr/bin/python3", "-c", send]).returncode == 0
    os.kill(server.pid, 18)
    caller = Caller(server.address)
    assert caller.request("POST", EXEC, {}).status == 400
    assert not eventually(lambda: caller.metrics()['calls_total{outcome="invalid"}'] != 1, 0.5)


def test_host_and_origin(ctl):
    address = ctl.listen("--warm", "0", "--server-name", "Sandbox.Example").address
    port = address.split(":")[1]
    message, headers = modern("tools/list")

    def status(**extra):
        return Caller(address, TOKEN).request("POST", "/mcp", message, headers | extra).status

    for host in (f"LOCALHOST:{port}", "[::1]", "127.0.0.1", "sandbox.example:443"):
        assert status(Host=host) == 200
    for host in ("evil.example", "localhost.evil.example", "127.0.0.1.evil.example", ""):
        assert status(Host=host) == 403
    assert status(Origin=f"http://localhost:{port}") == status(Host="sandbox.example", Origin="https://sandbox.example") == 200
    for origin in ("http://evil.example", f"http://evil.example:{port}", "null", "http://localhost:1", ""):
        assert status(Origin=origin) == 403


def test_tls(ctl):
    certificate, key = make_certificate(ctl.folder)
    server = ctl.listen("--tls-cert", certificate, "--tls-key", key)
    caller = Caller(server.address, TOKEN, ssl.create_default_context(cafile=certificate))
    assert caller.exec("echo hi").json()["stdout"] == "hi\n"
    assert "late" in caller.call("sleep 0.7; echo late").text
    with pytest.raises(OSError):
        Caller(server.address, TOKEN).exec("true")


def test_no_caller_reads_the_key_or_changes_the_certificate(one_dev):
    certificate, key = (one_dev.own(path) for path in make_certificate(one_dev.project))
    trust, before = ssl.create_default_context(cafile=certificate), (certificate.read_text(), key.read_text())
    script = "cat key.pem; echo x >key.pem; echo x >certificate.pem; echo end"
    server = one_dev.listen(*RW, "--tls-cert", certificate.name, "--tls-key", key.name)
    assert Caller(server.address, TOKEN, trust).exec(script).json()["stdout"] == "end\n"
    assert (certificate.read_text(), key.read_text()) == before
    assert "PRIVATE KEY" in Caller(one_dev.listen(*RW).address, TOKEN).exec(script).json()["stdout"]


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion:DeprecationWarning")
def test_tls_below_1_2_is_refused(ctl):
    certificate, key = make_certificate(ctl.folder)
    address = ctl.listen("--warm", "0", "--tls-cert", certificate, "--tls-key", key).address

    def only(version, protocol=ssl.PROTOCOL_TLS_CLIENT):
        context = ssl.SSLContext(protocol)
        context.set_ciphers("ALL:@SECLEVEL=0")
        context.minimum_version = context.maximum_version = version
        context.load_verify_locations(certificate)
        return context

    for version in (ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3):
        assert Caller(address, tls=only(version)).get("/healthz").status == 200
    for version in (ssl.TLSVersion.TLSv1, ssl.TLSVersion.TLSv1_1):
        # The same client gets through to a server that is willing, so the refusal is not its own.
        willing = only(version, ssl.PROTOCOL_TLS_SERVER)
        willing.load_cert_chain(certificate, key)
        with web.serve(lambda exchange: exchange.reply(200), willing) as other:
            assert Caller(other, tls=only(version)).get("/healthz").status == 200
        with pytest.raises(OSError):
            Caller(address, tls=only(version)).connection.connect()


def test_headers_and_bodies_are_bounded(ctl):
    address = ctl.listen().address
    assert Caller(address, TOKEN).request("GET", "/healthz", None, {"Cookie": "x" * 30_000}).status == 200
    assert Caller(address, TOKEN).request("GET", "/healthz", None, {"Cookie": "x" * 70_000}).status == 431
    assert Caller(address).request("GET", "/healthz", b"x").status == 400
    assert Caller(address, TOKEN).exec("wc -c", stdin="x" * 2**23).json()["stdout"].strip() == str(2**23)
    assert Caller(address, TOKEN).request("POST", "/mcp", None, {"Content-Length": str(2**40)}).status == 413
    assert Caller(address, TOKEN).request("POST", EXEC, b" " * (2**24 + 1)).status == 413
    chunked = Caller(address, TOKEN)
    chunked.connection.request("POST", EXEC, (b" " * 2**20 for _ in range(17)), chunked.headers)
    assert "16" in json.loads(chunked.receive().text)["error"]


def test_all_bodies_together_are_bounded(ctl):
    server = ctl.listen("--warm", "0")

    def announce(size):
        """Sends only the headers, and returns the connection and the first status."""
        connection = connect(server)
        connection.sendall(f"POST {EXEC} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n"
                           f"Content-Length: {size}\r\nExpect: 100-continue\r\n\r\n".encode())
        return connection, int(connection.makefile("rb").readline().split()[1])

    def status(size):
        connection, first = announce(size)
        connection.close()
        return first

    holders = [announce(2**24)[0] for _ in range(3)]
    assert status(2**15 + 1) == 429
    assert status(2**15) == 100 and Caller(server.address).get("/healthz").status == 200
    holders.pop().close()
    assert eventually(lambda: status(2**24) == 100)


def test_a_burst_of_slow_clients_stays_within_the_limit_on_connections(ctl):
    server = ctl.listen("--warm", "0")
    watcher = Caller(server.address, TOKEN)
    os.kill(server.pid, signal.SIGSTOP)
    watcher.connection.connect()
    slow = [connect(server) for _ in range(600)]
    for connection in slow:
        connection.sendall(f"POST {EXEC} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n"
                           "Content-Length: 9\r\n\r\n".encode())
    os.kill(server.pid, signal.SIGCONT)
    assert eventually(lambda: watcher.metrics()["connections"] >= 512)
    assert not eventually(lambda: watcher.metrics()["connections"] > 512, 0.5)


def test_slow_and_idle_clients_crowd_nobody_out(ctl):
    server = ctl.listen()
    idle = [connect(server) for _ in range(600)]
    callers = [Caller(server.address, TOKEN) for _ in range(10)]
    for caller in callers:
        caller.connection.connect()
    assert [caller.exec("").status for caller in callers] == [400] * 10
    assert callers[0].get("/healthz").headers["Connection"] == "close"
    assert eventually(lambda: Caller(server.address, TOKEN).metrics()["connections"] <= 512)
    trickle = connect(server)
    trickle.sendall(b"GET /healthz HTTP/1.1\r\nX: ")
    started = time.monotonic()
    while not has_closed(trickle):
        assert time.monotonic() - started < 30
        trickle.send(b"x")
        time.sleep(0.2)
    assert eventually(lambda: all(has_closed(connection) for connection in idle))
