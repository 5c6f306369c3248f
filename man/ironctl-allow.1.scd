ironctl-allow(1)

# NAME

ironctl-allow - let running sandboxes reach a host

# SYNOPSIS

*ironctl allow* [_HOST_[:_PORT_]...] [*--preset* _NAME_] [*--session* _NAME_] [*--save*]

# DESCRIPTION

Allows the hosts at once in the sandboxes of the nearest workspace that holds the current directory, even in those that
started with no network. That lasts until the session, the MCP server or the command that owns each sandbox ends. A host
is written as for *--allow-host* in *ironctl-policy*(5). One that *--allow-url* narrows stays narrowed.

A sandbox with the profile *marketplace* cannot be allowed more, and neither can one that runs a single command with no
workspace. If no sandbox is running and *--save* is not given, the exit code is 125.

# OPTIONS

*--preset* _NAME_
	The hosts of a preset, as for *--allow-preset*. May be repeated.

*--session* _NAME_
	Allow them in this session, wherever you are.

*--save*
	Also write them to your own policy file, under *workspaces*, up to 1000 for each. They are saved for the running
	sandbox's workspace, or else for the git repository around the current directory, or else for that directory.

# SEE ALSO

*ironctl*(1), *ironctl-policy*(5)
