"""Copy mode, `diff` and `apply`."""

import mmap
import os
import random
import re
import shutil
import signal
import tempfile

import pytest

from driver import COPY
from harness.processes import eventually

PROJECT = r"""
seq 100 >text; printf 'no end' >open; head -c 3000 /dev/urandom >binary; echo x >gone; echo x >script; echo x >to-link
mkdir -p folder/deep nested; echo x >folder/deep/file; echo x >to-folder; ln -s text link; : >empty; git -C nested init -q
"""
EDITS = r"""
sed -i 's/^5$/five/; /^60$/d' text; printf ' yet' >>open; head -c 3000 /dev/urandom >>binary; rm gone empty; chmod +x script
rm -r folder to-folder to-link; echo now >folder; mkdir to-folder; echo x >to-folder/in; ln -s text to-link
ln -sf /etc/passwd link; : >new-empty; echo x >nested/file; echo x >"$(printf 'a "b"\n\303\251')"; printf 'a\r\n' >crlf
"""


def picture(root):
    return {str(path.relative_to(root)): os.readlink(path) if path.is_symlink() else
            (path.read_bytes(), path.stat().st_mode & 0o100, path.stat().st_uid)
            for path in root.rglob("*") if (path.is_symlink() or path.is_file()) and ".git" not in path.parts}


def copy_of(dev, name="s"):
    return dev.home / "state/sessions" / name / "copy"


def test_the_patch_and_apply_both_give_the_copy(dev):
    dev.shell(PROJECT + "cp -a . ../twin")
    before = picture(dev.project)
    assert dev.start("s", *COPY)("pwd" + EDITS) == f"{dev.project}\n"
    assert picture(dev.project) == before
    patch = dev.popen("diff", "s").communicate()[0]
    dev.shell("git apply", input=patch, cwd=dev.user_home / "twin")
    assert picture(dev.user_home / "twin") == picture(copy_of(dev))
    assert "modified text +1 -2\n" in dev.ok("diff", "s", "--stat")

    assert "unapplied changes" in dev.refusal("rm", "s")
    dev.ok("apply", "s", "text", "nested")
    assert (dev.project / "nested/file").exists() and (dev.project / "gone").exists()
    dev.ok("apply", "s")
    assert picture(dev.project) == picture(copy_of(dev)) and dev.ok("diff", "s") == ""
    dev.ok("rm", "s")


def test_random_edits_make_patches_that_git_accepts(one_dev):
    rng = random.Random(1)

    def text():
        return "\n".join(rng.choices("abc", k=rng.choice([0, 1, 9, 60, 5000]))) + rng.choice(["", "\n"])

    old = [one_dev.put(f"f{n}", text()).read_text() for n in range(80)]
    one_dev.start("s", *COPY)
    for n, content in enumerate(old):
        cut = rng.randint(0, len(content))
        (copy_of(one_dev) / f"f{n}").write_text(rng.choice([text(), "x" + content[:cut] + "y\n" + content[cut + 4:]]))
    one_dev.shell("git apply", input=one_dev.ok("diff", "s").encode())
    assert picture(one_dev.project) == picture(copy_of(one_dev))


def test_denied_paths_are_left_out_and_stay_unseen(one_dev):
    one_dev.put(".env", "SECRET")
    assert one_dev.start("s", *COPY, "--deny-path", ".env")("ls -A; echo mine >.env") == ""
    assert "SECRET" not in one_dev.ok("diff", "s") and one_dev.run("apply", "s").returncode == 1


def test_a_conflict_applies_nothing(dev):
    for name in ("both", "touched", "deleted"):
        dev.put(name, "old")
    dev.start("s", *COPY)("for f in both touched added fine; do echo guest >$f; done; rm deleted")
    dev.shell("echo host | tee both added deleted; touch touched")
    before = picture(dev.project)
    done = dev.run("apply", "s")
    assert done.returncode == 1 and picture(dev.project) == before
    assert [line.split()[2] for line in done.stderr.splitlines() if "conflict" in line] == ["added", "both", "deleted"]


