"""Checkpoints of a live workspace, `checkpoints` and `undo`."""

import fcntl
import json
import os
import random
import signal
import struct
import time

import jsonschema
import pytest

from driver import AGENT, RW
from harness.processes import eventually

KEPT = (*RW, "--checkpoints", "100")
REPOSITORY = r"""
git init -q -b main; mkdir -p src/deep empty; seq 20 >src/a; echo b >src/deep/b; printf '.env\nbuild/\n' >.gitignore
git add .; git commit -qm one; git branch side; git gc -q; echo c >c; git add c; git commit -qm two
echo stashed >>c; git stash -q; echo staged >>src/a; git add src/a; echo unstaged >>src/a
echo SECRET >.env; chmod 600 .env; echo x >untracked; chmod 750 untracked; ln -s src/a link
"""
GIT_STATE = "git fsck --no-dangling 2>&1; git status --short --branch; git log --all --oneline; git stash list; git diff --cached"


def tree(root):
    """All but .git, with modes and owners."""
    return {str(path.relative_to(root)): (os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes(),
                                          path.lstat().st_mode, path.lstat().st_uid)
            for path in root.rglob("*") if ".git" not in path.parts}


def store_of(dev):
    return next((dev.home / "state/checkpoints").iterdir())


def store_size(dev):
    return sum(path.stat().st_size for path in store_of(dev).glob("store.db*"))


def commands(dev, *name):
    return [entry["command"] for entry in dev.json("checkpoints", *name)]


def test_undo_brings_back_the_files_and_the_history(dev):
    dev.shell(REPOSITORY)
    state, files = dev.shell(GIT_STATE), tree(dev.project)
    result = dev.result("rm -rf ./* .git .env", *AGENT)
    assert {"name": "src/a", "status": "deleted"} in result["changes"] and not (dev.project / ".git/objects").exists()
    assert dev.json("logs")[-1]["checkpoint"] == result["checkpoint"] == dev.json("checkpoints")[0]["id"]

    done = dev.run("undo")
    assert done.returncode == 0 and "added    src/a\n" in done.stdout and "To redo" in done.stderr
    assert (dev.shell(GIT_STATE), tree(dev.project)) == (state, files)
    dev.ok("undo")
    assert not (dev.project / "src").exists()
    dev.ok("undo")
    assert (dev.shell(GIT_STATE), tree(dev.project)) == (state, files)


def test_a_command_that_changes_nothing_leaves_no_checkpoint(one_dev):
    one_dev.shell(REPOSITORY + "echo __pycache__ >>.gitignore")
    done = one_dev.run("exec", *AGENT, "-c", "echo new >file")
    assert (done.stdout, done.stderr) == ("", "")
    result = one_dev.result("touch src/deep/b c; git status >/dev/null; mkdir __pycache__; touch __pycache__/x.pyc", *AGENT)
    assert "checkpoint" not in result and "notes" not in result and commands(one_dev) == ["echo new >file"]
    one_dev.ok("undo", cwd=one_dev.project / "src")
    assert not (one_dev.project / "file").exists()


def test_only_the_agent_profile_takes_checkpoints_unasked(one_dev):
    for flags in (RW, (*AGENT, "--checkpoints", "0")):
        assert "checkpoint" not in one_dev.result("echo x >>file", *flags)
    assert "--checkpoints N" in one_dev.refusal("undo") and not (one_dev.home / "state/checkpoints").exists()
    one_dev.sh("true", *KEPT)
    assert "nothing to undo" in one_dev.refusal("undo") and "no checkpoint 7" in one_dev.refusal("undo", "--to", "7")
    assert one_dev.sh(f"ls {store_of(one_dev)} 2>&1 || true", *AGENT).endswith("No such file or directory\n")


def test_later_edits_stay_or_are_named(one_dev):
    one_dev.shell("seq 9 | tee merged clashing >other")
    one_dev.sh("sed -i s/2/two/ merged clashing; rm other; echo x >added", *KEPT)
    one_dev.shell("sed -i s/3/mine/ merged; sed -i s/two/mine/ clashing; echo mine | tee -a added >new")
    done = one_dev.run("undo")
    conflicts = [line.split()[2] for line in done.stderr.splitlines() if "conflict" in line]
    assert (done.returncode, conflicts) == (1, ["added", "clashing"])
    assert one_dev.shell("head -qn3 merged clashing other added new").split() == "1 2 mine 1 mine 3 1 2 3 x mine mine".split()
    one_dev.ok("undo", "--force", "--to", "1")
    assert one_dev.shell("ls; head -qn3 merged clashing").split() == "clashing merged new other 1 2 mine 1 2 3".split()
    one_dev.ok("undo")
    assert one_dev.shell("cat added; head -n2 clashing").split() == "x mine 1 mine".split()


