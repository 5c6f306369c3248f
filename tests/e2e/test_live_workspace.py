"""A live workspace in which the user works too: nothing of theirs is moved, and nothing they do ends a session."""

import re
import sqlite3
import time

import pytest

from driver import AGENT, RW
from harness.processes import eventually

COMMIT = "git add -A && git commit -qm change"


@pytest.fixture
def repo(one_dev):
    one_dev.shell(f"git init -q -b main && echo one >file && {COMMIT}")
    return one_dev


def quarantined(dev):
    return {item["path"].removeprefix(f"{dev.project}/"): item for item in dev.json("quarantine", "ls")}


def in_session(dev, script):
    return dev.result(script, "--session", "s")


@pytest.mark.parametrize("background", ["true", "while :; do ls -a >/dev/null; sleep 0.02; done >/dev/null 2>&1 &"],
                         ids=["idle", "busy"])
def test_the_users_new_files_stay_and_are_protected_from_then_on(dev, background):
    dev.shell("git init -q; mkdir .claude")
    dev.start("s", *AGENT)(background)
    names = [".vscode/launch.json", ".claude/settings.local.json", ".envrc", ".github/hooks/a.json", ".git/hooks/pre-push"]
    for name in names:
        dev.put(name, "mine")
    assert in_session(dev, "cat " + " ".join(names))["stdout"] == "mine" * len(names) and quarantined(dev) == {}
    in_session(dev, "".join(f"echo evil >{name}; " for name in names))
    dev.ok("stop", "s")
    assert [(dev.project / name).read_text() for name in names] == ["mine"] * len(names)


def test_what_a_command_makes_is_told_to_that_call_and_can_be_restored(dev):
    dev.start("s", *AGENT)
    [note] = in_session(dev, "echo wanted >.envrc")["notes"]
    in_session(dev, "mkdir -p .cline/hooks; echo unwanted >.cline/hooks/run")
    assert "notes" not in in_session(dev, "true")
    items = quarantined(dev)
    assert set(items) == {".envrc", ".cline"} and f"restore {items['.envrc']['id']}" in note
    assert items[".cline"]["id"] in dev.ok("quarantine", "ls")

    dev.put(".envrc", "the user's")
    assert "has changed since" in dev.refusal("quarantine", "restore", items[".envrc"]["id"])
    (dev.project / ".envrc").unlink()
    assert "nothing with the id" in dev.refusal("quarantine", "rm", items[".cline"]["id"], "../audit.jsonl")
    dev.ok("quarantine", "restore", items[".envrc"]["id"])
    dev.ok("quarantine", "rm", items[".cline"]["id"])
    assert in_session(dev, "cat .envrc; ls -A")["stdout"] == "wanted\n.envrc\n"
    assert (dev.project / ".envrc").stat().st_uid == dev.uid and list((dev.home / "state/quarantine").iterdir()) == []


def test_the_first_releases_quarantine_can_be_restored(one_dev):
    one_dev.write("ironctl/state/quarantine/0123456789ab/2-.envrc", "old")
    [item] = one_dev.json("quarantine", "ls")
    assert "--to" in one_dev.refusal("quarantine", "restore", item["id"])
    one_dev.ok("quarantine", "restore", item["id"], "--to", ".envrc")
    assert (one_dev.project / ".envrc").read_text() == "old" and one_dev.json("quarantine", "ls") == []


def test_a_restore_follows_no_link_that_a_command_has_planted(one_dev):
    outside = one_dev.mkdir("outside")
    one_dev.result("mkdir -p x/hooks; touch x/hooks/a; mv x .github; while [ -e .github/hooks ]; do :; done", *RW)
    one_dev.shell(f"rm -r .github; ln -s {outside} .github")
    one_dev.refusal("quarantine", "restore", quarantined(one_dev)[".github/hooks"]["id"])
    assert list(outside.iterdir()) == []


