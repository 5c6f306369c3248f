"""The HTTP server for a team: sessions, clients, the budget, and replicas that forward."""

import json
import select
import socket
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from described import DESCRIPTION, DescribedCaller
from driver import COPY, ROOT, TOKEN, node
from harness import web
from harness.http import EXEC, Caller, Session, exec_params, modern
from harness.processes import eventually, status_kib
from scanning import tool

COLD = ("--warm", "0")
NAMES = {"ann": {"token": "ann's"}, "bob": {"token": "bob's"}}


def text_of(result):
    return result["content"][0]["text"]


def is_busy(ctl):
    """Whether a command has begun, and is not yet in the audit log."""
    return any(ctl.home.glob("state/run/*/audit-*"))


def write_clients(ctl, clients):
    ctl.write("draft", json.dumps({"version": 1, "clients": clients})).rename(ctl.folder / "clients.json")
    return "--clients", ctl.folder / "clients.json"


def begin(server, token, path=EXEC):
    """A command that runs until the response is closed."""
    caller = Caller(server.address, token)
    caller.send("POST", path, {"command": "echo up; sleep 1000", "timeout_seconds": 600, "stream": True},
                {"Connection": "close"})
    response = caller.connection.getresponse()
    assert json.loads(response.readline()) == {"stdout": "up\n"}
    return response


def test_a_session_and_its_streamed_output(one_dev):
    caller = DescribedCaller(one_dev.listen(*COLD, *COPY).address, TOKEN)
    session = caller.start()
    session.sh("echo kept >file; mkdir sub")
    assert session.exec("cat ../file -", cwd="sub", stdin="in").json()["stdout"] == "kept\nin"
    assert "+kept" in caller.get(f"/v1/sessions/{session.handle}/changes").json()["patch"]
    script = r"printf '\303'; sleep 0.1; printf '\251'; echo err >&2; seq 100000; exit 3"
    for answer in (session.exec(script, stream=True), caller.exec(script, stream=True)):
        *lines, last = answer.messages()
        assert "".join(line.get("stdout", "") for line in lines) == "é" + "".join(f"{n}\n" for n in range(1, 100001))
        assert "".join(line.get("stderr", "") for line in lines) == "err\n" and last["result"]["exit_code"] == 3
    assert "absent" in caller.exec("true", image="absent", stream=True).json()["result"]["launch_error"]
    assert caller.request("POST", "/v1/sessions", {"image": "absent"}).status == 422
    assert session.exec("true", stream="yes").status == session.exec("true", image="builtin").status == 400
    assert "ironctl diff" in session.stop().json()["note"]
    for answer in (session.exec("true"), session.stop(), session.get("file", "a"), session.put("file", "a", b"")):
        assert (answer.status, answer.json()["session_gone"]) == (404, True)


def test_the_server_has_just_the_described_routes(ctl):
    address = ctl.listen(*COLD).address
    assert DescribedCaller(address, TOKEN).get("/v1/openapi.json").json() == DESCRIPTION
    for path, item in DESCRIPTION["paths"].items():
        methods = {name.upper() for name in item} - {"PARAMETERS"}
        assert set(Caller(address, TOKEN).request("PATCH", path).headers["Allow"].split(", ")) - {"HEAD"} == methods
        for method in methods:
            is_open = item[method.lower()].get("security") == []
            assert DescribedCaller(address).request(method, path).status == (200 if is_open else 401)


def test_the_examples(me):
    env = {"IRONCLAW_CONTROLPLANE_URL": "http://" + me.listen(*COLD).address, "IRONCLAW_API_TOKEN": TOKEN}
    for argv in (["python3", ROOT / "examples/session.py"], [node(22), ROOT / "examples/session.mts"]):
        done = me.host(argv, env=env)
        assert done.stdout == "step 1\nstep 2\nstep 3\nexit code 0\ndone\n", done.stderr
    assert not me.sandboxes()


