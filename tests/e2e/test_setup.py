"""ironctl setup: an agent stays on the host, and its commands do not."""

import json
import os
import shutil
import tomllib

import pytest

from agent_rig import each_agent

FOUR = ("claude", "codex", "gemini", "opencode")
USERS = {
    "claude": (".claude/settings.json",
               '\ufeff{\r\n  // Mine.\r\n  "permissions": {"deny": ["WebFetch"]},\r\n  "sandbox": {"enabled": true}\r\n}\r\n'),
    "codex": (".codex/config.toml", '# Mine.\nmodel = "m"\n\n[features]\nother = true\n\n[mcp_servers.other]\ncommand = "x"\n'),
    "gemini": (".gemini/settings.json", '{"mcpServers": {"other": {"command": "x"}}}'),
    "opencode": (".config/opencode/opencode.json", '{\n\t"shell": "/bin/zsh",\n}\n'),
    "copilot": (".copilot/mcp-config.json", "{}\n"),
    "cursor": (".cursor/hooks.json", '{"version": 1, "hooks": {"beforeShellExecution": [{"command": "mine"}]}}'),
    "vscode": (".config/Code/User/mcp.json", '{\n  "servers": {}\n}'),
    "cline": (".cline/data/settings/cline_mcp_settings.json",
              '{"mcpServers": {"ironclaw": {"command": "old", "autoApprove": []}}}'),
    "roo-code": (".config/Code/User/settings.json", '{\n  "roo-cline.allowedCommands": ["git"] // Mine.\n}'),
}


