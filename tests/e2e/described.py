"""A caller that holds each answer to docs/openapi.json."""

import json
import re

import jsonschema

from driver import ROOT
from harness.http import Caller

DESCRIPTION = json.loads((ROOT / "docs/openapi.json").read_text())
# Closed, so that a member which is not described fails too.
CLOSED = json.loads(json.dumps(DESCRIPTION),
                    object_hook=lambda part: part | {"additionalProperties": False} if "properties" in part else part)


def conform(value, schema):
    jsonschema.Draft202012Validator(schema | {"components": CLOSED["components"]}).validate(value)


class DescribedCaller(Caller):
    def request(self, method, path, body=None, headers=None):
        answer = super().request(method, path, body, headers)
        if path == "/mcp":
            return answer
        route = re.sub("^/v1/sessions/[^/]+", "/v1/sessions/{session}", path.partition("?")[0])
        operation = CLOSED["paths"][route][method.lower()]
        response = operation["responses"][str(answer.status)]
        if "$ref" in response:
            response = CLOSED["components"]["responses"][response["$ref"].rpartition("/")[2]]
        kind = answer.headers.get_content_type()
        schema = response["content"][kind]["schema"]
        for message in answer.messages() if "json" in kind else []:
            conform(message, schema)
        if isinstance(body, dict) and answer.status < 300:
            conform(body, operation["requestBody"]["content"]["application/json"]["schema"])
        return answer