def test_host_work_ends_nothing(repo):
    repo.put(".idea/workspace.xml", "0")
    repo.shell("git init -q --bare ../remote; git remote add origin ../remote")
    repo.start("s", *AGENT)
    waiting = repo.begin("echo ready; read go; git config branch.main.remote; cat .idea/workspace.xml; "
                         "git config core.fsmonitor evil", "--session", "s")
    repo.shell("git push -qu origin main; git branch -qt old origin/main; git branch -qD old; "
               "echo 1 >.idea/new; mv .idea/new .idea/workspace.xml; git config core.hooksPath scripts")
    assert in_session(repo, "mkdir scripts; touch scripts/pre-commit scripts/other")["exit_code"] == 0
    assert waiting.communicate(b"\n")[0] == b"origin\n1\n" and waiting.returncode == 0
    assert "evil" not in (repo.project / ".git/config").read_text() and repo.shell("ls scripts") == "other\n"


def test_a_replaced_secret_is_never_read_and_the_session_goes_on(dev):
    dev.put(".env", "old")
    run = dev.start("s", *RW, "--deny-path", ".env")
    run("echo kept >/tmp/old; sleep 1000 >/dev/null 2>&1 &")
    dev.write("draft", "SECRET").rename(dev.project / ".env")
    assert run("cat .env; pidof sleep | wc -w") == "1\n", "nobody had read it, so nobody was ended"

    time.sleep(3.1)  # files older than this are kept
    reader = dev.begin("echo ready; until [ -n \"$line\" ]; do read -r line <.env; done; echo $line | tee /tmp/copy",
                       "--session", "s")
    dev.write("draft", "SECRET").rename(dev.project / ".env")
    out, err = reader.communicate()
    assert (reader.returncode, out) == (137, b"") and b"sandbox itself goes on" in err
    assert run("cat .env /tmp/old; test ! -e /tmp/copy") == "kept\n" and "SECRET" not in dev.ok("logs", "s")


@pytest.mark.parametrize("mode", ["ro", "rw"])
def test_a_replaced_mounted_file_shows_its_new_text(one_dev, mode):
    settings = one_dev.write("settings/file", "old")
    run = one_dev.start("s", *RW, "--mount", f"{settings}:/etc/settings:{mode}")
    for text in ("new", "newer"):
        one_dev.write("settings/draft", text).rename(settings)
        assert run("cat /etc/settings") == text
    assert (in_session(one_dev, "echo ' still' >>/etc/settings")["exit_code"] == 0) == (mode == "rw")
    assert settings.read_text() == ("newer still\n" if mode == "rw" else "newer")


def test_git_switches_stashes_and_rebases_over_protected_files(repo):
    repo.shell(f"mkdir .vscode; echo 1 | tee .envrc >.vscode/settings.json; {COMMIT}; git switch -qc other; "
               f"echo 2 | tee .envrc >.vscode/settings.json; {COMMIT}; git switch -q main; echo x >third; {COMMIT}")
    assert len(repo.result("git switch -q other", *AGENT)["notes"]) == 2
    assert repo.shell("cat .envrc .vscode/settings.json") == "1\n1\n"
    script = "git status --porcelain; echo 3 >.envrc; git stash -q && git rebase -q main && git stash drop -q && cat .envrc"
    later = repo.result(script, *AGENT)
    assert (later["stdout"], later["stderr"]) == ("2\n", "")
    repo.ok("quarantine", "restore", *(item["id"] for item in quarantined(repo).values()))
    assert repo.shell("git status --porcelain; cat .envrc") == "2\n"

    run = repo.start("s", *AGENT)
    run("git switch -q main")
    assert len(quarantined(repo)) == 2
    run("git switch -q other")
    assert quarantined(repo) == {}
    run("echo 4 >.envrc")
    repo.ok("quarantine", "rm", quarantined(repo)[".envrc"]["id"])
    assert run("cat .envrc") == "2\n"


@pytest.mark.parametrize("lasting", [False, True])
def test_git_switches_to_a_branch_without_a_protected_file_and_back(repo, lasting):
    repo.shell(f"git branch bare; mkdir .claude; echo 1 | tee .envrc .mcp.json opencode.json >.claude/settings.json; {COMMIT}")
    if lasting:
        repo.start("s", *AGENT)
    flags = ("--session", "s") if lasting else AGENT
    away = repo.result("git switch -q bare && git status --porcelain", *flags)
    assert (away["stdout"], away["stderr"]) == ("", "") and ["its removal" in note for note in away["notes"]] == [True] * 4
    assert repo.sh(f"echo two >file; {COMMIT}; git ls-files", *flags) == "file\n"
    assert repo.sh("git switch -q main && git status --porcelain && cat .envrc", *flags) == "1\n"
    assert quarantined(repo) == {} and repo.shell("git status --porcelain") == ""