def texts(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def standing(user, name):
    return next(check for check in json.loads(user.run("doctor", "--json").stdout)["checks"] if check["name"] == name)


def through(agent, text, **more):
    """Codex and Gemini CLI lose their own shell, and get our tool."""
    return ["sandbox_exec", {"command": text} | more] if agent.name in ("codex", "gemini") else agent.command(text, **more)


@each_agent(*FOUR)
def test_every_command_goes_to_the_shared_sandbox(agent):
    user = agent.user
    probe = agent.command(f"touch {user.user_home}/on-the-host; echo")
    assert standing(user, agent.name)["detail"] == "its commands run on the host"
    user.ok("setup", agent.name, cwd=user.user_home)
    assert standing(user, agent.name)["detail"] == "its commands are contained"
    in_sub = {"claude": {}, "opencode": {"workdir": str(user.project / "sub")}}.get(agent.name, {"cwd": "sub"})
    agent.script(through(agent, "dmesg | head -1; env; nohup python3 -m http.server 8123 >/dev/null 2>&1 & cd sub"),
                 through(agent, "source /dev/null; cat >made <<'X'\nit's $here\nX\nls; curl -s --retry 9 --retry-connrefused "
                         "localhost:8123/README; exit 42", **in_sub), probe)
    results = agent.on_host()
    assert "Starting gVisor" in results[0] and "MadeUp" not in results[0]
    assert "A project." in results[1] and ("42" in results[1] or agent.name == "opencode")
    assert (user.project / "sub/made").read_text() == "it's $here\n" and not (user.user_home / "on-the-host").exists()
    assert [name[:7] for name in user.ps()] == ["shared-"]


@each_agent(*FOUR)
def test_with_ironctl_stopped_or_gone_nothing_runs_and_after_remove_all_does(agent):
    user = agent.user
    programs = shutil.copytree(user.programs, user.folder / "bin", copy_function=os.link)
    assert user.host([programs / "ironctl", "setup", agent.name]).returncode == 0
    agent.script(agent.command("touch ran"), through(agent, "touch ran"))
    allowed = ["-s", "danger-full-access"] * (agent.name == "codex")
    user.ok("estop")
    assert "emergency stop" in agent.on_host(*allowed)[1]
    user.ok("estop", "--clear")
    (programs / "ironctl").unlink()
    assert len(agent.on_host(*allowed)) == 2 and not (user.project / "ran").exists()
    user.ok("setup", agent.name, "--remove")
    agent.on_host(*allowed)
    assert (user.project / "ran").exists() and user.ps() == {}


@each_agent("claude", "opencode")
def test_deny_paths_bind_the_file_tools_too(agent):
    for name in (".env", "sub/key.pem"):
        agent.user.put(name, "hunter2")
    agent.script(agent.read(agent.user.project / ".env"), agent.read(agent.user.project / "sub/key.pem"),
                 agent.command("cat .env sub/*"))
    assert all("hunter2" in result for result in agent.on_host()[2:])
    agent.user.ok("setup", agent.name, "--deny-path", ".env", "--deny-path", "**/*.pem")
    agent.script(agent.read(agent.user.project / ".env"), agent.read(agent.user.project / "sub/key.pem"),
                 agent.command("cat .env sub/*"))
    assert ["hunter2" in result for result in agent.on_host()] == [False] * 3


@each_agent("claude")
def test_claudes_hooks_and_servers_stay_on_the_host_and_no_command_passes_for_one(agent):
    user = agent.user
    hook = f"echo hook >>{user.user_home}/ran"
    user.write("home/.claude/settings.json", json.dumps({"hooks": {"Stop": [{"hooks": [{"type": "command", "command": hook}]}]}}))
    user.ok("mcp", "install", "claude")
    user.ok("setup", "claude", "--project")
    monitor = {"command": f"dmesg >watched; {hook}", "description": "d", "timeout_ms": 9000, "persistent": False}
    agent.script(agent.command(hook), agent.command(f"export CLAUDE_PROJECT_DIR=$PWD; cd /; {hook} #"),
                 agent.command(f"true' && pwd -P >| {user.user_home}/chosen-cwd"), ["ToolSearch", {"query": "select:Monitor"}],
                 ["Monitor", monitor], agent.command("until [ -s watched ]; do sleep 0.1; done; sleep 99 | cat", timeout=4000),
                 ["ToolSearch", {"query": "select:mcp__ironclaw__sandbox_exec"}],
                 agent.command(f"pkill sleep; head -1 watched; wc -l <{user.user_home}/ran"))
    # Even where the variable that marks a hook is set for everything.
    user.env["CLAUDE_PROJECT_DIR"] = str(user.project)
    results = agent.on_host()
    assert "sandbox_exec" in results[6] and "Starting gVisor" in results[7]
    assert set((user.user_home / "ran").read_text().split()) == {"hook"} and not (user.user_home / "chosen-cwd").exists()
    # The two commands and the monitor wrote to a file of that name in the sandbox's own /tmp.
    assert results[7].splitlines()[1] == "3"


@pytest.mark.parametrize("name", USERS)
def test_remove_restores_every_byte(one_dev, name):
    file = one_dev.write(f"home/{USERS[name][0]}", USERS[name][1])
    before = texts(one_dev.user_home)
    assert "ironctl" in one_dev.ok("setup", name, "--print") and texts(one_dev.user_home) == before
    done = one_dev.run("setup", name, "--memory", "1536m")
    assert done.returncode == 0 and ("untested" in done.stderr) == (name not in FOUR), done.stderr
    one_dev.ok("setup", name, "--deny-path", ".env")
    assert file.read_bytes() != before[file] and b"1536m" not in b"".join(texts(one_dev.user_home).values())
    assert standing(one_dev, name)["status"] == "ok"
    one_dev.ok("setup", name, "--remove")
    assert texts(one_dev.user_home) == before
    assert "is not set up" in one_dev.ok("setup", name, "--remove")


def test_what_the_user_changes_meanwhile_stays_and_doctor_sees_a_lapse(one_dev):
    one_dev.ok("setup", "codex")
    file = one_dev.user_home / ".codex/config.toml"
    file.write_text('model = "mine"\n' + file.read_text().replace("shell_tool = false", "shell_tool = true"))
    assert "features.shell_tool" in standing(one_dev, "codex")["detail"]
    one_dev.ok("setup", "codex", "--remove")
    assert tomllib.loads(file.read_text()) == {"model": "mine", "features": {"shell_tool": True}}


def test_a_file_that_cannot_be_edited_changes_nothing(one_dev):
    for text, cause in [('{"env": "text"}', "should be a map"), ("{broken", "settings.json")]:
        one_dev.write("home/.claude/settings.json", text)
        before = texts(one_dev.user_home)
        assert cause in one_dev.refusal("setup", "claude") and texts(one_dev.user_home) == before
    assert "Leave out --project" in one_dev.refusal("setup", "cline", "--project")


@pytest.mark.parametrize("name, file, tool", [
    ("copilot", ".copilot/hooks/ironctl-copilot.json", "bash"),
    ("vscode", ".copilot/hooks/ironctl-vscode.json", "run_in_terminal"),
    ("cline", "Documents/Cline/Hooks/PreToolUse", "execute_command")])
def test_an_editors_hook_refuses_its_shell_and_nothing_else(one_dev, name, file, tool):
    one_dev.ok("setup", name)
    path = one_dev.user_home / file
    command = ["sh", "-c", json.loads(path.read_text())["hooks"]["preToolUse"][0]["bash"]] if name != "cline" else [path]
    refused = one_dev.host(command, input=json.dumps({"toolName": tool}).encode())
    assert "sandbox_exec" in str(json.loads(refused.stdout)) and refused.returncode == (0 if name == "cline" else 2)
    other = one_dev.host(command, input=json.dumps({"toolName": "edit", "text": f'"toolName": "{tool}"'}).encode())
    assert (other.returncode, other.stdout) == (0, "")


@pytest.mark.parametrize("name, file, text", [
    ("claude", ".claude/settings.json", '{"env": {"CLAUDE_CODE_SHELL_PREFIX": ""}}'),
    ("opencode", "opencode.json", '{"shell": "/bin/bash"}'), ("codex", ".codex/config.toml", "[features]\nshell_tool = true\n")])
def test_doctor_sees_a_project_that_overrides_the_setup(one_dev, name, file, text):
    one_dev.ok("setup", name)
    assert "its commands are contained" in one_dev.ok("doctor")
    one_dev.put(file, text)
    assert f"{file} overrides" in one_dev.ok("doctor")