def test_clients_are_kept_apart(ctl):
    policy = ctl.write("policy.json", json.dumps({"profiles": {"small": {"memory": "100m"}}}))
    clients = write_clients(ctl, NAMES | {"bob": {"token": "bob's", "profile": "small"}})
    address = ctl.listen(*COLD, "--policy", policy, *clients).address
    ann, bob, single = (DescribedCaller(address, token) for token in ("ann's", "bob's", TOKEN))
    assert ["memory=100m" in caller.exec("true").json()["containment"] for caller in (ann, bob, single)] == [False, True, False]
    session = ann.start()
    session.put("file", "mine", b"private")
    for other in (bob, single):
        stolen = Session(other, session.handle)
        answers = [stolen.exec("cat mine"), stolen.get("file", "mine"), stolen.get("tree", "."), stolen.get("list", "."),
                   stolen.put("file", "mine", b""), stolen.stop(), other.get(f"/v1/sessions/{session.handle}/changes")]
        assert {answer.status for answer in answers} == {404}
        assert "unknown session" in text_of(other.tool("sandbox_read_file", session=session.handle, path="mine"))
    assert session.sh("cat mine") == "private"
    assert [entry.get("client") for entry in ctl.json("logs")] == ["ann", "bob", None, "ann", "ann"]
    ann.open_legacy()
    assert bob.request("DELETE", "/mcp", None, {"Mcp-Session-Id": ann.headers["Mcp-Session-Id"]}).status == 404
    assert not ann.tool("sandbox_exec", command="true")["isError"]


def test_tokens_change_with_no_restart(ctl):
    server = ctl.listen(*COLD, *write_clients(ctl, NAMES), token=None)

    def status(token):
        return DescribedCaller(server.address, token).get("/metrics").status

    session = Caller(server.address, "ann's").start()
    Caller(server.address, "bob's").start()
    ctl.write("clients.json", '{"clients": {\n"ann": {"token": "ann\'s", "max_call": 1}}}')
    assert (status("ann's"), status("bob's")) == (503, 503)
    complaint = server.stderr.readline().decode()
    assert "line 2" in complaint and "'max_calls'?" in complaint and len(ctl.ps()) == 2
    write_clients(ctl, {"ann": {"tokens": ["new", "newer"]}})
    assert eventually(lambda: len(ctl.ps()) == 1)
    assert [status(token) for token in ("ann's", "bob's", "new", "newer")] == [401, 401, 200, 200]
    assert Session(Caller(server.address, "new"), session.handle).sh("echo alive") == "alive\n"


def test_no_sandbox_reads_the_clients_file(one_dev):
    path = one_dev.put("clients.json", json.dumps({"clients": NAMES}))
    for flags, is_read in [(["--clients", path], False), ([], True)]:
        answer = Caller(one_dev.listen(*COLD, "--workspace", ".", *flags).address, TOKEN).exec("cat clients.json")
        assert ("bob's" in answer.json()["stdout"]) == is_read


@pytest.mark.parametrize("clients, flags, words", [
    ({"a": {"token": "x", "profile": "absent"}}, [], "there is no profile"),
    ({"a": {"token": "x"}}, ["--shared"], "open to other clients"),
    ({}, ["--budget-memory", "100m"], "needs 512.0 MiB of memory"),
    ({}, ["--budget-cpus", "many"], "--budget-cpus"),
    ({}, ["--peer", "http://127.0.0.1:1", "--replica", "pod-1"], "--replica must say"),
    ({}, ["--peer", "127.0.0.1:1", "--replica", "0"], "https://HOST:PORT"),
])
def test_a_service_that_cannot_work_does_not_start(ctl, clients, flags, words):
    assert words in ctl.refusal("mcp", "serve", "--http", ":0", *COLD, *write_clients(ctl, clients), *flags)


def test_wrong_tokens_are_slowed_and_keep_no_known_client_out(ctl):
    address = ctl.listen(*COLD, *write_clients(ctl, NAMES | {"long": {"token": "x" * 32}})).address
    assert Caller(address, "ann's").get("/metrics").status == 200
    statuses = [Caller(address, f"guess-{number}").get("/metrics").status for number in range(200)]
    assert statuses[:20] == [401] * 20 and 429 in statuses
    assert Caller(address, "ann's").metrics()["refused_tokens_total"] == 200
    assert Caller(address, "x" * 32).get("/metrics").status == 200
    assert eventually(lambda: Caller(address, "bob's").get("/metrics").status == 200)


