"""Running in imported images, and in the host's."""

import json
import os
import shutil

import pytest

from harness import debian
from harness.images import busybox, file, layout, tar
from harness.processes import eventually

WORK = r"""
printf '#include <stdio.h>\nint main(){puts("c");}' >a.c && printf 'a: a.c\n' >Makefile && make -s && ./a
python3 -c '
import concurrent.futures as f, getpass, socket
print(sum(f.ThreadPoolExecutor(4).map(abs, range(5))), sum(f.ProcessPoolExecutor(2).map(abs, range(5))))
print(getpass.getuser(), socket.gethostbyname("localhost"))'
git init -q r && cd r && cp ../a.c . && git add -A && git -c user.name=a -c user.email=a@example.com commit -qm first
git log --format=%s; ls -l a.c | cut -c1-10
"""
WORK_OUTPUT = "c\n10 10\nsandbox 127.0.0.1\nfirst\n-rw-r--r--\n"


@pytest.mark.timeout(1200)
def test_real_work_in_a_debian_image(anyone):
    with debian.rootfs_tar().open("rb") as archive:
        anyone.ok("image", "import", "-", "--tag", "debian", stdin=archive)
    node = "node -e 'require(\"fs\").promises.readFile(\"a.c\").then(text => console.log(text.length))'"
    assert anyone.sh(WORK + node, "--image", "debian") == WORK_OUTPUT + "41\n"


def test_real_work_with_the_hosts_tools(anyone):
    assert anyone.sh(WORK, "--image", "host") == WORK_OUTPUT


def test_the_host_image_shows_no_homes_and_no_secrets(anyone):
    hidden = ["/root", "/home", "/etc/shadow", "/etc/ssh", "/etc/ssl/private", "/etc/hostname", "/var/lib", "/run"]
    script = f"for path in {' '.join(hidden)} /usr/bin; do test -e $path && echo $path; done; cut -d: -f1 /etc/passwd"
    assert anyone.sh(script, "--image", "host").split() == ["/usr/bin", "root", "nobody", "sandbox"]
    assert anyone.result("test -w /usr", "--image", "host", "--user", "0")["exit_code"] == 1


def test_env_is_honoured_but_not_user_or_entrypoint(core):
    config = {"Env": ["A=1=2", "B=image", "PATH=/bin"], "User": "root", "Entrypoint": ["false"], "WorkingDir": "/no"}
    core.add_image("app", layout([busybox()], config=config))
    assert core.sh("echo $A $B $PATH $PWD; id -u", "--image", "app", "--env", "B=flag") == "1=2 flag /bin /tmp\n65532\n"


def test_an_image_with_no_shell(ctl):
    ctl.add_image("bare", layout([tar([file("probe", (ctl.programs / "probe").read_bytes(), 0o755)])]))
    assert ctl.ok("exec", "--image", "bare", "--", "/probe", "threads", "2") == "2\n"
    assert "has no shell" in ctl.refusal("exec", "--image", "bare", "-c", "true")
    assert "has no shell" in ctl.serve().call("true", image="bare")["content"][0]["text"]


def test_a_call_names_only_images_in_the_store(ctl):
    ctl.add_image("app", layout([busybox()]))
    archive = ctl.write("other.tar", busybox())
    server = ctl.serve("--warm", "0")
    assert server.run("true", image="app")["image"] == "app"
    for name in ("missing", "/", str(archive), "other.tar", "../rootfs", "host", "host:latest", "-x"):
        result = server.call("true", image=name)
        text = result["content"][0]["text"]
        assert result["isError"] and "Available: builtin, app." in text and "ironctl image import" in text
    assert ctl.serve("--image", "host", "--warm", "0").run("true", image="host")["image"] == "host"
    assert "there is no image 'missing'" in ctl.refusal("mcp", "serve", "--image", "missing")


def test_an_image_in_repeated_use_is_kept_warm_within_the_bound(ctl):
    rootfs = ctl.add_image("app", layout([busybox(file("v", b"1"))]))
    server = ctl.serve("--warm", "2")

    def warm():
        try:
            return sorted(json.loads(path.read_text())["root"]["path"] == str(rootfs)
                          for path in ctl.home.glob("state/run/*/config.json"))
        except (OSError, ValueError):
            return None

    server.run("true", image="app")
    assert eventually(lambda: warm() == [False, False])
    server.run("true", image="app")
    assert eventually(lambda: warm() == [False, True] and len(ctl.sandboxes()) == 2)
    ctl.add_image("app", layout([busybox(file("v", b"2"))]))
    assert server.run("cat /v", image="app")["stdout"] == "2"


def test_a_store_can_be_moved(ctl):
    ctl.add_image("app", layout([busybox()]))
    moved = shutil.move(ctl.home, ctl.folder / "moved")
    assert ctl.sh("echo hi", "--image", "app", env={"IRONCTL_HOME": os.fspath(moved)}) == "hi\n"
