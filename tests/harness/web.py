"""Small servers on loopback."""

import select
import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import chain
from pathlib import Path
from typing import Callable, Iterable, Iterator


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, format: str, *args: object) -> None:
        pass

    def reply(self, status: int, body: bytes = b"", headers: dict[str, str] | None = None) -> None:
        self.send_response(status)
        for name, value in ({"Content-Length": str(len(body))} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def body(self) -> bytes:
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        content = b""
        while piece := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
            content += piece
        return content

    def stream(self, pieces: Iterable[bytes], headers: dict[str, str] | None = None) -> None:
        self.send_response(200)
        for name, value in ({"Transfer-Encoding": "chunked"} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        for piece in chain(pieces, [b""]):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))

    def tunnel(self, port: int) -> None:
        """Answers a CONNECT with that port of loopback, whatever it asked for."""
        self.close_connection = True
        with socket.create_connection(("127.0.0.1", port)) as far, suppress(ConnectionError):
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            far.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            other = {self.connection: far, far: self.connection}
            while data := (source := select.select(list(other), [], [])[0][0]).recv(65536):
                other[source].sendall(data)


@contextmanager
def serve(handle: Callable[[Exchange], None], tls: ssl.SSLContext | None = None) -> Iterator[str]:
    """Yields "127.0.0.1:PORT"."""
    methods = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "TRACE", "CONNECT")
    handler = type("Handler", (Exchange,), {"do_" + method: lambda self: handle(self) for method in methods})
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket.listen(1024)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
            # A client that does not trust it is what some tests are about.
            server.handle_error = lambda *_: None  # type: ignore
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def serve_tcp(handle: Callable[[socket.socket], None]) -> Iterator[int]:
    """Yields the port. The socket is closed when `handle` returns, with no shutdown."""
    def run(client: socket.socket) -> None:
        with client:
            handle(client)

    def accept() -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=run, args=(listener.accept()[0],), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield listener.getsockname()[1]
        finally:
            listener.shutdown(socket.SHUT_RDWR)


def make_certificate(folder: Path, name: str = "localhost") -> tuple[Path, Path]:
    """A self-signed one for that name and 127.0.0.1, and its key."""
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes",
                    "-subj", f"/CN={name}", "-addext", f"subjectAltName=IP:127.0.0.1,DNS:{name}",
                    "-out", certificate, "-keyout", key], check=True, capture_output=True)
    key.chmod(0o644)
    return certificate, key


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
