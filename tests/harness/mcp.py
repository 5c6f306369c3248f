"""A bare MCP client on stdio, which can also say what no real one would."""

import json
import subprocess
from typing import Any

Message = dict[str, Any]

MODERN = "2026-07-28"
MODERN_META = {
    "io.modelcontextprotocol/protocolVersion": MODERN,
    "io.modelcontextprotocol/clientCapabilities": {},
}


class Client:
    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin and process.stdout
        self.process, self.input, self.output = process, process.stdin, process.stdout
        self.meta: Message = {}
        self.last_id = 0

    def write(self, line: bytes) -> None:
        self.input.write(line + b"\n")
        self.input.flush()

    def notify(self, method: str, params: Message) -> None:
        self.write(json.dumps({"jsonrpc": "2.0", "method": method, "params": params}).encode())

    def send(self, method: str, params: Message | None = None) -> int:
        self.last_id += 1
        params = dict(params or {})
        if self.meta:
            params["_meta"] = self.meta | params.get("_meta", {})
        self.write(json.dumps({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}).encode())
        return self.last_id

    def receive(self) -> Any:
        return json.loads(self.output.readline().decode("utf-8"))

    def request(self, method: str, params: Message | None = None) -> Any:
        sent = self.send(method, params)
        reply = self.receive()
        assert reply["id"] == sent, reply
        return reply

    def open(self, revision: str) -> Any:
        if revision == MODERN:
            self.meta = MODERN_META
            return self.request("server/discover")
        client = {"name": "test", "version": "1"}
        reply = self.request("initialize", {"protocolVersion": revision, "capabilities": {}, "clientInfo": client})
        self.notify("notifications/initialized", {})
        return reply

    def start(self, command: object, **arguments: object) -> int:
        return self.send("tools/call", {"name": "sandbox_exec", "arguments": {"command": command, **arguments}})

    def tool(self, name: str, **arguments: object) -> Any:
        return self.request("tools/call", {"name": name, "arguments": arguments})["result"]

    def call(self, command: object, **arguments: object) -> Any:
        return self.tool("sandbox_exec", command=command, **arguments)

    def run(self, command: str, **arguments: object) -> Any:
        """The result object of a call that must have one."""
        result = self.call(command, **arguments)
        assert "structuredContent" in result, result
        return result["structuredContent"]
