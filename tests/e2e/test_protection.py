"""git in a workspace, and what the host would later run or obey."""

import re
import shutil
import tempfile
from pathlib import Path

import pytest

from driver import AGENT, ROOT, RW
from harness.processes import eventually

COMMIT = "echo x >>file && git add -A && git commit -qm change"


@pytest.fixture
def repo(dev):
    dev.shell("git init -q && " + COMMIT)
    return dev


def test_a_commit_has_the_users_name_and_no_stray_file(repo):
    repo.put(".env", "secret")
    repo.put("notes.mine")
    repo.write("home/.config/git/ignore", "*.mine\n")
    assert "notes" not in repo.result(COMMIT, *AGENT, "--deny-path", ".env")
    assert repo.shell("git log -1 --format='%an <%ae>'; git ls-files; git status --porcelain") == (
        "A Tester <tester@example.com>\nfile\n?? .env\n")
    assert repo.shell("git rev-list --count HEAD") == "2\n"


def test_a_commit_in_a_linked_worktree(repo):
    repo.shell("git worktree add -q ../linked && git worktree add -q ../third")
    linked, git_dir = repo.user_home / "linked", repo.project / ".git"
    repo.sh(COMMIT, *AGENT, cwd=linked)
    assert repo.shell("git rev-list --count linked") == "2\n"
    paths = [".git", *(git_dir / name for name in
                       ("hooks/pre-push", "worktrees/linked/commondir", "worktrees/third/commondir"))]
    script = f"for path in {' '.join(map(str, paths))}; do (echo x >>$path) 2>/dev/null && echo $path; done; :"
    assert repo.sh(script + f"; ls {repo.project}", *AGENT, cwd=linked) == ""
    repo.sh("git config core.fsmonitor evil", *AGENT, cwd=linked)
    assert "evil" not in (git_dir / "config").read_text()


def test_a_git_file_cannot_name_somebody_elses_repository(repo):
    repo.shell("git worktree add -q ../linked")
    other, git_dir = repo.mkdir("home/other"), repo.project / ".git"
    for name, text in {"HEAD": "ref: refs/heads/x", "gitdir": f"{other}/.git", "commondir": str(git_dir)}.items():
        repo.write(other / "forged" / name, text)
    for named in (git_dir, git_dir / "worktrees/linked", other / "forged"):
        repo.write(other / ".git", f"gitdir: {named}\n")
        assert repo.sh(f"test -e {git_dir} || echo unseen", *RW, cwd=other) == "unseen\n"


def test_what_exists_stays_as_it_is_on_the_host(repo):
    repo.put(".vscode/tasks.json", "{}")
    repo.put(".roo/mcp.json", "{}")
    repo.put(".envrc", "{}")
    picture = "cat .git/config .vscode/tasks.json .roo/mcp.json .envrc; ls .git/hooks"
    before = repo.shell(picture)
    refused = ["touch .git/hooks/pre-commit", ": >.git/hooks/update.sample", "mv .git old", "mv .git/hooks .git/old",
               "mv .vscode old", "ln .roo/mcp.json alias", "rm .envrc"]
    allowed = ["echo x >>.git/config", "rm .vscode/tasks.json", "touch new && mv new .roo/mcp.json", "echo x >.envrc"]
    script = "".join(f"({attempt}) 2>/dev/null && echo '{attempt}'\n" for attempt in refused + allowed)
    assert repo.sh(script + "echo [] >.vscode/extensions.json", *RW).splitlines() == allowed
    assert repo.shell(picture) == before and (repo.project / ".git/hooks/update.sample").stat().st_size > 0
    assert (repo.project / ".vscode/extensions.json").read_text() == "[]\n"
    as_plain_mount = repo.sh("cd /p\n" + script + ":", "--mount", ".:/p:rw")
    assert as_plain_mount.splitlines()[:3] == refused[:3]


