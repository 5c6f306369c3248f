ironctl-session(1)

# NAME

ironctl-session - sandboxes that last: start, stop, rm, cp, ps, stats, logs, diff, apply, sync, prune, estop

# SYNOPSIS

*ironctl start --name* _NAME_ [_POLICY_]++
*ironctl exec --session* _NAME_ ...++
*ironctl* (*stop* | *rm*) [*--force*] _NAME_...++
*ironctl cp* [_NAME_:]_SOURCE_ [_NAME_:]_DESTINATION_++
*ironctl ps* | *stats* [_NAME_] | *logs* [_NAME_] [*-f*]++
*ironctl diff* _NAME_ [*--stat*] | *sync* _NAME_ | *prune*++
*ironctl apply* _NAME_ [*--commits*] [*--skip-ignored*] [*--at* _ID_] [_PATH_...]++
*ironctl estop* [*--clear*]

*ps*, *stats*, *logs* and *diff* take *--json*.

# SESSIONS

*start*
	Returns once the sandbox is ready, and leaves a supervisor process that owns it. _NAME_ has up to 64
	letters, digits, dots, dashes and underscores. A stopped session is taken up again with its copy of the
	workspace; with no _POLICY_ it gets the flags that it had, and the values of *--env* from the environment.
	Any _POLICY_ replaces all the earlier flags.

*exec --session*
	Runs a command there; up to 64 at once. Files and background processes last, and /tmp lasts until the
	session stops. A timeout, or the end of the caller, ends that command's processes and no others. The
	session itself ends if it runs out of memory, or if the host removes its workspace, its image or the state
	directory.

*stop*, *rm*
	*stop* ends a session, or any sandbox that *ps* names, and keeps its logs, its changes and its writable root.
	If it cannot save that root it fails, and *--force* does not try. It prints any note
	that no result has carried. *rm* stops and
	removes a session, but drops unapplied changes or commits only with *--force*. Changes that a full *apply*
	has left out, and said so, do not count.

*cp*
	Copies a file or a directory into, out of or between running sessions, as their user. It goes into _DESTINATION_ if that
	is a directory or ends with a slash, and otherwise takes that name; _DIR_/. stands for a directory's contents. A path in a
	session is relative to its workspace, or else to /tmp. Write ./a:b for a local name with a colon. Missing directories are
	made, and each file is replaced at one stroke. Modes under the umask, files' times and links are kept; owners, setuid bits
	and special files are not. The limits are 64 GiB, 1,000,000 files and a depth of 256. If it is killed, it can leave a
	file named .ironctl-_NUMBER_.

*ps*
	The state is *starting*, *running*, *warm*, *stopping* or *stopped*. The health is *healthy* or *unresponsive*; for a
	stopped session *killed*, *out_of_memory* or *damaged*, unless it was stopped on purpose. In JSON, *ready* says that a
	live one has booted and passed its check.

*stats*
	CPU as a share of the allotted cores, memory, and processes (counted every 2 s). It refreshes on a terminal.

# SHARED SANDBOXES

With *--shared*, a call runs in a session that all calls with the same workspace and policy use. They may come from
*exec*, *ironctl-sh*(1) or an MCP server. File locks hold between them, and /tmp, the home directory and background
processes last.

The first call starts it, and calls that come at the same time get the same one. It is named _shared-_ and twelve
digits, and the commands above take that name. Up to 32 run at once. Its limits on memory, CPU and processes are for all
its commands together.

Policies are the same if their values are, however those were given. The values of *--env* count. *--timeout* and
*--max-output* do not, as they apply to each call alone; nor do *--pull*, *--plain-http* and *--shared-idle*. A policy file
counts by its path only if it lies in the workspace or a writable mount.

It ends when it has had no call for the *--shared-idle* of the call that started it, even if a background process is still
running. It can also end as any session does. And if the host has replaced its image or a mounted directory, it ends at the next
call that finds no other command running.