def test_going_back_further_keeps_the_edits_between_commands(one_dev):
    one_dev.shell("seq 9 >file")
    run = one_dev.start("s", *KEPT)
    run("sed -i s/1/one/ file; touch a")
    one_dev.shell("sed -i s/5/mine/ file")
    run("sed -i s/9/nine/ file; touch b")
    run("touch c d")
    assert "`ironctl undo s --to 1`" in one_dev.run("undo", "s", "--", "b").stderr
    assert one_dev.shell("ls").split() == ["a", "c", "d", "file"]
    assert "Paths go after --" in one_dev.refusal("undo", "a")
    one_dev.ok("undo", "--to", "1")
    assert one_dev.shell("ls; cat file").split() == "file 1 2 3 4 mine 6 7 8 9".split()
    one_dev.ok("undo", "--to", "1", "--exact")
    assert run("cat file").split() == list("123456789")


def test_what_is_not_kept_is_said_exactly(one_dev):
    one_dev.shell("""git init -q; printf '*.bin\\nmany/\\nfew/\\nvendor/\\ntarget/\\n' >.gitignore; mkdir many few vendor target
        for d in many vendor; do (cd $d; seq 300 | xargs touch); done; touch few/a target/CACHEDIR.TAG
        head -c 1048576 /dev/urandom | tee small.bin >big.bin; echo >>big.bin; cp big.bin tracked.bin
        git add -f tracked.bin vendor/7; echo x >closed; chmod 0 closed""")
    result = one_dev.result("rm -r many few vendor *.bin", *KEPT)
    assert result["omitted_changes"] > 0 and len(result["changes"]) == 50
    assert result["notes"] == ["the checkpoint lacks 'closed', which cannot be read. "
                               "`ironctl undo` cannot bring back what it lacks"]
    lost = [line.split()[1] for line in one_dev.run("undo").stderr.splitlines() if "not taken back" in line]
    assert lost == ["big.bin", "many"]
    assert one_dev.shell("ls *.bin few/a vendor/7").split() == ["few/a", "small.bin", "tracked.bin", "vendor/7"]
    assert [entry["name"] for entry in one_dev.json("checkpoints", "--not-kept")] == ["closed", "target/"]


@pytest.mark.parametrize("script, spared, proof", [
    ("mv data data2", "data2", "cat data2/deep/big"),
    ("tar cf data.tar data; rm -r data", "data.tar", "tar xOf data.tar"),
    ("mv data/deep/big out", "out", "cat out")])
def test_undo_removes_no_only_copy(one_dev, script, spared, proof):
    one_dev.shell("git init -q; echo data/ >.gitignore; mkdir -p data/deep; seq 300000 >data/deep/big; echo x >kept")
    if spared == "out":
        time.sleep(2)  # only its age tells that it was moved
    one_dev.sh(script + "; mv kept moved", *KEPT)
    done = one_dev.run("undo")
    conflicts = [line.split()[2] for line in done.stderr.splitlines() if "conflict" in line]
    assert (done.returncode, conflicts) == (1, [spared])
    assert one_dev.shell(f"{proof} | wc -l; cat kept; test ! -e moved") == "300000\nx\n"
    one_dev.ok("undo", "--force", "--to", "1")
    assert not (one_dev.project / spared).exists()


def test_an_ignored_file_that_grew_past_the_limit_comes_back_unless_changed_since(one_dev):
    one_dev.shell("git init -q; echo '*.log' >.gitignore; echo small | tee a.log b.log")
    one_dev.sh("seq 300000 | tee -a a.log >>b.log", *KEPT)
    one_dev.shell("echo mine >>b.log")
    assert [line.split()[2] for line in one_dev.run("undo").stderr.splitlines() if "conflict" in line] == ["b.log"]
    assert one_dev.shell("cat a.log; tail -n1 b.log") == "small\nmine\n"


