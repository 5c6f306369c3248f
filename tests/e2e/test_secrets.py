"""Tokens that commands use and cannot read, and hosts that are narrowed to some URLs."""

import base64
import copy
import gzip
import json
import os
import re
import signal
import threading
from pathlib import Path

import pytest

from driver import AGENT
from harness import git_servers, packages, web
from harness.processes import eventually

TOKEN = "ghp_" + "R3alV4lue" * 4
HOST = ("--image", "host")
SECRET = (*HOST, "--secret", "TOKEN@api.test")
BEARER = '-H "Authorization: Bearer $TOKEN"'


@pytest.fixture
def api(ctl, internet):
    """api.test and other.test, which send each request's head back. Yields the requests that they got."""
    def handle(exchange):
        exchange.content = exchange.body()
        seen.append(copy.copy(exchange))
        echo = str(exchange.headers).encode()
        if exchange.path == "/redirect":
            exchange.reply(302, headers={"Location": "https://other.test/"})
        elif exchange.path == "/bytes":
            exchange.stream(bytes([byte]) for byte in echo)
        elif exchange.path in ("/gzip", "/br"):
            exchange.reply(200, gzip.compress(echo), {"Content-Encoding": exchange.path[1:]})
        else:
            exchange.reply(200, echo + exchange.content, {"X-Echo": exchange.headers["Authorization"] or "none"})

    seen = []
    for name in ("api.test", "other.test"):
        internet.host(name, handle)
    ctl.env |= internet.env | {"TOKEN": TOKEN}
    return seen


def test_the_host_gets_the_value_and_nothing_else_does(anyone, internet):
    seen = []
    internet.host("api.test",
                  lambda exchange: (seen.append(exchange.headers), exchange.reply(200, str(exchange.headers).encode())))
    anyone.env |= internet.env | {"TOKEN": TOKEN, "IRONCTL_LOG": "debug"}
    run = anyone.start("s", *SECRET)
    out = run(f'echo $TOKEN; curl -si {BEARER} -H "X-Api-Key: $TOKEN" -H "User-Agent: $TOKEN" https://api.test/; env; '
              "cat /proc/*/environ /proc/*/cmdline /dev/.ironctl-net/* /dev/shm/.[a-z]* 2>&-; :")
    placeholder = out.split()[0]
    assert re.fullmatch("ghp_[0-9a-f]{36}", placeholder) and f"Authorization: Bearer {placeholder}" in out
    assert [seen[0][name] for name in ("Authorization", "X-Api-Key", "User-Agent")] == [f"Bearer {TOKEN}", TOKEN, placeholder]
    assert TOKEN not in out and "PRIVATE KEY" not in out
    assert TOKEN not in anyone.ok("policy", "show", *SECRET) + anyone.ok("spec", *SECRET) + anyone.ok("logs", "--json")
    assert anyone.host(["grep", "-rlsF", "-f-", "-D", "skip", anyone.home / "state"], input=TOKEN.encode()).stdout == ""
    assert anyone.host(["sh", "-c", "grep -lsF -f- /proc/[0-9]*/cmdline"], input=TOKEN.encode()).stdout == ""
    # What the same search finds without the protection.
    assert TOKEN in anyone.sh("env", "--env", "TOKEN")


def test_basic_is_rewritten_and_its_echo_too(ctl, api):
    out = ctl.sh("echo $TOKEN; curl -s -u me:$TOKEN https://api.test/; curl -s -u $TOKEN: https://api.test/", *SECRET)
    placeholder = out.split()[0]
    assert [base64.b64decode(seen.headers["Authorization"][6:]).decode() for seen in api] == [f"me:{TOKEN}", f"{TOKEN}:"]
    assert [base64.b64decode(text).decode() for text in re.findall(r"Basic (\S+)", out)] == [f"me:{placeholder}",
                                                                                             f"{placeholder}:"]


@pytest.mark.parametrize("path", ["/", "/bytes", "/gzip"])
def test_an_echo_is_replaced_however_it_arrives(ctl, api, path):
    out = ctl.sh(f"echo $TOKEN; curl -sSi --compressed {BEARER} https://api.test{path}", *SECRET)
    assert TOKEN not in out and f"Authorization: Bearer {out.split()[0]}\n" in out
    assert api[0].headers["Accept-Encoding"] == "gzip"


