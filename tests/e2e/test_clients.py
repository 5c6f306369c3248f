"""mcp install: what it writes, and what the server then does. test_clients_files.py has the editing."""

import json
import os
import tomllib

import pytest
import yaml

from driver import AGENT, ROOT, node
from harness.mcp import MODERN, Client

STORAGE = ".config/Code/User/globalStorage"
# The user's file, the project's, and the key of the servers.
CLIENTS = {
    "claude-code": (".claude.json", ".mcp.json", "mcpServers"),
    "claude-desktop": (".config/Claude/claude_desktop_config.json", None, "mcpServers"),
    "cline": (".cline/data/settings/cline_mcp_settings.json", None, "mcpServers"),
    "codex": (".codex/config.toml", ".codex/config.toml", "mcp_servers"),
    "continue": (".continue/mcpServers/ironclaw.json", ".continue/mcpServers/ironclaw.json", "mcpServers"),
    "copilot": (".copilot/mcp-config.json", None, "mcpServers"),
    "cursor": (".cursor/mcp.json", ".cursor/mcp.json", "mcpServers"),
    "gemini": (".gemini/settings.json", ".gemini/settings.json", "mcpServers"),
    "hermes": (".hermes/config.yaml", None, "mcp_servers"),
    "netclaw": (".netclaw/config/netclaw.json", None, "McpServers"),
    "opencode": (".config/opencode/opencode.json", "opencode.json", "mcp"),
    "roo-code": (f"{STORAGE}/rooveterinaryinc.roo-cline/settings/mcp_settings.json", ".roo/mcp.json", "mcpServers"),
    "vscode": (".config/Code/User/mcp.json", ".vscode/mcp.json", "servers"),
    "windsurf": (".config/devin/mcp_config.json", ".devin/mcp_config.json", "mcpServers"),
}
PARSERS = {"json": json.loads, "toml": tomllib.loads, "yaml": yaml.safe_load}


def entry_in(text, client):
    name, _, servers = CLIENTS[client]
    return PARSERS[name.rpartition(".")[2]](text)[servers]["ironclaw"]


def installed(ctl, client, *flags, **options):
    ctl.ok("mcp", "install", client, *flags, **options)
    return entry_in((ctl.user_home / CLIENTS[client][0]).read_text(), client)


def as_a_client_would(ctl, entry):
    """Options that give the server nothing but HOME, PATH and the entry, in a folder of no meaning."""
    return {"cwd": "/", "env": {"IRONCTL_HOME": None, "IRONCTL_RUNSC": None} | entry.get("env", {})}


def files(ctl):
    return {path for path in ctl.user_home.rglob("*") if not path.is_dir()}


@pytest.mark.parametrize("client", CLIENTS)
def test_each_client_gets_its_shape_in_its_place(ctl, client):
    user_file, project_file, _ = CLIENTS[client]
    ctl.mkdir("home/.config/Claude")
    ctl.cwd = ctl.mkdir("home/project")
    arguments = ["mcp", "serve", "--memory", "1g"]
    variables = {"IRONCTL_HOME": str(ctl.home), "IRONCTL_RUNSC": ctl.runsc}
    expected = {"command": ctl.program, "args": arguments, "env": variables}
    if client in ("claude-code", "cursor", "vscode"):
        expected["type"] = "stdio"
    elif client == "opencode":
        expected = {"type": "local", "command": [ctl.program, *arguments], "environment": variables}
    elif client == "netclaw":
        expected = {"Transport": "stdio", "Command": ctl.program, "Arguments": arguments, "EnvironmentVariables": variables}
    expected |= {"cline": {"timeout": 3600}, "roo-code": {"timeout": 3600}, "gemini": {"timeout": 3660000},
                 "copilot": {"type": "local", "tools": ["*"], "timeout": 3660000},
                 "codex": {"tool_timeout_sec": 3660, "default_tools_approval_mode": "approve"}}.get(client, {})

    assert entry_in(ctl.ok("mcp", "install", client, "--print", "--memory", "1g"), client) == expected
    assert files(ctl) == set()
    assert installed(ctl, client, "--memory", "1g") == expected
    assert files(ctl) == {ctl.user_home / user_file}
    assert (ctl.user_home / user_file).stat().st_mode & 0o777 == 0o600

    done = ctl.run("mcp", "install", client, "--project", "--memory", "1g")
    assert done.returncode == (0 if project_file else 125), done.stderr
    assert entry_in((ctl.cwd / project_file).read_text() if project_file else done.stdout, client) == expected
    assert len(files(ctl)) == (2 if project_file else 1)


