"""`image import`, `export`, `ls`, `rm` and `prune`."""

import glob
import json
import os
import pty
import random
import subprocess

import pytest

from harness.images import ARCHITECTURE, Layout, busybox, compress, digest, file, layout, symlink, tar
from harness.processes import eventually

BASE = busybox()
LAYERS = [BASE, tar([file("hello", b"hi\n")])]
FLAT = busybox(file("hello", b"hi\n"))


def works(ctl, name):
    return ctl.sh("cat /hello", "--image", name) == "hi\n"


def skopeo(*args):
    return subprocess.run(["skopeo", "--insecure-policy", *args], check=True, stdout=subprocess.PIPE).stdout


def docker_archive(layers, names=("x/app:1",), **changes):
    """As `docker save` wrote before version 25, with a repeated layer as a symlink."""
    config = json.dumps({"os": "linux", "architecture": ARCHITECTURE, "config": None,
                         "rootfs": {"type": "layers", "diff_ids": [digest(layer) for layer in layers]}}).encode()
    paths = [f"{n}/layer.tar" for n in range(len(layers))]
    files = {digest(config)[7:] + ".json": config} | dict(zip(paths, layers)) | changes
    manifest = [{"Config": digest(config)[7:] + ".json", "RepoTags": names, "Layers": paths}]
    links = {path: f"../{layers.index(layer)}/layer.tar" for path, layer in zip(paths, layers)}
    return tar([symlink(name, links[name]) if links.get(name, "../" + name) != "../" + name else file(name, data)
                for name, data in files.items()] + [file("manifest.json", json.dumps(manifest).encode())])


def docker_25_archive(broken):
    made = layout(LAYERS, method="plain")
    manifest = json.loads(made.files["blobs/" + made.entries[0]["digest"].replace(":", "/")])
    paths = ["blobs/" + part["digest"].replace(":", "/") for part in [manifest["config"], *manifest["layers"]]]
    made.files["manifest.json"] = json.dumps([{"Config": paths[0], "RepoTags": ["x/app:1"], "Layers": paths[1:]}]).encode()
    kind = made.entries.pop()["mediaType"]
    return made.tag("docker.io/x/app:1", made.blob(kind, manifest | ({"layers": None} if broken else {}))).archive()


def split_members(method):
    skippable = b"\x50\x2a\x4d\x18\4\0\0\0note" if method == "zstd" else b""
    return layout(LAYERS, stored=[skippable + compress(layer[:999], method) + compress(layer[999:], method)
                                  for layer in LAYERS]).archive()