The next call then starts another, and a note says why the last one ended and what was lost. Calls that waited for that boot
get the note too, and so does the next call of each MCP server that had used the old one. The reason is remembered for a day,
and so is the recent output.

In copy mode the copy is made when the sandbox starts, and gets the host's later edits only by *sync*. If it has changes, the next
sandbox goes on with it.

Commands that run at the same time in different sandboxes get a note if they can write to the same workspace, or to one
within the other, since file locks do not hold between sandboxes.

# REVIEW

With *--workspace-mode copy*, commands work on a private copy at the workspace's path, without the denied
paths. A copy of a linked worktree gets a repository of its own. A one-shot call that changed more than caches,
such as \_\_pycache\_\_, leaves a stopped session, and names it in its result. The last three of a workspace stay whole.
Older ones keep only their changes, and get the workspace's other files again if they are started.

*diff*
	Prints a patch for *git apply*, against what the copy started from or last shared with the host. It leaves out,
	and says so, files over 128 MiB and paths in .git. On stderr it names the checkpoint that it shows, and any
	commits that the host lacks.

*apply*
	Brings over all changes, or those at or below each _PATH_. A text file that changed on the host too is merged
	line by line. If any file cannot be merged, it lists those, applies nothing and exits 1. A file that is saved on
	the host while it runs is left so and named, with exit code 1. Protected files are left alone unless they are
	named. It follows no symlink, and can be run again after an interruption. *ironctl undo* takes it back.

*apply --at* _ID_
	Applies the copy as it was at that checkpoint, whatever has changed there since. It refuses one from before a
	*sync*.

*apply --skip-ignored*
	Leaves out the files that the copy's git ignores and does not track.

*apply --commits*
	Also brings commits, for the workspace's repository and each one inside it, and needs the system's git. A branch
	keeps its name if it is new or a fast-forward. Other branches, stashes and detached commits become branches
	below _ironctl/NAME/_. HEAD and the index follow the copy's, unless you have moved on. It takes no _PATH_, and up to
	1000 new branches and tags.

*sync*
	Merges the host's newer edits and commits into the copy, without the denied paths. A file that cannot be merged
	stays as the copy has it and is named, with exit code 1; the rest is done. A branch that has moved on both sides
	arrives as _host/BRANCH_. *ironctl undo* _NAME_ takes it back.

*prune*
	Frees space, and drops no unapplied work. Of the stopped sessions that calls have left, it removes those with
	nothing to apply, and keeps only the changes of the rest. It frees the content that no checkpoint needs. It removes
	a workspace's checkpoints if they are damaged, or if the workspace is gone and has had no command for 30 days.

Changes are those of files and symlinks, and of the execute bit, to a depth of 256. Empty directories are not changes,
and of a .git directory only the hooks and the config are.

# THE AUDIT LOG

Each command is a line of _audit.jsonl_ in the state directory, with *version* (1), *time*, *name*, *command*,
*image*, *policy*, *outcome*, *exit_code*, *duration_ms*, *hosts_reached*, *hosts_refused* (up to 100 each) and
*notes*. If its ironctl was killed, the next one adds the line, without the last four. A command with a time
limit has *timeout_seconds* too, one from an HTTP server's named client has *client*, and one that changed the workspace has *checkpoint*, *changes* and
*omitted_changes*, as in its result. In a session, hosts
go to the next command that ends. Of variables only the names are logged. At 16 MiB the file becomes
_audit.jsonl.1_, in place of the one before.

*logs* shows it, how many commands each host was refused to, and for a session also up to 512 KiB of recent output, with control characters spelled out.

# THE EMERGENCY STOP

*estop* kills every sandbox under this user's state directory, whatever its owner or guest is doing, and keeps
their changes. Nothing runs until *estop --clear*.

# EXAMPLE

```
ironctl start --name fix --profile agent --workspace-mode copy
ironctl exec --session fix -c 'npm test -- -u'
ironctl stop fix && ironctl diff fix
ironctl apply fix --commits && ironctl rm fix
```
