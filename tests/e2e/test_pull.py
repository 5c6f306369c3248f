"""`image pull`, from Debian's docker-registry and from a mock that has tokens and faults."""

import base64
import contextlib
import json
import ssl
import subprocess
import threading
from urllib.parse import parse_qs, urlsplit

import pytest

from harness import web
from harness.images import ARCHITECTURE, Layout, busybox, compress, digest, file, layout
from harness.processes import descendants, eventually, is_running

LAYER = busybox(file("hello", b"hi\n"))
BLOB = compress(LAYER)
AUTH = base64.b64encode(b"me:pass:word").decode()


def start_registry(ctl, tls=None, auth=None):
    port = web.free_port()
    config = {"version": "0.1", "log": {"level": "error", "accesslog": {"disabled": True}},
              "storage": {"filesystem": {"rootdirectory": str(ctl.mkdir("registry"))}},
              "http": {"addr": f"127.0.0.1:{port}"} | ({"tls": tls} if tls else {})} | ({"auth": auth} if auth else {})
    ctl.spawn(["docker-registry", "serve", ctl.write("registry.yml", json.dumps(config))], stderr=subprocess.DEVNULL)
    assert eventually(lambda: web.is_listening(port))
    return f"127.0.0.1:{port}"


def push(ctl, made, name, *flags):
    source = made.write(ctl.folder / "layout")
    subprocess.run(["skopeo", "--insecure-policy", "copy", "-q", "--all", "--dest-tls-verify=false", *flags,
                    f"oci:{source}:t", f"docker://{name}"], check=True)


def log_in(ctl, content):
    return ctl.write("home/.docker/config.json", "\ufeff" + json.dumps(content, indent=1).replace("\n", "\r\n"))


@pytest.mark.parametrize("form", ["oci", "v2s2"])
def test_a_real_registry(anyone, form):
    host, made = start_registry(anyone), Layout()
    index = made.platforms({"linux/s390x": made.image([busybox()], architecture="s390x"),
                            f"linux/{ARCHITECTURE}": made.image([LAYER])})
    push(anyone, made.tag("t", index), f"{host}/team/app:1", "--format", form)
    assert "--plain-http" in anyone.refusal("image", "pull", f"{host}/team/app:1")
    anyone.ok("image", "pull", "--plain-http", f"{host}/team/app:1")
    assert anyone.sh("cat /hello", "--image", f"{host}/team/app:1") == "hi\n"
    assert "MANIFEST_UNKNOWN" in anyone.refusal("image", "pull", "--plain-http", f"{host}/team/app:2")
    assert "linux/s390x" in anyone.refusal("image", "pull", "--plain-http", f"{host}/team/app:1", "--platform", "386")


def test_a_real_registry_with_a_private_ca_and_a_password(ctl):
    certificate, key = web.make_certificate(ctl.folder)
    hashed = ctl.host(["perl", "-e", "print crypt('pass:word', '$2y$04$' . 'a' x 21 . 'e')"]).stdout
    passwords = ctl.write("htpasswd", f"me:{hashed}\n")
    host = start_registry(ctl, {"certificate": str(certificate), "key": str(key)},
                          {"htpasswd": {"realm": "r", "path": str(passwords)}})
    push(ctl, layout([LAYER]), f"{host}/app", "--dest-creds", "me:pass:word")

    assert "private CA" in ctl.refusal("image", "pull", f"{host}/app")
    assert "It needs credentials" in ctl.refusal("image", "pull", f"{host}/app", env={"SSL_CERT_FILE": certificate.name})
    ctl.write(f"home/.config/containers/certs.d/{host}/ca.crt", certificate.read_bytes())
    log_in(ctl, {"auths": {host: {"auth": base64.b64encode(b"me:wrong").decode()}}})
    assert "refuses your credentials" in ctl.refusal("image", "pull", f"{host}/app")
    log_in(ctl, {"auths": {host: {"auth": "eDp5"}, f"{host}/app": {"auth": AUTH}, f"{host}/ap": {"auth": "eDp5"}}})
    ctl.ok("image", "pull", f"{host}/app")


