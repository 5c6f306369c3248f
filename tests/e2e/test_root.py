"""--writable-root: sudo, package managers, and keeping what they install."""

import io
import json
import shutil
import subprocess
import tarfile

import pytest

from driver import AGENT
from harness import debian, images, packages

ROOT = ("--writable-root",)
POSTINST = "#!/bin/sh -e\nuseradd --system demo\nchgrp demo /usr/bin/demo\nchmod 2755 /usr/bin/demo\n"


def layers_of(ctl, name):
    """The entries of each layer of an image, by their names, with a file's content."""
    with tarfile.open(fileobj=io.BytesIO(ctl.popen("image", "export", name, "-").communicate()[0])) as archive:
        [manifest] = json.load(archive.extractfile("manifest.json"))
        layers = [tarfile.open(fileobj=archive.extractfile(path)) for path in manifest["Layers"]]
        return [{entry.name: (entry, layer.extractfile(entry).read() if entry.isreg() else None) for entry in layer}
                for layer in layers]


@pytest.fixture
def repositories(serve, tmp_path):
    """One server for apt, pip and npm."""
    for name, text in {"DEBIAN/control": "Package: demo\nVersion: 1\nArchitecture: all\nMaintainer: a <a@b>\nDescription: d\n",
                       "DEBIAN/postinst": POSTINST, "usr/bin/demo": "#!/bin/sh\necho from apt\n"}.items():
        (tmp_path / "demo" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "demo" / name).write_text(text)
        (tmp_path / "demo" / name).chmod(0o755)
    subprocess.run("dpkg-deb --root-owner-group -b demo demo.deb && dpkg-scanpackages . >Packages", shell=True, cwd=tmp_path,
                   check=True, capture_output=True)
    return serve(lambda exchange: packages.answer(exchange, tmp_path))


def test_writes_last_as_long_as_the_sandbox_and_reach_nothing_else(anyone):
    result = anyone.result("id -u; grep CapEff /proc/self/status; sudo id -u; sudo rm /bin/vi; sudo touch /new; ls /new", *ROOT)
    assert result["stdout"] == "65532\nCapEff:\t0000000000000000\n0\n/new\n"
    assert "rootfs=writable" in result["containment"] and "sudo=guest root" in result["containment"]
    assert anyone.sh("ls /bin/vi; test ! -e /new", *ROOT) == "/bin/vi\n"
    assert anyone.result("/dev/.ironctl-init sudo id")["stderr"] == \
        "sudo: this sandbox has no root. Start it with --writable-root\n"


def test_a_full_root_is_only_full(ctl):
    run = ctl.start("s", *ROOT, "--root-size", "100m", "--memory", "64m")
    assert "No space left" in run("sudo dd if=/dev/zero of=/big bs=1M count=200 2>&1; :")
    assert run("sudo rm /big; sleep 1; echo fits | sudo tee /small") == "fits\n"
    # The room for the root is not the processes'.
    assert ctl.result("dd if=/dev/zero of=/dev/null bs=90M count=9999", "--session", "s")["outcome"] == "out_of_memory"


def test_where_there_can_be_none(make_ironctl):
    ctl = make_ironctl("user", "2022")
    assert "too old" in ctl.refusal("exec", *ROOT, "-c", "true")
    assert "marketplace has a read-only root" in ctl.refusal("exec", *ROOT, "--profile", "marketplace", "-c", "true")
    assert ctl.with_project().ok("run", "--", "echo", "runs") == "runs\n"