def test_the_ignore_rules_are_gits(one_dev):
    rng = random.Random(1)
    names = ["a", "b", "ab", "a.x", "c d", "#e", "!f"]
    parts = ["a", "b", "*", "**", "a*", "*.x", "?", "[a-b]", "[!a]", "c d", "\\#e", "\\!f", "#e"]

    def rules():
        return "".join(rng.choice(["", "", "!", "/", "!/"]) + "/".join(rng.choices(parts, k=rng.choice([1, 2, 2, 3])))
                       + rng.choice(["", "", "/", "  "]) + rng.choice(["\n", "\r\n"]) for _ in range(4))

    one_dev.shell("git init -q ..; git config --global core.excludesFile '~/ignored'")
    one_dev.write("home/ignored", "global\n")
    one_dev.write("home/.gitignore", "/project/*/outer\n")
    one_dev.write("home/.git/info/exclude", "excluded\n")
    files = ["0/global", "0/outer", "0/excluded", "0/a/outer"]
    for case in range(150):
        folders = [f"{case}", f"{case}/a", f"{case}/a/b", f"{case}/a/b/ab", f"{case}/c d"]
        files += [f"{folder}/{name}" for folder in folders for name in names if f"{folder}/{name}" not in folders]
        one_dev.put(f"{case}/.gitignore", "\ufeff" * (case % 2) + rules())
        one_dev.put(f"{case}/a/.gitignore", rules()[:case % 3 * 99])
    for name in files:
        os.truncate(one_dev.put(name), 2 << 20)
    one_dev.sh("true", *KEPT)
    omitted = tuple(entry["name"] for entry in one_dev.json("checkpoints", "--not-kept"))
    folders = tuple(name for name in omitted if name.endswith("/"))
    by_git = one_dev.shell("git check-ignore -z --stdin", input="\0".join(files).encode()).split("\0")[:-1]
    assert [name for name in files if name in omitted or name.startswith(folders)] == by_git
    assert len(files) / 10 < len(by_git) < len(files) * 0.9


def test_undo_moves_refs_back_and_keeps_objects_and_reflogs(one_dev):
    one_dev.shell(REPOSITORY)
    state = one_dev.shell(GIT_STATE)
    commit = one_dev.sh("git commit -qam three; git branch -qD side; git stash drop -q; git rev-parse HEAD", *AGENT).strip()
    one_dev.shell("touch c; git status")
    one_dev.ok("undo")
    assert one_dev.shell(GIT_STATE) == state and commit in one_dev.shell(f"git cat-file -e {commit}; git log -g --format=%H")


@pytest.mark.parametrize("packing", ["git gc -q", ":"])
def test_undoing_a_gc_keeps_the_users_later_commit(one_dev, packing):
    one_dev.shell(REPOSITORY)
    one_dev.sh("git gc -q", *AGENT)
    one_dev.shell(f"git commit -qam mine; {packing}")
    state = one_dev.shell(GIT_STATE)
    one_dev.ok("undo")
    assert one_dev.shell(GIT_STATE) == state and "mine" in state


def test_refs_go_back_although_the_user_has_packed_them(one_dev):
    one_dev.shell(REPOSITORY)
    refs = "git for-each-ref refs/heads refs/tags;" + GIT_STATE
    before = one_dev.shell(refs)
    one_dev.sh("git commit -qam three; git branch -qD side; git branch topic/new; git tag -am note v1", *AGENT)
    one_dev.shell("git gc -q")
    after = one_dev.shell(refs)
    for state in (before, after, before):
        one_dev.ok("undo")
        assert one_dev.shell(refs + "; git gc -q") == state


def test_a_packed_ref_that_the_user_has_moved_on_is_a_conflict(one_dev):
    one_dev.shell(REPOSITORY)
    one_dev.sh("git commit -qam three", *AGENT)
    one_dev.shell("git commit -q --allow-empty -m mine; git gc -q")
    assert "conflict: .git/refs/heads/main " in one_dev.run("undo").stderr
    assert one_dev.shell("git log -1 --format=%s") == "mine\n"