@pytest.mark.parametrize("client, text", [
    ("claude-code", '{\r\n  "mcpServers": {\r\n    "a": {} // Mine.\r\n  },\r\n  "b": 1\r\n}'),
    ("cursor", '{"mcpServers": {"a": {},}}'),
    ("codex", '# Mine.\n[mcp_servers.a]\ncommand = "x"\n'),
    ("codex", 'mcp_servers = { a = { command = "x" } }\n'),
    ("hermes", "mcp_servers:\n  a:\n    command: x # Mine.\nother: 1\n"),
    ("netclaw", '{"mcpservers": {}}')])
def test_uninstall_leaves_the_file_as_it_was(ctl, client, text):
    file = ctl.write(f"home/{CLIENTS[client][0]}", text)
    ctl.ok("mcp", "install", client)
    assert "Removed ironclaw" in ctl.ok("mcp", "uninstall", client) and file.read_bytes().decode() == text
    assert "is not registered" in ctl.ok("mcp", "uninstall", client)


def test_the_tool_as_models_use_it(one_dev):
    one_dev.put("sub/activate", "ACTIVE=yes")
    entry = installed(one_dev, "cursor", *AGENT)
    client = Client(one_dev.spawn([entry["command"], *entry["args"]], **as_a_client_would(one_dev, entry)))
    assert f"for every command in {one_dev.project}" in client.open("2025-06-18")["result"]["instructions"]
    tool = client.request("tools/list")["result"]["tools"][0]
    assert "Shell: bash." in tool["description"] and "Default 600," in str(tool["inputSchema"])
    assert client.run("source activate; echo $ACTIVE $PWD", cwd="sub")["stdout"] == f"yes {one_dev.project}/sub\n"
    assert client.run("pwd", cwd="/tmp")["stdout"] == "/tmp\n"
    assert "cannot enter" in client.run("touch ran", cwd="absent")["stderr"] and not (one_dev.project / "ran").exists()
    assert client.run("echo $0", image="builtin")["stdout"] == "sh\n"
    # A caller with another shell is in the same sandbox.
    client.run("touch /tmp/shared")
    assert one_dev.sh("echo $0; ls /tmp/shared", *AGENT, "--shared") == "sh\n/tmp/shared\n"


def test_a_place_that_is_not_confirmed_gets_only_the_snippet(ctl):
    done = ctl.run("mcp", "install", "claude-desktop")
    assert done.returncode == 125 and "nothing was written" in done.stderr
    assert entry_in(done.stdout, "claude-desktop")["command"] == ctl.program
    assert files(ctl) == set()


@pytest.mark.parametrize("client, variable, there, written", [
    ("claude-code", "CLAUDE_CONFIG_DIR", None, "moved/.claude.json"),
    ("codex", "CODEX_HOME", None, "moved/config.toml"),
    ("hermes", "HERMES_HOME", None, "moved/config.yaml"),
    ("vscode", "XDG_CONFIG_HOME", None, "moved/Code/User/mcp.json"),
    ("vscode", None, ".config/VSCodium/User/settings.json", ".config/VSCodium/User/mcp.json"),
    ("windsurf", None, ".codeium/windsurf/other.json", ".codeium/windsurf/mcp_config.json"),
    ("opencode", None, ".config/opencode/opencode.jsonc", None),
    ("continue", None, ".continue/config.yaml", None),
    ("cline", None, f"{STORAGE}/saoudrizwan.claude-dev/settings/cline_mcp_settings.json", None),
])
def test_the_file_is_found_where_the_client_has_it(ctl, client, variable, there, written):
    if there:
        ctl.write(f"home/{there}", "")
    ctl.ok("mcp", "install", client, env={variable: str(ctl.user_home / "moved")} if variable else {})
    assert {path for path in files(ctl) if "ironclaw" in path.read_text()} == {ctl.user_home / (written or there)}