def test_sudo_takes_the_usual_flags(ctl):
    run = ctl.start("s", *ROOT)
    for script, out in {
            "echo in | sudo -n -- sh -c 'cat; echo $HOME $USER $SUDO_USER $PWD; exit 7'; echo $?":
            "in\n/tmp root sandbox /tmp\n7\n",
            "A=1 sudo -E B=2 sh -c 'echo $A $B $HOME'": "1 2 /tmp\n",
            "sudo -u '#33' -g 44 id -u; sudo --user=sandbox id -u; sudo -u 33 sudo id -u": "33\n65532\n0\n",
            "sudo -i echo 'a  b' '$HOME'; sudo -D /bin -s pwd; sudo -v; sudo -k": "a  b /tmp\n/usr/bin\n",
            "sudo nothing 2>&-; echo $?; sudo -u nobody-here id 2>&1; sudo sh -c 'kill $$'; echo $?":
            "127\nsudo: there is no user nobody-here in /etc/passwd\n143\n",
            "timeout 1 sudo sh -c 'trap \"echo told; exit\" TERM; sleep 9 & wait'; :": "told\n"}.items():
        assert run(script) == out
    assert ctl.result("sudo -u 33 setsid sleep 99; sleep 99", "--session", "s", "--timeout", "1")["outcome"] == "timed_out"
    assert "sleep" not in run("ps")


def test_sudo_has_the_terminal(one_dev, terminal):
    screen = terminal(one_dev)
    screen.type("ironctl exec --writable-root -t -- sudo sh -c 'test -t 0 && echo answer $((6 * 7)); read a </dev/tty; "
                "echo got $a; sleep 99'; echo code $?")
    screen.wait_for("answer 42")
    screen.type("this")
    screen.wait_for("got this")
    screen.press("C-c")
    screen.wait_for("code 130")


def test_root_is_as_contained_as_any_command(dev):
    dev.put(".env", "hunter2")
    dev.shell("git init -q")
    shown = dev.write("shown/file", "as it was")
    flags = (*AGENT, *ROOT, "--deny-path", ".env", "--mount", shown.parent)
    run = dev.start("s", *flags)
    for attempt in (f"cat .env /dev/.ironctl/*/.env /proc/1/root/{dev.project}/.env | grep hunter", "umount .env", "mv .git x",
                    f"mv {dev.user_home} /moved", f"mv {dev.user_home} {dev.folder}/x", f"echo >{shown}",
                    "echo >.git/hooks/pre-commit",
                    "kill -0 1", "setpriv --reuid 65535 true", "unshare -U true", "unshare -m true", "chroot / true",
                    "mkdir -m777 open; sudo -u daemon touch open/x"):
        assert run(f"sudo sh -c '{attempt}' 2>&-; echo $?") != "0\n", attempt
    run("sudo touch made; sudo chmod u+s made; sudo chown 1 made; :")
    run("sudo mkdir d; sudo touch d/f; sudo chown -R $USER d; echo mine >d/f; sudo install -m4755 /bin/true /usr/bin/setuid")
    made = [dev.project / name for name in ("made", "d", "d/f", "open")]
    assert {(path.stat().st_uid, path.stat().st_mode & 0o6000) for path in made} == {(dev.uid, 0)}
    assert shown.read_text() == "as it was" and not list((dev.project / "open").iterdir())
    rows = {row["name"]: row for row in dev.json("doctor", "--prove", *flags, "--memory", "256m")["proofs"]}
    assert (rows["guest root"]["status"], rows["read-only root"]["status"]) == ("held", "open"), rows


def test_the_proof_fails_where_root_could_enter_the_inits_directory(one_dev):
    runsc = one_dev.faulty_runsc("for m in spec['mounts']: m['options'] += ['mode=0755'] * (m['destination'] == '/dev/.ironctl')")
    done = one_dev.run("doctor", "--prove", *ROOT, "--runsc", runsc, "--memory", "128m", "--json")
    [row] = [row for row in json.loads(done.stdout)["proofs"] if row["name"] == "guest root"]
    assert (row["status"], row["happened"]) == ("breach", "covers: entered the init's directory")


