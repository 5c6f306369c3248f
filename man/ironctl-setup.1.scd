ironctl-setup(1)

# NAME

ironctl-setup - send every command of an agent on the host to a sandbox

# SYNOPSIS

*ironctl setup* _AGENT_ [*--project*] [*--print*] [*--remove*] [_POLICY_]

# DESCRIPTION

Changes the agent's settings so that each command that its model runs goes to the shared sandbox of the project, under the
profile *agent* with *--writable-root*. If ironctl is missing, broken or stopped, the command does not run. The agent's file tools, hooks and MCP
servers stay on the host.

_AGENT_ is *claude*, *codex*, *gemini* or *opencode*, which are tested; or *copilot*, *cursor*, *vscode*, *cline* or
*roo-code*, which follow their docs and are not. docs/agents.md says what is changed for each.

Files are edited as *ironctl-mcp-install*(1) describes, and nothing is written unless all can be. Running it again replaces
the earlier setup. *ironctl doctor* shows whether each agent is contained.

A private copy is refused, as the agent's file tools would not see it. So is *--env* _NAME_=_VALUE_, whose value would be
written to the agent's files.

# OPTIONS

*--project*
	For the repository around the current directory. Without it, the setup is the user's. The workspace is then the project
	that the agent was started in, or for an editor, the current one.

*--print*
	Print the files as they would be, and write nothing.

*--remove*
	Restore the settings. What you have changed since then stays.

# FILES

_$XDG_CONFIG_HOME/ironctl/setup_
	What each setup has changed, and what was there before.

# SEE ALSO

*ironctl-run*(1), *ironctl-session*(1), *ironctl-policy*(5)