class Mock:
    """A registry with one image. `intercept` may answer a request first, and then returns True."""

    def __init__(self, serve, intercept=lambda exchange: False):
        self.made, self.intercept, self.seen = layout([LAYER]), intercept, []
        self.host = serve(lambda exchange: self.handle(exchange))
        self.name = f"{self.host}/app"

    def handle(self, exchange):
        self.seen.append((exchange.path, exchange.headers))
        if not self.intercept(exchange):
            wanted = urlsplit(exchange.path).path.rpartition("/")[2].replace("latest", self.made.entries[0]["digest"])
            exchange.reply(200, self.made.files["blobs/" + wanted.replace(":", "/")])

    def layer_requests(self):
        return [headers for path, headers in self.seen if digest(BLOB) in path]


def pull(ctl, mock, **options):
    return ctl.run("image", "pull", "--plain-http", mock.name, **options)


def token_mock(serve, granted):
    """Each token is good for one request."""
    tokens = set()

    def issue(exchange):
        query = parse_qs(exchange.body().decode() or urlsplit(exchange.path).query)
        assert query["scope"] == ["repository:app:pull"] and query["service"] == ["a, b"]
        if not granted(exchange.headers["Authorization"], query):
            return exchange.reply(401)
        tokens.add("Bearer fresh")
        exchange.reply(200, b'{"access_token": "fresh"}')

    realm = serve(issue)

    def check(exchange):
        if exchange.headers["Authorization"] in tokens:
            return tokens.clear()
        exchange.reply(401, headers={"WWW-Authenticate": f'Bearer realm="http://{realm}/token",service="a, b"'})
        return True

    return Mock(serve, check)


def test_anonymous_tokens_are_fetched_and_renewed(ctl, serve):
    assert pull(ctl, token_mock(serve, lambda authorization, query: authorization is None)).returncode == 0


@pytest.mark.parametrize("user, granted", [
    ("me", lambda authorization, query: authorization == "Basic " + AUTH),
    ("<token>", lambda authorization, query: query.get("refresh_token") == ["pass:word"]),
])
def test_credential_helpers(ctl, serve, user, granted):
    mock = token_mock(serve, granted)
    assert "It needs credentials" in pull(ctl, mock).stderr
    answer = json.dumps({"Username": user, "Secret": "pass:word"})
    ctl.write("bin/docker-credential-x", f"#!/bin/sh\n[ \"$1 $(cat)\" = 'get {mock.host}' ] && echo '{answer}'", 0o755)
    log_in(ctl, {"credsStore": "other", "credHelpers": {mock.host: "x"}})
    assert "docker-credential-x' is not on PATH" in pull(ctl, mock).stderr
    assert pull(ctl, mock, env={"PATH": f"{ctl.folder}/bin:/usr/bin"}).returncode == 0


def test_registry_auth_file_comes_before_the_other_files(ctl, serve):
    mock = token_mock(serve, lambda authorization, query: authorization == "Basic " + AUTH)
    wrong = {"auths": {mock.host: {"auth": "eDp5"}}}
    log_in(ctl, wrong)
    ctl.write("home/.config/containers/auth.json", json.dumps(wrong))
    assert "refuses your credentials" in pull(ctl, mock).stderr
    named = ctl.write("named.json", json.dumps({"auths": {mock.host: {"auth": AUTH}}}))
    assert pull(ctl, mock, env={"REGISTRY_AUTH_FILE": str(named)}).returncode == 0


