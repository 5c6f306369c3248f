ironctl-policy(5)

# NAME

ironctl-policy - what a sandboxed command may use

# DESCRIPTION

Each of these wins over the one before: a built-in profile, the policy file, a profile of that file, the
flags. Lists add up, to at most 1000 entries each. *ironctl policy show* prints the outcome.

*--profile* _NAME_
	*default*, or one of these, or one of the file's:

	*agent*: the image *host*, the current directory as a writable workspace, 4g of memory, 2 CPUs, 1024
	processes, 2g of /tmp, the package cache, 100 checkpoints, *--toolchains true* and *--ptrace debug*. Commands get the
	caller's PATH, SHELL, TZ and umask, and USER and LOGNAME. It does not take /, the home, or a hidden directory of the
	home as its workspace.

	*marketplace*: the image *host* and a stricter seccomp profile, for third-party MCP servers and
	plugins. Any setting that would give it a network or something writable on disk is refused.

*--policy* _FILE_
	By default _ironctl/policy.json_ under the XDG config directory, if it exists. A file inside the
	workspace is read only when this names it. No sandbox can write it.

# THE FILE

JSON of up to 1 MiB, with comments and trailing commas allowed. Its keys are the flags below in
snake_case, and the repeatable ones are the lists *env*, *mounts*, *deny_paths*, *allow_hosts* and
*publish*. Paths are relative to the file, and may start with ~. An unknown key is an error.

*version*
	1, also when absent.

*profile*
	The profile to use unless *--profile* names one.

*profiles*
	Named sets of the same keys. In one, *profile* names the profile that it builds on.

*workspaces*
	By directory, an object with *allow_hosts* for the workspaces in it. *ironctl-allow*(1) writes these.

*agents*
	Presets for *ironctl-run*(1), by name. Each has the keys of a profile, and may have *command*, the program with its first
	arguments, and *settings*, the paths in your home to copy into the agent's. One with a known agent's name adds to that.

# SETTINGS

A _SIZE_ is a number with an optional suffix k, m, g or t, in powers of 1024.

*--image* _NAME_
	*builtin* (the default), *host*, or an image in the store. See *ironctl-image*(1).

*--pull* never|missing, *--plain-http*
	Whether an image that is not in the store is pulled, for tool calls too; and whether without
	TLS. The default is *never*. A pull does not count against the timeout, and may take an hour.

*--timeout* _SECONDS_
	Up to a week. By default *exec* has none, and MCP calls have 30, or 600 under the profile *agent*.

*--memory* _SIZE_
	From 32m; the default is 512m. It covers files in /tmp, and gVisor itself.

*--cpus* _N_
	0.01 to 1024 cores; the default is 1.

*--pids* _N_
	Processes and threads, the sandbox's init included. 2 to 65536; the default is 256. *ulimit -u* shows two fewer,
	as gVisor counts the init and the command's first process apart.

*--tmp-size* _SIZE_
	For /tmp, and again for /dev/shm. The default is 64m.

*--writable-root*, *--root-size* _SIZE_
	The root takes writes while the sandbox lasts, and commands have *sudo*. The writes are kept in memory, beside
	*--memory*, up to that size. The default is 4g. docs/images.md has the rules.

*--require-cgroups*
	Refuse to run where memory and CPU would be bounded only by a watchdog and affinity.

*--max-output* _SIZE_
	What a result keeps of each stream. Up to 64m; the default is 16k.

*--env* _NAME_[=_VALUE_]
	Set a variable, or pass on the host's if it is set. May be repeated. Otherwise a command has
	only PATH, HOME and the image's variables, and what the profile *agent* adds.

*--shell* _PROGRAM_
	What runs a command string, with *-c*. The default is the image's sh.

*--user* _UID_
	The user and group id in the sandbox, 0 to 65533; the default is 65532. No id has capabilities.

*--seccomp* _FILE_
	*default*, *marketplace*, or a profile of up to 1 MiB in the form of OCI's linux.seccomp; comments are allowed. Start from
	profiles/seccomp/default.json. gVisor has the actions ALLOW, ERRNO, KILL, TRAP and TRACE, and
	answers every denial with EPERM. A profile is refused if it has another action, an unknown
	name or a container engine's conditions, or if it denies nothing or denies what the init needs.
	Under any profile, clone3, openat2 and calls newer than epoll_pwait2 answer ENOSYS.

*--ptrace* off|debug|trace
	Let commands trace each other, but not the init. *debug* is for gdb, and for /usr/bin/strace where there is a workspace.
	*trace* is for other tracers of system calls. The sanitizers work with either. The default is *off*. It adds to the default seccomp profile only.

