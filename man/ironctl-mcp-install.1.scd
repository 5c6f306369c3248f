ironctl-mcp-install(1)

# NAME

ironctl-mcp-install - register the server with an editor or agent

# SYNOPSIS

*ironctl mcp install* _CLIENT_ [*--project*] [*--print*] [_POLICY_]

*ironctl mcp uninstall* _CLIENT_ [*--project*]

# DESCRIPTION

Checks the policy, then adds an entry named *ironclaw* to the client's settings. The entry runs this
program, by its absolute path, as *ironctl mcp serve* with that policy. Running it again updates the entry, and
*uninstall* removes it. The agent keeps its own shell, which *ironctl-setup*(1) does not allow.

Clients start servers in any directory, and with little more than *HOME* and *PATH*. So relative paths are made
absolute, the workspace that the profile *agent* takes from the current directory is written out, and the entry
records *IRONCTL_HOME*, or else *XDG_CONFIG_HOME*, *XDG_DATA_HOME* and *XDG_CACHE_HOME*, and where runsc is.
If the entry has one of these and it is now unset, it is emptied. The policy file is read at each start.

For the profile *agent*, or one that builds on it, the entry has *--shared*, unless the policy file sets *shared* itself.
If the image has bash and the policy names no shell, it has *--shell bash*.

Where the entry has no such key yet, cline, codex, copilot, gemini and roo-code get a timeout of an hour for a call, and
codex gets the approval of this server's tools.

With *--env* _NAME_, only the name is written. With *--env* _NAME_=_VALUE_, the value is among the server's
arguments, which other users can see, and a project's file is refused. Put secrets in the policy file.

# OPTIONS

*--project*
	Write the file of the project in the current directory, not the user's.

*--print*
	Print the entry on stdout and its place on stderr, and write nothing.

# CLIENTS

Each has the user's file, the variables that move it, and then the project's file. _CONFIG_ is
*XDG_CONFIG_HOME* or ~/.config. _CODE_ is _CONFIG_/Code/User, or the same for the first of Code - Insiders,
Code - OSS and VSCodium that has the directory.

*claude-code*
	~/.claude.json (*CLAUDE_CONFIG_DIR*); .mcp.json

*claude-desktop*
	_CONFIG_/Claude/claude_desktop_config.json, only if that directory exists

*cline*
	~/.cline/data/settings/cline_mcp_settings.json (*CLINE_MCP_SETTINGS_PATH*, *CLINE_DATA_DIR*, *CLINE_DIR*),
	or the file under _CODE_/globalStorage/saoudrizwan.claude-dev if only that exists

*codex*
	~/.codex/config.toml (*CODEX_HOME*); .codex/config.toml

*continue*
	~/.continue/mcpServers/ironclaw.json (*CONTINUE_GLOBAL_DIR*), or ~/.continue/config.yaml if only that
	exists; .continue/mcpServers/ironclaw.json

*copilot*
	~/.copilot/mcp-config.json (*COPILOT_HOME*)

*cursor*
	~/.cursor/mcp.json; .cursor/mcp.json

*gemini*
	~/.gemini/settings.json (*GEMINI_CLI_HOME*); .gemini/settings.json

*hermes*
	~/.hermes/config.yaml (*HERMES_HOME*, which also picks a profile)

*netclaw*
	~/.netclaw/config/netclaw.json (*NETCLAW_HOME*)

*opencode*
	_CONFIG_/opencode/opencode.json; opencode.json. Or opencode.jsonc, if only that exists

*roo-code*
	_CODE_/globalStorage/rooveterinaryinc.roo-cline/settings/mcp_settings.json; .roo/mcp.json

*vscode*
	_CODE_/mcp.json, which is the default profile's; .vscode/mcp.json

*windsurf*
	_CONFIG_/devin/mcp_config.json, or ~/.codeium/windsurf/mcp_config.json if only that directory exists;
	.devin/mcp_config.json

# EDITING

Only the entry's type, command and arguments, and the variables and keys above, are set. All else stays, byte for
byte. The new text is parsed and compared with the old, and then replaces the file in one step, with its mode,
owner and extended attributes. A symlink stays, and its target is edited. A new file of the user's has mode 0600.

A file is left alone, and the entry is printed, if:

- it is not valid UTF-8 JSON (with comments and trailing commas), YAML or TOML, or repeats a key;
- its servers are under a YAML anchor, alias or merge, or the edit would change another value;
- its entry *ironclaw* is for a remote server, sets an *LD\_* variable, or has a comment among arguments that change;
- it is read-only, has other hard links, cannot keep its owner, or changes during the edit;
- it is a project's, and a symlink leads out of the project, into .git, or to another kind of file.

# EXIT STATUS

0 if the entry is in place, or with *--print*. Otherwise 125, also where the entry was printed instead.

# LIMITS

Every file: 64 levels deep. JSON: 64 MiB, 200,000 values, 4,096 keys an object. YAML and TOML: 1 MiB.
TOML: 16 levels of brackets, 512 dots a line. Values must be UTF-8 with no control characters but tab and
newline, and hold nothing that the client would expand, such as *${*.

# SEE ALSO

*ironctl-mcp*(1), *ironctl-policy*(5)