@pytest.mark.parametrize("lasting", [False, True])
def test_undo_takes_back_what_waits_in_the_quarantine(one_dev, lasting):
    one_dev.shell("git init -q; mkdir .vscode; echo 1 | tee .envrc .vscode/tasks.json file; git add .; git commit -qm one")
    run = one_dev.start("s", *AGENT) if lasting else lambda script: one_dev.sh(script, *AGENT)
    look = "git status --porcelain; cat .envrc; find .vscode -type f -printf '%f\\n'"
    run("echo 2 >.envrc")
    first = one_dev.json("quarantine", "ls")
    run("git rm -rqf . && git commit -qm gone")
    second = one_dev.json("quarantine", "ls")
    assert "waits in the quarantine again" in one_dev.run("undo").stderr
    assert one_dev.json("quarantine", "ls") == first and run(look) == " M .envrc\n2\ntasks.json\n"
    one_dev.ok("undo")
    assert one_dev.json("quarantine", "ls") == second and run(look) == ""
    one_dev.ok("undo", "--to", "1")
    assert one_dev.json("quarantine", "ls") == [] and run(look) == "1\ntasks.json\n"
    assert one_dev.json("checkpoints")[0]["changes"] == [{"name": ".envrc", "status": "quarantined"}]


def test_a_new_repository_goes_only_if_the_user_has_not_used_it(one_dev):
    script = "git init -q; touch a; git add a; git commit -qm one"
    one_dev.sh(script, *AGENT)
    one_dev.ok("undo")
    assert list(one_dev.project.iterdir()) == []
    one_dev.sh(script, *AGENT)
    one_dev.shell("git tag mine")
    assert "conflict: .git " in one_dev.run("undo").stderr
    assert one_dev.shell("git fsck; git log --format=%s mine") == "one\n"


def test_a_linked_worktree_gets_its_repository_back(one_dev):
    one_dev.shell(REPOSITORY + "git worktree add -q ../linked side; cd ../linked; echo x >new; git add new")
    one_dev.cwd = one_dev.user_home / "linked"
    state = one_dev.shell(GIT_STATE)
    one_dev.result("git commit -qm gone; rm -rf ./* ../project/.git/objects ../project/.git/refs", *AGENT)
    one_dev.ok("undo")
    assert one_dev.shell(GIT_STATE) == state and (one_dev.cwd / ".git").is_file()


def test_undo_plants_no_protected_file(one_dev):
    one_dev.shell("git init -q; mkdir -p .git/modules/m; echo evil | tee .envrc .git/hooks/pre-push plain >/dev/null; "
                  "printf '[core]\\nfsmonitor = evil\\n' >.git/modules/m/config")
    command = one_dev.begin("echo; read x", *KEPT)
    # As the quarantine would, while the command runs.
    command.send_signal(signal.SIGSTOP)
    one_dev.shell("rm -r .envrc .git/hooks/pre-push .git/modules plain")
    command.send_signal(signal.SIGCONT)
    command.communicate(b"\n")
    done = one_dev.run("undo")
    assert done.stderr.count("is protected") == 3 and one_dev.shell("grep -rl evil .") == "./plain\n"
    one_dev.ok("undo", "--to", "1", "--", ".envrc")
    assert (one_dev.project / ".envrc").exists()


def test_kinds_modes_names_and_holes_come_back(dev):
    outside = dev.mkdir("outside")
    dev.shell(r"""mkdir -p a/b shut locked; echo x | tee a/b/c file shut/f locked/f "$(printf 'odd\377\n')" >/dev/null
        chmod 555 locked; truncate -s 100M sparse; echo end >>sparse""")
    files = tree(dev.project)
    dev.sh(f"rm -r a file odd* sparse; ln -s {outside} a; mkdir file; touch file/x; chmod 0 shut/f shut; "
           "chmod 755 locked; rm locked/f; chmod 500 locked", *KEPT)
    dev.ok("undo")
    assert tree(dev.project) == files and list(outside.iterdir()) == []
    assert (dev.project / "sparse").stat().st_blocks < 100


def test_a_long_command_gets_checkpoints_on_the_way(one_dev):
    command = one_dev.begin("echo good >file; echo; read x; rm file", *KEPT, "--checkpoint-interval", "0.1")
    # Not through `ironctl checkpoints`, which would take one itself.
    assert eventually(lambda: any(b"good\n" in path.read_bytes() for path in store_of(one_dev).glob("store.db*")))
    command.communicate(b"\n")
    one_dev.ok("undo", "--to", one_dev.json("checkpoints")[-1]["id"])
    assert (one_dev.project / "file").read_text() == "good\n"