*--workspace* _DIR_, *--workspace-mode* ro|rw|copy
	The project, at its real path. Commands start in it, or in the caller's directory if that is inside. The
	default mode is *ro*. With *rw*, what the host would later run or obey is protected; docs/security.md
	has the list. For that, git's settings must be readable, in at most 200 files. With *copy*, see *ironctl-session*(1).

*--mount* _SRC_[:_DST_][:ro|rw]
	Show another file or directory, read-only by default. May be repeated. A sandbox has at most 235 mounts, which is gVisor's limit,
	and a writable one counts twice. That many need a hard limit of 4096 open files.
	The path to _SRC_, or to the workspace, may pass no symlink that lies in a writable one of them, as a command could have made it.

*--deny-path* _GLOB_
	What matches looks empty, by every name that leads to it. May be repeated. It is relative to the
	workspace: _.env_ and _\*.pem_ match at the root, and _\*\*/\*.pem_ at any depth. Matches that appear later are
	hidden too, except for a file that a command has made. Up to 5,000 paths can be hidden or protected, counting
	the directories above them.

*--toolchains* true|false
	In the image *host*, show the user's own toolchains and the directories of PATH read-only, without their
	logins, in up to 64 mounts. *ironctl policy show* lists them, and docs/tools.md has the rules.

*--package-cache*
	Keep ~/.cache from one sandbox of this workspace to the next, and send npm, Yarn, bun, Cargo, Go, Maven and Gradle there
	too. It is not your own cache. No two sandboxes have one cache at the same time, because its locks would not
	hold. So a workspace has up to 8, and a sandbox takes the first that is free, or starts with an empty ~/.cache.

*--checkpoints* _N_
	Take a checkpoint of a writable workspace, live or copied, before each command, and keep the last _N_, up to
	10000. The default is 0, which takes none. See *ironctl-undo*(1).

*--checkpoint-interval* _SECONDS_
	The time between further checkpoints while one command runs. The default is 60.

*--network* deny|restricted|allow
	*deny* is the default. *restricted* reaches the *--allow-host* entries, and *allow* any public address
	as well. Programs get there over TCP, by a name or through the proxy on 127.0.0.1:61080 that the usual
	variables name. Up to 512 connections are open at once, and more wait. An http:// proxy in the host's
	*https_proxy* or *http_proxy* is used, with *no_proxy*. Unless the network is set, *--allow-preset*,
	*--allow-url* and *--secret* make it *restricted*. *ironctl-allow*(1) adds hosts later.

*--allow-host* _HOST_[:_PORT_]
	_example.com_, _\*.example.com_ (which leaves out example.com itself), or an address. May be repeated.
	Loopback, private and link-local addresses are reached only if listed as addresses. Unless it is
	listed, loopback means the sandbox's own.

*--allow-preset* _NAME_
	The hosts of *apk*, *apt*, *crates*, *github*, *gitlab*, *go*, *gradle*, *maven*, *npm*, *nuget*, *pypi* or
	*rubygems*. May be repeated. The file's key is *allow_presets*.

*--allow-url* '_METHOD_[,_METHOD_] _URL_'
	Allow a host, but only for the requests that such rules match, as in _GET https://example.com/a/\*\*_. In the
	path, _\*_ is any part of one segment and _\*\*_ any number of segments. A rule has at most 2048 bytes, and no
	query. May be repeated. The file's key is *allow_urls*.

*--secret* _NAME_@_HOST_[,_HOST_]
	Allow these hosts, and give the sandbox a placeholder in the variable _NAME_. In the authentication headers of
	requests to them, it is replaced by the host's variable _NAME_, which has 6 bytes to 16 KiB. There may be 32.
	In the file, an entry of *secrets* may also be an object with *name*, *hosts*, and one of *variable*, *file*
	and *command*. A command is a string for sh, or a list of words.

*--forward* _PORT_[:_HOSTPORT_]
	The sandbox's localhost:_PORT_ leads to that port of the host's loopback. May be repeated.

*--ssh-agent*
	Commands can list the keys of the agent at *SSH_AUTH_SOCK*, and sign with them.

*--publish* _HOSTPORT_:_PORT_
	While a command runs, the host's 127.0.0.1:_HOSTPORT_ leads to _PORT_ in the sandbox. May be repeated.

*--shared*
	Run all calls with this workspace and policy in one lasting sandbox. See *ironctl-session*(1). *start* refuses
	the flag, and ignores the file's key.

*--shared-idle* _SECONDS_
	When a shared sandbox that gets no call ends. 1 to 604800; the default is 1800.

*--runsc* _PATH_
	gVisor's runtime.
