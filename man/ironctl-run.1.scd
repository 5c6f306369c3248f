ironctl-run(1)

# NAME

ironctl-run - run a whole agent in a sandbox, and review its work

# SYNOPSIS

*ironctl run* [_POLICY_] [*--name* _NAME_] [*--apply* | *--keep* | *--discard*] _AGENT_ [_ARG_...]

*ironctl run* [_POLICY_] [*--name* _NAME_] [*--apply* | *--keep* | *--discard*] *--* _PROGRAM_ [_ARG_...]

# DESCRIPTION

_AGENT_ is *claude*, *codex*, *gemini*, *opencode*, *copilot*, or a preset of the policy file. All that follows it is the
agent's. The program is found on *PATH*, and its installation is shown read-only. With *--image*, it is that image's.

The profile is *agent* with *--writable-root*, and the workspace is a private copy of the repository around the current directory. There is no
time limit unless *--timeout* is given here. A known agent can reach the hosts of its model, and has a placeholder for its
key. The first line, on stderr, says what holds. docs/agents.md has each agent's hosts, keys and settings.

The agent's home is _/home/ironctl_, and lasts for each project. It starts from a copy of your settings, and nothing in it
is written back. A file is copied again when you have changed the original. A second run at the same time gets another home.

If stdin and stdout are a terminal, the agent gets one. Ctrl-Z then stops ironctl with it, and the limits stay in force.
Otherwise its streams pass through.

At the end, ironctl lists the changed files and the refused hosts, and asks whether to apply, keep or discard the work. It
applies what it has shown, commits as commits, and leaves out what git ignores. With no terminal and no flag, it keeps. A
copy with no change is removed.

# OPTIONS

*--name* _NAME_
	Keep the session under this name, or take it up again with its copy and its policy.

*--apply*, *--keep*, *--discard*
	Answer the question at the end. They are for a private copy. With *--workspace-mode rw* there is no question, and
	*ironctl-undo*(1) takes changes back.

# EXIT STATUS

The agent's. 1 if that was 0 and its work could not be applied; the copy is then kept. 125 if ironctl itself failed.

# LIMITS

Of your settings, 10,000 files of up to 4 MiB each are copied. A note names what is left out.

# SEE ALSO

*ironctl-setup*(1), *ironctl-session*(1), *ironctl-policy*(5)
