"""mcp install: how it edits other programs' files."""

import os
import re

import pytest

FILES = {"cursor": ".cursor/mcp.json", "cline": ".cline/data/settings/cline_mcp_settings.json",
         "netclaw": ".netclaw/config/netclaw.json", "codex": ".codex/config.toml", "hermes": ".hermes/config.yaml",
         "continue": ".continue/config.yaml"}

# A file before and after in one: «» marks what is added, and ‹› what is taken out. CMD, ARGS and HERE stand for ours.
EDITS = [
    ("cline", '''// é
{
\t"z": 1.0, /* "mcpServers": { */
\t"mcpServers": {
\t\t"b": {"args": ["}", "\\""]}«,» // about b
\t\t// "c": {}«
\t\t"ironclaw": {
\t\t\t"command": CMD,
\t\t\t"args": ARGS,
\t\t\t"env": {
\t\t\t\t"IRONCTL_HOME": HERE
\t\t\t}
\t\t}»
\t},
\t"a": {"mcpServers": {}}
}'''),
    ("cline", '''{
    "mcpServers": {«
        "ironclaw": {
            "command": CMD,
            "args": ARGS,
            "env": {
                "IRONCTL_HOME": HERE
            }
        }
    »},
}
'''),
    ("cline", '{"a":1e3«, "mcpServers": {"ironclaw": {"command": CMD, "args": ARGS, "env": {"IRONCTL_HOME": HERE}}}»}'),
    ("cline", '''{
  "mcp\\u0053ervers": {
    "ironclaw": {
      "timeout": 90, // mine
      "command": ‹"docker"›«CMD»,
      "args": ‹[
        "run"
      ]›«ARGS»,
      "env": {
        "MINE": "1",«
        "IRONCTL_HOME": HERE,»
      },
      "autoApprove": ["sandbox_exec"]
    }
  }
}
'''),
    ("netclaw", '{"mcpServers": {"IronClaw": {"transport": "stdio", "command": ‹"x"›«CMD, "Arguments": ARGS, '
                '"EnvironmentVariables": {"IRONCTL_HOME": HERE}»}}}\n'),
    ("codex", '''# é
notes = """
[mcp_servers.ironclaw]
"""
[mcp_servers.b] # mine
when = 1979-05-27T07:32:00Z«

[mcp_servers.ironclaw]
command = CMD
args = ARGS
env = { IRONCTL_HOME = HERE }
»'''),
    ("codex", '''[mcp_servers."ironclaw"]
  "é" = 'é' # mine
  args = ‹[
    "old",
  ]›«ARGS» # also mine«
  command = CMD»

[mcp_servers.ironclaw.env]
MINE = "1"«
IRONCTL_HOME = HERE»

[[other]]
a = 1
'''),
    ("codex", 'mcp_servers = { "é" = { command = "b" }«, ironclaw = { command = CMD, args = ARGS, '
              'env = { IRONCTL_HOME = HERE } }» }\n'),
    ("codex", '[mcp_servers]«\nironclaw.env.IRONCTL_HOME = HERE\nironclaw.args = ARGS»\n'
              'ironclaw.env.MINE = "1"\nironclaw.command = ‹\'old\'›«CMD»'),
    ("hermes", '''# é 😀
base: &base {a: 1}
mcp_servers:
    b:
        <<: *base
        note: |
            text«
    ironclaw:
        command: CMD
        args: ARGS
        env:
            IRONCTL_HOME: HERE»

# about the model
model: x
'''),
    *[("hermes", f'''---
mcp_servers:‹{empty}› # none yet«
  ironclaw:
    command: CMD
    args: ARGS
    env:
      IRONCTL_HOME: HERE»
model: x''') for empty in ("", " {}", " null")],
    ("hermes", '''mcp_servers:
  ironclaw:
    args:‹
    - old
    - older›« ARGS»
    command: ‹old›«CMD» # mine
    env: {MINE: "1"«, "IRONCTL_HOME": HERE»}
    timeout: 90
'''),
    ("hermes", '''prompt: |+
  text

«mcp_servers:
  ironclaw:
    command: CMD
    args: ARGS
    env:
      IRONCTL_HOME: HERE
»'''),
    *[("continue", f'''name: Mine{before}
{margin}- name: "ironclaw"
{margin}  command: CMD
{margin}  args: ARGS
{margin}  env:
{margin}    IRONCTL_HOME: HERE»
''') for before, margin in [("«\nmcpServers:", "  "), ("\nmcpServers:‹ []›«", "  "), ("\nmcpServers:\n- name: b«", ""),
                            ("\nmcpServers:\n    - uses: a/b # mine«", "    ")]],
    ("continue", '''mcpServers:
  - name: ironclaw
    command: ‹old›«CMD
    args: ARGS
    env:
      IRONCTL_HOME: HERE»
  - name: b
'''),
]