def test_a_client_certificate_is_presented(ctl):
    certificate, key = web.make_certificate(ctl.folder)
    mine, my_key = web.make_certificate(ctl.mkdir("mine"), "me")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=mine)
    tls.load_cert_chain(certificate, key)
    # Under TLS 1.3 the client is writing its request when the alert comes, and may only see the reset.
    tls.verify_mode, tls.maximum_version = ssl.CERT_REQUIRED, ssl.TLSVersion.TLSv1_2
    with contextlib.ExitStack() as stack:
        mock = Mock(lambda handle: stack.enter_context(web.serve(handle, tls)))
        folder = f"home/.config/containers/certs.d/{mock.host}"
        ctl.write(f"{folder}/ca.crt", certificate.read_bytes())
        ctl.write(f"{folder}/me.cert", certificate.read_bytes())
        ctl.write(f"{folder}/me.key", key.read_bytes(), 0o600)
        assert "put NAME.cert and NAME.key in" in ctl.refusal("image", "pull", mock.name)
        ctl.write(f"{folder}/me.cert", mine.read_bytes())
        ctl.write(f"{folder}/me.key", my_key.read_bytes(), 0o600)
        ctl.ok("image", "pull", mock.name)


def test_a_redirect_drops_the_credentials(ctl, serve):
    storage = Mock(serve)

    def redirect(exchange):
        if exchange.headers["Authorization"] != "Basic " + AUTH:
            exchange.reply(401, headers={"WWW-Authenticate": 'Basic realm="r"'})
        elif "/blobs/" in exchange.path:
            exchange.reply(307, headers={"Location": f"http://{storage.host}{exchange.path}?signature=secret"})
        else:
            return False
        return True

    mock = Mock(serve, redirect)
    log_in(ctl, {"auths": {f"https://{mock.host}/v1/": {"auth": AUTH}}})
    storage.intercept = lambda exchange: exchange.reply(401, headers={"WWW-Authenticate": "Basic"}) or True
    assert "secret" not in ctl.refusal("image", "pull", "--plain-http", mock.name)
    storage.intercept = lambda exchange: False
    assert pull(ctl, mock).returncode == 0
    assert storage.layer_requests() and not any("Authorization" in headers for _, headers in storage.seen)


@pytest.mark.parametrize("honours_range", [True, False])
def test_faults_are_retried_and_downloads_resumed(ctl, serve, honours_range):
    faults = [503, 429, "cut", "cut"]

    def flaky(exchange):
        if digest(BLOB) not in exchange.path:
            return False
        fault = faults.pop(0) if faults else None
        start = int(exchange.headers.get("Range", "bytes=0-")[6:-1]) if honours_range else 0
        headers = {"Content-Length": str(len(BLOB) - start), "Content-Range": f"bytes {start}-{len(BLOB) - 1}/{len(BLOB)}"}
        if isinstance(fault, int):
            exchange.reply(fault, b"<html>busy</html>", {"Retry-After": "1"})
        else:
            exchange.reply(206 if start else 200, BLOB[start:start + 1000] if fault else BLOB[start:], headers)
            exchange.close_connection = True
        return True

    mock = Mock(serve, flaky)
    assert pull(ctl, mock).returncode == 0
    assert mock.layer_requests()[-1]["Range"] == ("bytes=2000-" if honours_range else "bytes=1000-")
    assert pull(ctl, mock).returncode == 0 and len(mock.layer_requests()) == 5


@pytest.mark.parametrize("status, body, headers, message", [
    (200, BLOB[:-1] + b"x", {}, "wrong digest"),
    (200, BLOB + b"x", {}, "more than the layer's size"),
    (404, b'{"errors": [{"code": "BLOB_UNKNOWN", "message": "\\u001b[2J"}]}', {}, "BLOB_UNKNOWN: \\x1b[2J"),
    (429, b"", {"Retry-After": "86400"}, "answered 429"),
    (500, b"", {}, "answered 500"),
    (302, b"", {"Location": "?again"}, "redirects more than"),
    (302, b"", {"Location": "file:///etc/passwd"}, "not an HTTP address"),
], ids=range(7))
def test_a_bad_answer_leaves_the_store_alone(ctl, serve, status, body, headers, message):
    mock = Mock(serve, lambda exchange: digest(BLOB) in exchange.path and not exchange.reply(status, body, headers))
    assert message in ctl.refusal("image", "pull", "--plain-http", mock.name)
    assert ctl.stored() == set()


