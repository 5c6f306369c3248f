ironctl-policy(5)

# NAME

ironctl-policy - what a sandboxed command may use

# SETTINGS

A _SIZE_ is a number with an optional suffix k, m, g or t, in powers of 1024.

*--image* _NAME_
	*builtin* (the default), *host*, or an image in the store. See *ironctl-image*(1).

*--pull* never|missing, *--plain-http*
	Whether an image that is not in the store is pulled, for tool calls too; and whether without
	TLS. The default is *never*.

*--timeout* _SECONDS_
	Up to a week. By default *exec* has none, and MCP calls have 30.

*--memory* _SIZE_
	From 32m; the default is 512m. It covers files in /tmp, and gVisor itself.

*--cpus* _N_
	0.01 to 1024 cores; the default is 1.

*--pids* _N_
	Processes and threads, the sandbox's init included. 2 to 65536; the default is 256.

*--tmp-size* _SIZE_
	For /tmp, and again for /dev/shm. The default is 64m.

*--require-cgroups*
	Refuse to run where memory and CPU would be bounded only by a watchdog and affinity.

*--max-output* _SIZE_
	What a result keeps of each stream. Up to 64m; the default is 16k.

*--env* _NAME_[=_VALUE_]
	Set a variable, or pass on the host's if it is set. May be repeated. Otherwise a command has
	only PATH, HOME and the image's variables.

*--user* _UID_
	The user and group id in the sandbox, 0 to 65533; the default is 65532. No id has capabilities.

*--seccomp* _FILE_
	A profile of up to 1 MiB in the form of OCI's linux.seccomp; comments are allowed. Start from
	profiles/seccomp/default.json. gVisor has the actions ALLOW, ERRNO, KILL, TRAP and TRACE, and
	answers every denial with EPERM. A profile is refused if it has another action, an unknown
	name or a container engine's conditions, or if it denies nothing or denies what the init needs.
	Under any profile, clone3, openat2 and calls newer than epoll_pwait2 answer ENOSYS.

*--runsc* _PATH_
	gVisor's runtime.
