"""A model that follows a script, in the protocols of Anthropic, OpenAI and Google. Run it in a new network namespace:

    unshare -n python3 -m harness.model FOLDER

It prints its address. FOLDER/script.json is a list of [TOOL, ARGUMENTS], and a request with n results gets step n. TOOL
is the end of a tool's name. Each request is added to FOLDER/requests.jsonl.
"""

import fcntl
import json
import socket
import struct
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable

from harness import web

Json = dict[str, Any]
USAGE = {"input_tokens": 1, "output_tokens": 1}


@dataclass
class Call:
    id: str
    name: str
    arguments: Json


def anthropic_results(body: Json) -> list[Any]:
    return [part["content"] for message in body["messages"] if isinstance(message["content"], list)
            for part in message["content"] if part["type"] == "tool_result"]


def anthropic_events(call: Call | None) -> list[Json]:
    block = {"type": "tool_use", "id": call.id, "name": call.name, "input": {}} if call else {"type": "text", "text": ""}
    delta = ({"type": "input_json_delta", "partial_json": json.dumps(call.arguments)} if call
             else {"type": "text_delta", "text": "All done."})
    message = {"id": f"msg_{time.time_ns()}", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": USAGE}
    return [{"type": "message_start", "message": message},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta}, {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": USAGE},
            {"type": "message_stop"}]


def responses_events(call: Call | None) -> list[Json]:
    item: Json = {"type": "message", "role": "assistant", "id": "m", "content": [{"type": "output_text", "text": "All done."}]}
    if call:
        space, _, name = call.name.rpartition("/")
        item = {"type": "function_call", "call_id": call.id, "name": name, "arguments": json.dumps(call.arguments)}
        item |= {"namespace": space} if space else {}
    return [{"type": "response.created", "response": {"id": "r"}}, {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": "r", "usage": USAGE | {"total_tokens": 2}}}]


def chat_events(call: Call | None) -> list[Json]:
    delta: Json = {"content": "All done."}
    if call:
        function = {"name": call.name, "arguments": json.dumps(call.arguments)}
        delta = {"tool_calls": [{"index": 0, "id": call.id, "type": "function", "function": function}]}
    return [{"id": "c", "choices": [{"index": 0, "delta": delta | {"role": "assistant"}}]},
            {"id": "c", "choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls" if call else "stop"}]}]


def gemini_events(call: Call | None) -> list[Json]:
    part = {"functionCall": {"name": call.name, "args": call.arguments}} if call else {"text": "All done."}
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


def tool_names(tools: list[Json], space: str = "") -> list[str]:
    names = []
    for tool in tools:
        if "tools" in tool or "functionDeclarations" in tool:
            names += tool_names(tool.get("tools") or tool["functionDeclarations"], tool["name"] + "/" if "name" in tool else "")
        else:
            names.append(space + tool.get("function", tool).get("name", ""))
    return names


# By the end of the path: where a request has its tools' results, and how to answer.
PROTOCOLS: dict[str, tuple[Callable[[Json], list[Any]], Callable[[Call | None], list[Json]]]] = {
    "/messages": (anthropic_results, anthropic_events),
    "/responses": (lambda body: [item["output"] for item in body["input"] if "output" in item], responses_events),
    "/completions": (lambda body: [message["content"] for message in body["messages"] if message["role"] == "tool"], chat_events),
    ":streamGenerateContent": (lambda body: [part["functionResponse"]["response"] for message in body["contents"]
                                             for part in message["parts"] if "functionResponse" in part], gemini_events),
}


def answer(exchange: web.Exchange, folder: Path) -> None:
    content = exchange.body()
    protocol = next((parts for end, parts in PROTOCOLS.items() if exchange.path.partition("?")[0].endswith(end)), None)
    if not protocol or not content:
        return exchange.reply(404, b"{}")
    body = json.loads(content)
    results, tools = protocol[0](body), tool_names(body.get("tools", []))
    with (folder / "requests.jsonl").open("a") as log:
        log.write(json.dumps({"time": time.time(), "headers": str(exchange.headers), "tools": tools, "results": results,
                              "text": content.decode()}) + "\n")
    call = None
    for tool, arguments in json.loads((folder / "script.json").read_text())[len(results):][:1 if tools else 0]:
        call = Call(f"call_{len(results)}", next((name for name in tools if name.endswith(tool)), tool), arguments)
    lines = [(f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
             for event in protocol[1](call)]
    exchange.stream([line.encode() for line in lines + ["data: [DONE]\n\n"] * (protocol[1] is chat_events)],
                    {"Content-Type": "text/event-stream"})


def main() -> None:
    assert [name for _, name in socket.if_nameindex() if not name.startswith(("tunl", "sit", "ip6tnl"))] == ["lo"]
    set_flags, up = 0x8914, 1
    fcntl.ioctl(socket.socket(), set_flags, struct.pack("16sh", b"lo", up))
    with web.serve(lambda exchange: answer(exchange, Path(sys.argv[1]))) as address:
        print(address, flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    main()