# The first run makes the Debian image, which takes minutes.
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("image", ["host", pytest.param("debian", marks=pytest.mark.slow)])
def test_package_managers_install_and_a_session_keeps_that(dev, repositories, image):
    if image == "debian":
        dev.ok("image", "import", "-", "--tag", "debian", stdin=debian.rootfs_tar("apt,python3-pip,npm").open("rb"))
    run = dev.start("s", *AGENT, *ROOT, "--image", image, "--network", "restricted", "--allow-host", repositories)
    run(f"""set -e; sudo rm -f /etc/apt/sources.list.d/*
echo 'deb [trusted=yes] http://{repositories}/repo ./' | sudo tee /etc/apt/sources.list
sudo apt-get update; sudo apt-get install -y demo
pip install -q --disable-pip-version-check -i http://{repositories}/simple demo
npm i -g --silent --no-audit --no-update-notifier --registry http://{repositories} demo""")
    use = "demo; stat -c '%U %G %a' /usr/bin/demo; python3 -c 'import demo'; node /usr/local/lib/node_modules/demo"
    installed = run(use)
    assert installed.replace("sandbox", "root") == "from apt\nroot demo 2755\nfrom pip\nfrom npm\n"
    dev.ok("stop", "s")
    assert dev.start("s")(use) == installed
    if image == "host":
        assert "cannot be committed" in dev.refusal("image", "commit", "s", "--tag", "kept")
        assert dev.result("demo", *AGENT, *ROOT)["exit_code"] == 127
    else:
        dev.ok("image", "commit", "s", "--tag", "kept")
        assert dev.sh("demo; python3 -c 'import demo'", "--image", "kept") == "from apt\nfrom pip\n"


def test_dpkg_can_upgrade_the_package_of_git(one_dev):
    script = """set -e; mkdir -p /tmp/p/DEBIAN /tmp/p/usr/bin; cd /tmp; echo >p/usr/bin/git; echo new >p/usr/bin/beside
printf 'Package: git\\nVersion: 9:1\\nArchitecture: all\\nMaintainer: a <a@b>\\nDescription: d\\n' >p/DEBIAN/control
dpkg-deb -b p p.deb >/dev/null; sudo dpkg -i p.deb >/dev/null; cat /usr/bin/beside; git version"""
    assert one_dev.sh(script, *AGENT, *ROOT).startswith("new\ngit version")


@pytest.mark.slow
def test_cargo_installs(one_dev, serve):
    def registry(exchange):
        entry = {"name": "demo", "vers": "1.0.0", "deps": [], "cksum": images.digest(crate)[7:], "features": {}, "yanked": False}
        pages = {"/config.json": json.dumps({"dl": f"http://{host}/crate"}).encode(), "/de/mo/demo": json.dumps(entry).encode()}
        exchange.reply(200, pages.get(exchange.path, crate))

    crate = images.compress(images.tar([images.file("demo-1.0.0/Cargo.toml", b'[package]\nname = "demo"\nversion = "1.0.0"\n'),
                                        images.file("demo-1.0.0/src/main.rs", b'fn main() { println!("from cargo"); }')]))
    host = serve(registry)
    # Debian 12's Cargo has sparse registries only as a preview.
    script = f"RUSTC_BOOTSTRAP=1 CARGO_UNSTABLE_SPARSE_REGISTRY=true cargo install -q --index sparse+http://{host}/ demo && demo"
    assert one_dev.sh(script, *AGENT, *ROOT, "--network", "restricted", "--allow-host", host) == "from cargo\n"


def test_run_has_sudo_and_its_name_brings_back_what_it_installed(one_dev):
    one_dev.ok("run", "--name", "a", "--", "sh", "-c", "sudo cp /bin/echo /usr/bin/installed")
    assert one_dev.ok("run", "--name", "a", "--", "sh", "-c", "installed again") == "again\n"
    one_dev.write("ironctl/policy.json", '{"writable_root": false}')
    assert "Add --writable-root" in one_dev.run("run", "--", "sh", "-c", "PATH=/none; sudo id").stderr


