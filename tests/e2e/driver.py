"""Runs the real ironctl as one user, with a home of its own."""

import getpass
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness.http import address_of
from harness.mcp import Client
from harness.processes import eventually, kernels, status_line

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("IRONCTL_TEST_BUILD", ROOT / "build"))
ORDINARY_UID = 60123
TOKEN = "a-token-for-tests"
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def shared(path):
    found = ROOT.parent / "shared" / path
    if not found.exists():
        pytest.skip(f"other people's files are not in a checkout, and ../shared/{path} is missing")
    return found


def node(least):
    """A Node of at least that version."""
    program = shutil.which("node", path=f"{BUILD}/node22/bin:{os.environ['PATH']}")
    if int(subprocess.check_output([program, "-p", "parseInt(process.versions.node)"])) < least:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"install Node {least}, or micromamba for ./dev to fetch it")
    return program


class Ironctl:
    def __init__(self, programs, folder, uid, runsc):
        self.programs, self.folder, self.uid, self.runsc = programs, folder, uid, runsc
        self.program = str(programs / "ironctl")
        self.user_home = self.mkdir("home")
        self.home = folder / "ironctl"
        self.env = {
            "PATH": "/usr/local/bin:/usr/bin:/bin",
            "HOME": str(self.user_home),
            "IRONCTL_HOME": str(self.home),
            "IRONCTL_RUNSC": runsc,
        }
        self.prefix = []
        if uid != os.geteuid():
            self.prefix = ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
        self.started = []
        self.cwd = folder

    def with_project(self):
        self.cwd = self.project = self.mkdir("home/project")
        self.user_home.chmod(0o700)
        self.write("home/.gitconfig", "[user]\nname = A Tester\nemail = tester@example.com\n")
        if self.prefix:
            # In a mount namespace of its own, so that this machine's tables stay as they are.
            tables = {"passwd": f"root:x:0:0::/:/bin/sh\ntester:x:{self.uid}:{self.uid}::/:/bin/sh\n",
                      "subuid": "tester:900000:65536\n", "subgid": "tester:900000:65536\n"}
            mounts = "".join(f"mount --bind {self.write(name, text)} /etc/{name}; " for name, text in tables.items())
            self.prefix = ["unshare", "-m", "sh", "-ec", mounts + 'exec "$@"', "sh", *self.prefix]
        elif self.uid != 0 and f"{getpass.getuser()}:" not in Path("/etc/subuid").read_text():
            pytest.skip("this user has no ids in /etc/subuid")
        return self

    def put(self, name, content="", mode=0o644):
        return self.write(self.project / name, content, mode)

    def shell(self, script, **options):
        """On the host."""
        done = self.host(["sh", "-ec", script], **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def own(self, path):
        if self.uid != os.geteuid():
            os.chown(path, self.uid, self.uid, follow_symlinks=False)
        return path

    def mkdir(self, name):
        path = self.folder / name
        if not path.exists():
            self.mkdir(path.parent)
            path.mkdir()
            self.own(path)
        return path

    def write(self, name, content, mode=0o644):
        path = self.folder / name
        self.mkdir(path.parent)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        self.own(path).chmod(mode)
        return path

    def spawn(self, argv, env=None, **options):
        """Starts any program as this user."""
        environment = {name: value for name, value in (self.env | (env or {})).items() if value is not None}
        options = PIPES | {"cwd": self.cwd} | options
        self.started.append(subprocess.Popen(self.prefix + [str(word) for word in argv], env=environment, **options))
        return self.started[-1]

    def host(self, argv, input=b"", **options):
        process = self.spawn(argv, **options)
        out, err = process.communicate(input if process.stdin else None)
        text = [(data or b"").decode(errors="surrogateescape") for data in (out, err)]
        return subprocess.CompletedProcess(argv, process.returncode, *text)

    def popen(self, *args, **options):
        return self.spawn([self.program, *args], **options)

    def run(self, *args, **options):
        return self.host([self.program, *args], **options)

    def ok(self, *args, **options):
        done = self.run(*args, **options)
        assert done.returncode == 0, done.stderr + done.stdout
        return done.stdout

    def json(self, *args, **options):
        return json.loads(self.ok(*args, "--json", **options))

    def refusal(self, *args, **options):
        """The message of a run that must fail as ironctl's own error."""
        done = self.run(*args, **options)
        assert (done.returncode, done.stdout) == (125, ""), done.stderr
        return done.stderr

    def sh(self, script, *flags, **options):
        return self.ok("exec", *flags, "-c", script, **options)

    def result(self, script, *flags, **options):
        done = self.run("exec", "--json", *flags, "-c", script, **options)
        assert done.stdout, done.stderr
        result = json.loads(done.stdout)
        assert done.returncode == result["exit_code"]
        return result

    def probe(self, script, *flags):
        """Runs a script that has tests/payloads/probe.cpp as `probe`."""
        setup = "cat >/tmp/probe; chmod +x /tmp/probe; PATH=/tmp:$PATH; "
        return self.result(setup + script, *flags, input=(self.programs / "probe").read_bytes())

    def begin(self, script, *flags, **options):
        """Starts a command, and waits for the first line of its output."""
        process = self.popen("exec", *flags, "-c", script, **options)
        assert process.stdout.readline(), process.stderr.read()
        return process

    def serve(self, *flags, **options):
        return Client(self.popen("mcp", "serve", *flags, **options))

    def listen(self, *flags, token=TOKEN, address=":0"):
        """Starts the HTTP server, whose process gains an `address`."""
        server = self.popen("mcp", "serve", "--http", address, *flags, env={"IRONCLAW_MCP_AUTH_TOKEN": token})
        server.address = address_of(server)
        return server

    def freeze_guest(self, owner):
        """Stops gVisor's kernel from outside, which is the only way to make the init stop answering."""
        kernel = kernels(owner)[0]
        os.kill(kernel, signal.SIGSTOP)
        assert eventually(lambda: status_line(kernel, "State").startswith("T"))

    def in_namespace(self, setup, *args):
        """Runs ironctl after a script that is root of a private user and mount namespace."""
        return self.host(["unshare", "-Urm", "sh", "-ec", setup + '\nexec "$@"', "sh", self.program, *args])

    def faulty_runsc(self, change):
        """Real runsc behind some Python, which may change `spec` and `flags` first."""
        script = f"""#!/usr/bin/python3
import json, os, sys
flags = sys.argv[1:]
if "run" in flags:
    spec = json.load(open("config.json"))
    {change}
    json.dump(spec, open("config.json", "w"))
os.execv({self.runsc!r}, [{self.runsc!r}, *flags])
"""
        return self.write("faulty-runsc", script, 0o755)

    def add_image(self, name, layout):
        """Imports it, and returns its rootfs in the store."""
        self.ok("image", "import", "-", "--tag", name, input=layout.archive())
        record = json.loads((self.home / f"store/images/docker.io+library+{name}:latest.json").read_text())
        return self.home / "store/rootfs" / record["rootfs"].removeprefix("sha256:")

    def images(self):
        return [image["name"] for image in self.json("image", "ls")][2:]

    def stored(self):
        """All that the store holds, two levels deep."""
        store = self.home / "store"
        return {path for pattern in ("blobs/*/*", "images/*", "rootfs/*", "staging/*") for path in store.glob(pattern)}

    def start(self, name, *flags):
        """Starts a session, and returns a function that runs a script in it."""
        self.ok("start", "--name", name, *flags)
        return lambda script: self.sh(script, "--session", name)

    def ps(self):
        return {entry["name"]: entry for entry in self.json("ps")}

    def sandboxes(self):
        return sorted(path.name for path in (self.home / "state/run").glob("*"))

    def cgroups(self):
        return [Path(line) for record in (self.home / "state/run").glob("*/cgroups.v1")
                for line in record.read_text().splitlines()]

    def close(self):
        for process in self.started:
            process.kill()
            process.wait()
            for pipe in (process.stdout, process.stderr):
                if pipe:
                    pipe.close()
        self.run("estop", env={"HOME": str(self.folder)})


AGENT = ("--profile", "agent")
RW = ("--workspace", ".", "--workspace-mode", "rw")
COPY = ("--workspace", ".", "--workspace-mode", "copy")