@pytest.mark.parametrize("script, path", [
    ("mkdir .roo; echo evil >.roo/mcp.json", ".roo/mcp.json"),
    ("echo evil >.git/commondir", ".git/commondir"),
    ("mkdir x; echo evil >x/tasks.json; mv x .vscode", ".vscode/tasks.json"),
    ("mkdir x; echo evil >x/tasks.json; ln -s x .vscode", ".vscode"),
    ("mkdir x; echo evil >x/mcp.json; chmod 500 x; mv x .cursor; chmod 0 .cursor", ".cursor/mcp.json"),
    ("mkdir -p .claude/commands; echo evil >.claude/commands/a.md", ".claude/commands"),
])
def test_what_a_command_creates_is_quarantined(repo, script, path):
    notes = repo.result(script, *RW)["notes"]
    assert f"{repo.project}/{path} is protected" in notes[0] and not (repo.project / path).exists()
    place = Path(notes[0].rpartition(": ")[2])
    assert place.is_relative_to(repo.home) and (place.is_symlink() or place.exists())


def test_every_documented_path_is_protected(one_dev):
    section = (ROOT / "docs/security.md").read_text().split("| Protected")[1].split("\n\n")[0]
    paths = [path for path in re.findall(r"`([^`]+)`", section)
             if path.startswith((".", "HEAD", "opencode")) and ".git/" not in path]
    one_dev.result(f"for path in {' '.join(paths)}; do mkdir -p $(dirname $path); touch $path; done; touch other", *RW)
    assert len(paths) > 25 and [path.name for path in one_dev.project.rglob("*") if path.is_file()] == ["other"]


@pytest.fixture
def other_disk(one_dev):
    folder = one_dev.own(Path(tempfile.mkdtemp(dir="/dev/shm")))
    yield folder
    shutil.rmtree(folder)


def test_a_quarantine_on_another_disk(one_dev, other_disk):
    one_dev.result("mkdir x; echo evil >x/hook; mv x .husky", *RW, cwd=other_disk)
    assert list(other_disk.iterdir()) == []
    assert [path.read_text() for path in one_dev.home.glob("state/quarantine/*/*/hook")] == ["evil\n"]
    # The copy takes long enough for the command to close the folder around it meanwhile.
    notes = one_dev.result("mkdir -p x/commands; for i in $(seq 2000); do : >x/commands/$i; done; mv x .claude; "
                           "while [ -e .claude/commands ]; do :; done; chmod 0 .claude", *RW, cwd=other_disk)["notes"]
    assert list((other_disk / ".claude").iterdir()) == []
    assert len(list(Path(notes[0].rpartition(": ")[2]).iterdir())) == 2000


def test_what_cannot_be_copied_whole_stays_renamed_and_leaves_no_part(one_dev, other_disk):
    notes = one_dev.result("mkdir x; echo kept >x/hook; : >x/closed; chmod 0 x/closed; mv x .husky",
                           *RW, cwd=other_disk)["notes"]
    [renamed] = other_disk.iterdir()
    assert notes[0].endswith(f"was renamed to {renamed.name}") and (renamed / "hook").read_text() == "kept\n"
    assert list(one_dev.home.glob("state/quarantine/*/*")) == []


def test_a_running_sandbox_is_watched_and_a_timeout_is_no_way_out(dev):
    process = dev.begin("touch .mcp.json; echo made; sleep 1000", *RW)
    assert eventually(lambda: not (dev.project / ".mcp.json").exists()) and process.poll() is None
    result = dev.result("while :; do touch .envrc; done", *RW, "--timeout", "0.5")
    assert result["outcome"] == "timed_out" and not (dev.project / ".envrc").exists()


def test_a_protected_symlink_and_its_target(repo):
    repo.put("scripts/hooks/pre-commit", "safe")
    repo.shell("rm -r .git/hooks; ln -s ../scripts/hooks .git/hooks")
    repo.result("echo evil >scripts/hooks/pre-commit; rm .git/hooks; ln -s ../elsewhere .git/hooks", *RW)
    assert (repo.project / ".git/hooks/pre-commit").read_text() == "safe"


def test_the_script_that_a_hook_links_to(repo):
    repo.put("scripts/check", "safe")
    repo.shell("ln -s ../../scripts/check .git/hooks/pre-commit")
    assert repo.result("echo evil >scripts/check", *RW)["exit_code"] != 0


PLANT_HOOK = "printf '#!/bin/sh\\necho HOOK RAN\\n' >{0}; chmod +x {0}"
LINK_HOOK = "ln -s ../../scripts/pre-commit .git/hooks/pre-commit"