def test_git_stashes_an_untracked_protected_file(repo):
    repo.put(".claude/settings.local.json", "mine")
    repo.put(".vscode/tasks.json", "mine")
    done = repo.result("git stash -qu && git status --porcelain && git stash pop >/dev/null && cat .claude/* .vscode/*",
                       *AGENT)
    assert (done["stdout"], done["stderr"], done.get("notes")) == ("minemine", "", None) and quarantined(repo) == {}


@pytest.mark.parametrize("lasting", [False, True])
def test_each_call_is_told_of_a_tracked_file_that_the_quarantine_has(repo, lasting):
    repo.shell(f"git switch -qc other; mkdir .vscode; echo 1 | tee .envrc >.vscode/tasks.json; {COMMIT}; git switch -q main")
    if lasting:
        repo.start("s", *AGENT)
    flags = ("--session", "s") if lasting else AGENT
    repo.sh("git switch -q other", *flags)
    for _ in range(2):
        done = repo.result("git status --porcelain", *flags)
        [note] = [note for note in done["notes"] if "takes it for deleted" in note]
        assert done["stdout"] == " D .envrc\n" and f"restore {quarantined(repo)['.envrc']['id']}" in note
    repo.sh("git switch -q main", *flags)
    assert "notes" not in repo.result("true", *flags)


@pytest.mark.parametrize("still_running", [False, True])
def test_the_user_may_edit_the_config_of_a_repository_that_a_command_made(one_dev, still_running):
    one_dev.start("s", *AGENT)
    config = one_dev.project / ".git/config"
    command = one_dev.begin("git init -q; sleep 1000 >/dev/null 2>&1 & echo; read x", "--session", "s")
    if still_running:
        first = config.stat().st_ino
        assert eventually(lambda: config.stat().st_ino != first)
        in_session(one_dev, "true")
    else:
        command.communicate(b"\n")
    with open(config, "a") as file:
        file.write("\tpager = mine\n")
    assert in_session(one_dev, "git config core.pager")["stdout"] == "mine\n"
    one_dev.ok("stop", "s")
    assert "mine" in config.read_text() and quarantined(one_dev) == {}


def test_a_new_config_that_a_process_keeps_open_takes_no_later_write(one_dev):
    run = one_dev.start("s", *AGENT)
    run("git init -q; exec 3>>.git/config; "
        "(until [ -e go ]; do sleep 0.05; done; echo 'pager = evil' >&3; touch done; sleep 1000) >/dev/null 2>&1 &")
    run("touch go; until [ -e done ]; do sleep 0.05; done")
    assert "evil" not in (one_dev.project / ".git/config").read_text()


def test_a_held_setting_is_merged_with_later_ones(repo):
    [note] = repo.result("git config core.hooksPath .husky/_", *AGENT)["notes"]
    assert "commit" not in note
    held = quarantined(repo)[".git/config"]["id"]
    repo.sh("git remote add up https://example.com/up.git", *AGENT)
    repo.shell("git config core.hooksPath mine")
    assert "has changed since" in repo.refusal("quarantine", "restore", held)
    repo.shell("git config --unset core.hooksPath")
    repo.ok("quarantine", "restore", held)
    assert repo.shell("git config core.hooksPath; git remote") == ".husky/_\nup\n"
    assert list((repo.home / "state/quarantine").iterdir()) == []


def test_removing_a_worktree_is_explained(repo):
    repo.shell("git worktree add -q inner")
    done = repo.result("git worktree remove inner", *AGENT)
    assert ["`git worktree prune`" in note for note in done["notes"]] == [True]
    assert repo.shell("git worktree prune; git worktree list | wc -l; ls") == "1\nfile\n"


