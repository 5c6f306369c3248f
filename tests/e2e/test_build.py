"""ironctl image build."""

import json
import os
import shutil
import subprocess

import pytest

from harness import images
from harness.processes import eventually
from test_root import layers_of

BASE = [images.file("etc/passwd", b"root:x:0:0::/root:/bin/sh\napp:x:1000:1001::/home/app:/bin/sh\n"),
        images.file("etc/group", b"root:x:0:\napp:x:1001:\nstaff:x:50:app\n"), images.folder("tmp", 0o1777),
        images.folder("root"),
        images.entry("home/app", b"5", 0o700, uid=1000, gid=1001), images.file("old/file"), images.symlink("lib", "usr/lib"),
        images.folder("usr/lib"), *(images.folder(name) for name in ("dev", "proc", "sys", "run"))]
# What buildah 1.28 can build too.
EVERYDAY = r"""ARG BASE=localhost/base
FROM $BASE AS tools
RUN mkdir -p /out/sub && echo tool >/out/sub/tool && chown 5:6 /out/sub/tool && ln -s sub/tool /out/link
from ${BASE}
ARG GREETING=hello
ENV A="one two" B=$GREETING
ENV C=${B:-x}${NONE:-y} \
# a comment
    D=/d
LABEL about="a $B"
WORKDIR /srv/app
COPY src/ ./src/
COPY --chown=app:staff --chmod=640 a.txt b* /etc/conf/
COPY a.txt renamed
COPY --from=tools /out /opt/
COPY a.txt /lib/
ADD files.tar.gz /unpacked
COPY a.txt /tmp/
RUN rm -r /old && echo "$A $C $GREETING $PWD" >made && ln made hard && cat /tmp/a.txt >>made && chmod 2755 made
RUN --mount=type=cache,target=/var/cached echo x >/var/cached/x
USER app
RUN echo "$(id -u) $(id -G) $HOME" >~/who
EXPOSE 80 53/udp
STOPSIGNAL SIGINT
ENTRYPOINT ["/bin/sh", "-c"]
CMD echo $A
"""


@pytest.fixture(params=["root", "user"])
def maker(request, make_ironctl):
    return with_base(make_ironctl(request.param))


@pytest.fixture
def one(ctl):
    return with_base(ctl)


def with_base(ctl):
    ctl.base = images.layout([images.busybox(*BASE)], config={"Env": ["PATH=/bin"], "Cmd": ["sh"]})
    ctl.ok("image", "import", "-", "--tag", "localhost/base", input=ctl.base.archive())
    ctl.cwd = ctl.project = ctl.mkdir("app")
    for name in ("a.txt", "b.txt", "src/main", "src/deep/x.log", "src/deep/keep.log", "src/skip/x"):
        ctl.put(name, name + "\n")
    ctl.put(".dockerignore", "# why\n**/*.log\n!src/deep/keep.log\n/src/skip\n")
    ctl.put("files.tar.gz", images.compress(images.tar([images.folder("d"), images.file("d/f", b"f", 0o600, uid=9, gid=9)])))
    return ctl


def build(ctl, dockerfile, *flags):
    ctl.put("Dockerfile", dockerfile)
    done = ctl.run("image", "build", "--tag", "built", *flags, ".")
    assert done.returncode == 0, done.stderr
    return done


def failure(ctl, dockerfile, *flags):
    ctl.put("Dockerfile", dockerfile)
    return ctl.refusal("image", "build", "--pull", "never", "--tag", "built", *flags, ".")


def files_of(ctl, name="built"):
    """As its layers give them: mode, owner, link and content."""
    files = {}
    for layer in layers_of(ctl, name):
        for path, (entry, content) in layer.items():
            if ".wh." in path:
                gone = path.replace(".wh.", "")
                files = {other: file for other, file in files.items() if not (other + "/").startswith(gone + "/")}
            else:
                files[path] = files[entry.linkname] if entry.islnk() else (entry.mode & 0o7777, entry.uid, entry.gid,
                                                                           entry.linkname, content)
    return files


