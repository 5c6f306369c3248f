"""Builds from a git URL, deletes the checkout, and uses what was installed or packaged."""

import gzip
import json
import os
import shutil
import subprocess
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from conftest import remove_tree
from driver import PIPES, ROOT, TOKEN
from harness.debian import cache_folder
from harness.mcp import MODERN, Client
from harness.web import make_certificate
from test_scan_live import podman  # noqa: F401

# The first test waits for the builds, so all must run in one worker.
pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800), pytest.mark.xdist_group("package")]

RELEASE = "bookworm"
INSTALL = "sh '/media/usb stick/install'"
AS_USER = "setpriv --reuid=ann --regid=ann --init-groups env -i -C /home/ann HOME=/home/ann PATH=/usr/bin "


def run(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def made(scratch):
    if f"VERSION_CODENAME={RELEASE}\n" not in Path("/etc/os-release").read_text():
        pytest.skip("packages are tested on Debian 12")
    folder = scratch / "package"
    origin, checkout, prefix = folder / "origin.git", folder / "checkout", folder / "my prefix"
    # Of the files as they are now, committed or not.
    run("git", "init", "--bare", origin)
    git = ["git", f"--git-dir={origin}", f"--work-tree={ROOT}", "-c", "user.name=A Tester", "-c", "user.email=t@example.com"]
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, "commit", "--no-gpg-sign", "--no-verify", "--message=All", cwd=ROOT)
    run("git", "clone", origin.as_uri(), checkout)

    run("meson", "setup", "build", f"--prefix={prefix}", *(["-Dwerror=true"] if os.environ.get("CI") else []), cwd=checkout)
    run("meson", "install", "-C", "build", cwd=checkout)
    paths = run("./dev", "package", "--offline", "--image", cwd=checkout).splitlines()
    deb, offline, image = (Path(shutil.move(path, folder)) for path in paths)
    again = package_again(checkout, folder / "again")
    shutil.rmtree(checkout)
    shutil.rmtree(origin)
    yield SimpleNamespace(checkout=checkout, prefix=prefix, deb=deb, offline=offline, image=image, again=again)
    remove_tree(folder)


def package_again(checkout, folder):
    """Later, with another umask, time zone and locale, and as an ordinary user."""
    folder.mkdir()
    prefix = []
    if os.geteuid() == 0:
        run("chown", "-R", "60124:60124", checkout, folder)
        prefix = ["setpriv", "--reuid=60124", "--regid=60124", "--clear-groups"]
    script = 'umask 077; deb=$(tools/package-deb build-package "$0"); tools/package-offline "$deb"; tools/package-image "$deb"'
    run(*prefix, "sh", "-ec", script, folder, cwd=checkout,
        env=os.environ | {"HOME": str(folder), "PATH": "/usr/bin:/bin", "TZ": "Asia/Tokyo", "LC_ALL": "C.UTF-8"})
    return folder


def does_its_main_job(client):
    client.open(MODERN)
    result = client.run("dmesg | head -n 1; id -u")
    assert "gVisor" in result["stdout"] and result["stdout"].endswith("\n65532\n") and "runsc" in result["containment"]


def test_meson_install_from_a_git_url(made, ctl):
    ctl.program = made.prefix / "bin/ironctl"
    assert not made.checkout.exists()
    assert "gVisor" in ctl.sh("dmesg")
    does_its_main_job(ctl.serve())
    assert ctl.images() == []
    assert f'ExecStart="{ctl.program}"' in (made.prefix / "share/systemd/user/ironctl-mcp.service").read_text()


def test_packages_are_reproducible(made):
    for path in (made.deb, made.image, made.offline / "SHA256SUMS"):
        same = path.read_bytes() == (made.again / path.relative_to(made.deb.parent)).read_bytes()
        assert same, path


