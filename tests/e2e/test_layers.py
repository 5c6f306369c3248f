"""How layers apply. The expected trees leave out what ironctl adds to every rootfs."""

import os
import random
import shutil
import stat
import subprocess
import tarfile

import pytest

from harness.images import entry, file, folder, hard_link, layout, symlink, tar

FURNISHED = {"dev", "proc", "sys", "tmp", "etc"}


def walk(root):
    return {str(path.relative_to(root)): path for path in root.rglob("*")
            if path.relative_to(root).parts[0] not in FURNISHED}


def tree(root):
    """Files by content, and the rest by a mark. Only empty folders are listed."""
    found = {}
    for name, path in walk(root).items():
        if path.is_symlink():
            found[name] = "-> " + os.readlink(path)
        elif not path.is_dir():
            found[name] = "fifo" if path.is_fifo() else path.read_bytes()
        elif not any(path.iterdir()):
            found[name] = "/"
    return found


def unpack(ctl, *layers):
    return ctl.add_image("x", layout([layer if isinstance(layer, bytes) else tar(layer) for layer in layers]))


def mode(path):
    return stat.S_IMODE(path.lstat().st_mode)


USR_LIB = [folder("usr/lib"), symlink("lib", "usr/lib")]
ENV = [file("bin/busybox", b"bb"), symlink("bin/env", "busybox")]
ONE_FILE = tar([file("a", b"data")])
LONG = "/".join(["long-name-" * 20] * 3)

CASES = {
    "through a link": ([USR_LIB, [file("lib/x")]], {"lib": "-> usr/lib", "usr/lib/x": b""}),
    "folder over a link": ([USR_LIB, [folder("lib"), file("lib/x")]], {"lib/x": b"", "usr/lib": "/"}),
    "absolute link": ([[symlink("var/run", "/run")], [file("var/run/x")]], {"var/run": "-> /run", "run/x": b""}),
    "dangling link": ([[symlink("v", "nope")], [file("v/x")]], {"v": "-> nope", "nope/x": b""}),
    "file over a link": ([ENV, [file("bin/env", b"new")]], {"bin/busybox": b"bb", "bin/env": b"new"}),
    "whiteout of a link": ([ENV, [file("bin/.wh.env")]], {"bin/busybox": b"bb"}),
    "late opaque": ([[file("a/b/old"), file("a/o")], [file("a/b/new"), file("a/.wh..wh..opq")]], {"a/b/new": b""}),
    "whiteout in its own layer": ([[file("o")], [file("x"), file(".wh.x")]], {"o": b"", "x": b""}),
    "whiteout of a folder that this layer wrote to": ([[file("d/old")], [file("d/new"), file(".wh.d")]], {"d/new": b""}),
    "whiteout of nothing": ([[file("a")], [file(".wh.b"), file("c/.wh.d")]], {"a": b""}),
    "whiteout of any type": ([[file("a/b"), file("c")], [folder(".wh.a")]], {"c": b""}),
    "new content under a hard link": ([[file("a", b"1"), hard_link("b", "a")], [file("a", b"2")]], {"a": b"2", "b": b"1"}),
    "one name twice": ([[file("a", b"1"), file("a", b"2"), hard_link("a", "a")]], {"a": b"2"}),
    "file over a folder": ([[file("a/b/c")], [file("a", b"f")]], {"a": b"f"}),
    "devices and fifos": ([[entry("null", tarfile.CHRTYPE, 0o666, devmajor=1, devminor=3), hard_link("n", "null"),
                            entry("p", tarfile.FIFOTYPE, 0o644)]], {"p": "fifo"}),
    "empty layers": ([b"", bytes(1024), ONE_FILE[:1024]], {"a": b"data"}),
    "unpadded": ([ONE_FILE[:516]], {"a": b"data"}),
    "aufs leftovers": ([[file("a")], [folder(".wh..wh.plnk"), file(".wh..wh.plnk/1"), file(".wh..wh.aufs")]], {"a": b""}),
    "names are cleaned": ([[folder("/"), file("/a"), file("./b"), file("../../c")]], {"a": b"", "b": b"", "c": b""}),
    "names are bytes": ([[file("e\u0301", b"1"), file("\xe9", b"2"), file("\udcff"), symlink(LONG, "e\u0301")]],
                        {"e\u0301": b"1", "\xe9": b"2", "\udcff": b"", LONG: "-> e\u0301"}),
    "one layer twice": ([ONE_FILE, [file(".wh.a")], ONE_FILE], {"a": b"data"}),
}