def config_of(ctl, name="built"):
    [image] = [image for image in ctl.json("image", "ls") if image["name"] == name]
    return json.loads((ctl.home / "store/blobs" / image["id"].replace(":", "/")).read_text())["config"]


def test_the_same_as_buildah_and_other_tools_take_it(maker, tmp_path):
    if os.geteuid() != 0 or not shutil.which("buildah"):
        pytest.skip("it takes buildah, and root")
    build(maker, EVERYDAY)
    storage = ["--root", tmp_path / "root", "--runroot", maker.folder / "r", "--storage-driver", "vfs"]
    (tmp_path / "base.tar").write_bytes(maker.base.archive())
    ours = maker.folder / "ours.tar"
    maker.ok("image", "export", "built", ours)
    subprocess.run(["unshare", "-n", "sh", "-ec", f"""buildah "$@" tag $(buildah "$@" pull -q oci-archive:base.tar) localhost/base
buildah "$@" bud -q --isolation chroot -t theirs {maker.project}; buildah "$@" push -q theirs oci-archive:theirs.tar
podman "$@" load -qi {ours}; skopeo copy -q oci-archive:{ours} oci:layout:t; umoci unpack --image layout:t bundle""",
                    "sh", *storage], cwd=tmp_path, check=True, env={"PATH": os.environ["PATH"], "TMPDIR": str(tmp_path)})
    assert (tmp_path / "bundle/rootfs/home/app/who").read_text() == "1000 1001 50 /home/app\n"
    maker.ok("image", "import", "-", "--tag", "theirs", input=(tmp_path / "theirs.tar").read_bytes())
    # Directories that the base leaves implied, and the mount points that buildah leaves behind.
    noise = {"bin", "etc", "home", "usr", "var", "var/cached", "etc/hostname", "etc/hosts", "etc/resolv.conf",
             "run/.containerenv"}
    mine, theirs = ({path: file for path, file in files_of(maker, name).items() if path not in noise}
                    for name in ("built", "theirs"))
    assert mine == theirs and mine["srv/app/made"][4] == b"one two helloy hello /srv/app\na.txt\n"
    config = config_of(maker, "theirs")
    del config["Labels"]["io.buildah.version"]
    assert config_of(maker) == config


def test_each_step_is_cached_until_what_decides_it_changes(one):
    def cached(*flags):
        return build(one, dockerfile, *flags).stderr.count("--> cached")

    dockerfile = ("FROM base\nARG N=1\nCOPY a.txt /tmp/\nRUN rm /old/file; echo $N >/n\n"
                  "COPY src /src\nRUN cat /tmp/a.txt /n /src/main >/all")
    first = build(one, dockerfile)
    assert "STEP 4/6: RUN rm" in first.stderr and "cached" not in first.stderr
    os.utime(one.project / "a.txt", (1, 1))
    one.put("src/new.log")
    again = build(one, dockerfile)
    assert again.stdout == first.stdout and again.stderr.count("--> cached") == 4
    one.put("src/main", "changed\n")
    assert cached() == 2 and one.sh("cat /all; ls /old", "--image", "built") == "a.txt\n1\nchanged\n"
    assert [set(layer) for layer in layers_of(one, "built")[-1:]] == [{"all"}]
    assert (cached("--build-arg", "N=2"), cached("--env", "TOKEN=a"), cached("--no-cache")) == (1, 0, 0)
    one.ok("image", "prune")
    assert cached() == 0 and one.sh("cat /n", "--image", "built") == "1\n"