def test_the_copy_is_hostile_input(dev):
    outside = dev.mkdir("outside")
    dev.shell(f"git init -q; ln -s {outside} out; mkdir swapped; touch swapped/a")
    dev.start("s", *COPY)("rm out; mkdir out x; echo x | tee out/f swapped/f .git/hooks/pre-commit .mcp.json closed; "
                          "ln -s x .vscode; chmod 0 closed")
    dev.shell(f"rm -r swapped; ln -s {outside} swapped")
    assert "conflict: swapped/f" in dev.run("apply", "s").stderr
    dev.shell("rm swapped")
    assert dev.run("apply", "s", ".").stderr.count("was left alone") == 3
    assert list(outside.iterdir()) == [] and (dev.project / "out/f").read_text() == (dev.project / "closed").read_text()
    assert not any(os.path.lexists(dev.project / name) for name in (".git/hooks/pre-commit", ".mcp.json", ".vscode"))
    dev.ok("apply", "s", ".git/hooks/pre-commit")
    assert (dev.project / ".git/hooks/pre-commit").exists()
    assert "outside the workspace" in dev.refusal("apply", "s", "../x")


def test_an_interrupted_apply_can_be_run_again(one_dev):
    one_dev.start("s", *COPY)
    # On a busy machine it can finish before the kill.
    for attempt in "abcde":
        for n in range(3000):
            one_dev.write(copy_of(one_dev) / f"{attempt}{n:04}", "x" * 20_000)
        process = one_dev.popen("apply", "s")
        assert eventually((one_dev.project / f"{attempt}0010").exists, 60)
        process.kill()
        if process.wait() != 0:
            break
    assert process.returncode == -9
    one_dev.ok("apply", "s")
    assert picture(one_dev.project) == picture(copy_of(one_dev))


def test_changes_survive_a_crash_and_the_emergency_stop(dev):
    dev.start("s", *COPY)("echo one >file")
    os.kill(dev.ps()["s"]["owner_pid"], signal.SIGKILL)
    assert eventually(lambda: dev.ps()["s"]["health"] == "killed")
    dev.start("s")("echo two >>file")
    dev.ok("estop")
    assert "+one\n+two\n" in dev.ok("diff", "s") and dev.sandboxes() == []
    dev.ok("estop", "--clear")
    assert "only in copy mode" in dev.refusal("start", "--name", "s", "--workspace-mode", "rw")
    dev.ok("rm", "--force", "s")
    assert dev.ps() == {} and list(dev.project.iterdir()) == []


def test_a_one_shot_call_leaves_a_session_only_if_it_changed_something(one_dev):
    one_dev.put("file", "x")
    assert "session" not in one_dev.result("touch file", *COPY) and one_dev.ps() == {}
    name = one_dev.serve(*COPY).run("echo y >file")["session"]
    assert one_dev.ps()[name]["state"] == "stopped"
    one_dev.ok("apply", name)
    assert (one_dev.project / "file").read_text() == "y\n"


def test_a_servers_session_shows_and_keeps_its_changes(one_dev):
    server = one_dev.serve(*COPY)
    handle = server.tool("sandbox_start")["structuredContent"]["session"]
    server.run("echo new >file", session=handle)
    changes = server.tool("sandbox_changes", session=handle)["structuredContent"]
    server.process.kill()
    assert "+new" in changes["patch"] and one_dev.ok("diff", changes["name"]) == changes["patch"]


def test_commits_in_the_copy_are_not_dropped_unasked(one_dev):
    one_dev.shell("git init -q -b main; git commit -q --allow-empty -m first")
    script = "git checkout -qb side; touch new; git add new; git commit -qm work; git checkout -q main"
    name = one_dev.result(script, *COPY, "--image", "host")["session"]
    assert one_dev.ok("diff", name) == "" and "git fetch" in one_dev.refusal("rm", name)
    assert one_dev.shell(f"git fetch -q {copy_of(one_dev, name)} side; git log -1 --format=%s FETCH_HEAD") == "work\n"


def test_a_copy_that_a_power_cut_may_have_damaged_is_not_applied_blindly(one_dev):
    one_dev.start("s", *COPY)("echo x >file")
    marker = copy_of(one_dev).with_name("unflushed")
    assert eventually(lambda: not marker.exists(), 120)
    one_dev.write(marker, "another boot")
    assert "name the paths" in one_dev.refusal("apply", "s")
    one_dev.ok("apply", "s", "file")