def test_one_budget_for_all_sandboxes(ctl):
    server = ctl.listen(*COLD, "--memory", "128m", "--budget-memory", "300m", "--budget-cpus", "1")
    caller = DescribedCaller(server.address, TOKEN)
    first, second = caller.start(), caller.start()
    for answer in (caller.exec("true"), caller.call("true"), caller.request("POST", "/v1/sessions")):
        assert (answer.status, answer.headers["Retry-After"]) == (429, "1") and "300.0 MiB of memory" in answer.text
    running = begin(server, TOKEN, f"/v1/sessions/{first.handle}/exec")
    assert "1 CPU" in second.exec("true").text
    metrics = caller.metrics()
    assert [metrics[name] for name in ("sessions", "admitted_memory_bytes", "admitted_cpus", "budget_used_ratio",
                                       'calls_total{outcome="busy"}')] == [2, 2**28, 1, 1, 3]
    running.close()
    assert eventually(lambda: second.exec("true").status == 200)
    first.stop()
    assert [caller.exec("true", image=image).status for image in ("absent", "builtin", "builtin")] == [200] * 3
    ctl.ok("stop", *ctl.ps())
    assert eventually(lambda: caller.metrics()["admitted_memory_bytes"] == 0)


def test_a_quota_binds_one_client(ctl):
    server = ctl.listen(*COLD, *write_clients(ctl, {"ann": {"token": "ann's", "max_calls": 1, "max_sessions": 1},
                                                    "monitor": {"token": "monitor's", "max_calls": 0}}))
    ann, other = DescribedCaller(server.address, "ann's"), Caller(server.address, TOKEN)
    ann.start()
    running = begin(server, "ann's")
    for answer in (ann.exec("true"), ann.request("POST", "/v1/sessions")):
        assert answer.status == 429 and "your quota" in answer.text
    assert other.start().sh("echo free") == "free\n" and Caller(server.address, "monitor's").exec("true").status == 400
    running.close()


def test_a_client_that_half_closes_is_told_so(ctl):
    server = ctl.listen(*COLD)
    for path, body, headers in [(EXEC, {"command": "sleep 9"}, {}), ("/mcp", *modern("tools/call", exec_params("sleep 9")))]:
        for waits_for_start in (False, True):
            caller = Caller(server.address, TOKEN)
            caller.send("POST", path, body, headers | {"Accept": "application/json"})
            assert not waits_for_start or eventually(lambda: is_busy(ctl))
            caller.connection.sock.shutdown(socket.SHUT_WR)
            text = caller.receive().text
            assert "closed its side" in text and "ending" not in text
            assert eventually(lambda: not ctl.sandboxes())


def test_large_bodies_in_parallel_stay_within_the_stated_memory(ctl):
    server = ctl.listen(*COLD)
    body = json.dumps({"command": "wc -c", "stdin": "x" * 2**23}).encode()

    def post(_):
        return Caller(server.address, TOKEN).request("POST", EXEC, body).status

    with ThreadPoolExecutor(45) as threads:
        assert set(threads.map(post, range(45))) == {200, 429}
    assert status_kib(server.pid, "VmHWM") < 256 * 1024


class Replicas(list):
    """Servers that know of each other, each with its own state."""

    def __init__(self, make_ironctl, *flags, count=3):
        self.users = [make_ironctl("user") for _ in range(count)]
        self.ports = [web.free_port() for _ in range(count)]
        scheme = "https" if "--tls-cert" in flags else "http"
        self.flags = [*COLD, *flags, *(f"--peer={scheme}://127.0.0.1:{port}" for port in self.ports)]
        super().__init__(map(self.start, range(count)))

    def start(self, number):
        return self.users[number].listen(*self.flags, "--replica", f"pod-{number}", address=f":{self.ports[number]}")

    def commands(self):
        return [[entry["command"] for entry in user.json("logs")] for user in self.users]