def test_a_cache_mount_lasts_from_one_build_to_the_next(one):
    for fetched, name in [("A", "x"), ("B", "x"), ("B", "y")]:
        build(one, f"FROM base\nRUN --mount=type=cache,target=/c echo {fetched} >/c/x\n"
                   f"RUN --mount=type=cache,target=/c cp /c/x /{name}")
        assert files_of(one)[name][4] == f"{fetched}\n".encode()
    one.cwd = one.project = one.mkdir("another")
    assert "code 1" in failure(one, "FROM base\nRUN --mount=type=cache,target=/c cat /c/x")


def test_here_documents_shells_targets_and_scratch(one):
    dockerfile = """\ufeffFROM builtin AS first
ARG WHO=you
SHELL ["/bin/sh", "-ec"]
RUN <<EOF
echo "$WHO" >/a
sleep 99 &
EOF
RUN cat <<'A' >/b && ! pidof sleep
$WHO
A
RUN <<EOF
#!/bin/awk -f
BEGIN { print "awk" >"/c" }
EOF
COPY <<EOF /d
"$WHO" 'is' \\$WHO
EOF
HEALTHCHECK --interval=1m30s CMD ["true"]
FROM first AS unused
RUN false
FROM scratch
COPY --from=0 /[a-d] /
COPY --from=base /bin/busybox /busybox
""".replace("\n", "\r\n")
    build(one, dockerfile)
    assert {path: file[4] for path, file in files_of(one).items() if path != "busybox"} == {
        "a": b"you\n", "b": b"$WHO\n", "c": b"awk\n", "d": b"\"you\" 'is' $WHO\n"}
    assert one.ok("exec", "--image", "built", "--", "/busybox", "cat", "/a") == "you\n"
    build(one, dockerfile, "--target", "First")
    assert config_of(one)["Healthcheck"] == {"Test": ["CMD", "true"], "Interval": 90_000_000_000}


def test_steps_have_the_policys_network_and_leave_nothing_of_it(one, serve):
    host = serve(lambda exchange: exchange.reply(200, b"fetched"))
    dockerfile = f"FROM base\nRUN dmesg | grep -q gVisor && wget -qO /got http://{host}/"
    assert "Dockerfile:2: the command ended with code 1" in failure(one, dockerfile)
    build(one, dockerfile, "--network", "restricted", "--allow-host", host)
    assert layers_of(one, "built")[1].keys() == {"got"} and config_of(one)["Env"] == ["PATH=/bin"]
    assert "time limit" in failure(one, "FROM base\nRUN sleep 99", "--timeout", "1")


@pytest.mark.parametrize("line, cause", [
    ("ONBUILD RUN true", "ONBUILD is not supported"), ("RUN --mount=type=ssh true", "only --mount=type=cache"),
    ("RUN --network=host true", "'--network' is not supported"), ("ADD https://a.test/x /", "cannot download"),
    ("COPY --parents a b", "'--parents'"), ("COPY --chmod=u+x a b", "octal"), ("FROM --platform=linux/s390x base", "platform"),
    ("COPY a", "a source and a destination")])
def test_what_is_not_supported_is_refused_before_a_step_runs(one, line, cause):
    message = failure(one, f"FROM base\nRUN true\n{line}")
    assert message.startswith("ironctl: Dockerfile:3: ") and cause in message


def test_no_link_leads_out_of_the_context(one):
    secret = one.write("secret", "hunter2")
    for name, target in {"absolute": secret, "relative": "../secret", "up": "..", "src/link": secret,
                         "hidden": "src/skip/x"}.items():
        (one.project / name).symlink_to(target)
    for source in ("absolute", "relative", "up/secret", "../secret", "hidden", "src/skip/x", "src/skip"):
        assert "is not in the context" in failure(one, f"FROM base\nCOPY {source} /")
    build(one, "FROM scratch\nCOPY . /", "--deny-path", "a.*", "--deny-path", "src/deep")
    assert {"a.txt", "b.txt", "src/deep/keep.log"} & files_of(one).keys() == {"b.txt"}
    build(one, "FROM scratch\nCOPY . /\nCOPY up/* /again/")
    files = files_of(one)
    assert files["src/link"][3] == str(secret) and b"hunter2" not in [file[4] for file in files.values()]
    (one.project / "Dockerfile").unlink()
    (one.project / "Dockerfile").symlink_to(secret)
    assert "has no Dockerfile" in one.refusal("image", "build", "--tag", "t", ".")