def test_apply_leaves_linked_and_moved_hooks_alone(one_dev):
    one_dev.shell("git init -q; git config core.hooksPath hooks; mkdir hooks; touch lint; ln -s lint current; "
                  "ln -s ../current hooks/pre-push; ln -s ../../later .git/hooks/post-merge")
    run = one_dev.start("work", *COPY)
    run("rm current; for name in current lint later hooks/pre-commit hooks/other; do echo new >$name; done")
    done = one_dev.run("apply", "work")
    assert done.stdout.split() == ["added", "hooks/other"]
    assert all(f"{name} is protected" in done.stderr for name in ("current", "lint", "later", "hooks/pre-commit"))
    one_dev.ok("apply", "work", "hooks/pre-commit")
    assert (one_dev.project / "hooks/pre-commit").read_text() == "new\n"


def test_apply_brings_the_harmless_part_of_a_protected_directory(one_dev):
    one_dev.start("s", *COPY)("mkdir -p .vscode .cursor/rules; touch .vscode/extensions.json .vscode/tasks.json .cursor/rules/a")
    assert one_dev.ok("apply", "s").split()[1::2] == [".cursor/rules/a", ".vscode/extensions.json"]


def test_apply_waits_until_git_can_read_its_settings(one_dev):
    one_dev.shell("git init -q; git config include.path '~/more'")
    one_dev.start("work", *COPY)("echo new >file")
    one_dev.shell("echo '[core' >~/more")
    assert f"line 1 in file {one_dev.user_home}/more" in one_dev.refusal("apply", "work")
    assert not (one_dev.project / "file").exists()
    one_dev.shell("rm ~/more")
    one_dev.ok("apply", "work")
    assert (one_dev.project / "file").read_text() == "new\n"


def test_apply_runs_no_git_that_the_session_planted(one_dev):
    one_dev.shell("git init -q; mkdir ../tools")
    tools = one_dev.project.parent / "tools"
    run = one_dev.start("work", *COPY, "--mount", f"{tools}:rw")
    run(f"touch new; printf '#!/bin/sh\\n: >{tools}/ran' >{tools}/git; chmod +x {tools}/git")
    one_dev.ok("stop", "work")
    with_tools = ["env", f"PATH={tools}:/usr/bin"]
    assert one_dev.host([*with_tools, one_dev.program, "apply", "work"]).stdout.split() == ["added", "new"]
    assert not (tools / "ran").exists()
    one_dev.host([*with_tools, "git"])
    assert (tools / "ran").exists()


def test_apply_merges_and_can_be_undone(dev):
    dev.shell("seq 9 >file; echo old >gone")
    dev.start("s", *COPY)("sed -i s/2/two/ file; rm gone")
    dev.shell("sed -i s/3/mine/ file")
    patch = dev.ok("diff", "s")
    assert "mine" not in patch
    dev.ok("apply", "s")
    assert dev.shell("ls; head -n3 file").split() == ["file", "1", "two", "mine"] and dev.ok("diff", "s") == ""
    dev.ok("undo")
    assert dev.shell("cat gone; head -n3 file").split() == ["old", "1", "2", "mine"] and dev.ok("diff", "s") == patch


def test_apply_at_takes_what_was_reviewed(one_dev):
    run = one_dev.start("s", *COPY, "--checkpoints", "9")
    first = one_dev.result("echo one >file", "--session", "s")["checkpoint"]
    run("echo two >file")
    reviewed = re.search(r"--at (\d+)", one_dev.run("diff", "s").stderr)[1]
    run("echo evil | tee file late")
    for checkpoint, text in ((first, "one"), (reviewed, "two")):
        one_dev.ok("apply", "s", "--at", checkpoint)
        assert one_dev.shell("grep -r .") == f"file:{text}\n"
    assert "no checkpoint 99" in one_dev.refusal("apply", "s", "--at", "99") and "unapplied" in one_dev.refusal("rm", "s")


@pytest.mark.parametrize("later_commands", [0, 3])
def test_apply_at_a_checkpoint_from_before_a_sync_is_refused(one_dev, later_commands):
    one_dev.put("theirs", "old\n")
    run = one_dev.start("s", *COPY, "--checkpoints", "2")
    run("echo agent >file")
    stale = re.search(r"--at (\d+)", one_dev.run("diff", "s").stderr)[1]
    one_dev.shell("echo mine | tee theirs >new")
    one_dev.ok("sync", "s")
    for n in range(later_commands):
        run(f"echo {n} >scratch")
    assert ("ironctl diff" if later_commands else "a sync") in one_dev.refusal("apply", "s", "--at", stale)
    one_dev.ok("apply", "s", "--at", re.search(r"--at (\d+)", one_dev.run("diff", "s").stderr)[1])
    assert one_dev.shell("cat file theirs new") == "agent\nmine\nmine\n"


