"""Files into and out of a session: the MCP tools, the HTTP routes, and `ironctl cp`."""

import base64
import gzip
import http.client
import io
import os
import random
import tarfile

import pytest

from described import DescribedCaller
from driver import AGENT, TOKEN
from harness import images
from harness.http import Caller
from harness.processes import eventually

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
NOISE = random.Random(1).randbytes(3 * 2**20 + 1)
TREE = """mkdir -p tree/sub/empty; echo é >'tree/sub/a b é'; echo run >tree/tool; chmod 755 tree/tool
          ln -s sub/missing tree/link; ln tree/tool tree/again; touch -d '2020-01-02 03:04:05' tree/tool"""
SHOW = """find . | sort; cat sub/a* again; readlink link; stat -c '%a %h %Y' tool"""


@pytest.fixture
def session(ctl):
    return DescribedCaller(ctl.listen("--warm", "0", "--tmp-size", "16m").address, TOKEN).start()


def failure(result):
    assert result["isError"], result
    return result["content"][0]["text"]


def test_the_tools(anyone):
    server = anyone.serve("--warm", "0")
    handle = server.tool("sandbox_start")["structuredContent"]["session"]

    def tool(name, path, **arguments):
        return server.tool(f"sandbox_{name}", session=handle, path=path, **arguments)

    odd = "new/$(touch x) -é\n'.txt"
    assert tool("write_file", odd, content="é\r\n")["structuredContent"] == {"written": True, "bytes": 4}
    assert tool("read_file", odd)["content"] == [{"type": "text", "text": "é\r\n"}]
    assert server.run("stat -c %u new/*; ln -s new link", session=handle)["stdout"] == "65532\n"
    assert tool("list_files", "")["structuredContent"] == {
        "entries": [{"name": "link", "type": "symlink", "target": "new"}, {"name": "new", "type": "directory"}], "omitted": 0}
    for name, content in {"picture": PNG, "binary": b"\0\xff"}.items():
        tool("write_file", name, content=base64.b64encode(content).decode(), encoding="base64")
    assert tool("read_file", "picture")["content"] == [
        {"type": "image", "mimeType": "image/png", "data": base64.b64encode(PNG).decode()}]
    assert tool("read_file", "binary")["structuredContent"] == {"content": "AP8=", "encoding": "base64"}

    text, pieces = "€" * 200_000, [{"content": "", "next_offset": 0}]
    tool("write_file", "long", content=text)
    while "next_offset" in pieces[-1]:
        pieces.append(tool("read_file", "long", offset=pieces[-1]["next_offset"])["structuredContent"])
    assert len(pieces) == 4 and "".join(piece["content"] for piece in pieces) == text

    server.run("mkdir many; cd many; seq 1003 | xargs touch; mkfifo ../pipe; head -c 6000000 /dev/zero >>../picture",
               session=handle)
    assert tool("list_files", "many")["structuredContent"]["omitted"] == 3
    for path, words in {"absent": "No such file", "new": "is a directory", "/dev/zero": "not a file", "pipe": "not a file",
                        "picture": "5 MiB", "a\0b": "no NUL", str(anyone.write("host-file", "x")): "No such file"}.items():
        assert words in failure(tool("read_file", path))
    assert "denied" in failure(tool("write_file", "/new", content=""))
    assert "8 MiB" in failure(tool("write_file", "big", content="x" * (2**23 + 1)))
    assert "unknown session" in failure(server.tool("sandbox_list_files", session="s-1"))


def test_the_tools_obey_the_policy_and_can_be_undone(dev):
    dev.put(".env", "SECRET"), dev.put("script", "old", 0o755), dev.shell("git init -q; ln -s .env alias")

    def start(*flags):
        server = dev.serve(*AGENT, "--warm", "0", *flags)
        handle = server.tool("sandbox_start")["structuredContent"]["session"]
        return lambda name, path, **more: server.tool(f"sandbox_{name}_file", session=handle, path=path, **more)

    tool = start("--deny-path", ".env")
    assert "SECRET" not in str([tool("read", ".env"), tool("read", "alias")])
    assert failure(tool("write", ".git/hooks/pre-commit", content="x")) and failure(tool("write", ".env", content="x"))
    assert not tool("write", "script", content="new")["isError"]
    script = dev.project / "script"
    assert (script.read_text(), script.stat().st_mode & 0o777, script.stat().st_uid) == ("new", 0o755, dev.uid)
    dev.ok("undo")
    assert script.read_text() == "old"
    assert start()("read", "alias")["content"][0]["text"] == "SECRET"


def test_a_file_over_http(ctl, session):
    for content in (b"", NOISE):
        assert session.put("file", "a b/é+", content).status == 200
        assert session.get("file", "/tmp/a b/é+").body == content
    session.caller.connection.request("PUT", session.target("file", "chunked"), iter([b"one", b"two"]), session.caller.headers)
    assert session.caller.receive().status == 200 and session.sh("cat chunked; mkdir closed; chmod 0 closed") == "onetwo"
    assert session.get("list", "a b").json()["entries"] == [{"name": "é+", "type": "file", "size": len(NOISE)}]
    for route, path, status in [("file", "absent", 404), ("file", "/tmp", 422), ("file", "closed/x", 403), ("file", "", 400),
                                ("tree", "absent", 404), ("tree", "chunked", 422), ("list", "absent", 404)]:
        assert session.get(route, path).status == status, (route, path)
    assert session.put("file", "/x", b"x").status == 403
    assert session.put("file", "chunked", NOISE * 6).status == 507
    assert session.sh("cat chunked; ls -A") == "onetwoa b\nchunked\nclosed\n"
    name, = ctl.ps()
    assert len(ctl.ok("logs", name)) < 10_000


