"""Starts a session, uploads a script, streams its output, and downloads what it wrote.

    IRONCLAW_CONTROLPLANE_URL=https://sandbox.example.com:9000 IRONCLAW_API_TOKEN=... python3 session.py
"""

import json
import os
import time
import urllib.error
import urllib.request
from http.client import HTTPResponse


def call(method: str, path: str, body: bytes | None = None) -> HTTPResponse:
    request = urllib.request.Request(os.environ["IRONCLAW_CONTROLPLANE_URL"] + path, body, method=method,
                                     headers={"Authorization": "Bearer " + os.environ["IRONCLAW_API_TOKEN"]})
    while True:
        try:
            response: HTTPResponse = urllib.request.urlopen(request)
            return response
        except urllib.error.HTTPError as error:
            # After a 429 nothing has run, so the request is safe to send again.
            if error.code != 429:
                raise RuntimeError(error.read().decode()) from error
            time.sleep(int(error.headers["Retry-After"]))


session = "/v1/sessions/" + json.load(call("POST", "/v1/sessions"))["session"]
try:
    call("PUT", f"{session}/file?path=job.sh", b"for n in 1 2 3; do echo step $n; done; echo done >result.txt")
    for line in call("POST", f"{session}/exec", json.dumps({"command": "sh job.sh", "stream": True}).encode()):
        event = json.loads(line)
        if "error" in event:
            raise RuntimeError(event["error"])
        print(event.get("stdout", "") + event.get("stderr", ""), end="", flush=True)
        if "result" in event:
            print("exit code", event["result"]["exit_code"])
    print(call("GET", f"{session}/file?path=result.txt").read().decode(), end="")
finally:
    call("DELETE", session)