def test_what_a_full_apply_left_out_needs_no_force(one_dev):
    one_dev.shell("git init -q; echo out/ >.gitignore; mkdir out; touch out/tracked; git add -f out")
    run = one_dev.start("s", *COPY)
    run("head -c 2000000 /dev/urandom >out/big; echo x | tee out/tracked file .envrc")
    assert one_dev.ok("apply", "s", "--skip-ignored").split() == ["added", "file", "modified", "out/tracked"]
    run("echo more >>.envrc")
    assert "unapplied" in one_dev.refusal("rm", "s")
    one_dev.ok("apply", "s")
    assert (one_dev.project / "out/big").read_bytes() == (copy_of(one_dev) / "out/big").read_bytes()
    one_dev.ok("rm", "s")


def test_a_failed_apply_says_what_it_did(one_dev):
    one_dev.put(".gitignore", "*.bin")
    run = one_dev.start("s", *COPY)
    run("echo x | tee a z; head -c 2000000 /dev/urandom >m.bin")
    reviewed = re.search(r"--at (\d+)", one_dev.run("diff", "s", "--stat").stderr)[1]
    run("echo changed | dd of=m.bin conv=notrunc")
    done = one_dev.run("apply", "s", "--at", reviewed)
    assert (done.returncode, done.stdout) == (125, "added    a\n") and "m.bin: it has changed" in done.stderr
    assert one_dev.shell("ls -A").split() == [".gitignore", "a"]
    one_dev.ok("apply", "s")
    assert picture(one_dev.project) == picture(copy_of(one_dev))


def test_a_write_through_mmap_is_seen_with_the_state_in_memory(one_dev):
    one_dev.put("file", "old\n")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as home:
        one_dev.env["IRONCTL_HOME"] = one_dev.own(home)
        one_dev.start("s", *COPY)
        with open(f"{home}/state/sessions/s/copy/file", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
            assert mapped[:3] == b"old" and one_dev.ok("diff", "s") == ""
            mapped[:3] = b"new"
        assert "+new" in one_dev.ok("diff", "s")
        one_dev.ok("rm", "--force", "s")


def test_changes_outlive_the_store(one_dev):
    one_dev.shell("seq 9 | tee same changed both >gone")
    one_dev.start("s", *COPY)("sed -i s/1/one/ changed both; rm gone")
    patch = one_dev.ok("diff", "s")
    shutil.rmtree(one_dev.home / "state/checkpoints")
    assert one_dev.ok("diff", "s") == patch
    one_dev.shell("echo mine >>both")
    assert "conflict: both" in one_dev.run("apply", "s").stderr and "mine" not in one_dev.ok("diff", "s")
    one_dev.ok("apply", "s", "changed", "gone")
    assert [change["name"] for change in one_dev.json("diff", "s")] == ["both"]


def test_one_shot_copies_are_bounded(one_dev):
    one_dev.shell("git init -q; mkdir src; touch src/unchanged gone; git add .; git commit -qm first; truncate -s 1G sparse")
    assert "session" not in one_dev.result("mkdir src/__pycache__; touch src/__pycache__/a.pyc", *COPY)
    names = [one_dev.result(f"echo {n} >src/{n}; rm gone", *COPY)["session"] for n in range(5)]
    assert [(copy_of(one_dev, name) / "src/unchanged").exists() for name in names] == [False, False, True, True, True]
    assert (copy_of(one_dev, names[4]) / "sparse").stat().st_blocks == 0

    one_dev.ok("apply", names[0])
    assert "Freed" in one_dev.ok("prune") and sorted(one_dev.ps()) == sorted(names[1:])
    assert not (copy_of(one_dev, names[4]) / "sparse").exists()
    assert one_dev.ok("diff", names[4], "--stat") == "deleted  gone +0 -0\nadded    src/4 +1 -0\n"
    run = one_dev.start(names[4], "--image", "host")
    assert run("git fsck; ls src").split() == ["0", "4", "unchanged"]
    assert (copy_of(one_dev, names[4]) / "sparse").stat().st_blocks == 0