@pytest.mark.parametrize("revision", ["2025-03-26", "2025-11-25", None])
def test_any_replica_serves_any_mcp_call(make_ironctl, revision):
    replicas = Replicas(make_ironctl)
    callers = [Caller(server.address, TOKEN) for server in replicas]
    handle = callers[2].start().handle
    if revision:
        callers[1].open_legacy(revision)
        callers[0].headers = callers[2].headers = callers[1].headers
    for number, caller in enumerate(callers):
        result = caller.tool("sandbox_exec", command=f"echo {number} >>log", session=handle)
        assert not result["isError"] and ("structuredContent" in result) == (revision != "2025-03-26")
    assert [len(commands) for commands in replicas.commands()] == [0, 0, 3]
    assert text_of(callers[0].tool("sandbox_read_file", session=handle, path="log")) == "0\n1\n2\n"

    message, headers = modern("tools/call", exec_params("sleep 1000", session=handle, timeout_seconds=600))
    slow = Caller(replicas[0].address, TOKEN)
    if revision:
        del message["params"]["_meta"]
    slow.send("POST", "/mcp", message, callers[1].headers if revision else headers)
    assert eventually(lambda: is_busy(replicas.users[2]))
    if revision:
        callers[2].request("POST", "/mcp", {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}})
    else:
        slow.connection.close()
    assert eventually(lambda: "sleep 1000" in replicas.commands()[2])
    assert not callers[0].tool("sandbox_stop", session=handle)["isError"] and not replicas.users[2].sandboxes()


def test_plain_routes_are_forwarded_over_tls_as_their_client(make_ironctl, ctl):
    certificate, key = web.make_certificate(ctl.folder, "service.test")
    ctl.folder.chmod(0o755)
    replicas = Replicas(make_ironctl, "--tls-cert", certificate, "--tls-key", key, "--server-name", "service.test",
                        *write_clients(ctl, NAMES), count=2)
    trust = ssl.create_default_context(cafile=certificate)
    handle = Caller(replicas[1].address, "ann's", trust).start().handle
    session = Session(DescribedCaller(replicas[0].address, "ann's", trust), handle)
    content = bytes(range(256)) * 20_000
    assert session.put("file", "a&b é", content).status == 200 and session.get("file", "a&b é").body == content
    session.caller.connection.request("PUT", session.target("tree", "copy"), iter([session.get("tree", ".").body]),
                                      session.caller.headers)
    assert session.caller.receive().status == 200 and session.get("file", "absent").status == 404
    assert session.exec("cmp a* copy/a* && echo same", stream=True).messages()[0] == {"stdout": "same\n"}
    assert Session(Caller(replicas[0].address, "bob's", trust), handle).put("file", "x", content).status == 404
    assert {entry["client"] for entry in replicas.users[1].json("logs")} == {"ann"} and session.stop().status == 200


def test_a_made_up_handle_leads_nowhere(make_ironctl):
    replicas = Replicas(make_ironctl, count=2)
    caller = DescribedCaller(replicas[0].address, TOKEN)
    secret = Caller(replicas[1].address, TOKEN).start().handle.split("-")[2]
    for handle in (f"s-0-{secret}", f"s-2-{secret}", f"s-{secret}", f"s-127.0.0.1:{replicas.ports[1]}-{secret}"):
        assert Session(caller, handle).exec("true").status == 404
    assert caller.metrics()["forwarded_total"] == 0
    assert Session(caller, "s-1-" + "0" * 32).exec("true").status == 404 and replicas.commands() == [[], []]
    # Replica 1 takes itself for replica 0, and would send the call back.
    replicas[1].terminate(), replicas[1].wait()
    replicas.users[1].listen(*replicas.flags, "--replica", "0", address=f":{replicas.ports[1]}")
    assert Session(caller, f"s-1-{secret}").exec("true").status == 503


def test_a_lost_replica(make_ironctl):
    replicas = Replicas(make_ironctl, count=2)
    editor = Caller(replicas[1].address, TOKEN)
    session = Session(DescribedCaller(replicas[0].address, TOKEN), editor.start().handle)
    editor.open_legacy("2025-03-26")
    with ThreadPoolExecutor() as threads:
        running = threads.submit(session.exec, "sleep 1000")
        assert eventually(lambda: is_busy(replicas.users[1]))
        streaming = begin(replicas[0], TOKEN, f"/v1/sessions/{session.handle}/exec")
        replicas[1].kill()
        assert "may have run" in json.loads(streaming.read().splitlines()[-1])["error"]
        assert running.result().status == 502 and "may have run" in running.result().text
    answer = session.exec("true")
    assert answer.status == 503 and "did not run" in answer.text and "replica 1" in answer.text
    assert "did not run" in text_of(session.caller.tool("sandbox_exec", command="true", session=session.handle))

    for server in (replicas[0], replicas.start(1)):
        moved = Caller(server.address, TOKEN)
        moved.headers = editor.headers
        result = moved.tool("sandbox_exec", command="echo carried on")
        assert "carried on" in text_of(result) and "structuredContent" not in result
    assert session.exec("true").status == 404