FORMS = {
    "oci, gzip layers": lambda: layout(LAYERS).archive(),
    "oci, zstd layers labelled gzip": lambda: layout(LAYERS, method="zstd").archive(),
    "oci, plain layers, gzipped": lambda: compress(layout(LAYERS, method="plain").archive()),
    "gzip members": lambda: split_members("gzip"),
    "zstd frames": lambda: split_members("zstd"),
    "docker": lambda: docker_archive([*LAYERS, BASE]),
    "docker with no name, in zstd": lambda: compress(docker_archive(LAYERS, None), "zstd"),
    "docker 25": lambda: docker_25_archive(False),
    "early docker 25": lambda: docker_25_archive(True),
    "flat": lambda: FLAT,
    "flat gzip": lambda: compress(FLAT),
    "flat xz": lambda: compress(FLAT, "xz"),
    "docker, in bzip2": lambda: compress(docker_archive(LAYERS), "bzip2"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_from_a_file_and_from_stdin(make_ironctl, form):
    data = FORMS[form]()
    by_file, by_pipe = make_ironctl("user"), make_ironctl()
    (imported,) = by_file.json("image", "import", by_file.write("My App.tar", data))
    assert imported["name"] in ("my-app", "my-app:t", "x/app:1") and works(by_file, imported["name"])
    (piped,) = by_pipe.json("image", "import", "-", "--tag", "app", input=data)
    assert (piped["name"], piped["id"]) == ("app", imported["id"])


def test_what_real_tools_write(ctl):
    """zstd:chunked comes first, so that it is the one to be unpacked."""
    source = layout(LAYERS).write(ctl.folder / "img")
    skopeo("copy", f"oci:{source}:t", f"docker-archive:{ctl.folder}/d.tar:localhost/built:1")
    skopeo("copy", "--dest-compress", "--dest-compress-format", "zstd:chunked", f"oci:{source}:t", f"oci:{ctl.folder}/z:t")
    for path in ("z", "img", "d.tar"):
        ctl.ok("image", "import", path)
    assert ctl.images() == ["img:t", "z:t", "localhost/built:1"]
    assert works(ctl, "docker.io/library/z:t") and works(ctl, "built:1")


def test_the_platform_is_chosen_from_a_nested_index(ctl):
    made = Layout()
    other = made.image([BASE], architecture="s390x")
    inner = made.platforms({"unknown/unknown": other, "linux/s390x": other, f"linux/{ARCHITECTURE}/v9": other,
                            f"linux/{ARCHITECTURE}": made.image(LAYERS)})
    archive = ctl.write("multi.tar", made.tag("t", inner).archive())
    ctl.ok("image", "import", archive)
    assert works(ctl, "multi:t")
    ctl.ok("image", "import", archive, "--tag", "foreign", "--platform", "linux/s390x")
    assert "is for linux/s390x" in ctl.refusal("exec", "--image", "foreign", "-c", "true")


def test_an_archive_of_several_images(ctl):
    made = Layout()
    archive = ctl.write("two.tar", made.tag("a:1", made.image([BASE])).tag("b:1", made.image(LAYERS)).archive())
    assert "holds 2 images (a:1, b:1)" in ctl.refusal("image", "import", archive, "--tag", "c")
    ctl.ok("image", "import", archive, "--tag", "b:1")
    assert ctl.images() == ["b:1"]
    ctl.ok("image", "import", archive)
    assert ctl.images() == ["a:1", "b:1"]


def test_the_same_content_is_unpacked_once(ctl):
    unpacked = [ctl.json("image", "import", "-", "--tag", "x", input=FORMS[form]())[0]["unpacked"]
                for form in ("flat", "flat gzip", "oci, gzip layers", "docker 25", "oci, gzip layers")]
    assert unpacked == [True, False, True, False, False]


def with_layer(change):
    made = layout(LAYERS)
    name = "blobs/" + digest(compress(BASE)).replace(":", "/")
    made.files[name] = change(made.files[name])
    if made.files[name] is None:
        del made.files[name]
    return made.archive()


def flip(data):
    return data[:5000] + bytes([data[5000] ^ 1]) + data[5001:]


def artifact():
    made = Layout()
    config = made.blob("application/vnd.cncf.helm.config.v1+json", {})
    return made.tag("t", made.blob("application/vnd.oci.image.manifest.v1+json", {"config": config})).archive()


BAD = {
    "cut archive": (lambda: layout(LAYERS).archive()[:500_000], "cut off"),
    "cut gzip": (lambda: compress(FLAT)[:-4], "cut off"),
    "cut zstd": (lambda: compress(FLAT, "zstd")[:-9], "cut off"),
    "flat tar cut between entries": (lambda: tar([file("bin/a", b"x"), file("bin/b")])[:1024], "no end block"),
    "changed blob": (lambda: with_layer(flip), "wrong digest"),
    "short blob": (lambda: with_layer(lambda data: data[:-1]), "size should be"),
    "missing blob": (lambda: with_layer(lambda data: None), "is missing"),
    "wrong diff id": (lambda: layout(LAYERS, stored=[compress(FLAT), compress(LAYERS[1])]).archive(), "wrong digest"),
    "changed docker layer": (lambda: docker_archive(LAYERS, **{"0/layer.tar": flip(BASE)}), "wrong digest"),
    "too few layers": (lambda: layout(LAYERS, stored=[BASE]).archive(), "2 diff_ids"),
    "wrong architecture": (lambda: layout(LAYERS, architecture="s390x").archive(), "it is for linux/s390x"),
    "flat, wrong architecture": (lambda: tar([file("bin/sh", b"\x7fELF".ljust(18, b"\0") + b"\xf3\0" + bytes(99), 0o755)]),
                                 "it is for riscv64"),
    "odd platform": (lambda: layout(LAYERS, variant="a/b").archive(), "is not a platform"),
    "text": (lambda: b"not an image\n" * 99, "no image"),
    "empty": (lambda: b"", "no image"),
    "documents": (lambda: tar([file("README", b"hi")]), "no image"),
    "artifact": (artifact, "an artifact"),
    "digest as a path": (lambda: Layout().tag("t", {"digest": "sha256:../../x", "size": 1}).archive(), "not a digest"),
}


@pytest.mark.parametrize("case", BAD)
def test_bad_input_names_the_file_and_changes_nothing(ctl, case):
    make, cause = BAD[case]
    for _ in ("into an empty store", "over the good image"):
        before = ctl.stored()
        message = ctl.refusal("image", "import", ctl.write("bad.tar", make()), "--tag", "app")
        assert "bad.tar" in message and cause in message and ctl.stored() == before
        ctl.add_image("app", layout(LAYERS))


@pytest.mark.parametrize("flag, value, layer", [
    ("--max-size", "1m", tar([file("zeros", bytes(2 << 20))])),
    ("--max-entries", "10", tar([file(f"f{n}") for n in range(11)])),
    ("--max-entries", "10", tar([file("d/" * 11 + "f")])),
], ids=["bytes", "entries", "implied folders"])
def test_expansion_is_bounded(ctl, flag, value, layer):
    archive = ctl.write("bomb.tar", layout([layer]).archive())
    assert f"Raise it with {flag}" in ctl.refusal("image", "import", archive, flag, value)
    assert ctl.stored() == set()
    ctl.ok("image", "import", archive)


def test_bad_names(ctl):
    for name, message in (("host", "ironctl's own"), ("../x", "a path"), ("App", "lower-case")):
        assert message in ctl.refusal("image", "import", "-", "--tag", name, input=FLAT)
    made = Layout()
    pinned = made.tag("app@" + digest(b""), made.image(LAYERS)).archive()
    assert "cannot claim the pinned name" in ctl.refusal("image", "import", "-", input=pinned)
    assert "--tag" in ctl.refusal("image", "import", "-", input=FLAT)


def test_a_full_disk_leaves_no_half_image(ctl):
    ctl.write("app.tar", FLAT)
    done = ctl.in_namespace("mkdir $IRONCTL_HOME; mount -t tmpfs -o size=3m none $IRONCTL_HOME\n"
                            "$1 image import app.tar || find $IRONCTL_HOME/store -mindepth 2", "image", "ls", "--json")
    assert "No space left" in done.stderr and len(json.loads(done.stdout)) == 2


def many_files():
    rng = random.Random(1)
    return layout([*LAYERS, tar(file(f"data/{n}", rng.randbytes(2000)) for n in range(8000))]).archive()


def test_a_kill_leaves_no_half_image(ctl):
    archive = ctl.write("big.tar", many_files())
    # On a busy machine it can finish before the kill.
    for _ in range(5):
        process = ctl.popen("image", "import", archive, "--tag", "big")
        assert eventually(lambda: glob.glob(f"{ctl.home}/store/staging/*/*/data") or process.poll() is not None)
        process.kill()
        process.wait()
        if not ctl.images():
            break
        assert ctl.sh("ls /data | wc -l", "--image", "big").strip() == "8000"
        ctl.ok("image", "rm", "big")
    assert process.returncode == -9 and ctl.images() == []
    ctl.ok("image", "prune")
    assert ctl.stored() == set()


def test_imports_at_once(ctl):
    archive = ctl.write("big.tar", many_files())
    runs = [ctl.popen("image", "import", archive, "--tag", name) for name in ("a", "b", "a")]
    ctl.ok("image", "prune")
    assert [run.wait() for run in runs] == [0, 0, 0] and ctl.images() == ["a", "b"]
    assert ctl.sh("ls /data | wc -l", "--image", "a") == "8000\n" and len(list(ctl.home.glob("store/rootfs/*"))) == 1


@pytest.mark.parametrize("form", ["oci, zstd layers labelled gzip", "docker", "flat gzip"])
def test_export_is_read_by_skopeo_and_by_import(make_ironctl, form):
    here, there = make_ironctl("user"), make_ironctl("user")
    (image,) = here.json("image", "import", "-", "--tag", "app:1", input=FORMS[form]())
    here.ok("image", "export", "app:1", "out.tar")
    skopeo("copy", f"oci-archive:{here.folder}/out.tar", f"dir:{here.folder}/copy")
    assert digest(skopeo("inspect", "--config", "--raw", f"oci-archive:{here.folder}/out.tar")) == image["id"]
    # As `docker load` reads it.
    assert digest(skopeo("inspect", "--config", "--raw", f"docker-archive:{here.folder}/out.tar:app:1")) == image["id"]
    piped = here.popen("image", "export", "app:1", "-").communicate()[0]
    assert there.json("image", "import", "-", input=piped)[0]["id"] == image["id"] and works(there, "app:1")


def test_an_import_is_flushed_before_it_is_published(ctl):
    calls = ctl.host(["strace", "-f", "-e", "trace=syncfs,/^rename", ctl.program, "image", "import", "-", "--tag", "app"],
                     input=layout(LAYERS).archive()).stderr
    assert calls.index("syncfs(") < calls.index("/store/rootfs/") < calls.index("/store/images/")


def test_export_refuses_a_damaged_blob(ctl):
    ctl.add_image("app", layout(LAYERS))
    blob = ctl.home / "store/blobs" / digest(compress(BASE)).replace(":", "/")
    blob.write_bytes(flip(blob.read_bytes()))
    assert "wrong digest" in ctl.refusal("image", "export", "app", "out.tar")
    assert list(ctl.folder.glob("out.tar*")) == []
    ctl.add_image("app", layout(LAYERS))
    ctl.ok("image", "export", "app", "out.tar")


def test_rm_and_prune_spare_what_is_shared_or_running(anyone):
    root = anyone.add_image("a", layout(LAYERS))
    anyone.add_image("b", layout(LAYERS))
    anyone.ok("image", "rm", "a")
    process = anyone.begin("echo ready; read go; cat /hello", "--image", "b")
    anyone.ok("image", "rm", "b")
    assert anyone.json("image", "prune")["in_use"] == 1 and anyone.images() == []
    assert process.communicate(b"\n")[0] == b"hi\n"
    anyone.ok("image", "prune")
    assert not root.exists() and anyone.stored() == set()
    assert "there is no image 'b'" in anyone.refusal("image", "rm", "b")


def test_a_damaged_record_harms_no_other_image(ctl):
    ctl.add_image("good", layout(LAYERS))
    root = ctl.add_image("bad", layout([BASE]))
    ctl.write("ironctl/store/images/docker.io+library+bad:latest.json", "{")
    assert ctl.images() == ["good"] and works(ctl, "good")
    assert "cannot be read" in ctl.refusal("image", "prune") and root.exists()
    ctl.ok("image", "rm", "bad")
    assert not root.exists()


def test_progress_is_drawn_only_on_a_terminal(ctl):
    archive = ctl.write("app.tar", FLAT)
    screen, terminal = pty.openpty()
    ctl.ok("image", "import", archive, stderr=terminal)
    assert b"% of " in os.read(screen, 4096)
    assert ctl.run("image", "import", archive).stderr == ""
