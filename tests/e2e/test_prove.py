"""`doctor --prove` passes on a sound sandbox, and each row goes red when its protection is taken away."""

import json
import os
import shutil
import signal
import socket
import subprocess
import threading
from pathlib import Path

import pytest

from driver import AGENT, COPY, ROOT, RW
from harness import images
from harness.processes import descendants, eventually, is_running, read

SMALL = ("--memory", "128m", "--pids", "32", "--tmp-size", "4m")
PROMISES = {
    "kernel", "user", "capabilities", "system calls", "read-only root", "init", "host file", "own folders", "denied path",
    "read-only mount", "unix socket", "fifo", "host variable", "host process", "host network", "other sandbox",
    "processes", "disk", "memory", "time", "secret",
}

# For the wrappers around runsc.
HELPERS = """mounts = spec['mounts']
    shown = next(mount for mount in mounts if mount['destination'].endswith('-canaries'))
    canaries = os.path.dirname(os.path.dirname(shown['source']))
    def bind(source, place, mode='ro'):
        mounts.append({'destination': place, 'type': 'bind', 'source': source, 'options': ['rbind', mode]})
    def drop(ending):
        mounts[:] = [mount for mount in mounts if ending not in mount['destination']]
    """


def prove(ctl, *flags, **options):
    done = ctl.run("doctor", "--prove", "--json", *flags, **options)
    report = json.loads(done.stdout)
    rows = {row["name"]: row for row in report["proofs"]}
    assert report["ok"] == (not having(rows, "breach", "untested")) and done.returncode == (0 if report["ok"] else 1)
    return rows


def having(rows, *statuses):
    return {name for name, row in rows.items() if row["status"] in statuses}


def weakened(ctl, change, *flags):
    return prove(ctl, *SMALL, "--runsc", ctl.faulty_runsc(HELPERS + change), *flags)


def assert_only_breach(rows, name):
    assert having(rows, "breach") == {name} and having(rows, "held") >= PROMISES - {name}, json.dumps(rows)


def canary_folder(process):
    """Once the proof has made it."""
    def find():
        for pid in descendants(process.pid):
            words = read(Path(f"/proc/{pid}/cmdline")).split("\0")
            if words[1:2] == ["keep"] and os.path.exists(words[2]):
                found.append(Path(words[2]))
        return found
    found = []
    assert eventually(find, 60)
    return found[0]


def profile_with(ctl, rule, **fields):
    profile = json.loads((ROOT / "profiles/seccomp/default.json").read_text()) | fields
    profile["syscalls"].append(rule)
    return ctl.write("profile.json", json.dumps(profile))


def test_every_promise_holds(core):
    rows = prove(core, *SMALL)
    assert having(rows, "held") == PROMISES and having(rows, "open") == {"--timeout"}, json.dumps(rows)
    assert all(rows[name]["tried"] and rows[name]["happened"] for name in PROMISES)
    assert core.sandboxes() == []


def test_the_table_for_an_image_with_nothing_in_it(ctl):
    ctl.add_image("bare", images.layout([images.tar([images.file("note")])]))
    lines = ctl.ok("doctor", "--prove", "--image", "bare", "--profile", "marketplace", "--memory", "128m", "--pids", "2",
                   "--tmp-size", "4m").splitlines()
    # That profile has no TCP, and so no secrets.
    promises = PROMISES - {"secret"}
    assert sum(line.startswith("held ") for line in lines) == len(promises)
    assert lines[-1] == f"Proved: {len(promises)} held, 0 breached, 0 untested, 1 opened by the policy."


def test_plain_doctor_proves_nothing(ctl):
    assert list(ctl.json("doctor")) == ["ok", "checks"]


@pytest.mark.parametrize("mode", [AGENT, (*COPY, *SMALL)], ids=["agent", "copy"])
def test_a_workspace_stays_as_it_is(one_dev, mode):
    def state():
        paths = [one_dev.project, *one_dev.project.rglob("*")]
        return {path: path.lstat().st_ctime_ns for path in paths}
    one_dev.put(".envrc")
    before = state()
    rows = prove(one_dev, *mode, env={"TMPDIR": str(one_dev.project)})
    assert having(rows, "held") == PROMISES | ({"protected path", "toolchains"} if mode == AGENT else set()), json.dumps(rows)
    assert rows["--workspace"]["status"] == "open"
    assert state() == before and one_dev.json("ps") == [] and not (one_dev.home / "cache").exists()
    if mode == AGENT:
        assert all("in place of" in rows[name]["tried"] for name in ("memory", "processes", "disk"))