def test_contents_of_the_deb(made, tmp_path):
    run("dpkg-deb", "--extract", made.deb, tmp_path)
    files = {str(path.relative_to(tmp_path / "usr")): path for path in tmp_path.rglob("*") if path.is_file()}
    pages = {f"share/man/man{page.stem[-1]}/{page.stem}.gz" for page in (ROOT / "man").glob("*.scd")}
    assert pages | {"share/bash-completion/completions/ironctl", "share/zsh/vendor-completions/_ironctl",
                    "share/fish/vendor_completions.d/ironctl.fish", "lib/systemd/user/ironctl-mcp.service"} <= set(files)
    for page in (ROOT / "man").glob("*.scd"):
        # Otherwise whatis and apropos miss it.
        assert f"# NAME\n\n{page.name.split('.')[0]} - " in page.read_text()
    assert {line.split()[1] for line in run("dpkg-deb", "--contents", made.deb).splitlines()} == {"root/root"}
    for name, path in files.items():
        assert os.fsencode(made.checkout) not in path.read_bytes(), name
        if path.read_bytes().startswith(b"\x7fELF"):
            assert ".symtab" not in run("readelf", "--sections", path), name
    for source in ("busybox", "glibc", "libyaml", "zlib", "cli11"):
        assert f"  {source} (= " in files["share/doc/ironctl/copyright"].read_text()
        assert b"Copyright" in gzip.decompress(files[f"share/doc/ironctl/bundled/{source}.gz"].read_bytes())


class Machine:
    """A Debian with nothing but apt, and no network. It lies in memory, and goes with its namespaces."""

    SETUP = """
        mount -t tmpfs -o mode=755 none "$1"; cd "$1"
        tar -xf "$0" --exclude='./dev/*'
        mkdir "media/usb stick" old; cp -R "$2/." "media/usb stick"
        for folder in dev proc sys; do mount --rbind /$folder $folder; done
        pivot_root . old; cd /; hash -r; old/bin/umount --lazy old
        useradd --create-home ann
        echo ready; exec cat"""

    def __init__(self, offline, folder):
        base = cache_folder() / f"debian-{RELEASE}-apt.tar"
        if not base.exists():
            run("mmdebstrap", "--quiet", "--dpkgopt=force-unsafe-io", "--variant=apt", "--format=tar", RELEASE, f"{base}.draft")
            os.rename(f"{base}.draft", base)
        self.env = {"PATH": "/usr/sbin:/usr/bin"}
        rootless = os.geteuid() != 0
        self.holder = subprocess.Popen(["unshare", "--mount", "--net", *(["--map-auto", "--map-root-user"] * rootless),
                                        "sh", "-ec", self.SETUP, base, folder, offline], env=self.env, **PIPES)
        assert self.holder.stdout.readline() == b"ready\n", self.holder.stderr.read()
        self.enter = ["nsenter", f"--target={self.holder.pid}", "--mount", "--net", *(["--user"] * rootless), "sh", "-ec"]

    def sh(self, script):
        return run(*self.enter, script, env=self.env, stdin=subprocess.DEVNULL)

    def refusal(self, script):
        before = self.packages()
        said = self.sh(f"if {script} 2>&1; then exit 1; fi")
        assert self.packages() == before
        return said

    def packages(self):
        return dict(line.split("\t") for line in self.sh("dpkg-query --show").splitlines())

    def add(self, name, version, fields="", files="true"):
        """Installs a package that is made on the spot."""
        self.sh(f"""cd "$(mktemp -d)"; mkdir -p it/DEBIAN; (cd it; {files})
            printf 'Package: {name}\\nVersion: {version}\\nArchitecture: all\\nMaintainer: -\\nDescription: -\\n{fields}' \\
                >it/DEBIAN/control
            dpkg-deb --build it; dpkg --install it.deb""")


@pytest.fixture
def machine(made, tmp_path):
    machine = Machine(made.offline, tmp_path)
    yield machine
    machine.holder.communicate()