@pytest.mark.parametrize("flags", [(), AGENT], ids=["alone", "with a workspace"])
def test_a_commit_is_one_layer_with_just_what_changed(dev, flags):
    base = [images.file("etc/passwd", b"root:x:0:0::/root:/bin/sh\n"), images.file("gone"), images.file("tree/a/b"),
            images.file("again/old"), images.file("moved/inside", b"x"), images.file("kept/file"),
            images.file("theirs", uid=33, gid=44), images.folder("usr/local/bin")]
    dev.add_image("base", images.layout([images.busybox(*base)], config={"Env": ["A=1"]}))
    dev.env["TOKEN"] = "hunter2-hunter2"
    run = dev.start("s", *flags, *ROOT, "--image", "base", "--secret", "TOKEN@api.test")
    run("""touch /tmp/t in-workspace; sudo sh -ec 'cd /; rm -r gone tree again; mkdir again; echo new >again/new; mv moved there
echo more >>theirs; echo a:x:7:7::/: >>etc/passwd; echo one >one; ln one two; chown 7:8 one; chmod 4750 one; ln -s /one link
mkfifo fifo; echo >"$(printf "caf\\351")"'""")
    stored = dev.stored()
    dev.ok("image", "commit", "s", "--tag", "kept")
    _, layer = layers_of(dev, "kept")
    assert {name for name, (entry, _) in layer.items() if not name.startswith("usr")} == {
        ".wh.gone", ".wh.tree", ".wh.moved", "again", "again/.wh.old", "again/new", "there", "there/inside", "theirs", "etc",
        "etc/passwd", "one", "two", "link", "fifo", "caf\udce9"}
    assert {name: (layer[name][0].uid, layer[name][0].gid, layer[name][0].mode) for name in ("one", "theirs", "again/new")} == {
        "one": (7, 8, 0o4750), "theirs": (33, 44, 0o644), "again/new": (0, 0, 0o644)}
    assert (layer["two"][0].linkname, layer["link"][0].linkname, layer["fifo"][0].isfifo()) == ("one", "/one", True)
    assert layer["etc/passwd"][1] == b"root:x:0:0::/root:/bin/sh\na:x:7:7::/:\n" and "usr/local/bin/sudo" not in layer
    assert stored < dev.stored() and dev.sh("echo $A; ls /again /kept; ls /tree 2>&-; :", "--image", "kept") == (
        "1\n/again:\nnew\n\n/kept:\nfile\n")
    # A stopped session gives the same, and so does one that is taken up again.
    dev.ok("stop", "s")
    dev.ok("image", "commit", "s", "--tag", "stopped")
    dev.start("s")
    dev.ok("image", "commit", "s", "--tag", "resumed")
    assert set(layers_of(dev, "stopped")[1]) == set(layer) == set(layers_of(dev, "resumed")[1])


def test_a_commit_that_cannot_be_made_changes_nothing(ctl):
    ctl.start("plain")
    assert "--writable-root" in ctl.refusal("image", "commit", "plain", "--tag", "t")
    ctl.start("s", *ROOT)("sudo touch /.wh.bin")
    assert "means a deletion" in ctl.refusal("image", "commit", "s", "--tag", "t")
    assert ctl.images() == []


def test_a_stop_that_cannot_save_the_root_loses_nothing(ctl):
    run = ctl.start("s", *ROOT)
    run("echo mine >/usr/local/bin/.wh.precious")
    in_the_way = ctl.mkdir("ironctl/state/sessions/s/root.v1/x")
    assert "still running" in ctl.refusal("stop", "s")
    shutil.rmtree(in_the_way.parent)
    ctl.ok("stop", "s")
    assert ctl.start("s")("cat /usr/local/bin/.wh.precious; rm /usr/local/bin/.wh.precious") == "mine\n"
    ctl.ok("stop", "--force", "s")
    assert ctl.start("s")("cat /usr/local/bin/.wh.precious") == "mine\n"


def test_a_saved_root_over_a_replaced_image_gets_a_note(ctl):
    for version, noted in [(b"1", False), (b"1", False), (b"2", True)]:
        ctl.add_image("base", images.layout([images.busybox(images.file("version", version))]))
        ctl.start("s", *ROOT, "--image", "base")
        assert ("has changed" in str(ctl.result("true", "--session", "s").get("notes"))) == noted
        ctl.ok("stop", "s")