@pytest.mark.parametrize("case", CASES)
def test_the_rules(anyone, case):
    layers, expected = CASES[case]
    assert tree(unpack(anyone, *layers)) == expected


def test_hard_links_cross_layers_and_keep_the_files_mode(anyone):
    root = unpack(anyone, [file("a", mode=0o640)], [hard_link("b", "/a", mode=0o777)])
    assert (root / "a").samefile(root / "b") and mode(root / "b") == 0o640


def test_closed_folders_and_files_can_be_changed_and_removed(anyone):
    root = unpack(anyone, [folder("d", 0o555), file("d/f", b"1", 0), file("d/gone")],
                  [file("d/f", b"22", 0), file("d/.wh.gone"), file("implied/x")])
    assert (mode(root / "d"), mode(root / "d/f"), mode(root / "implied")) == (0o555, 0, 0o755)
    assert os.listdir(root / "d") == ["f"] and (root / "d/f").stat().st_size == 2
    assert (root / "d").stat().st_mtime == (root / "d/f").stat().st_mtime == 1_600_000_000
    anyone.ok("image", "rm", "x")
    assert not root.exists()


def test_owners_and_attributes_are_set_where_they_can_be_and_the_store_is_private(anyone):
    capability = {"SCHILY.xattr.security.capability": "\1\0\0\2" + "\0" * 16, "SCHILY.xattr.trusted.x": "1"}
    anyone.mkdir("ironctl/store").chmod(0o755)
    root = unpack(anyone, [file("su", b"", 0o4755, uid=1234, gid=5678, uname="root", pax_headers=capability)])
    assert mode(root / "su") == 0o4755 and mode(anyone.home / "store") == 0o700
    assert (root / "su").stat().st_uid == (1234 if anyone.uid == 0 else anyone.uid)
    assert ("security.capability" in os.listxattr(root / "su")) == (anyone.uid == 0)


def test_the_umask_does_not_matter(ctl):
    ctl.ok("image", "import", "-", "--tag", "x", input=layout([tar([file("a/b")])]).archive(), umask=0o077)
    (root,) = (ctl.home / "store/rootfs").iterdir()
    assert (mode(root), mode(root / "a"), mode(root / "a/b")) == (0o755, 0o755, 0o644)


@pytest.mark.parametrize("layers, message", [
    ([[file("a")], [file("a/b")]], "'/a' is needed as a folder"),
    ([[hard_link("b", "a")]], "which is missing"),
    ([[folder("a"), hard_link("b", "a")]], "which is a folder"),
    ([[file(".wh.")]], "names nothing"),
    ([[file("a/b")], [file("a/.wh...")]], "names nothing"),
    ([[symlink(".", "/")]], "must be a folder"),
    ([[symlink("a", "b"), symlink("b", "a"), file("a/x")]], "Too many levels"),
    ([ONE_FILE[:514]], "cut off"),
])
def test_a_bad_layer_is_refused(anyone, layers, message):
    archive = layout([layer if isinstance(layer, bytes) else tar(layer) for layer in layers]).archive()
    assert message in anyone.refusal("image", "import", "-", "--tag", "x", input=archive)
    assert anyone.stored() == set()