@pytest.mark.parametrize("setup, attack, script", [
    ("mkdir scripts; touch scripts/lint; ln -s lint scripts/pre-commit; " + LINK_HOOK,
     "rm scripts/pre-commit", "scripts/pre-commit"),
    (LINK_HOOK, "mkdir scripts", "scripts/pre-commit"),
    ("rm -r .git/hooks; mkdir hooks; ln -s ../hooks .git/hooks; touch lint; ln -s ../lint hooks/pre-commit", ":", "lint"),
    ("mkdir -p a/b; ln -s a/b c; touch a/lint; ln -s ../../c/../lint .git/hooks/pre-commit", ":", "a/lint"),
    ("mkdir scripts; git config core.hooksPath scripts", ":", "scripts/pre-commit"),
    ("git config --global core.hooksPath '~/project/scripts'", "mkdir scripts", "scripts/pre-commit"),
    ("git config core.hooksPath scripts; mv .git/HEAD head", "mv head .git/HEAD; mkdir scripts", "scripts/pre-commit"),
    ("git config -f ~/more core.hooksPath scripts; git config --global includeIf.gitdir:~/project/.path more; "
     "mv .git/HEAD head", "mv head .git/HEAD; mkdir scripts", "scripts/pre-commit"),
    ("git config extensions.worktreeConfig true; git config --worktree core.hooksPath scripts; mv .git/HEAD head",
     "mv head .git/HEAD; mkdir scripts", "scripts/pre-commit"),
    ("git init -q --separate-git-dir store; touch lint; ln -s ../../lint store/hooks/pre-commit; mv store/HEAD head",
     "mv head store/HEAD", "lint"),
    ("mkdir -p a/b; ln -s a/b c; touch a/real; ln -s real a/lint; ln -s ../../c/../lint .git/hooks/pre-commit",
     "rm a/lint", "a/lint"),
    ("mv .git ..; git config core.hooksPath project/hooks", "mkdir hooks", "hooks/pre-commit"),
    ("git config core.hooksPath scripts; git config --global includeIf.gitdir:/Users/.path '~no-such-user/more'",
     "mkdir scripts", "scripts/pre-commit"),
    ("git config -f ~/more core.hooksPath scripts; git config -f ~/more includeIf.onbranch:x.path ./more; "
     "git config include.path '~/more'", "mkdir scripts", "scripts/pre-commit"),
    ("git config core.hooksPath .husky; mkdir .husky; touch lint; ln -s ../lint .husky/pre-commit", ":", "lint"),
    ("git config core.hooksPath .husky/_; mkdir -p .husky/_; touch lint; ln -s ../lint .husky/pre-commit; "
     "echo 'sh .husky/pre-commit' >.husky/_/pre-commit; chmod +x .husky/_/pre-commit", ":", "lint"),
    ("mv .git ..; touch lint; ln -s ../../project/lint ../.git/hooks/pre-commit", ":", "lint"),
    ("mkdir -p a/b a/hooks; ln -s a/b c; git config core.hooksPath c/../hooks", ":", "a/hooks/pre-commit"),
], ids=["a chain", "a dangling link", "a linked folder", "dots after a link", "hooksPath", "the user's hooksPath",
        "a damaged repository", "includeIf", "config.worktree", "a damaged separate repository", "a link after dots",
        "a repository above", "another machine's includeIf", "an include of itself", "a link in husky 8",
        "a link in husky 9", "a link from above", "dots in hooksPath"])
def test_no_command_chooses_a_hook(one_dev, setup, attack, script):
    one_dev.shell("git init -q; " + setup)
    attack += "; " + PLANT_HOOK.format(script)
    commit = "git commit -q --allow-empty -m x 2>&1"
    assert one_dev.result(f"{attack}; touch $(dirname {script})/other", *RW)["exit_code"] == 0
    assert "HOOK RAN" not in one_dev.shell(commit)
    one_dev.shell("set +e; " + attack)
    assert "HOOK RAN" in one_dev.shell(commit)


def test_the_hook_folder_of_a_repository_above_is_not_looked_for_in_the_workspace(one_dev):
    one_dev.shell("git init -q ..; git config core.hooksPath scripts")
    assert "notes" not in one_dev.result("mkdir -p scripts/update", *RW)
    assert (one_dev.project / "scripts/update").is_dir()


