"""A bare client of the HTTP server, which keeps its connection."""

import http.client
import json
import ssl
import subprocess
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from harness.mcp import MODERN, MODERN_META, Message

EXEC = "/v1/sandbox/exec"
ACCEPT = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}


def address_of(server: "subprocess.Popen[bytes]") -> str:
    """Waits until it listens, and returns "HOST:PORT"."""
    assert server.stderr
    line = server.stderr.readline().decode()
    assert "serving MCP at" in line, line
    return line.split("/")[2]


def modern(method: str, params: Message | None = None) -> tuple[Message, dict[str, str]]:
    """A request, and the headers that go with it."""
    params = dict(params or {})
    params["_meta"] = MODERN_META | params.get("_meta", {})
    headers = {"MCP-Protocol-Version": MODERN, "Mcp-Method": method}
    if "name" in params:
        headers["Mcp-Name"] = params["name"]
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}, headers


def exec_params(command: str, **arguments: object) -> Message:
    return {"name": "sandbox_exec", "arguments": {"command": command, **arguments}}


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode()

    def messages(self) -> list[Any]:
        if self.headers["Content-Type"] == "application/x-ndjson":
            return [json.loads(line) for line in self.body.splitlines()]
        if self.headers["Content-Type"] != "text/event-stream":
            return [json.loads(self.text)]
        return [json.loads(line.removeprefix("data: ")) for line in self.text.split("\n") if line.startswith("data: ")]

    def json(self) -> Any:
        return self.messages()[-1]


class Caller:
    def __init__(self, address: str, token: str | None = None, tls: ssl.SSLContext | None = None) -> None:
        self.connection = http.client.HTTPSConnection(address, context=tls) if tls else http.client.HTTPConnection(address)
        self.headers = ACCEPT | ({"Authorization": f"Bearer {token}"} if token else {})

    def send(self, method: str, path: str, body: object = None, headers: dict[str, str] | None = None) -> None:
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        self.connection.request(method, path, data, self.headers | (headers or {}))

    def receive(self) -> Answer:
        response = self.connection.getresponse()
        return Answer(response.status, response.headers, response.read())

    def request(self, method: str, path: str, body: object = None, headers: dict[str, str] | None = None) -> Answer:
        self.send(method, path, body, headers)
        return self.receive()

    def get(self, path: str) -> Answer:
        return self.request("GET", path)

    def exec(self, command: object, **fields: object) -> Answer:
        return self.request("POST", EXEC, {"command": command, **fields})

    def call(self, command: str, **arguments: object) -> Answer:
        return self.request("POST", "/mcp", *modern("tools/call", exec_params(command, **arguments)))

    def tool(self, name: str, **arguments: object) -> Any:
        """In the revision of open_legacy(), if that has been called."""
        message, headers = modern("tools/call", {"name": name, "arguments": arguments})
        if "Mcp-Session-Id" in self.headers:
            del message["params"]["_meta"]
            headers = {}
        return self.request("POST", "/mcp", message, headers).json()["result"]

    def start(self, **fields: object) -> "Session":
        answer = self.request("POST", "/v1/sessions", fields)
        assert answer.status == 201, answer.text
        return Session(self, answer.json()["session"])

    def open_legacy(self, revision: str = "2025-11-25") -> Answer:
        params = {"protocolVersion": revision, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
        answer = self.request("POST", "/mcp", {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params})
        self.headers["Mcp-Session-Id"] = answer.headers["Mcp-Session-Id"]
        return answer

    def metrics(self) -> dict[str, float]:
        lines = [line.rpartition(" ") for line in self.get("/metrics").text.splitlines() if not line.startswith("#")]
        return {name.removeprefix("ironctl_"): float(value) for name, _, value in lines}


@dataclass
class Session:
    caller: Caller
    handle: str

    def target(self, route: str, path: str) -> str:
        return f"/v1/sessions/{self.handle}/{route}?path={quote(path)}"

    def exec(self, command: object, **fields: object) -> Answer:
        return self.caller.request("POST", f"/v1/sessions/{self.handle}/exec", {"command": command, **fields})

    def sh(self, command: str) -> str:
        result = self.exec(command).json()
        assert result.get("exit_code") == 0, result
        return str(result["stdout"])

    def get(self, route: str, path: str) -> Answer:
        return self.caller.get(self.target(route, path))

    def put(self, route: str, path: str, content: bytes) -> Answer:
        return self.caller.request("PUT", self.target(route, path), content)

    def stop(self) -> Answer:
        return self.caller.request("DELETE", f"/v1/sessions/{self.handle}")