def test_a_failed_or_killed_build_leaves_the_store_as_it_was(one):
    build(one, "FROM base\nRUN echo first >/a")
    before = one.stored(), one.json("image", "ls")
    assert "code 3" in failure(one, "FROM base\nRUN echo second >/a\nRUN exit 3")
    assert "several sources" in failure(one, "FROM base\nCOPY a.txt b.txt /file")
    one.put("Dockerfile", "FROM base\nRUN echo third >/a\nRUN echo $((6 * 7)); sleep 99")
    process = one.popen("image", "build", "--tag", "built", ".")
    assert b"42\n" in iter(process.stderr.readline, b"")
    process.kill()
    assert eventually(lambda: one.ps() == {}) and (one.stored(), one.json("image", "ls")) == before


def test_a_devcontainer(one, serve):
    def feature(name, **description):
        script = f'#!/bin/sh\necho "{name} $VERSION $WITH_IT $_REMOTE_USER_HOME" >>/log\n'
        return {"devcontainer-feature.json": json.dumps(description), "install.sh": script}

    def registry(exchange):
        manifest = {"schemaVersion": 2, "layers": [{"digest": images.digest(layer), "size": len(layer)}]}
        exchange.reply(200, layer if "/blobs/" in exchange.path else json.dumps(manifest).encode())

    remote = feature("remote", options={"version": {"default": "1"}, "with-it": {"default": True}}, privileged=True)
    layer = images.tar(images.file(name, text.encode()) for name, text in remote.items())
    host = serve(registry)
    for name, text in feature("local", dependsOn={f"{host}/f/remote:1": {"version": "2"}},
                              containerEnv={"PATH": "/f:${PATH}"}).items():
        one.put(f".devcontainer/local/{name}", text)
    one.put(".devcontainer/Dockerfile", "FROM base\nARG FROM_FILE\nCOPY b.txt /\nRUN echo $FROM_FILE >/log")
    one.put(".devcontainer/devcontainer.json", """{ // Mine.
      "build": {"dockerfile": "Dockerfile", "context": "..", "args": {"FROM_FILE": "${localEnv:TOKEN:fallback}"}},
      "features": {"./local": {}}, "remoteUser": "app", "containerEnv": {"WHERE": "${containerWorkspaceFolder}"},
      "initializeCommand": "touch ran-on-the-host", "runArgs": ["--privileged"],
      "onCreateCommand": ["sh", "-c", "cat a.txt src/skip/x >~/created; touch in-project"],
      "postCreateCommand": {"a": "echo $(id -u) $PWD $(ls in-project) >>~/created; /dev/.ironctl-bin/sudo sh -c ':>/by-sudo'"},
    }""")
    done = one.run("image", "build", "--devcontainer", "--plain-http", "--deny-path", "a.txt", "--tag", "built", ".",
                   env={"TOKEN": "hunter2"})
    assert done.returncode == 0, done.stderr
    assert all(key in done.stderr.splitlines()[-1] for key in ("initializeCommand", "runArgs", "localEnv:TOKEN", "privileged"))
    files = files_of(one)
    assert files["log"][4] == b"fallback\nremote 2 true /home/app\nlocal   /home/app\n" and "by-sudo" in files
    assert files["home/app/created"][4] == b"src/skip/x\n1000 /workspaces/app in-project\n"
    assert config_of(one)["Env"] == ["PATH=/f:/bin", "WHERE=/workspaces/app"]
    assert not [path for path in files if "workspaces" in path or "ironctl" in path]
    assert not {"ran-on-the-host", "in-project"} & set(os.listdir(one.project))
