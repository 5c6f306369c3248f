"""Real git behind a token, over HTTP, and behind a key, over SSH."""

import base64
import os
import socket
import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness.web import Exchange

ENV = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull}


def make_repository(path: Path, files: dict[str, str]) -> Path:
    work = path.with_suffix(".work")
    for name, text in files.items():
        (work / name).parent.mkdir(parents=True, exist_ok=True)
        (work / name).write_text(text)
    subprocess.run(["sh", "-ec", "git init -qb main; git add .; git -c user.name=A -c user.email=a@example.com commit -qm first; "
                    'git clone -q --bare . "$0"', path], cwd=work, env=ENV, check=True)
    return path


def http_backend(exchange: Exchange, root: Path, token: str) -> None:
    body = exchange.body()
    if not base64.b64decode(exchange.headers.get("Authorization", "Basic ")[6:]).endswith(f":{token}".encode()):
        return exchange.reply(401, headers={"WWW-Authenticate": 'Basic realm="git"'})
    path, _, query = exchange.path.partition("?")
    variables = {"GIT_PROJECT_ROOT": str(root), "GIT_HTTP_EXPORT_ALL": "1", "REMOTE_USER": "tester", "PATH_INFO": path,
                 "QUERY_STRING": query, "REQUEST_METHOD": exchange.command, "CONTENT_TYPE": exchange.headers.get_content_type(),
                 "HTTP_CONTENT_ENCODING": exchange.headers.get("Content-Encoding", "")}
    head, _, content = subprocess.check_output(["git", "http-backend"], input=body, env=ENV | variables).partition(b"\r\n\r\n")
    headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
    exchange.reply(int(headers.pop("Status", "200")[:3]), content, headers)


def serve_ssh(client: socket.socket, host_key: Path, user_key: str, repository: Path) -> None:
    """One fetch, by the holder of that public key."""
    import paramiko  # type: ignore

    class Server(paramiko.ServerInterface):  # type: ignore
        def get_allowed_auths(self, username: str) -> str:
            return "publickey"

        def check_auth_publickey(self, username: str, key: Any) -> Any:
            return paramiko.AUTH_SUCCESSFUL if key.get_base64() in user_key else paramiko.AUTH_FAILED

        def check_channel_request(self, kind: str, chanid: int) -> Any:
            return paramiko.OPEN_SUCCEEDED

        def check_channel_exec_request(self, channel: Any, command: bytes) -> bool:
            asked.set()
            return True

    asked = threading.Event()
    with paramiko.Transport(client) as transport, suppress(EOFError, OSError, paramiko.SSHException):
        transport.add_server_key(paramiko.Ed25519Key(filename=str(host_key)))
        transport.start_server(server=Server())
        if (channel := transport.accept(60)) and asked.wait(60):
            channel.sendall(subprocess.check_output(["git", "upload-pack", "--advertise-refs", repository], env=ENV))
            channel.recv(4)
            channel.send_exit_status(0)
            channel.close()
            transport.join(10)