def test_what_cannot_be_searched_or_would_only_echo_is_refused(ctl, api):
    out = ctl.sh(f"curl -s {BEARER} https://api.test/br; curl -s -X TRACE {BEARER} https://api.test/", *SECRET)
    assert "packed with 'br'" in out and "TRACE is never sent" in out and [seen.path for seen in api] == ["/br"]


def test_it_goes_to_no_other_host(ctl, api, internet):
    script = f"""curl -s --location-trusted {BEARER} https://api.test/redirect
    curl -s {BEARER} -H 'Host: other.test' --request-target https://other.test/absolute https://api.test/
    curl -s {BEARER} -H 'Host: api.test' https://other.test/
    curl -sk {BEARER} --connect-to api.test:443:other.test:443 https://api.test/
    curl -s {BEARER} http://api.test/"""
    for flags in (["--allow-host", "other.test"], ["--secret", "OTHER@other.test"]):
        api.clear()
        result = ctl.result(script, *SECRET, *flags, env={"OTHER": "another-token"})
        got_it = [(seen.server.server_port, seen.headers["Host"], seen.path) for seen in api if TOKEN in str(seen.headers)]
        assert got_it == [(internet.ports["api.test:443"], "api.test", path) for path in ("/redirect", "/absolute")]
        assert len(api) == 6 and "because the request was plain HTTP" in str(result["notes"])
    assert "which is for other hosts" in str(result["notes"])


def test_a_server_that_cannot_be_verified_gets_nothing(ctl, api, internet):
    internet.ports["impostor.test:443"] = internet.ports["api.test:443"]
    for host, env, cause in [("api.test", {"SSL_CERT_FILE": None}, "issuer"), ("impostor.test", {}, "hostname mismatch")]:
        result = ctl.result(f"curl -sk {BEARER} https://{host}/", *HOST, "--secret", f"TOKEN@{host}", env=env)
        assert cause in result["stdout"] and "could not be verified" in result["notes"][0] and api == []


def test_other_hosts_stay_opaque_and_each_sandbox_has_its_own_authority(ctl, api):
    script = "for host in api other; do curl -sv https://$host.test/ 2>&1 | sed -n 's/.*issuer: CN=//p'; done"
    first, second = (ctl.sh(script, *SECRET, "--allow-host", "other.test").splitlines() for _ in range(2))
    assert first[0].startswith("ironctl sandbox authority") and first[0] != second[0] and first[1] == "A company"


def test_a_loopback_host_gets_it_over_plain_http_and_with_no_proxy(ctl, serve):
    host = serve(lambda exchange: exchange.reply(200, b"%d" % (exchange.headers["Authorization"] == f"Bearer {TOKEN}")))
    for name in (host, host.replace("127.0.0.1", "localhost")):
        script = f"curl -s {BEARER} {name}; curl -s --noproxy '*' {BEARER} {name}"
        assert ctl.sh(script, *HOST, "--secret", f"TOKEN@{name}", env={"TOKEN": TOKEN}) == "11"


def test_keep_alive_uploads_and_binary_bodies(ctl, api, internet):
    script = f"""head -c 3000000 /dev/urandom >data; echo $TOKEN >>data
    curl -s {BEARER} -T data https://api.test/1 -o 1 --next -H 'Transfer-Encoding: chunked' -T data https://api.test/2 -o 2 \\
      --next -X GET -d body https://api.test/3 -o 3
    for echo in 1 2; do tail -c $(wc -c <data) $echo | cmp - data || exit; done"""
    ctl.sh(script, *SECRET)
    assert [(seen.path, len(seen.content)) for seen in api] == [("/1", 3000041), ("/2", 3000041), ("/3", 4)]
    assert TOKEN.encode() not in api[0].content
    assert len(internet.asked) == 1


def test_a_streamed_answer_is_passed_on_as_it_comes(ctl, api, internet):
    def events():
        for number in range(3):
            yield b"data: %d\n\n" % number
            assert heard.acquire(timeout=60)

    heard = threading.Semaphore(0)
    internet.host("api.test", lambda exchange: exchange.stream(events()))
    process = ctl.popen("exec", *SECRET, "--", "curl", "-sN", "https://api.test/")
    for number in range(3):
        assert process.stdout.read(9) == b"data: %d\n\n" % number
        heard.release()
    assert process.wait() == 0