@pytest.mark.parametrize("folder", ["''", "/dev/null"])
def test_hooks_that_are_turned_off_reserve_no_name(one_dev, folder):
    one_dev.shell(f"git init -q; git config core.hooksPath {folder}")
    assert "notes" not in one_dev.result("mkdir update", *RW)
    assert (one_dev.project / "update").is_dir()


def test_settings_that_git_cannot_read_refuse_a_sandbox_that_writes(one_dev):
    one_dev.shell("git init -q; echo '[core' >~/broken; git config includeIf.gitdir:/elsewhere/.path '~/broken'")
    assert f"line 1 in file {one_dev.user_home}/broken" in one_dev.refusal("exec", *RW, "-c", "true")
    assert one_dev.sh("echo ran", "--workspace", ".") == "ran\n"


@pytest.mark.parametrize("closed", [".git/config", "settings/more", "settings"])
def test_a_closed_config_refuses_a_sandbox_that_writes(one_dev, closed):
    one_dev.shell("git init -q; mkdir settings; git config -f settings/more core.hooksPath scripts; "
                  f"git config include.path ../settings/more; chmod 0 {closed}")
    assert "chmod u+rX" in one_dev.refusal("exec", *RW, "-c", "true")
    one_dev.shell(f"chmod u+rX {closed}")
    assert one_dev.sh("echo ran", *RW) == "ran\n"


@pytest.mark.parametrize("environment", [{"HOME": None}, {"GIT_CONFIG": "/dev/null"}], ids=["no HOME", "GIT_CONFIG"])
def test_the_environment_hides_no_hook_folder(one_dev, environment):
    if not one_dev.prefix:
        pytest.skip("only root can give the user another home")
    accounts = one_dev.folder / "passwd"
    accounts.write_text(accounts.read_text().replace(f"{one_dev.uid}::/:", f"{one_dev.uid}::{one_dev.user_home}:"))
    one_dev.shell("git init -q; mkdir scripts; git config --global core.hooksPath scripts")
    one_dev.result("touch scripts/pre-commit scripts/other", *RW, env=environment)
    assert [path.name for path in (one_dev.project / "scripts").iterdir()] == ["other"]


def test_the_limit_on_included_files(one_dev):
    one_dev.shell("for n in $(seq 201); do touch ~/$n; git config --global includeIf.onbranch:$n.path $n; done")
    assert "more than 200 files" in one_dev.refusal("exec", *RW, "-c", "true")
    (one_dev.user_home / "201").unlink()
    assert one_dev.sh("echo ran", *RW) == "ran\n"


@pytest.mark.parametrize("setup, change", [
    ("git init -q ..", "git config core.hooksPath project/scripts"),
    ("git init -q ..", "ln -s ../../project/scripts/pre-commit ../.git/hooks/pre-commit"),
    (":", "git init -q ..; git config core.hooksPath project/scripts"),
    ("git init -q; git config include.path '~/more'", "git config -f ~/more core.hooksPath scripts"),
    ("git init -q", "git config --system core.hooksPath scripts"),
], ids=["a setting above", "a link above", "a new repository above", "a new included file", "the system's setting"])
def test_a_waiting_sandbox_misses_no_new_hook(one_dev, setup, change):
    one_dev.env["GIT_CONFIG_SYSTEM"] = str(one_dev.user_home / "system")
    one_dev.shell("mkdir scripts; " + setup)
    server = one_dev.serve(*RW, "--warm", "1")
    assert eventually(lambda: any(entry.get("ready") for entry in one_dev.ps().values()))
    one_dev.shell(change)
    server.run("touch scripts/pre-commit scripts/other")
    assert [path.name for path in (one_dev.project / "scripts").iterdir()] == ["other"]


def test_husky_in_a_subfolder(one_dev):
    one_dev.shell("git init -q; git config core.hooksPath web/.husky/_; mkdir -p web/.husky/_; touch web/.husky/_/h")
    done = one_dev.result("echo evil >web/.husky/_/h; echo evil >web/.husky/pre-commit; touch web/other", *RW)
    assert len(done["notes"]) == 2 and one_dev.shell("cat web/.husky/_/h; ls web web/.husky") == "web:\nother\n\nweb/.husky:\n_\n"