def test_offline_install_on_a_minimal_debian(machine):
    # Newer than the folder's, as on a machine that got later updates.
    machine.add("libsasl2-modules-db", "9:9")
    before, sources = machine.packages(), machine.sh("find /etc/apt /var/lib/apt/lists -type f -exec md5sum {} +")
    assert "runsc" not in before and not any(name.startswith("libcurl") for name in before)
    machine.sh(INSTALL)
    assert before.items() < machine.packages().items()
    assert machine.sh("find /etc/apt /var/lib/apt/lists -type f -exec md5sum {} +") == sources
    assert machine.sh("dpkg --audit; dpkg --verify ironctl") == ""
    assert "0 upgraded, 0 newly installed" in machine.sh(INSTALL)

    assert "gVisor" in machine.sh(AS_USER + "ironctl exec -c dmesg")
    machine.sh(AS_USER + "mkdir project")
    machine.sh(AS_USER + "env -C project IRONCTL_WORKSPACE=/home/ann/project IRONCTL_STANDBY=0 ironctl-sh -c 'dmesg >made'")
    assert "gVisor" in machine.sh("cat /home/ann/project/made")
    assert machine.sh("stat --format=%U /home/ann/project/made") == "ann\n"
    with subprocess.Popen([*machine.enter, AS_USER + "ironctl mcp serve"], env=machine.env, **PIPES) as server:
        does_its_main_job(Client(server))

    # AppArmor 3 would fail to start with the profile, so that comes only with AppArmor 4.
    profiles = "find /etc -path '/etc/apparmor.d/*ironctl' -exec cat {} +"
    abi = "mkdir -p etc/apparmor.d/abi; touch etc/apparmor.d/abi/"
    machine.add("apparmor", "3", files=abi + "3.0")
    assert machine.sh(profiles) == ""
    machine.add("apparmor", "4", files=abi + "4.0")
    assert '"/{usr/bin/ironctl,usr/bin/ironctl-sh,usr/libexec/ironctl/ironctl-http}"' in machine.sh(profiles)

    machine.sh("dpkg --remove ironctl")
    assert machine.sh("find /etc /usr -name '*ironctl*'") == ""


def test_offline_install_refuses_rather_than_harm(machine):
    assert "needs root" in machine.refusal(AS_USER + INSTALL)

    machine.add("precious", "1", "Conflicts: uidmap\\n")
    assert "remove is disabled" in machine.refusal(INSTALL)
    machine.sh("dpkg --remove precious")

    machine.sh(f"sed -i --follow-symlinks s/={RELEASE}/=trixie/ /etc/os-release")
    assert f"this folder is for {RELEASE}" in machine.refusal(INSTALL)

    machine.sh("truncate --size=-1 /media/usb*/debs/runsc_*.deb")
    said = machine.refusal(INSTALL)
    assert "damaged" in said and "runsc_" in said


def test_image_holds_no_more_than_the_thin_client(made):
    with tarfile.open(made.image) as archive:
        manifest, = json.load(archive.extractfile("manifest.json"))
        assert json.load(archive.extractfile(manifest["Config"]))["config"]["User"] == "65532:65532"
        with tarfile.open(fileobj=archive.extractfile(*manifest["Layers"])) as layer:
            programs = {entry.name for entry in layer if entry.isfile() and entry.mode & 0o111 and ".so" not in entry.name}
            assert programs == {"./usr/bin/ironctl", "./usr/libexec/ironctl/ironctl-http"}
            assert not any(entry.mode & 0o6022 for entry in layer)
            assert layer.extractfile("./etc/ssl/certs/ca-certificates.crt").read().count(b"BEGIN CERTIFICATE") > 100


def test_podman_runs_the_image(made, ctl, podman):  # noqa: F811
    name = run(podman.program, "load", "--quiet", "--input", made.image).split()[-1]
    assert name == "localhost/ironctl-thin:" + ctl.json("version")["version"]

    def ask(url, *flags):
        # Podman's default limits are above what a nested container may ask for.
        with subprocess.Popen([podman.program, "run", "--rm", "-i", "--pull=never", "--network=host", "--ulimit=nofile=1024:1024",
                               "--ulimit=nproc=1024:1024", "-e", f"IRONCLAW_CONTROLPLANE_URL={url}",
                               "-e", f"IRONCLAW_API_TOKEN={TOKEN}", *flags, name], **PIPES | {"stderr": None}) as container:
            does_its_main_job(Client(container))
            assert container.communicate()[0] == b"" and container.returncode == 0

    bare = subprocess.run([podman.program, "run", "--rm", "--network=none", "--ulimit=nofile=1024:1024",
                           "--ulimit=nproc=1024:1024", name], capture_output=True, text=True)
    assert bare.returncode == 125 and "IRONCLAW_CONTROLPLANE_URL" in bare.stderr
    ask("http://" + ctl.listen().address)
    certificate, key = make_certificate(ctl.folder)
    address = ctl.listen("--tls-cert", certificate, "--tls-key", key).address
    ask("https://localhost:" + address.split(":")[1], "--read-only", "--cap-drop=ALL",
        f"--volume={certificate}:/etc/ssl/certs/ca-certificates.crt:ro")