@pytest.mark.parametrize("mark, ending", [("", "\n"), ("\ufeff", "\r\n")], ids=["plain", "windows"])
@pytest.mark.parametrize("client, edit", EDITS, ids=[client for client, _ in EDITS])
def test_every_other_byte_stays(ctl, client, edit, mark, ending):
    edit = mark + edit.replace("\n", ending)
    ours = {"CMD": f'"{ctl.program}"', "ARGS": '["mcp", "serve", "--runsc", "/bin/true"]', "HERE": f'"{ctl.home}"'}
    after = re.sub("CMD|ARGS|HERE", lambda word: ours[word[0]], re.sub("‹[^›]*›|[«»]", "", edit))
    path = ctl.write(f"home/{FILES[client]}", re.sub("«[^»]*»|[‹›]", "", edit))
    ctl.ok("mcp", "install", client, "--runsc", "/bin/true")
    # Wherever the keys for long calls have gone, they are all else that is new.
    text, added = re.subn(r'(?m),\s*("timeout": 3600|tool_timeout_sec = 3660|default_tools_\w+ = "approve")|'
                          r'^ *(ironclaw\.)?(tool_timeout_sec = 3660|default_tools_\w+ = "approve")\r?\n', "",
                          path.read_bytes().decode())
    assert (text, added) == (after, {"cline": int("timeout" not in edit), "codex": 2}.get(client, 0))
    written = path.stat()
    assert "already registered" in ctl.ok("mcp", "install", client, "--runsc", "/bin/true")
    assert (path.stat().st_ino, path.stat().st_mtime_ns) == (written.st_ino, written.st_mtime_ns)


def left_alone(ctl, client, *flags):
    done = ctl.run("mcp", "install", client, *flags)
    assert done.returncode == 125 and "was left alone" in done.stderr, done.stderr
    assert done.stdout == ctl.ok("mcp", "install", client, "--print", *flags)
    return done.stderr


UNSAFE = [
    ("cursor", '{\n"a": }', "line 2"),
    ("cursor", "/* open", "not valid JSON"),
    ("cursor", "[]", "no settings"),
    ("cursor", '{"mcpServers": []}', "should be a map"),
    ("cursor", '{"mcpServers": {}, "mcpServers": {}}', "twice"),
    ("cursor", '{"mcpServers": {"ironclaw": {"url": "http://127.0.0.1:9000"}}}', "Remove or rename"),
    ("cursor", "{}".encode("utf-16"), "Save it as UTF-8"),
    ("cursor", "[" * 100000, "limit"),
    ("codex", "a = 1\nb =", "line 2"),
    ("codex", "[\n", "not valid TOML"),
    ("codex", "[[mcp_servers]]", "should be a map"),
    ("codex", "a." * 100000 + "a = 1", "limit"),
    ("codex", "#" * (1 << 21), "limit"),
    ("hermes", "a:\n\tb: 1", "line 2"),
    ("hermes", "a: 1\n---\nb: 1", "second YAML document"),
    ("hermes", "mcp_servers: &all {b: {}}\nother: *all", "anchor"),
    ("hermes", "base: &base {mcp_servers: {b: {}}}\n<<: *base", "merge"),
    ("hermes", "a: |\n  no final line break", "without changing something else"),
    ("hermes", "[" * 100000, "limit"),
]


@pytest.mark.parametrize("client, text, cause", UNSAFE, ids=[f"{client}-{cause}" for client, _, cause in UNSAFE])
def test_a_file_that_cannot_be_edited_safely_is_left_alone(ctl, client, text, cause):
    path = ctl.write(f"home/{FILES[client]}", text)
    before = path.read_bytes()
    assert cause in left_alone(ctl, client)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_what_was_replaced_or_is_switched_off_is_told(ctl):
    ctl.write("home/.cursor/mcp.json", '{"mcpServers": {"ironclaw": {"command": "old", "args": ["-x"], "disabled": true}}}')
    message = ctl.run("mcp", "install", "cursor").stderr
    assert "used to run: old -x" in message and "switched off" in message


def test_a_linked_file_keeps_its_link_mode_and_owner(anyone):
    real = anyone.write("home/dotfiles/cursor", "{}", 0o664)
    if anyone.uid == 0:
        os.chown(real, 4321, 4322)
    link = anyone.mkdir("home/.cursor") / "mcp.json"
    link.symlink_to("../dotfiles/cursor")
    before = real.stat()
    with real.open() as reader:
        anyone.ok("mcp", "install", "cursor")
        assert reader.read() == "{}"
    after = real.stat()
    assert link.is_symlink() and "ironclaw" in real.read_text() and list(real.parent.iterdir()) == [real]
    assert (after.st_mode, after.st_uid, after.st_gid) == (before.st_mode, before.st_uid, before.st_gid)