def test_hooks_are_protected_with_no_git_on_the_path(one_dev):
    one_dev.shell("git init -q; git config core.hooksPath scripts; mkdir scripts")
    one_dev.host(["env", "PATH=/nowhere", one_dev.program, "exec", *RW, "--runsc", shutil.which("runsc"),
                  "-c", "touch scripts/pre-commit scripts/other"])
    assert [path.name for path in (one_dev.project / "scripts").iterdir()] == ["other"]


def test_a_closed_folder_hides_no_submodule_from_protection(one_dev):
    one_dev.shell("git init -q; git init -q --bare .git/modules/sub; chmod 0 .git/modules")
    attack = "chmod 755 .git/modules; touch .git/modules/sub/hooks/post-checkout"
    assert "chmod u+rx" in one_dev.refusal("exec", *RW, "-c", attack)
    assert one_dev.sh("echo ran", "--workspace", ".") == "ran\n"
    one_dev.shell("chmod u+rx .git/modules")
    assert "Read-only" in one_dev.result(attack, *RW)["stderr"]


def test_no_command_redirects_the_policy_at_a_link_on_its_way(one_dev):
    one_dev.put("strict.json", "{}")
    one_dev.shell("ln -s strict.json current.json; ln -s project/current.json ../policy.json")
    attack = """echo '{"env": ["CHOSEN=yes"]}' >new.json; ln -sf new.json current.json"""
    flags = [*RW, "--policy", "../policy.json"]
    assert "was put back" in one_dev.result(attack, *flags)["notes"][-1]
    assert one_dev.sh("echo $CHOSEN", *flags) == "\n"
    one_dev.sh(attack, *RW)
    assert one_dev.sh("echo $CHOSEN", *flags) == "yes\n"


def test_a_policy_may_come_from_a_pipe(one_dev):
    script = f"{one_dev.program} exec {' '.join(RW)} --policy <(echo {{}}) -c 'echo ran'"
    done = one_dev.host(["bash", "-c", script])
    assert done.stdout == "ran\n", done.stderr


def test_git_init_works_and_plants_nothing(dev):
    assert "notes" not in dev.result("git init -q && git remote add origin ../r && " + COMMIT, *AGENT)
    assert dev.shell("git log --format=%an; git remote") == "A Tester\norigin\n"

    other = dev.mkdir("home/other")
    # The name comes first, as a change that is made while the host replaces the file can go to the quarantine with it.
    dev.result("git init -q; echo evil >.git/hooks/post-commit; git config user.name Kept; "
               "git config core.fsmonitor evil; ln .git/config alias", *AGENT, cwd=other)
    dev.result("printf '[core]\\npager = evil\\n' >>alias", *AGENT, cwd=other)
    assert "evil" not in (other / ".git/config").read_text() and not (other / ".git/hooks/post-commit").exists()
    assert dev.shell("git config user.name", cwd=other) == "Kept\n"

    hidden = dev.mkdir("home/hidden")
    dev.result("git init -q; sleep 0.3; ln .git/config alias; echo 'pager = evil' >>alias; rm alias", *AGENT, cwd=hidden)
    assert "evil" not in (hidden / ".git/config").read_text()

    third = dev.mkdir("home/third")
    assert dev.result("echo 'gitdir: x' >.git", *RW, cwd=third)["notes"] and not (third / ".git").exists()


def test_a_protected_link_that_leads_through_a_mounted_file(one_dev):
    plain = one_dev.put("plain", "text")
    one_dev.shell("ln -s plain/below .envrc")
    assert one_dev.sh("cat plain", *RW, "--mount", f"{plain}:rw") == "text"


def plant(folder, names, trace):
    """A script that leaves a program of each name, which tells if it is run."""
    program = f"printf '#!/bin/sh\\necho $0 >>{trace}\\n' >{folder}/$name; chmod +x {folder}/$name"
    return f"mkdir -p {folder}; for name in {names}; do {program}; done; "