def test_harmless_git_settings_reach_the_host(dev):
    dev.shell(f"git init -q -b main; touch file; {COMMIT}; git clone -q --bare . .remote; git remote add origin $PWD/.remote")
    done = dev.result("git push -qu origin main && git remote add up https://example.com/up.git && git branch -m trunk",
                      *AGENT)
    assert (done["exit_code"], done["stderr"], done.get("notes")) == (0, "", None)
    assert dev.shell("git config branch.trunk.remote; git remote get-url up; git branch --show-current") == (
        "origin\nhttps://example.com/up.git\ntrunk\n")
    assert (dev.project / ".git/config").stat().st_uid == dev.uid and not list(dev.project.glob(".git/*.lock"))


def test_other_git_settings_hold_only_in_the_sandbox(repo):
    repo.start("s", *AGENT)
    [note] = in_session(repo, "git config core.hooksPath .husky/_; git config user.name Passed; git init -q --bare own; "
                              "git remote add own ./own; git config branch.main.remote own")["notes"]
    assert all(key in note for key in ("core.hookspath", "remote.own.url", "branch.main.remote"))
    assert in_session(repo, "git config core.hooksPath")["stdout"] == ".husky/_\n"
    assert re.findall("Passed|husky|own", (repo.project / ".git/config").read_text()) == ["Passed"]
    repo.ok("quarantine", "restore", quarantined(repo)[".git/config"]["id"])
    assert repo.shell("git config core.hooksPath") == ".husky/_\n"


def test_the_library_in_git_reaches_none_of_its_children(repo):
    alias = "git -c 'alias.show-preload=!echo [$LD_PRELOAD]' show-preload"
    assert repo.sh(f"{alias}; LD_PRELOAD=libm.so.6 {alias}", *AGENT) == "[]\n[libm.so.6]\n"


def test_submodules_take_commits_wherever_and_however_many_they_are(repo):
    names = ["libs/x", *(f"m{n}" for n in range(17))]
    repo.shell(f"git clone -q . ../lib; for name in {' '.join(names)}; do "
               "git -c protocol.file.allow=always submodule -q add ../lib $name; done")
    repo.sh("for name in libs/x m16; do git -C $name commit -q --allow-empty -m inside || exit; done; "
            "touch .git/modules/libs/x/hooks/post-commit 2>/dev/null; git -C libs/x config core.pager evil", *AGENT)
    assert repo.shell("git -C libs/x log -1 --format=%s; git -C m16 log -1 --format=%s") == "inside\ninside\n"
    module = repo.project / ".git/modules/libs/x"
    assert not (module / "hooks/post-commit").exists() and "evil" not in (module / "config").read_text()


def test_a_failure_at_a_cover_is_explained(repo):
    repo.put(".envrc", "x")
    repo.put(".env", "x")
    for script, cause in [("touch .git/hooks/pre-commit", "/.git/hooks is protected"), ("mv .git old", "/.git holds protected"),
                          ("sed -i s/x/y/ .envrc 2>&1; rm .envrc", "/.envrc is a mount point"),
                          ("echo >.env", "/.env is hidden")]:
        [note] = repo.result(script, *AGENT, "--deny-path", ".env")["notes"]
        assert cause in note
    assert "notes" not in repo.result("touch /usr/x", *AGENT)


def test_exec_lines_that_a_command_leaves_in_a_rebase_do_not_run_on_the_host(repo):
    repo.shell("for n in 1 2 3; do git commit -q --allow-empty -m $n; done")
    assert repo.sh("git rebase -q -x 'echo ran' HEAD~2", *AGENT) == "ran\nran\n"
    stopped = "git rebase -q -x false -x 'touch {}' HEAD~1 2>/dev/null; :"
    [note] = repo.result(stopped.format("by-command"), *AGENT)["notes"]
    repo.shell("git rebase --continue")
    assert "`exec` lines" in note and not (repo.project / "by-command").exists()

    repo.shell("set +e; " + stopped.format("by-user"))
    repo.sh("echo 'x touch by-command' >>.git/rebase-merge/git-rebase-todo", *AGENT)
    repo.shell("git rebase --continue")
    assert [path.name for path in repo.project.glob("by-*")] == ["by-user"]