def test_extended_attributes_stay(ctl):
    path = ctl.write("home/.cursor/mcp.json", "{}")
    try:
        os.setxattr(path, "user.note", b"mine")
    except OSError:
        pytest.skip("this file system has no extended attributes")
    ctl.ok("mcp", "install", "cursor")
    assert os.getxattr(path, "user.note") == b"mine"


def test_what_root_makes_in_a_users_home_is_the_users(make_ironctl):
    root = make_ironctl("root")
    os.chown(root.user_home, 4321, 4322)
    root.ok("mcp", "install", "cursor")
    assert [path.stat().st_uid for path in root.user_home.rglob("*")] == [4321, 4321]


@pytest.mark.parametrize("setup, cause", [
    ("chmod 444 mcp.json", "read-only"),
    ("chmod 555 .", "cannot write in"),
    ("ln mcp.json twin", "hard links"),
    ("mv mcp.json twin; mkfifo mcp.json", "not a regular file"),
    ("mv mcp.json twin; ln -s mcp.json mcp.json", "symbolic links"),
])
def test_a_file_that_cannot_be_replaced_is_left_alone(ctl, setup, cause):
    folder = ctl.write("home/.cursor/mcp.json", "{}").parent
    ctl.shell(setup, cwd=folder)
    assert cause in left_alone(ctl, "cursor")
    assert {path.read_text() for path in folder.iterdir() if path.is_file()} == {"{}"}


def test_a_failed_write_loses_nothing(ctl):
    text = '{"long": "' + "x" * 9000 + '"}'
    path = ctl.write("home/.cursor/mcp.json", text)
    done = ctl.host(["prlimit", "--fsize=4096", ctl.program, "mcp", "install", "cursor"])
    assert done.returncode == 125 and "File too large" in done.stderr
    assert path.read_text() == text and list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("setup, cause", [
    ("mkdir .cursor; ln -s ../../outside/mcp.json .cursor/mcp.json", "out of the project"),
    ("mkdir .cursor; ln -s ~/outside/absent.json .cursor/mcp.json", "out of the project"),
    ("ln -s ../outside .cursor", "out of the project"),
    ("mkdir .cursor; ln -s ../.envrc .cursor/mcp.json", "no settings file"),
    ("mkdir .git; ln -s .git .cursor", "no settings file"),
])
def test_a_projects_links_are_not_trusted(ctl, setup, cause):
    outside = ctl.write("home/outside/mcp.json", "{}")
    ctl.cwd = ctl.mkdir("home/project")
    ctl.shell(setup)
    before = set(ctl.user_home.rglob("*"))
    assert cause in left_alone(ctl, "cursor", "--project")
    assert outside.read_text() == "{}" and set(ctl.user_home.rglob("*")) == before


def test_clients_may_share_a_file_in_the_project(ctl):
    ctl.cwd = ctl.mkdir("home/project")
    ctl.shell("echo {} >.mcp.json; mkdir .cursor; ln -s ../.mcp.json .cursor/mcp.json")
    ctl.ok("mcp", "install", "cursor", "--project")
    assert "already registered" in ctl.ok("mcp", "install", "claude-code", "--project")


@pytest.mark.parametrize("client, text, cause", [
    ("cursor", '{"mcpServers": {"ironclaw": {"args": [\n"/a#", // "--x",\n"b"]}}}', "comment"),
    ("hermes", "mcp_servers:\n  ironclaw:\n    args:\n      - mcp # why\n      - old\n", "comment"),
    ("codex", '[mcp_servers.ironclaw]\nargs = [\n  "mcp", # why\n]\n', "comment"),
    ("cursor", '{"mcpServers": {"ironclaw": {"env": {"LD_PRELOAD": "./x.so"}}}}', "LD_PRELOAD"),
    ("cursor", '{"mcpServers": {"ironclaw": {"env": {"IRONCLAW_CONTROLPLANE_URL": "http://x"}}}}', "CONTROLPLANE"),
])
def test_an_entry_with_a_comment_to_lose_or_a_way_round_the_policy_is_left_alone(ctl, client, text, cause):
    path = ctl.write("home/" + FILES[client], text)
    done = ctl.run("mcp", "install", client)
    assert done.returncode == 125 and cause in done.stderr and path.read_text() == text
