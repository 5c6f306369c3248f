"""A private copy's commits: `apply --commits`, `sync`, and what `rm` must not drop."""

import pytest

from driver import AGENT

IN_COPY = (*AGENT, "--workspace-mode", "copy")
PROJECT = "git init -q -b main; seq 9 >a; echo b >b; git add .; git commit -qm first; "
STATE = "git fsck --no-dangling 2>&1; git status --short --branch; git log --format=%s"


def test_commits_come_as_commits_and_the_rest_as_changes(dev):
    dev.shell(PROJECT)
    before = dev.shell(STATE)
    run = dev.start("s", *IN_COPY)
    run("git switch -qc feature; sed -i s/1/one/ a; git commit -qam second; git tag -am note v1; echo more >>b; touch new")
    assert "--commits" in dev.run("diff", "s").stderr
    assert "branch   feature" in dev.ok("apply", "s", "--commits")
    assert dev.shell(STATE + "; git describe") == "## feature\n M b\n?? new\nsecond\nfirst\nv1\n"
    assert {path.lstat().st_uid for path in dev.project.rglob("*")} == {dev.uid}

    dev.ok("undo")
    assert dev.shell(STATE) == before and "unapplied changes" in dev.refusal("rm", "s")
    assert "--commits" in dev.run("apply", "s").stderr and dev.shell("git log --format=%s") == "first\n"
    assert "--commits" in dev.refusal("rm", "s")
    dev.ok("apply", "s", "--commits")
    assert dev.shell(STATE) == "## feature\n M b\n?? new\nsecond\nfirst\n"
    dev.ok("rm", "s")


def test_a_branch_moves_only_forward_and_staged_work_stays(one_dev):
    one_dev.shell(PROJECT)
    run = one_dev.start("s", *IN_COPY)
    run("sed -i s/1/one/ a; git commit -qam second")
    one_dev.shell("echo staged >b; git add b")
    one_dev.ok("apply", "s", "--commits")
    assert one_dev.shell(STATE) == "## main\nM  b\nsecond\nfirst\n"

    one_dev.shell("git commit -qm mine")
    run("sed -i s/9/nine/ a; git commit -qam third")
    assert "branch   ironctl/s/main" in one_dev.ok("apply", "s", "--commits")
    assert one_dev.shell(STATE + "; git log -1 --format=%s ironctl/s/main") == "## main\n M a\nmine\nsecond\nfirst\nthird\n"
    one_dev.ok("rm", "s")


@pytest.mark.parametrize("script, where, proof", [
    ("git checkout -q --detach; git commit -q --allow-empty -m work", "a detached HEAD",
     "git log -1 --format=%s ironctl/*/detached"),
    ("git checkout -q --detach; git commit -q --allow-empty -m work; git checkout -q main", "a detached HEAD",
     "git log -1 --format=%s ironctl/*/detached"),
    ("echo x >b; git stash -qm work", "a stash", "git log -1 --format=%s ironctl/*/stash"),
    ("cd libs/x; git checkout -q --detach; git commit -q --allow-empty -m work", "libs/x", "git -C libs/x log -1 --format=%s"),
    ("git init -q new; git -C new commit -q --allow-empty -m work", "new: ", "git -C new log -1 --format=%s")])
def test_commits_off_any_branch_are_work_too(one_dev, script, where, proof):
    one_dev.shell(PROJECT + "git clone -q . ../lib; git -c protocol.file.allow=always submodule add -q ../lib libs/x; "
                  "git -C libs/x checkout -q --detach; git commit -qm lib")
    name = one_dev.result(script, *IN_COPY)["session"]
    one_dev.ok("prune")
    one_dev.ok("apply", name)
    assert where in one_dev.refusal("rm", name)
    one_dev.ok("apply", name, "--commits")
    assert one_dev.shell(proof.replace("*", name)).endswith("work\n")
    one_dev.ok("rm", name)


def test_the_copys_repository_is_not_obeyed(one_dev):
    one_dev.shell(PROJECT + "git init -q ../secret; git -C ../secret commit -q --allow-empty -m secret")
    secret = one_dev.shell("git -C ../secret rev-parse HEAD").strip()
    mark = one_dev.user_home / "ran"
    run = one_dev.start("s", *IN_COPY)
    run(f"""git commit -q --allow-empty -m second; git replace HEAD~1 HEAD
        for key in core.fsmonitor uploadpack.packObjectsHook core.alternateRefsCommand; do git config $key 'touch {mark}'; done
        echo {one_dev.user_home}/secret/.git/objects >.git/objects/info/alternates; echo {secret} >.git/refs/heads/leak""")
    assert "does not accept" in one_dev.refusal("apply", "s", "--commits")
    run(r"""rm .git/refs/heads/leak; tree=$(printf '100644 .git\0%020d' 0 | git hash-object -wt tree --literally --stdin)
        git commit-tree -m bad $tree >.git/refs/heads/bad""")
    assert "does not accept" in one_dev.refusal("apply", "s", "--commits")
    run("rm .git/refs/heads/bad")
    one_dev.ok("apply", "s", "--commits")
    assert one_dev.shell("git replace; git log --format=%s") == "second\nfirst\n" and not mark.exists()
    assert one_dev.host(["git", "cat-file", "-e", secret]).returncode != 0