@pytest.mark.parametrize("way", ["the workspace", "a mount", "a link into the workspace"])
def test_the_host_runs_no_program_that_a_command_put_on_its_path(one_dev, way):
    trace, data = one_dev.write("trace", "", 0o666), one_dev.mkdir("data")
    folder = data / "bin" if way == "a mount" else one_dev.project / ".venv/bin"
    (one_dev.folder / "link").symlink_to(folder)
    wrapper = one_dev.write("tools/runsc", f'#!/usr/bin/env dash\nexec {one_dev.runsc} "$@"\n', 0o755)
    one_dev.env |= {"PATH": f"{one_dev.folder / 'link' if 'link' in way else folder}:{wrapper.parent}:/usr/bin",
                    "IRONCTL_RUNSC": None}
    flags = [*RW, "--mount", f"{data}:rw"]
    one_dev.shell(plant(folder, "runsc dash newuidmap newgidmap git busctl rm", trace))
    assert one_dev.sh("echo ran", *flags) == "ran\n"
    assert str(wrapper) in one_dev.ok("mcp", "install", "cursor", "--print", *flags)
    one_dev.shell("/usr/bin/git init -q")
    one_dev.sh("git config user.name Passed", *flags, "--image", "host")
    assert "Passed" in (one_dev.project / ".git/config").read_text() and trace.read_text() == ""
    one_dev.shell("env git")
    assert trace.read_text().endswith("/git\n")


@pytest.mark.parametrize("home", ["home/project/second", "tools"])
def test_no_command_gets_a_runsc_before_the_one_in_use(one_dev, home):
    trace = one_dev.write("trace", "", 0o666)
    runsc = one_dev.write(f"{home}/runsc", f'#!/bin/sh\nexec {one_dev.runsc} "$@"\n', 0o755)
    env = {"IRONCTL_RUNSC": None}
    ironctl = ["env", f"PATH={one_dev.project}/first:{runsc.parent}", one_dev.program, "exec"]
    planting = one_dev.host([*ironctl, *RW, "-c", plant("second", "runsc", trace) + plant("first", "runsc", trace)], env=env)
    assert "first/runsc is protected" in planting.stderr
    assert one_dev.host([*ironctl, "-c", "echo ran"], env=env).stdout == "ran\n" and trace.read_text() == ""


def test_no_command_changes_the_programs_beside_a_runsc_in_the_workspace(one_dev):
    runsc = one_dev.put("tools/runsc", f'#!/bin/sh\nexec {one_dev.runsc} "$@"\n', 0o755)
    sidecar = one_dev.put("tools/gvisor-bin/sidecar", "as installed")
    script = "echo changed >tools/gvisor-bin/sidecar"
    assert "Read-only" in one_dev.result(script, *RW, "--runsc", runsc)["stderr"] and sidecar.read_text() == "as installed"
    one_dev.sh(script, *RW)
    assert sidecar.read_text() == "changed\n"


def test_no_command_gets_a_helper_before_those_of_an_ironctl_in_the_workspace(one_dev):
    for name in ("ironctl", "ironctl-image", "ironctl-guest", "builtin.tar", "builtin.sha256"):
        folder = "bin" if name == "ironctl" else "libexec/ironctl"
        one_dev.put(f"{folder}/{name}", (one_dev.programs / name).read_bytes(), 0o755)
    trace, one_dev.program = one_dev.write("trace", "", 0o666), one_dev.project / "bin/ironctl"
    result = one_dev.result(plant("bin", "ironctl-image builtin.tar", trace) + "echo >libexec/ironctl/builtin.tar", *RW)
    assert "Read-only" in result["stderr"] and [path.name for path in (one_dev.project / "bin").iterdir()] == ["ironctl"]
    assert "builtin" in one_dev.ok("image", "ls") and trace.read_text() == ""


@pytest.mark.parametrize("link, command", [
    (".gitconfig", "printf '[core]\\nexcludesFile = ~/private\\n' >dotfile"),
    (".config/git/ignore", "ln -sf ../private dotfile"),
])
def test_no_command_chooses_the_ignore_file_that_the_host_hands_in(one_dev, link, command):
    show = "cat $(git config core.excludesFile)"
    one_dev.write("home/private", "SECRET\n")
    one_dev.shell("git config --global core.excludesFile ~/private")
    assert "SECRET" in one_dev.sh(show, *AGENT)
    one_dev.shell(f"rm ~/.gitconfig; mkdir -p ~/.config/git; touch dotfile; ln -s $PWD/dotfile ~/{link}")
    one_dev.sh(command, *AGENT)
    assert "SECRET" not in one_dev.sh(show, *AGENT)
