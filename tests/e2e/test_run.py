"""ironctl run: a whole agent inside, and the review at its end."""

import base64
import json
import time

import pytest

from agent_rig import KEY, each_agent
from harness.processes import eventually

WORK = "echo new >new; echo log >out.log; git add new; git commit -qm second; echo more >>README"


@pytest.fixture
def user(dev):
    dev.put("README", "A project.\n")
    dev.put(".gitignore", "*.log\n")
    dev.shell("git init -qb main; git add .; git commit -qm first")
    return dev


def fake_agent(user, name, script):
    user.write(f"home/bin/{name}", f"#!/bin/sh\n{script}\n", 0o755)
    user.env["PATH"] = f"{user.user_home}/bin:/usr/bin:/bin"


@each_agent()
def test_the_whole_agent_is_inside_and_cannot_read_its_key(agent):
    user = agent.user
    outside = user.write("home/diary.png", "dear diary")
    agent.script(agent.command("dmesg | head -1; env; cat ~/.[a-z]*/*.[jt][so][om][nl] ~/.config/*/*.json | head -c 9000"),
                 agent.command(f"cat {outside}; {WORK}"), agent.read(outside))
    done = user.run("run", "--apply", agent.name, *agent.headless)
    assert done.returncode == 0 and "All done." in done.stdout, done.stdout + done.stderr
    first = done.stderr.splitlines()[0]
    assert f"{agent.name} runs in gVisor" in first and "a private copy" in first and first.endswith("its key stays outside")
    results = agent.results()
    assert len(results) == 3 and "Starting gVisor" in results[0] and "sk-ant-api03-" in results[0]
    for request in agent.requests():
        assert KEY in request["headers"] and "MadeUp" not in request["text"] and "dear diary" not in request["text"]
    assert user.shell("git log --format=%s; git status --short --ignored") == "second\nfirst\n M README\n"
    assert user.host(["grep", "-rlsD", "skip", "MadeUp", user.home / "state"]).stdout == ""


@each_agent("claude")
def test_its_home_lasts_and_nothing_is_written_back(agent):
    user = agent.user
    user.write("home/.claude/CLAUDE.md", "Call me Ishmael.")
    user.ok("setup", "claude", "--project")
    user.ok("setup", "claude")
    before = user.shell("cd; find .claude* -type f -exec sha1sum {} +")
    agent.script(agent.command("echo the first time; sh -c 'cd; for f in .c*/C*; do echo changed >$f; done'"))
    user.ok("run", "claude", *agent.headless)
    assert "Ishmael" in agent.requests()[0]["text"] and agent.results() == ["the first time"]
    agent.script()
    user.ok("run", "claude", "--continue", *agent.headless)
    assert agent.results() == ["the first time"]
    assert user.shell("cd; find .claude* -type f -exec sha1sum {} +") == before


@each_agent("claude")
def test_its_settings_bring_their_scripts_and_no_tokens_and_what_it_has_added_stays(agent):
    user = agent.user
    user.write("home/.claude/guard.sh", "#!/bin/sh\necho guarded >&2; exit 2\n", 0o755)
    hooks = {"PreToolUse": [{"matcher": "Write", "hooks": [{"type": "command", "command": "~/.claude/guard.sh"}]}]}
    user.write("home/.claude/settings.json", json.dumps({"hooks": hooks, "env": {"GITHUB_TOKEN": "hunter2", "PLAIN": "yes"}}))
    user.put(".env", f"ANY={KEY}\n")
    user.ok("run", "claude", "mcp", "add", "-s", "user", "mine", "--", "/bin/true")
    state = user.user_home / ".claude.json"
    state.write_text(state.read_text().replace("dark", "light"))
    agent.script(agent.command("env; cat ~/.claude.json"), ["Write", {"file_path": f"{user.project}/x", "content": ""}])
    said = user.run("run", "claude", *agent.headless).stderr
    assert "commands can read the key in .env" in said.splitlines()[0] and "GITHUB_TOKEN" in said
    inside, written = agent.results()
    assert all(part in inside for part in ("PLAIN=yes", '"mine"', '"light"')) and "hunter2" not in inside and "guarded" in written


