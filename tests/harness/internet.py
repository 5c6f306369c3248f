"""A pretend internet on loopback: an upstream proxy that leads every name to a server of the test's."""

import ssl
import subprocess
from contextlib import ExitStack
from pathlib import Path
from typing import Callable

from harness import web

NAMES = "DNS:api.test,DNS:other.test,DNS:git.test,DNS:npm.test,DNS:localhost,IP:127.0.0.1"


def make_authority(folder: Path) -> ssl.SSLContext:
    """Writes ca.pem, and returns a server's context with a certificate that it has signed for NAMES."""
    def request(*words: str) -> None:
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes",
                        *words], check=True, capture_output=True, cwd=folder)

    request("-subj", "/CN=A company", "-keyout", "ca.key", "-out", "ca.pem")
    request("-subj", "/CN=server", "-keyout", "server.key", "-out", "server.pem", "-CA", "ca.pem", "-CAkey", "ca.key",
            "-addext", f"subjectAltName={NAMES}", "-addext", "basicConstraints=CA:FALSE")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem", folder / "server.key")
    return context


class Internet(ExitStack):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.tls = make_authority(folder)
        self.ports: dict[str, int] = {}
        self.plain: dict[str, Callable[[web.Exchange], None]] = {}
        # The request line of all that the proxy was asked.
        self.asked: list[str] = []
        proxy = self.enter_context(web.serve(self.forward))
        self.env = {"https_proxy": f"http://{proxy}", "SSL_CERT_FILE": str(folder / "ca.pem")}

    def forward(self, exchange: web.Exchange) -> None:
        self.asked.append(exchange.requestline)
        if exchange.command != "CONNECT":
            self.plain[exchange.path.split("/")[2]](exchange)
        elif exchange.path in self.ports:
            exchange.tunnel(self.ports[exchange.path])
        else:
            exchange.reply(502)

    def host(self, name: str, handle: Callable[[web.Exchange], None]) -> str:
        """Serves that name over HTTPS and HTTP, and returns the HTTPS server's own address."""
        address = self.enter_context(web.serve(handle, self.tls))
        self.ports[f"{name}:443"] = int(address.split(":")[1])
        self.plain[name] = handle
        return address
