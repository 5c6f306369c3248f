ironctl(1)

# NAME

ironctl - run untrusted commands in gVisor, with no container engine, daemon or root

# SYNOPSIS

*ironctl* _COMMAND_ [_OPTIONS_]

# COMMANDS

*run*
	Run a whole agent in a sandbox, and review its work. See *ironctl-run*(1).

*setup*
	Send every command of an agent on the host to a sandbox. See *ironctl-setup*(1).

*exec*
	Run a command in a sandbox. See *ironctl-exec*(1).

*mcp serve*
	Serve sandboxes to an MCP client. See *ironctl-mcp*(1), and for HTTP and the thin client *ironctl-http*(7).

*mcp install*, *mcp uninstall*
	Register that server with an editor or agent, or remove it. See *ironctl-mcp-install*(1).

*image*
	Import, pull, export, list and remove images. See *ironctl-image*(1).

*start*, *stop*, *rm*, *cp*, *ps*, *stats*, *logs*, *diff*, *apply*, *sync*, *prune*, *estop*
	Sessions, shared sandboxes, their changes, the audit log and the emergency stop. See *ironctl-session*(1).

*checkpoints*, *undo*
	List what commands changed in a workspace, and take it back. See *ironctl-undo*(1).

*quarantine ls*, *quarantine restore*, *quarantine rm*
	Review what commands made at protected paths. See *ironctl-quarantine*(1).

*scan*
	Grade a container's containment. See *ironctl-scan*(1).

*allow* [_HOST_...] [*--preset* _NAME_] [*--session* _NAME_] [*--save*]
	Let running sandboxes reach a host. See *ironctl-allow*(1).

*policy show* [_POLICY_] [*--json*]
	Print the policy in force, and where each value came from. Of variables it shows only the names.

*spec* [_POLICY_]
	Print the OCI config.json that *exec* would write. Its process is ironctl's init, with the
	uid and capabilities that this starts with. The init gives each command the policy's uid and no
	capabilities. The command and its variables are sent later, and never written to disk. Hidden and protected
	paths are not in it, as the init covers those.

*doctor*
	Check this host. See *ironctl-doctor*(1).

*version* [*--json*]
	Print the version.

_POLICY_ stands for the flags in *ironctl-policy*(5). Every command takes *--help*.

# EXIT STATUS

125 when ironctl itself failed or was misused, and 2 for *scan*. Each command's page has its other codes.

# ENVIRONMENT

*IRONCTL_HOME*
	One directory for everything: _store/_, _state/_, _cache/_ and _policy.json_.

*IRONCTL_LOG*
	*off*, *error*, *warn*, *info* or *debug*: how much ironctl says about its own work, on stderr. The default is
	*off*. Supervisors have no terminal, so they write to _supervisor.log_ in the state directory, at the level that
	they were started with or else *warn*. At 1 MiB that file becomes _supervisor.log.1_.

*IRONCTL_RUNSC*
	The runsc binary, unless *--runsc* names one. Otherwise it is found on *PATH*, where the workspace and
	writable mounts come last.

# FILES

_$XDG_DATA_HOME/ironctl/store_
	Images. The default is under _~/.local/share_. Its disk must allow running programs. If you remove it,
	the sandboxes that use it end.

_$XDG_CONFIG_HOME/ironctl/policy.json_
	The policy file. The default is under _~/.config_.

_$XDG_CACHE_HOME/ironctl_
	The package caches of workspaces. They may be deleted while no sandbox runs.

_~/.local/state/ironctl_
	Sessions, checkpoints, agents' homes, the audit log, the quarantine, and live sandboxes, named ic-sbx-\*. *XDG_STATE_HOME* is not followed, because MCP
	clients start servers without it. Every command first removes what killed ones left here. If you remove this
	directory, running sandboxes end within seconds.