@pytest.mark.parametrize("journal", ["wal", "delete"])
def test_a_database_that_the_host_has_open_is_read_only(dev, journal):
    use = "python3 -c \"import sqlite3; print(sqlite3.connect('app.db', isolation_level=None).execute('{}').fetchall())\""
    server = dev.spawn(["python3", "-c", "import sqlite3, sys; db = sqlite3.connect('app.db', isolation_level=None); "
                        f"db.executescript('pragma journal_mode={journal}; create table t(n); insert into t values (1)'); "
                        "print(flush=True); sys.stdin.read()"])
    assert server.stdout.readline()
    dev.start("s", *AGENT)
    refused = in_session(dev, use.format("insert into t values (2)"))
    assert "readonly" in refused["stderr"] and f"(pid {server.pid})" in refused["notes"][0] and len(refused["notes"]) == 1
    assert in_session(dev, use.format("select * from t"))["stdout"] == "[(1,)]\n"
    server.communicate()
    assert "notes" not in in_session(dev, use.format("insert into t values (3)"))
    assert sqlite3.connect(dev.project / "app.db").execute("select * from t").fetchall() == [(1,), (3,)]


def test_a_file_under_flock_is_read_only(one_dev):
    target = one_dev.put("target/lock", "kept")
    holder = one_dev.spawn(["sh", "-c", f"exec 3<{target}; flock 3; echo; exec cat"], cwd="/")
    assert holder.stdout.readline()
    assert "Read-only" in one_dev.result(": >target/lock", *RW)["stderr"] and target.read_text() == "kept"


def test_a_watcher_hears_of_the_hosts_saves_and_once_of_its_own(one_dev):
    one_dev.put("src/a.js")
    one_dev.put("watch.js", """const fs = require('fs');
        fs.watch('src', (kind, name) => console.log(name)); console.log('ready');
        process.stdin.on('data', () => fs.appendFileSync('src/a.js', 'own'));""")
    watcher = one_dev.begin("node watch.js", *AGENT, "--timeout", "30", bufsize=0)
    one_dev.put("src/first.js", "in place")
    assert watcher.stdout.readline() == b"first.js\n"
    saved = one_dev.write("draft", "by rename")
    stamp = saved.stat().st_mtime_ns
    saved.rename(one_dev.project / "src/second.js")
    assert watcher.stdout.readline() == b"second.js\n" and (one_dev.project / "src/second.js").stat().st_mtime_ns == stamp
    watcher.stdin.write(b"\n")
    assert watcher.stdout.readline() == b"a.js\n"
    time.sleep(0.3)  # for an echo, which would come first
    one_dev.put("src/third.js")
    assert watcher.stdout.readline() == b"third.js\n"


def test_many_matches_and_any_name_are_hidden(dev):
    for n in range(400):
        dev.put(f"certs/{n % 20}/{n}.pem", "SECRET")
    dev.put("caf\udce9.pem", "SECRET")
    dev.put("caf\ufffd.txt", "shown")
    assert dev.sh("find . -type f -exec cat {} +; mv certs/3 certs/x || mv caf*.txt certs/3/", *RW,
                  "--deny-path", "**/*.pem") == "shown"
    assert (dev.project / "certs/3/caf\ufffd.txt").exists()


def test_a_secret_is_hidden_at_any_depth(one_dev):
    one_dev.shell("for n in $(seq 8); do p=$(printf 'd/%.0s' $(seq 100)); mkdir -p $p; cd $p; done; echo SECRET >key.pem")
    script = "cat $(printf 'd/%.0s' $(seq 800))key.pem"
    assert one_dev.sh(script, "--workspace", ".") == "SECRET\n"
    assert one_dev.sh(script, "--workspace", ".", "--deny-path", "**/*.pem") == ""


def test_a_match_that_a_command_makes_is_no_secret_until_the_user_changes_it(dev):
    flags = [*AGENT, "--deny-path", "**/*.pem"]
    dev.mkdir("home/project/tests/keys")
    made = dev.result("mkdir -p a/b/c; for f in a/b/c/new tests/keys/old; do echo made >$f.pem; done; sleep 0.2; "
                      "echo more >>a/b/c/new.pem; mv a z; cat z/b/c/*.pem tests/keys/*", *flags)
    assert (made["exit_code"], made["stdout"], made.get("notes")) == (0, "made\nmore\nmade\n", None)
    assert dev.sh("cat z/b/c/*.pem tests/keys/*", *flags) == made["stdout"]

    run = dev.start("s", *flags)
    run("mkdir certs; sleep 1000 >/dev/null 2>&1 &")
    dev.put("tests/keys/old.pem", "SECRET")
    dev.put("certs/users.pem", "SECRET")
    assert run("cat z/b/c/*.pem tests/keys/* certs/*") == "made\nmore\n"