def test_sync_brings_the_hosts_edits_and_commits(dev):
    dev.shell(PROJECT)
    run = dev.start("s", *IN_COPY, "--deny-path", "*.key")
    run("sed -i s/1/one/ a")
    dev.shell("sed -i s/9/nine/ a; git rm -q b; git commit -qam second; echo x >new; echo SECRET >late.key")
    assert "nine" not in dev.ok("diff", "s")
    assert dev.ok("sync", "s").split()[:7] == "modified a deleted b added new branch".split()
    assert run(STATE + "; sed -n '1p;$p' a") == "## main\n M a\n?? new\nsecond\nfirst\none\nnine\n"
    assert dev.ok("diff", "s", "--stat") == "modified a +1 -1\n"

    dev.ok("undo", "s")
    assert run(STATE) == "## main\n M a\nfirst\n" and dev.ok("diff", "s", "--stat") == "modified a +1 -1\n"
    run("git commit -qam theirs")
    dev.shell("sed -i s/1/mine/ a")
    done = dev.run("sync", "s")
    assert done.returncode == 1 and "conflict: a " in done.stderr and "host/main" in done.stdout
    seen = run("head -n1 a; ls; git log -1 --format=%s host/main; git log -1 --format=%s")
    assert seen.split() == "one a new second theirs".split()


def test_sync_says_how_to_join_histories_that_have_diverged(one_dev):
    one_dev.shell(PROJECT)
    run = one_dev.start("s", *IN_COPY)
    run("sed -i s/1/one/ a; git commit -qam theirs")
    one_dev.shell("sed -i s/9/nine/ a; echo x >new; git add .; git commit -qm mine")
    cure = one_dev.run("sync", "s").stderr.split("in the session: ")[1]
    run(cure)
    assert one_dev.run("sync", "s").stderr == ""
    one_dev.ok("apply", "s", "--commits")
    assert one_dev.shell("git status --short --branch; sed -n '1p;$p' a") == "## main\none\nnine\n"
    assert {"theirs", "mine"} < set(one_dev.shell("git log --format=%s").split())


def test_a_user_who_has_committed_is_not_switched_after_a_sync(one_dev):
    one_dev.shell(PROJECT)
    run = one_dev.start("s", *IN_COPY)
    run("git switch -qc feature; sed -i s/1/one/ a; git commit -qam theirs")
    one_dev.shell("echo mine >b; git commit -qam mine")
    assert "git merge main" in one_dev.run("sync", "s").stderr
    one_dev.ok("apply", "s", "--commits")
    assert one_dev.shell(STATE + "; git log -1 --format=%s feature") == "## main\n M a\nmine\nfirst\ntheirs\n"


def test_head_follows_the_copy_to_an_older_branch(one_dev):
    one_dev.shell(PROJECT + "git branch old; echo more >b; git commit -qam second")
    one_dev.start("s", *IN_COPY)("git switch -q old; git commit -q --allow-empty -m theirs")
    one_dev.ok("apply", "s", "--commits")
    assert one_dev.shell(STATE) == "## old\ntheirs\nfirst\n"


def test_an_apply_of_commits_is_undone_after_the_refs_were_packed(one_dev):
    one_dev.shell(PROJECT + "git gc -q")
    one_dev.start("s", *IN_COPY)("echo more >b; git commit -qam second")
    one_dev.ok("apply", "s", "--commits")
    one_dev.shell("git gc -q")
    one_dev.ok("undo")
    assert one_dev.shell(STATE) == "## main\nfirst\n"


def test_a_copy_of_a_linked_worktree_has_a_git_of_its_own(one_dev):
    one_dev.shell(PROJECT + "git worktree add -qb side ../linked; echo main >b; git add b")
    one_dev.cwd = one_dev.user_home / "linked"
    run = one_dev.start("s", *IN_COPY)
    one_dev.shell("touch c; git add c; git commit -qm second")
    one_dev.ok("sync", "s")
    assert run("echo x >>a; git commit -qam third; " + STATE) == "## side\nthird\nsecond\nfirst\n"
    assert one_dev.shell(STATE) == "## side\nsecond\nfirst\n"
    run("git branch -f main")
    one_dev.ok("apply", "s", "--commits")
    assert one_dev.shell(STATE) == "## side\nthird\nsecond\nfirst\n"
    assert one_dev.shell(STATE, cwd=one_dev.project) == "## main\nM  b\nfirst\n"
    one_dev.ok("rm", "s")