def test_the_server_has_the_same_policy_anywhere(one_dev):
    ctl = one_dev
    ctl.put("notes", "kept\n")
    ctl.put(".env", "hidden\n")
    ctl.write("home/data/set", "mounted\n")
    ctl.write("home/xdg/ironctl/policy.json", '{"env": {"FROM": "the file"}}')
    ctl.write("home/seccomp.json", (ROOT / "profiles/seccomp/default.json").read_text())
    (ctl.mkdir("home/bin") / "runsc").symlink_to(ctl.runsc)
    terminal = {"IRONCTL_HOME": None, "IRONCTL_RUNSC": None, "PATH": f"{ctl.user_home}/bin:/usr/bin:/bin",
                "XDG_CONFIG_HOME": str(ctl.user_home / "xdg"), "XDG_DATA_HOME": str(ctl.user_home / "store")}
    flags = [*AGENT, "--mount", "../data:/data", "--deny-path", ".env", "--seccomp", "../seccomp.json", "--package-cache",
             "--env", 'ODD=a "b" \\ é\n-c']
    entry = installed(ctl, "cursor", *flags, env=terminal)
    assert entry["env"] == {"IRONCTL_RUNSC": str(ctl.user_home / "bin/runsc"),
                            "XDG_CONFIG_HOME": terminal["XDG_CONFIG_HOME"], "XDG_DATA_HOME": terminal["XDG_DATA_HOME"]}
    client = Client(ctl.spawn([entry["command"], *entry["args"], "--warm", "0"], **as_a_client_would(ctl, entry)))
    client.open(MODERN)
    result = client.run('pwd; cat notes .env /data/set; echo "$FROM"; echo made >new; printf %s "$ODD"')
    assert result["stdout"] == f'{ctl.project}\nkept\nmounted\nthe file\na "b" \\ é\n-c'
    assert (ctl.project / "new").read_text() == "made\n"


@pytest.mark.parametrize("policy, flags", [
    ({}, ["--policy", "../other.json", "--workspace", ".", "--deny-path=-odd"]),
    ({}, ["--mount", ".", "--deny-path", "*.key", "--runsc", "../runsc"]),
    ({"deny_paths": ["*.key"], "mounts": ["~/pro[ject]"]}, []),
    ({"profile": "agent"}, []),
])
def test_nothing_relative_is_left(ctl, policy, flags):
    ctl.cwd = ctl.mkdir("home/pro[ject]")
    ctl.write("ironctl/policy.json", json.dumps(policy))
    ctl.write("home/other.json", '{"pids": 99}')
    (ctl.user_home / "runsc").symlink_to(ctl.runsc)
    terminal = {"IRONCTL_HOME": "../../ironctl"}
    entry = installed(ctl, "cursor", *flags, env=terminal)
    here = ctl.json("policy", "show", *flags, env=terminal)
    there = ctl.json("policy", "show", *entry["args"][2:], **as_a_client_would(ctl, entry))
    for ours, its in zip(here, there, strict=True):
        # The server also hides what the file's pattern matches in its own folder.
        extra = ["/*.key"] if ours["name"] == "deny_paths" and "deny_paths" in policy else None
        if ours["name"] == "shared":
            ours["value"] = policy.get("profile") == "agent"
        if ours["name"] == "shell" and policy.get("profile") == "agent":
            ours["value"] = "bash"
        assert its["value"] == (extra + ours["value"] if extra else ours["value"])


def test_an_old_location_does_not_outlive_its_variable(ctl):
    ctl.write("ironctl/policy.json", '{"network": "allow"}')
    installed(ctl, "cursor")
    entry = installed(ctl, "cursor", env={"IRONCTL_HOME": None})
    shown = ctl.json("policy", "show", **as_a_client_would(ctl, entry))
    assert {row["name"]: row["value"] for row in shown}["network"] == "deny"