@each_agent("claude")
def test_a_subscriptions_tokens_stay_outside(agent):
    def log_in(hours):
        login = {"accessToken": token, "refreshToken": "MadeUpToo", "expiresAt": int(time.time() + hours * 3600) * 1000,
                 "scopes": ["user:inference"], "subscriptionType": "max"}
        user.write("home/.claude/.credentials.json", json.dumps({"claudeAiOauth": login}))

    user, token = agent.user, KEY.replace("api03", "oat01")
    del user.env["ANTHROPIC_API_KEY"]
    log_in(5)
    agent.script(agent.command("cat ~/.claude/.credentials.json"))
    assert "its login stays outside, and holds for 5 h" in user.run("run", "claude", *agent.headless).stderr
    assert all(f"Bearer {token}" in request["headers"] and "MadeUp" not in request["text"] for request in agent.requests())
    assert "sk-ant-oat01-" in agent.results()[0]
    log_in(-1)
    assert "your login has expired" in user.run("run", "claude", "--version").stderr


@each_agent("codex")
def test_codex_keeps_a_login_or_a_stored_key_outside(agent):
    def jwt(claims):
        return ".".join(base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=")
                        for part in ({"alg": "none"}, claims))

    user, token = agent.user, jwt({"exp": int(time.time()) + 999999}) + "." + "MadeUp" * 9
    config = user.user_home / ".codex/config.toml"
    config.write_text(config.read_text().replace('env_key = "MODEL_KEY"', "requires_openai_auth = true"))
    identity = jwt({"email": "a@example.com", "https://api.openai.com/auth": {"chatgpt_plan_type": "plus"}}) + ".MadeUp"
    tokens = {"id_token": identity, "access_token": token, "refresh_token": "MadeUpToo", "account_id": "1"}
    for stored, sent in [({"tokens": tokens}, token), ({"OPENAI_API_KEY": KEY}, KEY)]:
        user.write("home/.codex/auth.json", json.dumps(stored))
        agent.script(agent.command("cat ~/.codex/auth.json"))
        assert "stays outside" in user.run("run", "codex", *agent.headless).stderr
        assert all(sent in request["headers"] and "MadeUp" not in request["text"] for request in agent.requests())
        assert len(agent.results()) == 1


@each_agent("claude")
def test_claude_code_in_a_terminal(agent, terminal):
    agent.script(agent.command(WORK))
    screen = terminal(agent.user)
    screen.type("ironctl run claude --permission-mode default --allowedTools Bash")
    screen.wait_for("all of this runs in gVisor")
    assert "\x1b[38;" in screen.screen("-e")
    screen.tmux("resize-window", "-x", "80")
    assert eventually(lambda: "─" * 80 + "\n" in screen.tmux("capture-pane", "-p") and "─" * 81 not in screen.screen())
    screen.press("C-z")
    screen.wait_for("Stopped")
    screen.type("fg")
    screen.wait_for("all of this runs in gVisor")
    screen.tmux("set-buffer", "one line\nand another")
    # It shows nothing by which to tell that it has asked for bracketed paste again.
    time.sleep(2)
    screen.tmux("paste-buffer", "-p")
    screen.wait_for("and another")
    assert agent.requests() == []
    screen.press("Enter")
    screen.wait_for("All done.")
    screen.tmux("send-keys", "-l", "never mind")
    screen.wait_for("never mind")
    screen.press("C-c")
    assert eventually(lambda: "never mind" not in screen.screen())
    screen.press("C-c", "C-c")
    screen.wait_for("or discard?")
    screen.type("a")
    screen.wait_for("applied.")
    assert agent.user.shell("git log -1 --format=%s") == "second\n"


@pytest.mark.agents
@pytest.mark.parametrize("agent, flags, ready", [
    ("codex", "-a never", "fake"), ("gemini", "-m gemini-2.5-flash --yolo", "Type your message"),
    ("opencode", "", "Ask anything")],
    indirect=["agent"])
def test_the_other_interfaces_in_a_terminal(agent, flags, ready, terminal):
    config = agent.user.user_home / ".codex/config.toml"
    if config.exists():
        config.write_text(config.read_text() + f'[projects."{agent.user.project}"]\ntrust_level = "trusted"\n')
    agent.script(agent.command("dmesg | head -1 >kernel"))
    screen = terminal(agent.user)
    screen.type(f"ironctl run {agent.name} {flags}")
    screen.wait_for(ready)
    screen.tmux("send-keys", "-l", "do the work")
    screen.wait_for("do the work")
    # Codex takes an Enter that follows at once for a part of a paste.
    time.sleep(1)
    screen.press("Enter")
    screen.wait_for("All done.")
    screen.tmux("send-keys", "-l", "/exit")
    screen.wait_for("/exit")
    time.sleep(1)
    screen.press("Enter")
    screen.wait_for("or discard?")
    screen.type("a")
    screen.wait_for("applied.")
    assert "gVisor" in (agent.user.project / "kernel").read_text()