def test_an_upload_that_is_cut_off_changes_nothing(session):
    session.put("file", "file", b"old")
    other = Caller(f"127.0.0.1:{session.caller.connection.port}", TOKEN)
    other.send("PUT", session.target("file", "file"), NOISE, {"Content-Length": str(2 * len(NOISE))})
    assert eventually(lambda: ".ironctl-" in session.sh("ls -A"))
    other.connection.close()
    assert eventually(lambda: session.sh("ls -A; cat file") == "file\nold")


def test_a_download_that_fails_on_the_way_is_cut_off(session):
    session.sh("mkdir d; head -c 2000000 /dev/zero >d/a; touch d/b; chmod 0 d/b")
    with pytest.raises(http.client.IncompleteRead):
        session.get("tree", "d")


def test_a_tree_over_http(ctl, session):
    ctl.shell(TREE + "; tar cf gnu.tar -C tree .; tar cf pax.tar --format=pax -C tree .")
    expected = ctl.shell("cd tree; " + SHOW)
    for name, tar in {"gnu": (ctl.folder / "gnu.tar").read_bytes(),
                      "pax": gzip.compress((ctl.folder / "pax.tar").read_bytes())}.items():
        assert session.put("tree", f"in/{name}", tar).status == 200
        assert session.sh(f"cd in/{name}; {SHOW}") == expected
    ctl.write("back.tar", session.get("tree", "in/pax").body)
    assert ctl.shell("mkdir back; cd back; tar xf ../back.tar; " + SHOW) == expected
    assert session.put("tree", "big", images.tar([images.file("a/noise", NOISE, 0o6755)])).status == 200
    with tarfile.open(fileobj=io.BytesIO(session.get("tree", "big").body)) as tar:
        assert tar.extractfile("./a/noise").read() == NOISE and session.sh("stat -c %a big/a/noise") == "755\n"

    whole, packed = images.tar([images.file("cut", NOISE)]), gzip.compress(images.tar([images.file("a", NOISE)]))
    for tar in (packed[:-6], packed[:9000] + b"flipped" + packed[9007:], images.tar([images.file("a", b"x")])[:1024]):
        assert session.put("tree", "in", tar).status == 400
    for tar, status in [(b"not a tar" * 100, 400), (whole[:100_000], 400), (images.tar([images.file("../out")]), 400),
                        (images.tar([images.symlink("up", ".."), images.file("up/out")]), 422)]:
        assert session.put("tree", "bad", tar).status == status
    assert session.sh("ls -A . bad") == ".:\nbad\nbig\nin\n\nbad:\nup\n"


def test_cp(anyone):
    one, two = anyone.start("one"), anyone.start("two")
    anyone.shell(TREE)
    expected = anyone.shell("cd tree; " + SHOW)
    for source, destination in [("tree", "one:"), ("one:tree", "two:/tmp/renamed"), ("two:renamed/.", "./back:here")]:
        assert anyone.ok("cp", source, destination) == ""
    assert one("cd tree; " + SHOW) == two("cd renamed; " + SHOW) == anyone.shell("cd back:here; " + SHOW) == expected
    assert one("stat -c %u tree/tool") == "65532\n"
    anyone.ok("cp", anyone.write("noise", NOISE), "one:made/")
    anyone.ok("cp", "one:made/noise", "tree/tool")
    assert (anyone.folder / "tree/tool").read_bytes() == NOISE

    for source, destination, words in [("one:absent", "new/x", "No such file"), ("absent", "one:", "No such file"),
                                       ("noise", "one:/etc/x", "denied"), ("noise", "three:", "no session"),
                                       ("noise", "other", "NAME:PATH"), ("one:tree", "noise", "Not a directory")]:
        assert words in anyone.refusal("cp", source, destination)
    assert not (anyone.folder / "new").exists() and (anyone.folder / "noise").read_bytes() == NOISE


def test_cp_writes_through_no_link_that_a_sandbox_has_left(ctl):
    run, outside = ctl.start("s"), ctl.mkdir("outside")
    run(f"mkdir out; ln -s {outside} out/folder; ln -s {outside}/file out/file; touch out/setuid; chmod 6777 out/setuid")
    ctl.ok("cp", "s:out", ".")
    assert (ctl.folder / "out/setuid").stat().st_mode & 0o7777 == 0o755
    run("cd out; rm folder file; mkdir folder; echo x >folder/planted; echo x >file")
    assert "Not a directory" in ctl.refusal("cp", "s:out", ".")
    assert os.listdir(outside) == [] and (ctl.folder / "out/file").read_text() == "x\n"
