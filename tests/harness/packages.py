"""A package server with one package each for pip and npm, and a git repository."""

import io
import json
import zipfile
from pathlib import Path

from harness.images import compress, file, tar
from harness.web import Exchange

WHEEL = "demo-1-py3-none-any.whl"
USE = "venv/bin/python -c 'import demo' && node -e 'require(\"demo\")'"


def install(host: str) -> str:
    return (f"python3 -m venv venv && venv/bin/pip -q --disable-pip-version-check install -i http://{host}/simple demo"
            f" && npm install --silent --no-audit --no-update-notifier --registry http://{host} demo")


def wheel() -> bytes:
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as archive:
        archive.writestr("demo.py", "print('from pip')")
        archive.writestr("demo-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: demo\nVersion: 1\n")
        archive.writestr("demo-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("demo-1.dist-info/RECORD", "")
    return output.getvalue()


def answer(exchange: Exchange, git_dir: Path | None = None, scheme: str = "http") -> None:
    manifest = {"name": "demo", "version": "1.0.0", "dist": {"tarball": f"{scheme}://{exchange.headers['Host']}/demo.tgz"}}
    pages = {
        "/simple/demo/": f'<a href="/{WHEEL}">{WHEEL}</a>'.encode(),
        f"/{WHEEL}": wheel(),
        "/demo": json.dumps({"name": "demo", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest}}).encode(),
        "/demo.tgz": compress(tar([file("package/package.json", json.dumps(manifest).encode()),
                                   file("package/index.js", b"console.log('from npm')")])),
    }
    path = exchange.path.partition("?")[0]
    if git_dir and (git_dir / path.removeprefix("/repo/")).is_file() and path.startswith("/repo/"):
        pages[path] = (git_dir / path.removeprefix("/repo/")).read_bytes()
    exchange.reply(200 if path in pages else 404, pages.get(path, b""), {"Content-Type": "text/html"})