def test_the_review_applies_what_it_has_shown(user, terminal):
    screen = terminal(user)
    user.put("work", f"{WORK}; curl -s https://refused.test; (sleep 1; echo late >late) & read typed\n")
    screen.type("ironctl run -- sh work")
    screen.wait_for("runs in gVisor")
    screen.type("for the program")
    screen.wait_for("or discard?")
    assert all(part in screen.screen() for part in ("changed 2 files, and made commits on", "out.log",
                                                    "`ironctl allow refused.test --save`"))
    screen.type("d")
    screen.wait_for("+more")
    screen.wait_for("or discard?", 2)
    user.put("README", "Mine.\nA project.\n")
    screen.type("a")
    screen.wait_for("the copy is kept")
    assert user.shell("cat README; ls; git log -1 --format=%s") == "Mine.\nA project.\nmore\nREADME\nnew\nwork\nsecond\n"
    [name] = user.ps()
    user.ok("apply", name, "out.log")
    assert (user.project / "out.log").read_text() == "log\n"


def test_ctrl_z_stops_the_program_and_ironctl_with_it(user, terminal):
    screen = terminal(user)
    screen.type("ironctl run -- sh -c 'echo answer $((6 * 7)); read line; echo got $line; exit 3'")
    screen.wait_for("answer 42")
    screen.press("C-z")
    screen.wait_for("Stopped")
    screen.type("fg; echo code $?")
    screen.wait_for("ironctl run", 3)
    screen.type("this")
    screen.wait_for("got this")
    screen.wait_for("code 3")


def test_a_program_that_reads_keys_gets_no_signal_for_them(user, terminal):
    screen = terminal(user)
    user.put("keys", """trap 'echo signal $((n += 1))' INT; trap 'echo stop' TSTP
stty raw -echo; echo ready; head -c3 | od -An -tx1; stty -raw; echo cooked; sleep 60; echo code $?""")
    screen.type("ironctl run -- sh keys")
    screen.wait_for("ready")
    screen.press("C-c", "C-z", "C-\\")
    screen.wait_for("cooked")
    assert "03 1a 1c" in screen.screen() and "signal" not in screen.screen() and "stop" not in screen.screen()
    screen.press("C-c")
    screen.wait_for("code 130")


def test_a_terminal_has_no_offsets_and_a_file_has(user, terminal):
    user.put("offsets.py", """import ctypes, errno, os
libc = ctypes.CDLL(None, use_errno=True)
vector = (ctypes.c_size_t * 2)(ctypes.addressof(byte := ctypes.c_char(b"x")), 1)
def answer(call, descriptor):
    return "done" if getattr(libc, call)(descriptor, vector, 1, ctypes.c_long(0), 0) == 1 else errno.errorcode[ctypes.get_errno()]
file = os.open("/tmp/file", os.O_RDWR | os.O_CREAT)
for v in ("v", "v2"):
    print(v, answer("pread" + v, 0), *(answer("pwrite" + v, one) for one in (1, 2, file)), answer("pread" + v, file))
print("ended")""")
    screen = terminal(user)
    screen.type("ironctl exec --profile agent -t -- python3 offsets.py")
    screen.wait_for("ended")
    assert "v ESPIPE ESPIPE ESPIPE done done\nv2 ESPIPE ESPIPE ESPIPE done done\n" in screen.screen()


def test_dev_tty_is_the_commands_own_terminal(user, terminal):
    screen = terminal(user)
    screen.type("ironctl exec --profile agent --shared -t -c 'tty; read x </dev/tty >/dev/null; echo got $x >/dev/tty' </dev/tty")
    screen.wait_for("/dev/pts/")
    assert user.run("exec", "--profile", "agent", "--shared", "-c", "echo intruder >/dev/tty").returncode != 0
    screen.type("this")
    screen.wait_for("got this")


