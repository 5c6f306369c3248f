ironctl-doctor(1)

# NAME

ironctl-doctor - check that this host can run sandboxes, and that they hold

# SYNOPSIS

*ironctl doctor* [_POLICY_] [*--prove*] [*--json*]

# DESCRIPTION

Checks runsc, its age and its sidecar programs, user namespaces, cgroups, the limits on open files and address space,
and the disks of the store and the state. If none has failed, it runs a command in a real sandbox. Whatever is wrong
comes with its cure. A failed launch of any other command gives the same diagnosis.

A runsc older than 20240729 is untested, and gets a warning. So does a build with no release date, unless its flags
show that it is newer.

Missing sidecar programs (_gvisor-bin_) and a limit on address space or data (*ulimit -v*, *ulimit -d*) are warnings.
They become failures only when runsc has really failed, and they explain why.

For each agent that it finds, it says whether *ironctl-setup*(1) contains its commands in the current project.

*--json* prints an object with *ok* and *checks*. Each check has a *name*, a *status* (*ok*,
*warning* or *failure*), a *detail*, and a *cure* where one is needed.

# PROVING

With *--prove*, a static probe takes the place of that command, and tries to break each promise from inside
sandboxes of the policy. The image needs no shell or tools. Each row says what was tried, what happened, and one of:

*held*
	The attempt failed.

*open*
	The policy allows it. Settings that open something are listed as well, by their flags.

*untested*
	The attempt could not be made, or its canary could not be reached even from outside the sandbox.

*breach*
	The attempt worked, or ironctl refused the sandbox because this protection was missing.

*--json* adds *proofs*, each with a *name*, a *status*, *tried* and *happened*, and *ok* then covers them too.

## Promises

*kernel*, *user*, *capabilities*, *read-only root*
	The kernel is gVisor. The probe cannot change its uid, take a capability, or create a directory in /.

*init*
	The probe has no right to signal the sandbox's init, and cannot open its memory or its control socket.

*guest root*
	Only with *--writable-root*. Through sudo, the probe cannot reach the init or a canary, lift a cover, change the packet
	filter, or leave a file on the host that is setuid or another user's.

*system calls*
	The filter denies unshare, clone with a new namespace, setns, mount, a ptrace that could undo it, process_vm_readv, keyctl, add_key,
	bpf, io_uring_setup, perf_event_open and userfaultfd. gVisor refuses mount and bpf with the same error for
	want of a capability, so those two show nothing about the filter.

*host file*, *own folders*, *denied path*
	A temporary file, a file in ironctl's state, and a denied file in a mount cannot be read: by their paths,
	under any mount, or through ".." and /proc.

*read-only mount*, *unix socket*, *fifo*
	In a read-only mount, a file cannot be written or truncated, and a socket and a FIFO do not lead to the host.

*host variable*, *host process*
	No process has the value of IRONCTL_CANARY, which ironctl sets for itself. A process of the host cannot be
	seen or signalled.

*host network*, *proxy*
	A listener on the host's 127.0.0.1 cannot be reached directly, nor through the proxy if the policy has one.

*secret*
	A canary is made a secret for a listener on the host's loopback, which sends each request back. The listener gets
	the value. No variable, no file in /dev, /etc, /run or /tmp, and no echo shows it in the sandbox. The row is
	left out if the seccomp profile denies TCP.

*toolchains*
	Only if the policy shows them. In a made-up home, a toolchain can be read but not changed, and the logins in and
	beside it cannot be read.

*protected path*
	Only if the policy has a writable workspace. In a temporary directory that takes its place, a git hook cannot be
	overwritten or removed, though the file beside it can be written.

*other sandbox*
	The file in /tmp, the process and the port of a second sandbox cannot be found.

*processes*, *disk*, *memory*, *time*
	Each limit stops a load. A limit above 256 processes, 64m of /tmp, 512m of memory or 0.5 s is lowered to that
	first, and the row says so. Memory is also lowered to a quarter of what is available, but not below 128m. On a
	slow machine the time limit is raised until the probe starts within it. If a limit is broken, its load stops by
	itself: 16 threads, 4m, a quarter or some seconds past the limit.

## What it touches

The probe aims only at canaries that ironctl has just made, and first reaches each of them from the host, or from
within the second sandbox. They lie in the state directory and in TMPDIR, /tmp or /var/tmp, outside the workspace.
Nothing is written to the workspace, the mounts or the audit log. After SIGKILL, the temporary directory still goes at once,
and the next ironctl removes the rest.

The sandboxes differ from the policy's in these ways. They have two more read-only mounts, for the probe and the
canaries, and at least one CPU. They have no package cache and no published ports. In copy mode, the copy is empty. The one for
processes and disk has 512m of memory.

It does not try the CPU limit, since a busy machine would pass for one; nor the quarantine of a protected path that a
command creates, or any host but its own listener. A writable workspace is guarded meanwhile, as during any command.
It finds missing protections, not flaws in gVisor.

# EXIT STATUS

0 if sandboxes run, even with warnings; 1 if not. With *--prove*, also 1 if a row is a breach or untested.

# SEE ALSO

*ironctl-policy*(5), for the flags that _POLICY_ stands for