def test_a_cut_download_fails(ctl, api, internet):
    def cut(exchange):
        exchange.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\npart\r\n")
        exchange.close_connection = True

    internet.host("api.test", cut)
    result = ctl.result("curl -s https://api.test/", *SECRET)
    assert (result["stdout"], result["exit_code"]) == ("part", 56)


def test_a_websocket(ctl, api, internet):
    def talk(exchange):
        seen.append(exchange.headers)
        exchange.wfile.write(b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
        # The second ends as the token starts, and must not be held back.
        for text in (exchange.headers["Authorization"].encode(), b"ghp"):
            exchange.wfile.write(bytes([0x81, len(text)]) + text)
            seen.append(exchange.rfile.read(4))

    seen = []
    internet.host("api.test", talk)
    out = ctl.sh("""python3 -c '
import os, socket, ssl
token = os.environ["TOKEN"]
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT
stream = context.wrap_socket(socket.create_connection(("api.test", 443)), server_hostname="api.test").makefile("rwb")
stream.write(f"GET / HTTP/1.1\\r\\nAuthorization: {token}\\r\\nConnection: Upgrade\\r\\nUpgrade: websocket\\r\\n"
             "Sec-WebSocket-Extensions: permessage-deflate\\r\\n\\r\\n".encode()), stream.flush()
while stream.readline().strip(): pass
for expected in (token, "ghp"):
    print(stream.read(stream.read(2)[1]).decode() == expected)
    stream.write(b"pong"), stream.flush()'; sleep 0.2""", *SECRET)
    assert out == "True\nTrue\n" and eventually(lambda: seen[1:] == [b"pong"] * 2)
    assert seen[0]["Authorization"] == TOKEN and seen[0]["Sec-WebSocket-Extensions"] is None


def test_another_protocol_passes_unless_the_host_is_narrowed(ctl, api, internet):
    with web.serve_tcp(lambda client: client.sendall(b"SSH-2.0-test\n")) as port:
        internet.ports["api.test:22"] = port
        narrowed = (*SECRET, "--allow-url", "GET https://api.test/**")
        for flags, passes in [(SECRET, True), (narrowed, False), ((*narrowed, "--allow-host", "api.test:22"), True)]:
            result = ctl.result("sleep 0.5 | busybox nc api.test 22", *flags)
            assert (result["stdout"], "notes" in result) == (("SSH-2.0-test\n", False) if passes else ("", True))
        run = ctl.start("s", *narrowed)
        ctl.ok("allow", "api.test:22", "--session", "s")
        assert run("sleep 0.5 | busybox nc api.test 22") == "SSH-2.0-test\n"


def test_two_hundred_connections_at_once(ctl, api, internet):
    together = threading.Barrier(200)
    internet.host("api.test", lambda exchange: (together.wait(100), exchange.reply(200, b".")))
    assert ctl.sh("curl -sZ --parallel-max 200 --parallel-immediate --cacert $NODE_EXTRA_CA_CERTS 'https://api.test/[1-200]'",
                  *SECRET) == "." * 200


CLIENTS = {
    "curl": "curl -s $URL",
    "with no variables": "env -i curl -s $URL",
    "python": "python3 -c 'import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())' $URL",
    "node": "node -e 'fetch(process.argv[1]).then(r => r.text()).then(console.log)' $URL",
    "apt": "/usr/lib/apt/apt-helper download-file $URL /tmp/got >&2; cat /tmp/got",
    "java": """echo 'class Get { public static void main(String[] a) throws Exception {
        new java.net.URL(a[0]).openStream().transferTo(System.out); } }' >Get.java; java Get.java $URL""",
    "go": """echo 'package main; import ("io"; "net/http"; "os"); func main() { r, e := http.Get(os.Args[1])
        if e != nil { panic(e) }; io.Copy(os.Stdout, r.Body) }' >get.go; CGO_ENABLED=0 go run get.go $URL""",
}


@pytest.mark.parametrize("client", [pytest.param(name, marks=[pytest.mark.slow] * (name in ("java", "go"))) for name in CLIENTS])
def test_clients_trust_the_sandboxs_authority(ctl, api, client):
    flags = ("--memory", "2g", "--tmp-size", "1g", "--cpus", "2", "--env", "URL=https://api.test/")
    assert "Host: api.test" in ctl.sh(CLIENTS[client], *SECRET, *flags)


@pytest.fixture
def forge(one_dev, internet, tmp_path):
    """git.test has app.git, which is also a Rust crate."""
    crate = {"Cargo.toml": '[package]\nname = "app"\nversion = "1.0.0"\n', "src/lib.rs": ""}
    internet.host("git.test", lambda exchange: git_servers.http_backend(exchange, tmp_path, TOKEN))
    one_dev.env |= internet.env | {"TOKEN": TOKEN}
    return git_servers.make_repository(tmp_path / "app.git", crate)


def test_git_clones_and_pushes_with_no_set_up(one_dev, forge):
    flags = (*AGENT, "--secret", "TOKEN@git.test")
    push = "cd app; head -c 2000000 /dev/urandom >big; git add big; git commit -qm second; git push -q"
    one_dev.sh("git clone -q https://git.test/app.git", *flags)
    read_only = ["--allow-url", "GET,HEAD https://git.test/**", "--allow-url", "POST https://git.test/**/git-upload-pack"]
    result = one_dev.result("git -C app pull -q && echo pulled; " + push, *flags, *read_only)
    assert result["stdout"].startswith("pulled\n") and result["exit_code"] != 0
    assert "POST https://git.test/app.git/git-receive-pack was refused" in str(result["notes"])
    one_dev.sh("git -C app push -q", *flags)
    assert (forge / "refs/heads/main").read_text() == one_dev.shell("git -C app rev-parse HEAD")
    assert one_dev.host(["grep", "-rlF", "-f-", "."], input=TOKEN.encode()).stdout == ""
    assert one_dev.result("git -C app fetch", *AGENT, "--network", "restricted", "--allow-host", "git.test")["exit_code"] == 128


@pytest.mark.slow
def test_cargo_fetches(one_dev, forge):
    one_dev.put("Cargo.toml",
                '[package]\nname = "a"\nversion = "1.0.0"\n[dependencies]\napp = {git = "https://git.test/app.git"}\n')
    one_dev.put("src/lib.rs")
    one_dev.sh("cargo fetch", *AGENT, "--secret", "TOKEN@git.test")
    assert "git+https://git.test/app.git" in (one_dev.project / "Cargo.lock").read_text()


def test_npm_installs_from_a_registry_that_wants_the_token(one_dev, internet):
    def registry(exchange):
        known = exchange.headers["Authorization"] == f"Bearer {TOKEN}"
        packages.answer(exchange, scheme="https") if known else exchange.reply(401)

    internet.host("npm.test", registry)
    one_dev.put(".npmrc", "registry=https://npm.test/\n//npm.test/:_authToken=${NPM_TOKEN}\n")
    one_dev.put("package.json", "{}")
    script = "npm install --silent --no-audit --no-update-notifier demo && node -e 'require(\"demo\")'"
    assert one_dev.sh(script, *AGENT, "--secret", "NPM_TOKEN@npm.test", env=internet.env | {"NPM_TOKEN": TOKEN}) == "from npm\n"


def test_url_rules_narrow_a_host(ctl, api):
    allowed = ["https://api.test/a/b?x=..", "https://api.test/a/@scope%2fname"]
    refused = ["https://api.test/b", "-d x https://api.test/a/b", "http://api.test/a/b",
               "-H 'X-HTTP-Method-Override: DELETE' https://api.test/a/b",
               *(f"'https://api.test/a/{trick}/b'" for trick in ("..", "%2e%2E", "..;", "%252e%252e", "x%2f..%2f..", ""))]
    script = "".join(f"curl -so /dev/null --path-as-is -w '%{{http_code}} ' {BEARER} {how}; " for how in allowed + refused)
    result = ctl.result(script, *SECRET, "--allow-host", "api.test", "--allow-url", "get https://API.test/a/**")
    assert result["stdout"].split() == ["200"] * 2 + ["403"] * len(refused) and len(api) == 2
    assert "the request GET http://api.test/a/b was refused. To allow it: --allow-url 'GET http://api.test/a/b'" in \
        result["notes"]


def test_values_from_a_file_and_a_command(ctl, api):
    saved = ctl.write("home/token", f"\ufeff{TOKEN}\r\n")
    policy = ctl.write("home/policy.json", json.dumps({"secrets": [
        {"name": "A", "hosts": "api.test", "file": "token"},
        {"name": "B", "Hosts": ["api.test"], "command": "echo from-a-$(echo command)"},
        {"name": "C", "hosts": ["api.test"], "variable": "TOKEN"}]}))
    run = ctl.start("s", "--policy", policy, *HOST)
    ask = 'curl -s -H "Authorization: $A $B $C" https://api.test/'
    run(ask)
    saved.write_text("a-longer-token-that-replaces-the-first-one-now")
    assert "replaces" not in run(ask)
    saved.write_text("two\nlines here")
    assert "its earlier value is used" in ctl.result(ask, "--session", "s")["notes"][0]
    assert [seen.headers["Authorization"].split() for seen in api] == [
        [first, "from-a-command", TOKEN] for first in (TOKEN, *["a-longer-token-that-replaces-the-first-one-now"] * 2)]


@pytest.mark.parametrize("flags, secret, cause", [
    (["--secret", f"TOKEN={TOKEN}@api.test"], None, "cannot be given here"),
    (["--secret", f"{TOKEN}@api.test"], None, "cannot be given here"),
    (["--secret", f"TOKEN@api.test={TOKEN}"], None, "cannot be given here"),
    (["--secret", "TOKEN"], None, "needs the hosts"),
    (["--secret", "UNSET@api.test"], None, "the variable UNSET is not set"),
    (["--secret", "TOKEN@api.test", "--env", "TOKEN"], None, "Remove --env TOKEN"),
    (["--secret", "TOKEN@api.test", "--env", "COPY"], None, "Remove --env COPY"),
    (["--secret", "TOKEN@api.test", "--network", "deny"], None, "the network is deny"),
    (["--secret", '{"name": "A", "hosts": "a.test", "command": "id"}'], None, "starts with the name of a variable"),
    ([], {"file": "project/token"}, "Move the file out"),
    ([], {"command": "sh ~/project/token.sh"}, "sandboxed commands can change"),
    ([], {"command": 'sh "${HOME}"/project/token.sh'}, "sandboxed commands can change"),
    ([], {"command": "cd; sh project/token.sh"}, "sandboxed commands can change"),
    ([], {"command": ["planted"]}, "not on PATH"),
    ([], {"command": "echo $TOKEN; echo $TOKEN >&2; exit 3"}, "ended with code 3"),
    ([], {"command": "echo $TOKEN; echo X-Evil: 1"}, "several lines")])
def test_a_secret_that_cannot_be_kept_runs_nothing(one_dev, flags, secret, cause):
    one_dev.put("bin/planted", "#!/bin/sh\necho planted-value", 0o755)
    policy = one_dev.write("home/policy.json",
                           json.dumps({"secrets": [{"name": "A", "hosts": "a.test"} | secret] if secret else []}))
    env = {"TOKEN": TOKEN, "COPY": f"Bearer {TOKEN}", "PATH": f"{one_dev.project}/bin:/usr/bin:/bin"}
    message = one_dev.refusal("exec", "--workspace", ".", "--policy", policy, *flags, "-c", "echo ran", env=env)
    assert cause in message and TOKEN not in message


def test_callers_with_other_tokens_share_no_sandbox(ctl, api):
    ask = f"curl -s {BEARER} https://api.test/ >/dev/null; echo $TOKEN"
    placeholders = [ctl.sh(ask, *SECRET, "--shared", env={"TOKEN": token}) for token in (TOKEN, "another-token", TOKEN)]
    assert placeholders[0] == placeholders[2] != placeholders[1]
    assert [seen.headers["Authorization"][7:] for seen in api] == [TOKEN, "another-token", TOKEN]


def test_the_helper_ends_with_its_owner_and_nothing_passes_without_it(ctl, api):
    def helper_of(owner):
        children = [child for task in Path(f"/proc/{owner.pid}/task").iterdir()
                    for child in (task / "children").read_text().split()]
        return next(int(child) for child in children if Path(f"/proc/{child}/comm").read_text() == "ironctl-tls\n")

    owner = ctl.begin(f"echo ready; read go; curl -sk {BEARER} https://api.test/", *SECRET)
    os.kill(helper_of(owner), signal.SIGKILL)
    assert b"ironctl-tls, which holds the secrets, has ended" in owner.communicate(b"\n")[1] and owner.returncode != 0 and \
        api == []
    owner = ctl.begin("echo ready; cat", *SECRET)
    helper = Path(f"/proc/{helper_of(owner)}/cmdline")
    owner.kill()
    assert eventually(lambda: not helper.exists() or not helper.read_bytes())
