ironctl-sh(1)

# NAME

ironctl-sh - a stand-in for $SHELL that runs each command in a sandbox

# SYNOPSIS

*ironctl-sh* [*-l*] *-c* _STRING_ [_ARG_...]++
*ironctl-sh* _SCRIPT_ [_ARG_...]

# DESCRIPTION

Gives its arguments to bash, or to sh if the image has no bash, in a sandbox. That is a fresh one, or with
*IRONCTL_SHARED* the lasting one of its policy, which is what an agent needs. The current directory,
stdin, signals and the exit code are kept as by *ironctl-exec*(1). _SCRIPT_ must be where the sandbox can see
it. Nothing ever runs on the host.

A model often chooses the current directory, so that does not become the workspace. Unless the workspace is
pinned, and the current directory is inside it, the command is refused with code 125.

# THE STANDBY

Without a shared sandbox, a call leaves a process behind, *ironctl-supervisor*, which keeps the next sandbox booted, or up to four after a
burst. Each still runs one command. A standby serves only callers with the same policy, values of variables
included, and the same cgroup, resource limits, network, mounts, *PATH* and proxy variables. *ironctl ps* lists its sandbox as warm, and
*ironctl estop* ends it. While it lives, the workspace and the image are in use.

There are at most 8 standbys, with 16 commands each. Past that, in copy mode, or if the standby does not
answer, ironctl-sh boots for itself. A command that has been sent to a standby is never run again.

# ENVIRONMENT

*IRONCTL_SHARED*
	1 for *--shared*, and 0 to overrule a policy file that has it. See *ironctl-session*(1).

*IRONCTL_SHARED_IDLE*
	The seconds of *--shared-idle*.

*IRONCTL_STANDBY*
	The seconds that a standby waits for the next call before it ends. 0 to 86400; the default is 300. With 0 there is none.

*IRONCTL_WORKSPACE*
	The workspace, as an absolute path. The policy file's *workspace* serves too.

*IRONCTL_PROFILE*
	The profile. By default it is the policy file's, or else *agent*.

*IRONCTL_POLICY*
	A policy file, as an absolute path. See *ironctl-policy*(5).
