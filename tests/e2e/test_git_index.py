"""git inside and git outside use one index, and neither reads unchanged files again for the other."""

import pytest

from driver import AGENT

# git runs the filter for each file that it reads.
SPY = "git -c filter.spy.clean='echo read %f >&2; cat' status --short 2>&1"


def repository(dev, init="", then=":"):
    for name in ("a", "deep/b", "deep/c", "x" * 200, "deep/" + "y" * 200):
        dev.put(name, name[-1] + "\n")
    dev.put(".gitattributes", "* filter=spy\n")
    # Older than the index, or git would read them in any case. The changes of a test come in a later second.
    dev.shell(f"""find . -type f -exec touch -d 2020-01-01 {{}} +; git init -q {init}; git add .; {then}
git -c user.name=A -c user.email=a@b commit -qm one; sleep 1.1""")


@pytest.mark.parametrize("init, then", [("", ":"), ("--object-format=sha256", "git update-index --index-version 4"),
                                        ("", "git update-index --skip-worktree a")])
def test_neither_side_reads_a_file_again(dev, init, then):
    repository(dev, init, then)
    for mode in ("rw", "ro", "copy"):
        assert dev.sh(SPY, *AGENT, "--workspace-mode", mode) == ""
    dev.sh("echo new >deep/c; touch -d 2021-01-01 deep/c; git add deep/c", *AGENT)
    assert dev.shell(SPY).replace("read deep/c\n", "") == "M  deep/c\n"
    assert "read deep/b" in dev.sh(SPY.replace("git", "/dev/.ironctl-git/git"), *AGENT)


@pytest.mark.parametrize("mode", ["rw", "copy"])
def test_a_change_that_keeps_size_and_time_is_seen(one_dev, mode):
    repository(one_dev)
    script = "mv deep/c deep/b; echo z >a; touch -d 2020-01-01 a; git status --short"
    assert one_dev.sh(script, *AGENT, "--workspace-mode", mode) == " M a\n M deep/b\n D deep/c\n"


def test_a_copy_sees_such_a_change_that_the_host_has_made(one_dev):
    repository(one_dev)
    one_dev.shell("echo z >a; touch -d 2020-01-01 a")
    assert one_dev.sh("git status --short; git fsck 2>&1", *AGENT, "--workspace-mode", "copy") == " M a\n"


@pytest.mark.parametrize("mode", ["rw", "copy"])
def test_swapped_directories_are_seen(one_dev, mode):
    files = [one_dev.put(f"d{number}/v", f"{number}\n") for number in range(10, 40)]
    # In one tick of the file system's clock, so that neighbours have the same times.
    one_dev.shell("touch -d 2020-01-01 d*/v; git init -q; git add .; git commit -qm one; sleep 1.1")
    one, other = min(zip(files, files[1:]), key=lambda pair: abs(pair[1].stat().st_ctime_ns - pair[0].stat().st_ctime_ns))
    one, other = one.parent.name, other.parent.name
    one_dev.sh("git status", *AGENT, "--workspace-mode", mode)
    script = f"mv {one} t; mv {other} {one}; mv t {other}; git status --short"
    assert one_dev.sh(script, *AGENT, "--workspace-mode", mode) == f" M {one}/v\n M {other}/v\n"