def test_with_no_terminal_streams_and_code_pass_and_the_copy_is_kept(user):
    done = user.run("run", "--", "sh", "-c", "pwd; cat; echo err >&2; echo x >../x; exit 7", input=b"in\n",
                    cwd=user.mkdir("home/project/sub"))
    assert (done.returncode, done.stdout) == (7, f"{user.project}/sub\nin\n") and done.stderr.splitlines()[1] == "err"
    [name] = user.ps()
    assert f"`ironctl run --name {name} -- sh`" in done.stderr and not (user.project / "x").exists()
    assert user.ok("run", "--name", name, "--apply", "--", "cat", "x") == "x\n" == (user.project / "x").read_text()
    user.ok("run", "--name", name, "--discard", "--", "rm", "README")
    assert user.ps() == {} and (user.project / "README").exists()


def test_a_conflict_keeps_the_copy_and_fails(user):
    process = user.popen("run", "--apply", "--", "sh", "-c", "echo theirs >README; echo ready; read go")
    assert process.stdout.readline()
    user.put("README", "mine\n")
    assert b"conflict: README" in process.communicate(b"\n")[1] and process.returncode == 1
    assert (user.project / "README").read_text() == "mine\n" and len(user.ps()) == 1


def test_a_live_workspace_has_no_review_but_an_undo(user):
    assert "`ironctl undo`" in user.run("run", "--workspace-mode", "rw", "--", "rm", "README").stderr
    assert not (user.project / "README").exists() and user.ps() == {}
    user.ok("undo")
    assert (user.project / "README").exists()
    assert "for a private copy" in user.refusal("run", "--workspace-mode", "rw", "--apply", "--", "true")


def test_several_work_side_by_side_each_with_a_home(user):
    processes = []
    for name in "ab":
        processes.append(user.popen("run", "--apply", "--name", name, "--", "sh", "-c",
                                    f"ls ~; touch {name} ~/{name}; echo ready; read go"))
        assert processes[-1].stdout.readline() == b"ready\n"
    assert [process.communicate(b"\n") and process.returncode for process in processes] == [0, 0]
    assert user.shell("git status --short") == "?? a\n?? b\n"
    assert user.ok("run", "--name", "b", "--", "sh", "-c", "ls ~") == "b\n"


def test_a_preset_of_the_policy_file(user, internet):
    internet.host("api.test", lambda exchange: exchange.reply(200, b"%d" % (exchange.headers["Authorization"] == KEY)))
    fake_agent(user, "helper",
               'echo "$@"; cat ~/.helper/rc; ln -sf /etc/passwd ~/.helper/rc; curl -sH "Authorization: $KEY" https://api.test')
    user.write("home/.helper/rc", "first\n")
    preset = {"command": ["helper", "--quiet"], "settings": "~/.helper", "secrets": ["KEY@api.test"]}
    user.write("ironctl/policy.json", json.dumps({"agents": {"Mine": preset}}))
    user.env |= internet.env | {"KEY": KEY}
    assert user.ok("run", "mine", "--name", "--", "x") == "--quiet --name -- x\nfirst\n1"
    user.write("home/.helper/rc", "the second\n")
    assert user.ok("run", "mine") == "--quiet\nthe second\n1"
    assert "Did you mean 'mine'" in user.refusal("run", "mien") and "not on PATH" in user.refusal("run", "claude")


def test_an_installation_is_shown_with_its_node_and_no_more_of_the_home(user):
    user.write("home/.nvm/versions/node/v1/bin/real-node", '#!/bin/sh\necho "own node"; . "$1"\n', 0o755)
    prefix = user.user_home / ".nvm/versions/node/v1"
    (prefix / "bin/node").symlink_to("real-node")
    user.write(prefix / "lib/node_modules/tool/cli.js", f"#!/usr/bin/env node\nls -A {user.user_home}; cat {prefix}/etc/*\n",
               0o755)
    user.write(prefix / "etc/npmrc", "token")
    (prefix / "bin/tool").symlink_to("../lib/node_modules/tool/cli.js")
    user.env["PATH"] = f"{user.project}/bin:{prefix}/bin:/usr/bin:/bin"
    assert user.ok("run", "--", "tool").split() == ["own", "node", ".nvm", "project"]
    # A link that a command could have planted chooses nothing.
    (user.mkdir("home/project/bin") / "planted").symlink_to(user.write("home/private/node_modules/x", "#!/bin/sh\necho ran",
                                                                       0o755))
    assert user.run("run", "--", "planted").returncode == 127