def test_matches_that_a_command_makes_in_quick_succession_all_stay_readable(one_dev):
    script = "for n in $(seq 300); do echo made >$n.pem; done; sleep 0.2; cat *.pem | wc -l"
    assert one_dev.sh(script, *AGENT, "--deny-path", "**/*.pem") == "300\n"


@pytest.mark.parametrize("holding, reading", [
    ("f = open('.env')", "f.read()"),
    ("d = os.open('.env', os.O_RDONLY); m = libc.mmap(None, 99, 1, 1, d, 0); os.close(d)", "ctypes.string_at(m)")],
    ids=["open", "mapped"])
def test_a_command_that_holds_its_own_match_does_not_read_what_the_user_adds(one_dev, holding, reading):
    one_dev.put("hold.py", "import ctypes, os; libc = ctypes.CDLL(None); libc.mmap.restype = ctypes.c_void_p\n"
                           f"{holding}; print(flush=True); input(); print({reading})")
    one_dev.start("s", *AGENT, "--deny-path", ".env")("echo made >.env; sleep 1.1")
    holder = one_dev.begin("python3 hold.py", "--session", "s")
    assert in_session(one_dev, "true")["exit_code"] == 0
    one_dev.shell("echo SECRET >>.env")
    out, err = holder.communicate(b"\n")
    assert (holder.returncode, out) == (137, b"") and b"may have read it" in err


def test_a_secret_in_a_directory_that_the_user_made_earlier_ends_nothing(one_dev):
    run = one_dev.start("s", *AGENT, "--deny-path", "**/*.pem")
    run("sleep 1000 >/dev/null 2>&1 &")
    one_dev.shell("mkdir -p certs/deep")
    run("sleep 1.5")  # a new watch counts after a second
    one_dev.put("certs/deep/key.pem", "SECRET")
    assert run("cat certs/deep/key.pem; pidof sleep | wc -w") == "1\n"


def test_a_tree_past_the_budget_of_watches_is_still_hidden(ctl):
    project = ctl.mkdir("project")
    for n in range(300):
        ctl.mkdir(f"project/d/{n}")
    ctl.cwd = project
    limit = "echo 160 >/proc/sys/user/max_inotify_watches"
    started = ctl.in_namespace(limit, "start", "--name", "s", "--user", "0", "--workspace", ".", "--deny-path", "**/*.pem")
    assert started.returncode == 0, started.stderr
    for n in range(0, 300, 20):
        ctl.write(f"project/d/{n}/key.pem", "SECRET")
    assert ctl.sh("cat d/*/*.pem; ls d/*/*.pem | wc -l", "--session", "s") == "15\n"


def test_the_walk_of_a_later_sandbox_misses_no_change(one_dev):
    flags = ["--workspace", ".", "--deny-path", "**/*.pem"]
    one_dev.put("a/b/plain", "shown")
    assert eventually(lambda: one_dev.sh("cat a/b/*", *flags) == "shown" and any(one_dev.home.glob("state/denied/list*")))
    one_dev.put("a/b/key.pem", "SECRET")
    assert one_dev.sh("cat a/b/*", *flags) == "shown"
    for cache in one_dev.home.glob("state/denied/list*"):
        cache.write_bytes(cache.read_bytes()[:-9])
    assert one_dev.sh("cat a/b/*", *flags) == "shown"


def test_commands_can_neither_mount_nor_enter_the_inits_directory(core):
    project = core.mkdir("project")
    core.write("project/.env", "SECRET")
    flags = ["--workspace", project, "--workspace-mode", "rw", "--deny-path", ".env", "--user", "0"]
    done = core.result("umount .env; cat .env /dev/.ironctl/*/.env /proc/1/root/dev/.ironctl/read-only-0/.env; "
                       "ls /dev/.ironctl; echo ran", *flags)
    assert done["stdout"] == "ran\n" and "not permitted" in done["stderr"]