def test_no_entry_reaches_outside(anyone):
    victim = anyone.write("outside/victim", "safe")
    outside, up = str(victim.parent), "../" * 20
    before = victim.stat().st_ctime_ns, victim.parent.stat().st_ctime_ns
    unpack(anyone,
           [symlink("abs", outside), symlink("rel", up + outside), symlink("last", str(victim)), symlink("dir", outside),
            symlink("etc/passwd", str(victim)), symlink("etc/hosts", str(victim)), symlink("dev", outside)],
           [file("abs/.wh.victim"), file("rel/.wh..wh..opq"), file("last", b"owned"), folder("dir", 0o777)],
           [file("abs/victim", b"owned"), file("rel/new"), file(up + outside + "/new2")])
    linking = layout([tar([symlink("abs", outside), hard_link("x", "abs/victim")])]).archive()
    assert "missing" in anyone.refusal("image", "import", "-", "--tag", "y", input=linking)
    assert os.listdir(outside) == ["victim"] and victim.read_text() == "safe"
    assert (victim.stat().st_ctime_ns, victim.parent.stat().st_ctime_ns) == before


def random_layers(rng):
    """Stacks that are valid, with whiteouts placed where the specification leaves no doubt."""
    kinds, layers = {}, []

    def forget(path, keep_itself=False):
        for known in [known for known in kinds if known.startswith(path + "/") or (known == path and not keep_itself)]:
            del kinds[known]

    def those(kind):
        return [path for path in kinds if kinds[path] == kind]

    for _ in range(rng.randint(2, 5)):
        entries = []
        for _ in range(rng.randint(0, 2) if kinds else 0):
            path = rng.choice(list(kinds) or ["a"])
            opaque = kinds.get(path) == "folder" and rng.random() < 0.5
            head, _, name = path.rpartition("/")
            entries.append(file(f"{path}/.wh..wh..opq" if opaque else f"./{head}/.wh.{name}"))
            forget(path, opaque)
        for _ in range(rng.randint(5, 25)):
            parent = rng.choice(["", *those("folder")])
            path = (parent + "/" + rng.choice("abcde")).lstrip("/")
            kind = rng.choice(["file", "file", "folder", "folder", "symlink", "hard link", "through a link"])
            targets = [known for known in those("file") if not (known + "/").startswith(path + "/")]
            name = path
            if kind == "through a link":
                entries.append(symlink("via", rng.choice(["/", "../../"]) + parent))
                name, kind = "via/" + path.rpartition("/")[2], "file"
            if kind == "folder":
                entries.append(folder(name, rng.choice([0o755, 0o555, 0o700, 0o1777])))
            elif kind == "symlink":
                entries.append(symlink(name, rng.choice(["/nowhere", "../a", "b"])))
            elif kind == "hard link" and targets:
                entries.append(hard_link(name, rng.choice(targets)))
            else:
                entries.append(file(name, rng.randbytes(rng.choice([0, 5, 700])), rng.choice([0o644, 0o400, 0o4755])))
            if not kind == kinds.get(path) == "folder":
                forget(path)
            kinds[path] = "file" if kind == "hard link" else kind
        layers.append(tar(entries))
    return layers


def full_picture(root):
    paths = walk(root)
    groups = {}
    for name, path in sorted(paths.items()):
        groups.setdefault(path.lstat().st_ino, []).append(name)
    return tree(root), {name: path.lstat().st_mode for name, path in paths.items()}, sorted(groups.values())


def test_random_stacks_come_out_as_umoci_makes_them(anyone):
    for seed in range(40):
        made = layout(random_layers(random.Random(seed)))
        source, theirs = made.write(anyone.folder / "layout"), anyone.folder / f"umoci-{seed}"
        subprocess.run([shutil.which("umoci"), "raw", "unpack", *(["--rootless"] if os.geteuid() else []),
                        "--image", f"{source}:t", theirs], check=True)
        assert full_picture(anyone.add_image("x", made)) == full_picture(theirs), f"seed {seed}"