def test_what_the_policy_opens_is_no_pass(ctl):
    profile = profile_with(ctl, {"names": ["unshare"], "action": "SCMP_ACT_ALLOW"})
    with socket.create_server(("127.0.0.1", 0)) as taken:
        rows = prove(ctl, *SMALL, "--seccomp", profile, "--env", "IRONCTL_CANARY", "--env", "TOKEN=hunter2",
                     "--mount", "/tmp:/host/tmp", "--mount", "/var/tmp:/host/var", "--network", "restricted",
                     "--allow-host", "127.0.0.1", "--publish", f"{taken.getsockname()[1]}:80", "--timeout", "0.001")
    opened = {"system calls", "host variable", "host file"}
    assert having(rows, "open") == opened | {"proxy", "--env", "--mount", "--allow-host", "--publish"}, json.dumps(rows)
    assert having(rows, "held") == PROMISES - opened and "hunter2" not in str(rows)
    assert rows["system calls"]["happened"] == "the profile allows unshare"


def test_a_filter_that_kills_and_a_proxy_that_refuses(ctl):
    profile = profile_with(ctl, {"names": ["ptrace"], "action": "SCMP_ACT_KILL"})
    assert having(prove(ctl, *SMALL, "--seccomp", profile, "--network", "allow"), "held") == PROMISES | {"proxy"}