def test_undo_takes_back_all_of_a_long_command(one_dev):
    one_dev.shell("echo old | tee early late")
    command = one_dev.begin("rm early; touch made; echo; read x; rm late", *KEPT)
    assert len(commands(one_dev)) == 1
    command.communicate(b"\n")
    assert len(commands(one_dev)) == 2
    one_dev.ok("undo")
    assert one_dev.shell("ls; cat early late").split() == ["early", "late", "old", "old"]
    one_dev.ok("undo")
    assert one_dev.shell("ls") == "made\n"


def test_a_kill_loses_nothing(one_dev):
    one_dev.shell("echo old | tee deleted changed")
    command = one_dev.begin("rm deleted; echo new >changed; echo; sleep 100", *KEPT)
    command.kill()
    command.wait()
    one_dev.put("mine")
    assert one_dev.json("checkpoints")[0]["interrupted"]
    done = one_dev.run("undo")
    assert done.returncode == 1 and "did not see the command end" in done.stderr
    assert one_dev.shell("cat deleted changed mine") == "old\nnew\n"
    one_dev.ok("undo", "--force", "--to", "1", "--", "changed")
    assert one_dev.shell("cat changed mine") == "old\n"


def test_a_slow_checkpoint_holds_up_nothing_else(one_dev):
    run = one_dev.start("s", *KEPT)
    running = one_dev.begin("echo; sleep 100", "--session", "s")
    with open(store_of(one_dev) / "lock", "r+") as lock:
        # As a sweep would.
        fcntl.fcntl(lock, fcntl.F_OFD_SETLKW, struct.pack("hhqqi", fcntl.F_WRLCK, 0, 0, 1, 0))
        waiting = [one_dev.popen("exec", *flags, "-c", "touch ran") for flags in (("--session", "s"), KEPT, ("--session", "s"))]
        assert eventually(lambda: sum(entry["state"] == "running" for entry in one_dev.ps().values()) == 2)
        time.sleep(0.3)
        for process in waiting[:2]:
            process.send_signal(signal.SIGINT)
            assert process.wait() == 130
        one_dev.ok("stop", "s")
        assert running.wait() == 137 and waiting[2].wait() == 125
    assert not (one_dev.project / "ran").exists()
    one_dev.start("s")
    run("touch ran")
    assert commands(one_dev, "s") == ["touch ran"]


def test_a_checkpoint_that_fails_is_said_and_stops_no_command(one_dev):
    one_dev.sh("touch a", *KEPT)
    for path in store_of(one_dev).glob("store.db*"):
        path.write_bytes(b"x" * 9999)
    done = one_dev.run("exec", *KEPT, "-c", "touch b")
    assert done.returncode == 0 and "no checkpoint was taken" in done.stderr and "ironctl prune" in done.stderr
    assert "damaged" in one_dev.ok("prune") and one_dev.result("touch c", *KEPT)["checkpoint"] == 1


def test_the_store_grows_by_what_changed_and_is_bounded(one_dev):
    run = one_dev.start("s", *RW, "--checkpoints", "2")
    run("head -c 8000000 /dev/urandom >big")
    one_dev.ok("prune")
    first = store_size(one_dev)
    run("cp big twin; echo more >>big; (echo front; cat twin) >shifted")
    one_dev.ok("prune")
    assert store_size(one_dev) - first < 500_000
    for script in ("rm big twin shifted", "touch a", "touch b"):
        run(script)
    one_dev.ok("prune")
    assert commands(one_dev) == ["touch a", "touch b"] and store_size(one_dev) < 500_000
    one_dev.ok("undo")


def test_a_model_is_told_what_changed(one_dev):
    one_dev.put("old")
    for flags, name in (((), "fresh"), (("--shared",), "shared")):
        server = one_dev.serve(*KEPT, *flags)
        answer = server.call(f"touch {name}")
        schema = server.request("tools/list")["result"]["tools"][0]["outputSchema"]
        jsonschema.validate(answer["structuredContent"], schema | {"additionalProperties": False})
        assert answer["structuredContent"]["changes"] == [{"name": name, "status": "added"}]
        assert f"changes: added {name}\n" in answer["content"][0]["text"]
    assert json.dumps(commands(one_dev)) == '["touch fresh", "touch shared"]'
