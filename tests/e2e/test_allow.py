"""Refusals, and saying yes to them."""

import json
import threading

import pytest

from driver import AGENT
from harness import web
from harness.processes import eventually

FETCH = "curl -sS https://api.test/"


@pytest.fixture
def user(one_dev, internet):
    internet.host("api.test", lambda exchange: exchange.reply(200, b"hello"))
    one_dev.env |= internet.env
    one_dev.policy = one_dev.home / "policy.json"
    return one_dev


def test_a_new_user_is_told_the_host_and_the_cure(user, internet):
    cure = "the connection to api.test was refused. To allow it: --network restricted --allow-host api.test"
    assert user.result("wget -q http://api.test/")["notes"] == [cure]
    assert user.result(FETCH, *AGENT)["notes"] == [cure + ", or ask the user to run `ironctl allow api.test --save`"]
    assert internet.asked == [] and "Add --save" in user.refusal("allow", "api.test")
    user.ok("allow", "api.test", "--save")
    assert user.sh(FETCH, *AGENT) == "hello"
    assert user.ok("logs").endswith("allows a host ---\napi.test  by 2 commands\n")


@pytest.mark.parametrize("network", ["deny", "restricted"])
def test_allow_takes_effect_in_a_command_that_is_running(user, network):
    run = user.start("s", *AGENT, "--network", network)
    elsewhere = user.start("t", "--image", "host", "--network", network)
    run("python3 -m http.server 8000 >/dev/null 2>&1 &")
    waiting = user.begin(f"""exec 2>&1; until curl -so /dev/null localhost:8000; do sleep 0.1; done; python3 -uc '
import os, socket
kept = socket.create_connection(("localhost", 8000))
print(os.system("{FETCH} 2>&-") != 0), input(), os.system("{FETCH} -k")
kept.send(b"GET / HTTP/1.0\\r\\n\\r\\n"), print(kept.recv(12).decode())'""", "--session", "s")
    assert user.ok("allow", "API.test", cwd=user.mkdir("home/project/below")) == "Allowed api.test in s\n"
    assert waiting.communicate(b"\n")[0] == b"helloHTTP/1.0 200\n"
    result = user.result("curl -sk https://api.test/; echo ${https_proxy:+ proxy}", "--session", "s")
    assert result["stdout"] == "helloproxy\n" and "network=restricted" in result["containment"]
    assert user.json("scan", "s")["score"] == 89
    assert "`ironctl allow api.test" in user.result(FETCH, "--session", "t")["notes"][0]
    user.ok("allow", "api.test", "--session", "t")
    assert elsewhere(FETCH + " -k") == "hello" and user.result(FETCH, *AGENT)["exit_code"] == 6


def test_it_holds_for_a_servers_later_sandboxes(user):
    server = user.serve(*AGENT)
    assert server.run(FETCH)["notes"][0].endswith("`ironctl allow api.test`")
    assert eventually(lambda: user.run("allow", "api.test").returncode == 0)
    assert [server.run(FETCH + " -k")["stdout"] for _ in range(3)] == ["hello"] * 3


def test_saving_keeps_the_file_the_shared_sandbox_and_other_workspaces_as_they_are(user, internet):
    text = '\ufeff{\r\n  // Mine.\r\n  "memory": "1g",\r\n}\r\n'
    user.write(user.policy, text)
    user.sh("touch /tmp/kept", *AGENT, "--shared")
    for hosts in (["api.test"], ["api.test", "--preset", "pypi"]):
        user.ok("allow", "--save", *hosts)
    assert user.policy.read_bytes().decode().startswith(text[:-6])
    shown = {entry["name"]: entry["value"] for entry in user.json("policy", "show", *AGENT)}
    assert (shown["network"], shown["allow_hosts"]) == ("restricted", ["api.test", "pypi.org", "files.pythonhosted.org"])
    assert user.sh(f"ls /tmp/kept; {FETCH} -k", *AGENT, "--shared") == "/tmp/kept\nhello"
    strict = user.write("strict.json", '{"memory": "1g"}')
    for flags in (["--workspace", user.mkdir("home/other")], ["--network", "deny"], ["--policy", strict]):
        assert user.result(FETCH, *AGENT, "--shared", *flags)["exit_code"] == 6


def test_removing_a_saved_host_ends_its_connections(user, internet):
    over = threading.Event()
    with web.serve_tcp(lambda client: (client.sendall(b"open\n"), over.wait(60))) as port:
        internet.ports["db.test:1"] = port
        user.ok("allow", "--save", "db.test")
        process = user.begin("""python3 -uc 'import socket; db = socket.create_connection(("db.test", 1))
while True: print(db.recv(9))'""", *AGENT)
        user.policy.write_text("{}")
        assert b"ConnectionResetError" in process.communicate()[1]
        over.set()


def test_no_sandbox_can_allow_itself_a_host(user):
    run = user.start("s", *AGENT, "--mount", user.programs, "--mount", f"{user.folder}:/host:rw")
    run(f"for home in {user.home} /host/ironctl; do IRONCTL_HOME=$home {user.program} allow --save api.test; done 2>&1; :")
    assert user.result(FETCH, "--session", "s")["exit_code"] == 6 and not user.policy.exists()


def test_what_cannot_be_allowed(user):
    user.start("m", "--profile", "marketplace", "--workspace", ".")
    assert "marketplace" in user.refusal("allow", "a.test", "--session", "m")
    assert "no sandbox is running" in user.refusal("allow", "a.test")
    assert "no host pattern" in user.refusal("allow", "https://a.test/") and "name a host" in user.refusal("allow")
    assert "all of your projects" in user.refusal("allow", "--save", "a.test", cwd=user.user_home)
    user.write(user.policy, "{broken")
    assert "nothing was allowed" in user.refusal("allow", "--save", "a.test") and user.policy.read_text() == "{broken"


def test_a_preset_allows_its_hosts_and_no_others(user, internet):
    result = user.result("for host in pypi.org crates.io example.test; do curl -s https://$host/; done; :",
                         "--image", "host", "--allow-preset", "PyPI,crates")
    assert internet.asked == [f"CONNECT {host}:443 HTTP/1.1" for host in ("pypi.org", "crates.io")]
    assert json.dumps(result["notes"]).count("was refused") == 1
    assert "Did you mean 'npm'" in user.refusal("exec", "--allow-preset", "nmp", "-c", "true")