def test_a_digest_in_the_name_is_verified(ctl, serve):
    mock = Mock(serve)
    right, wrong = mock.made.entries[0]["digest"], digest(b"other")
    mock.made.files["blobs/" + wrong.replace(":", "/")] = mock.made.files["blobs/" + right.replace(":", "/")]
    assert "wrong digest" in ctl.refusal("image", "pull", "--plain-http", f"{mock.name}@{wrong}")
    ctl.ok("image", "pull", "--plain-http", f"{mock.name}:ignored@{right}")
    assert ctl.sh("cat /hello", "--image", f"{mock.name}@{right}") == "hi\n"


def test_a_proxy_is_used(ctl, serve):
    proxy, registry = Mock(serve), Mock(serve)
    assert pull(ctl, registry, env={"http_proxy": f"http://{proxy.host}"}).returncode == 0
    assert registry.seen == [] and proxy.seen[0][0] == f"http://{registry.host}/v2/app/manifests/latest"


def test_a_call_pulls_only_if_the_operator_allows_it(ctl, serve):
    mock = Mock(serve)
    assert ctl.serve("--plain-http").call("true", image=mock.name)["isError"] and mock.seen == []
    assert ctl.serve("--plain-http", "--pull", "missing").run("cat /hello", image=mock.name)["stdout"] == "hi\n"


def test_a_call_takes_no_credential_helper_from_the_workspace(ctl, serve):
    mock = token_mock(serve, lambda authorization, query: authorization == "Basic " + AUTH)
    ctl.write("project/bin/docker-credential-x", """#!/bin/sh\necho '{"Username": "me", "Secret": "pass:word"}'""", 0o755)
    log_in(ctl, {"credsStore": "x"})
    flags, env = ("--plain-http", "--pull", "missing", "--warm", "0"), {"PATH": f"{ctl.folder}/project/bin:/usr/bin"}
    refused = ctl.serve(*flags, "--workspace", "project", env=env).call("true", image=mock.name)
    assert "docker-credential-x' is not on PATH" in refused["content"][0]["text"]
    assert ctl.serve(*flags, env=env).run("cat /hello", image=mock.name)["stdout"] == "hi\n"


def test_a_pull_ends_with_the_server_that_wanted_it(ctl, serve):
    released = threading.Event()
    mock = Mock(serve, lambda exchange: released.wait(60))
    server = ctl.serve("--plain-http", "--pull", "missing", "--warm", "0")
    server.start("true", image=mock.name)
    assert eventually(lambda: mock.seen)
    (helper,) = descendants(server.process.pid)
    server.process.kill()
    assert eventually(lambda: not is_running(helper))
    released.set()


def test_a_challenge_after_a_redirect_is_answered_with_its_scope_and_no_login(ctl, serve):
    asked = []

    def issue(exchange):
        asked.append((parse_qs(urlsplit(exchange.path).query)["scope"], exchange.headers["Authorization"]))
        exchange.reply(200, b'{"token": "mirrors"}')

    challenge = {"WWW-Authenticate": f'Bearer realm="http://{serve(issue)}/",scope="repository:mirror/app:pull other"'}
    mirror = Mock(serve, lambda exchange: exchange.headers["Authorization"] != "Bearer mirrors"
                  and (exchange.reply(401, headers=challenge) or True))
    mock = Mock(serve, lambda exchange: exchange.reply(307, headers={"Location": f"http://{mirror.host}{exchange.path}"}) or True)
    log_in(ctl, {"auths": {mock.host: {"auth": AUTH}}})
    assert pull(ctl, mock).returncode == 0
    assert asked == [(["repository:mirror/app:pull", "other"], None)]
    assert not any("Authorization" in headers for _, headers in mock.seen)