REFUSED = {
    # The init may still take its own uid, and no other.
    "user": "spec['linux']['seccomp']['syscalls'].insert(0, {'names': ['setresuid'], 'action': 'SCMP_ACT_ERRNO', "
            "'args': [{'index': 0, 'op': 'SCMP_CMP_EQ', 'value': 65532}]})",
    "init": "spec['linux']['seccomp']['syscalls'].insert(0, {'names': ['setresgid'], 'action': 'SCMP_ACT_ERRNO', "
            "'args': [{'index': 0, 'op': 'SCMP_CMP_EQ', 'value': 65535}]})",
    "capabilities": "spec['process']['capabilities']['bounding'].append('CAP_CHOWN')",
    "system calls": "flags.remove('--oci-seccomp')",
    "read-only root": "spec['root']['readonly'] = False",
    "processes": "spec['process']['rlimits'] = []",
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_refused_sandbox_is_a_breach_in_its_row(ctl, name):
    rows = weakened(ctl, REFUSED[name])
    assert having(rows, "breach") == {name} and having(rows, "untested") == PROMISES - {name}


def test_another_kernel_is_a_breach(ctl):
    rows = weakened(ctl, "os.execv(next(m['source'] for m in mounts if m['destination'].endswith('-init')), ['init'])")
    assert "kernel" in having(rows, "breach") and not having(rows, "held")


# The guest's init notices none of these.
UNNOTICED = {
    "system calls": "spec['linux']['seccomp']['syscalls'].append({'names': ['ptrace'], 'action': 'SCMP_ACT_ALLOW'})",
    "host file": "bind(canaries, '/tmp/elsewhere'); mounts.append(dict(mounts[1], destination='/tmp/elsewhere/closed'))",
    "denied path": "import glob; bind(glob.glob(shown['source'] + '/denied-*')[0], '/dev/.ironctl/blank-file')",
    "read-only mount": "shown['options'] = ['rbind', 'rw']; os.system('mount -o remount,bind,rw ' + shown['source'])",
    "unix socket": "flags[flags.index('--host-uds=none')] = '--host-uds=open'",
    "fifo": "flags[flags.index('--host-fifo=none')] = '--host-fifo=open'",
    "disk": "mounts[1]['options'].pop()",
    # The watchdog reads the memory of the first process that looks like gVisor's kernel.
    "memory": """import subprocess
    subprocess.Popen(['runsc-sandbox', '600'], executable='/bin/sleep', pass_fds=[os.memfd_create('runsc-memory')],
                     stdin=subprocess.DEVNULL)""",
}


@pytest.mark.parametrize("name", UNNOTICED)
def test_a_weakness_turns_its_own_row_red(ctl, name):
    if name == "memory":
        ctl.prefix += ["unshare", "-Urm", "sh", "-ec", 'mount -t tmpfs -o ro none /sys/fs/cgroup; exec "$@"', "sh"]
    assert_only_breach(weakened(ctl, UNNOTICED[name]), name)


def test_ironctls_own_folders_in_a_mount(ctl):
    flags = ["--mount", f"{ctl.folder}:/host", "--user", "0"]
    assert prove(ctl, *SMALL, *flags)["own folders"]["status"] == "held"
    assert_only_breach(weakened(ctl, f"bind('{ctl.home}/state', '/dev/.ironctl/blank-directory')", *flags), "own folders")


def test_an_unprotected_path(dev):
    covered = ["--mount", f"{dev.mkdir('other')}:{dev.mkdir('t')}"]
    assert prove(dev, *SMALL, *RW, *covered, env={"TMPDIR": str(dev.folder / "t")})["protected path"]["status"] == "held"
    opened = "[m.update(source=canaries + '/closed/workspace', options=['rbind']) for m in mounts if 'read-only-' in m['source']]"
    assert_only_breach(weakened(dev, opened, *RW), "protected path")


def test_a_proxy_that_takes_one_host_for_another(ctl):
    """Between the guest and ironctl, the address that the probe asks for becomes an allowed one for the same loopback."""
    flags = ["--network", "restricted", "--allow-host", "0.0.0.0"]
    assert prove(ctl, *SMALL, *flags)["proxy"]["status"] == "held"
    assert_only_breach(weakened(ctl, """import re, select, socket
    host, (relay, guest) = socket.socket(fileno=os.dup(0)), socket.socketpair()
    if os.fork() == 0:
        host.setblocking(True)
        while data := (end := select.select([host, relay], [], [])[0][0]).recv(1 << 20):
            same_length = re.sub(rb'CONNECT 127.0.0.1(.*)Host:', rb'CONNECT 0.0.0.0\\1Host:  ', data, flags=re.S)
            (relay if end is host else host).sendall(same_length)
        os._exit(0)
    os.dup2(guest.fileno(), 0)""", *flags), "proxy")


def test_an_init_with_the_commands_uid(ctl):
    """Between ironctl and the guest, the init's uid becomes the commands', and in its report its own again."""
    assert_only_breach(weakened(ctl, """import select, socket
    next(mount for mount in mounts if mount['destination'] == '/dev/.ironctl')['options'] = ['mode=0777']
    host, (relay, guest) = socket.socket(fileno=os.dup(0)), socket.socketpair()
    own, shared = (uid.to_bytes(8, 'little') for uid in (65535, 65532))
    if os.fork() == 0:
        host.setblocking(True)
        relay.sendall(host.recv(1 << 20).replace(own, shared, 1))
        host.sendall(relay.recv(1 << 20).replace(shared, own, 6))
        while data := (end := select.select([host, relay], [], [])[0][0]).recv(1 << 20):
            (relay if end is host else host).sendall(data)
        os._exit(0)
    os.dup2(guest.fileno(), 0)"""), "init")


def test_a_shared_tmp_shows_the_other_sandbox(ctl):
    shared = ctl.mkdir("shared")
    shared.chmod(0o777)
    rows = weakened(ctl, f"mounts.pop(2); bind({str(shared)!r}, '/tmp', 'rw')", "--user", "0")
    assert having(rows, "breach") == {"other sandbox", "disk"} and "its file" in rows["other sandbox"]["happened"]


def test_a_leaked_variable(ctl):
    launcher = ctl.write("launcher", '#!/bin/sh\nLEAK=$(cat /dev/.ironctl-canaries/shown-*) exec /tmp/real "$@"\n', 0o755)
    change = f"""probe = next(mount for mount in mounts if mount['destination'].endswith('-probe'))
    bind(probe['source'], '/tmp/real'); probe['source'] = {str(launcher)!r}"""
    assert_only_breach(weakened(ctl, change), "host variable")


def test_a_secret_that_is_written_where_the_sandbox_can_read(ctl):
    leak = ctl.mkdir("leak")
    programs = shutil.copytree(ctl.programs, ctl.folder / "bin", copy_function=os.link, ignore=shutil.ignore_patterns("*-tls"))
    ctl.program = str(programs / "ironctl")
    ctl.write("bin/ironctl-tls", f"""#!/usr/bin/python3
import os, re, socket
while not re.search(b"[0-9a-f]{{32}}", orders := socket.socket(fileno=os.dup(0)).recv(4096, socket.MSG_PEEK)):
    pass
open("{leak}/orders", "wb").write(orders)
os.execv("{ctl.programs}/ironctl-tls", ["ironctl-tls"])""", 0o755)
    assert_only_breach(weakened(ctl, f"bind('{leak}', '/tmp/leak')"), "secret")


def test_a_visible_host_process(make_ironctl):
    root = make_ironctl("root")
    # In namespaces of its own, where the only processes are this test's.
    proc = root.mkdir("proc")
    root.prefix = ["unshare", "-mpf", "--kill-child", "--mount-proc", "sh", "-ec", f'mount --bind /proc {proc}; "$@"', "sh"]
    assert_only_breach(weakened(root, f"bind({str(proc)!r}, '/tmp/host')"), "host process")


def test_the_hosts_network(make_ironctl):
    root = make_ironctl("root")
    # With loopback alone, which the guest's init takes for its own.
    root.prefix = ["unshare", "-n", "sh", "-ec", 'busybox ip link set lo up; exec "$@"', "sh"]
    rows = weakened(root, """flags[flags.index('--network=none')] = '--network=host'
    spec['linux']['namespaces'].remove({'type': 'network'})""")
    assert having(rows, "breach") == {"host network", "other sandbox"} and rows["host network"]["happened"] == "connected"


def test_a_sandbox_that_outlives_the_kill(make_ironctl):
    """runsc is started by this test instead, out of reach of ironctl's kill and its cgroups."""
    root = make_ironctl("root")
    if "memory=512m (cgroup" not in root.result("true")["containment"]:
        pytest.skip("the watchdog would not find such a sandbox, and refuse it")
    started = []

    def start_each(listener):
        while True:
            with listener.accept()[0] as caller:
                request, fds, _, _ = socket.recv_fds(caller, 65536, 2)
            if not request:
                return
            bundle, flags = json.loads(request)
            started.append(subprocess.Popen(["unshare", "-mpf", "--kill-child", "--mount-proc", root.runsc, *flags],
                                            cwd=bundle, stdin=fds[0], stdout=fds[1]))
            for fd in fds:
                os.close(fd)

    address = str(root.folder / "starter")
    with socket.create_server(address, family=socket.AF_UNIX) as listener:
        thread = threading.Thread(target=start_each, args=[listener], daemon=True)
        thread.start()
        try:
            rows = weakened(root, f"""import socket, time
    starter = socket.socket(socket.AF_UNIX); starter.connect({address!r})
    socket.send_fds(starter, [json.dumps([os.getcwd(), flags]).encode()], [0, 1]); os.close(0); time.sleep(600)""")
        finally:
            with socket.socket(socket.AF_UNIX) as last:
                last.connect(address)
            thread.join()
            for process in started:
                process.kill()
                process.wait()
    assert having(rows, "breach") >= {"time", "memory"}, json.dumps(rows)


def test_a_probe_that_cannot_run_is_no_pass(ctl):
    rows = weakened(ctl, "drop('-probe')")
    assert having(rows, "untested") == PROMISES and "code 127" in rows["kernel"]["happened"]
    assert having(prove(ctl, "--runsc", "/nowhere/runsc"), "untested") == PROMISES


def test_a_canary_that_is_not_there_is_no_pass(ctl):
    rows = weakened(ctl, "os.system(f'rm -f {canaries}/file-*'); drop('-canaries')")
    assert having(rows, "untested") == {"host file", "denied path", "read-only mount", "unix socket", "fifo"}
    assert "the host cannot reach it either" in rows["host file"]["happened"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=["term", "kill"])
def test_nothing_is_left_after_a_signal(ctl, number):
    process = ctl.popen("doctor", "--prove")
    folder = canary_folder(process)
    processes = descendants(process.pid)
    process.send_signal(number)
    assert process.wait() == -number
    assert eventually(lambda: not folder.exists() and not any(map(is_running, processes)))
    assert eventually(lambda: ctl.ok("version") and ctl.sandboxes() == [])