def test_a_draining_replica_serves_its_sessions_and_starts_no_more(make_ironctl):
    replicas = Replicas(make_ironctl, "--drain-sessions", "600", "--drain-delay", "0", count=2)
    ending = DescribedCaller(replicas[1].address, TOKEN)
    session = Session(Caller(replicas[0].address, TOKEN), ending.start().handle)
    replicas[1].terminate()
    assert b"draining" in replicas[1].stderr.readline()
    assert session.sh("sleep 1.5; echo last") == "last\n" and ending.request("POST", "/v1/sessions").status == 429
    assert session.stop().status == 200 and replicas[1].wait(60) == 0


def test_an_editor_is_served_by_every_replica_until_it_ends_its_session(make_ironctl):
    replicas = Replicas(make_ironctl)
    callers = [Caller(server.address, TOKEN) for server in replicas]
    callers[0].open_legacy()
    callers[1].headers = callers[2].headers = callers[0].headers
    for number, caller in enumerate(callers):
        caller.tool("sandbox_exec", command=f"echo {number}")
    assert replicas.commands() == [["echo 0"], ["echo 1"], ["echo 2"]]
    assert callers[1].request("DELETE", "/mcp").status == 200
    assert [caller.request("POST", "/mcp", {"jsonrpc": "2.0", "id": 1, "method": "ping"}).status
            for caller in callers] == [404] * 3


def test_a_command_is_not_sent_again_when_a_used_connection_dies(ctl):
    """libcurl would do that by itself."""
    requests, lock = [], threading.Lock()

    def peer(client):
        while data := client.recv(65536):
            while not data.endswith(b"}") and select.select([client], [], [], 5)[0] and (more := client.recv(65536)):
                data += more
            with lock:
                requests.append(data.partition(b"\r\n\r\n")[2])
            if b"second" in data:
                return
            client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}")

    with web.serve_tcp(peer) as port:
        server = ctl.listen(*COLD, "--replica", "0", "--peer", "http://127.0.0.1:1", "--peer", f"http://127.0.0.1:{port}")
        session = Session(Caller(server.address, TOKEN), "s-1-0")
        assert [session.exec(command).status for command in ("first", "second")] == [200, 502]
        server.kill()
    assert [json.loads(body)["command"] for body in requests if body] == ["first", "second"]


def render(*settings):
    done = subprocess.run([tool("helm"), "template", "ironctl", ROOT / "packaging/helm/ironctl",
                           *(f"--set={setting}" for setting in settings)], capture_output=True, text=True)
    return {part["kind"]: part for part in yaml.safe_load_all(done.stdout) if part}, done.stderr


def test_the_chart_gives_the_server_flags_that_it_takes(ctl):
    assert "Set clientsSecret or tokenSecret" in render()[1]
    parts, _ = render("clientsSecret=c", "tls.secret=t", "tls.hasCa=true", "autoscaling.enabled=true", "policy.memory=100m")
    assert set(parts) == {"StatefulSet", "Service", "ConfigMap", "NetworkPolicy", "PodDisruptionBudget",
                          "HorizontalPodAutoscaler"}
    container, = parts["StatefulSet"]["spec"]["template"]["spec"]["containers"]
    assert container["image"].endswith(":" + ctl.json("version")["version"])
    certificate, key = web.make_certificate(ctl.folder)
    line = "\n".join(container["args"][3:])
    for theirs, ours in {"$(POD_NAME)": "ironctl-31", "$(POD_IP)": "127.0.0.1", "/etc/ironctl/tls/tls.crt": certificate,
                         "/etc/ironctl/tls/ca.crt": certificate, "/etc/ironctl/tls/tls.key": key,
                         "/etc/ironctl/clients/clients.json": write_clients(ctl, NAMES)[1],
                         "/etc/ironctl/policy/policy.json": ctl.write("p", parts["ConfigMap"]["data"]["policy.json"])}.items():
        line = line.replace(theirs, str(ours))
    session = Caller(ctl.listen(*line.split("\n")).address, "ann's", ssl.create_default_context(cafile=certificate)).start()
    assert session.handle.startswith("s-31-") and "memory=100m" in session.exec("true").text