@pytest.mark.parametrize("words, cause", [
    (["cursr"], "Did you mean 'cursor'?"),
    ([], "CLIENT is required"),
    (["cursor", "--memory", "lots"], "--memory"),
    (["cursor", "--print", "--allow-host", "example.com"], "--network restricted"),
    (["cursor", "--workspace", "absent"], "does not exist"),
    (["cursor", "--image", "absent"], "absent"),
    (["cursor", "--runsc", "./absent"], "runsc was not found"),
    (["cursor", *AGENT], "does not take"),
    (["cursor", "--env", "A=${env:HOME}"], "for a variable"),
    (["gemini", "--env", "A=$HOME"], "for a variable"),
    (["opencode", "--env", "A={file:x}"], "for a variable"),
    (["codex", "--env", "A=\udcff"], "UTF-8"),
    (["cursor", "--project", "--env", "TOKEN=hunter2"], "Give --env TOKEN alone"),
])
def test_nothing_is_written_for_a_bad_request(ctl, words, cause):
    message = ctl.refusal("mcp", "install", *words, cwd=ctl.user_home)
    assert cause in message and "hunter2" not in message
    assert list(ctl.user_home.iterdir()) == []


@pytest.mark.parametrize("client, trace", [
    ("cursor", '"TOKEN": "${env:TOKEN}"'),
    ("hermes", 'TOKEN: "${TOKEN}"'),
    ("codex", 'env_vars = ["TOKEN"]'),
    ("netclaw", "may not pass TOKEN on"),
])
@pytest.mark.parametrize("flags", [["--env", "TOKEN"], ["--policy", "policy.json"]])
def test_a_variable_is_passed_on_by_name_alone(ctl, client, trace, flags):
    ctl.write("policy.json", '{"env": ["TOKEN", "OTHER=hunter3"]}')
    done = ctl.run("mcp", "install", client, *flags, env={"TOKEN": "hunter2"})
    everything = (ctl.user_home / CLIENTS[client][0]).read_text() + done.stdout + done.stderr
    assert trace in everything and "hunter" not in everything and "OTHER" not in everything


def real_client(ctl, name, *words):
    """With no network, and the test's own home."""
    offline = ["unshare", "--net"] if os.geteuid() == 0 else ["unshare", "--net", "--map-current-user"]
    program = ROOT / "tests/clients/editors/node_modules/.bin" / name
    done = ctl.host([*offline, node(20), program, *words], env={"IRONCTL_HOME": None, "IRONCTL_RUNSC": None})
    assert done.returncode == 0, done.stderr
    return done


def test_gemini_cli_connects(make_ironctl):
    ctl = make_ironctl()
    ctl.cwd = ctl.mkdir("home/project")
    ctl.write("home/.gemini/trustedFolders.json", json.dumps({str(ctl.cwd): "TRUST_FOLDER"}))
    ctl.write("home/.gemini/settings.json", '{\n  // mine\n  "mcpServers": {"other": {"command": "/bin/false"}}\n}\n')
    # The server starts only if it finds this profile, which takes the entry's IRONCTL_HOME.
    ctl.write("ironctl/policy.json", '{"profiles": {"mine": {"pids": 99}}}')
    ctl.ok("mcp", "install", "gemini", "--profile", "mine")
    connected = f"ironclaw: {ctl.program} mcp serve --profile mine (stdio) - Connected"
    # Gemini CLI gives a server five seconds, which a busy machine can miss.
    for _ in range(3):
        done = real_client(ctl, "gemini", "mcp", "list")
        if connected in done.stdout + done.stderr:
            break
    assert connected in done.stdout + done.stderr
    assert "other: /bin/false  (stdio) - Disconnected" in done.stdout + done.stderr


def test_codex_lists_the_server_and_can_edit_after_us(make_ironctl):
    ctl = make_ironctl()
    ctl.ok("mcp", "install", "codex")
    real_client(ctl, "codex", "mcp", "add", "other", "--", "/bin/false")
    ctl.ok("mcp", "install", "codex", "--env", "TOKEN")
    listed = json.loads(real_client(ctl, "codex", "mcp", "list", "--json").stdout)
    servers = {server["name"]: server["transport"] for server in listed}
    assert servers["other"]["command"] == "/bin/false"
    assert [servers["ironclaw"][key] for key in ("command", "args", "env", "env_vars")] == [
        ctl.program, ["mcp", "serve", "--env", "TOKEN"], {"IRONCTL_HOME": str(ctl.home), "IRONCTL_RUNSC": ctl.runsc}, ["TOKEN"]]
