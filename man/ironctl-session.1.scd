ironctl-session(1)

# NAME

ironctl-session - sandboxes that last: start, stop, rm, ps, stats, logs, diff, apply, estop

# SYNOPSIS

*ironctl start --name* _NAME_ [_POLICY_]++
*ironctl exec --session* _NAME_ ...++
*ironctl stop* _NAME_... | *rm* [*--force*] _NAME_...++
*ironctl ps* | *stats* [_NAME_] | *logs* [_NAME_] [*-f*]++
*ironctl diff* _NAME_ [*--stat*] | *apply* _NAME_ [_PATH_...]++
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
	directory. It also ends if the host replaces a hidden or protected file of a mounted workspace, or adds a
	protected one while no process runs, or points git at new hooks in the workspace, since only a new sandbox
	can protect those.

*stop*, *rm*
	*stop* ends a session, or any sandbox that *ps* names, and keeps its logs and changes. It prints any note
	that no result has carried. *rm* stops and
	removes a session, but drops unapplied changes only with *--force*.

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
running. It can also end as any session does. And if the host has replaced its image or a mounted path, it ends at the next
call that finds no other command running.

The next call then starts another, and a note says why the last one ended and what was lost. Calls that waited for that boot
get the note too, and so does the next call of each MCP server that had used the old one. The reason is remembered for a day,
and so is the recent output.

In copy mode the copy is made when the sandbox starts, and does not get the host's later edits. If it has changes, the next
sandbox goes on with it.

Commands that run at the same time in different sandboxes get a note if they can write to the same workspace, or to one
within the other, since file locks do not hold between sandboxes.

# REVIEW

With *--workspace-mode copy*, commands work on a private copy at the workspace's path, without the denied
paths. A one-shot call that changed something leaves a stopped session, and names it in its result.

*diff*
	Prints a patch for *git apply*. It leaves out, and says so, files over 128 MiB and paths in .git. A
	file that changed on the host too is shown against the host's.

*apply*
	Brings over all changes, or those at or below each _PATH_. If any of those files also changed on the
	host, it lists them, applies nothing and exits 1. Protected files are left alone unless they are named.
	It follows no symlink, and can be run again after an interruption.

Changes are those of files and symlinks, and of the execute bit, to a depth of 256. Empty directories and commits
made in the copy are not changes: of a .git directory only the hooks and the config are applied. A copy with new
commits is kept all the same, so that *git fetch* can take them from it.

# THE AUDIT LOG

Each command is a line of _audit.jsonl_ in the state directory, with *version* (1), *time*, *name*, *command*,
*image*, *policy*, *outcome*, *exit_code*, *duration_ms*, *hosts_reached*, *hosts_refused* (up to 100 each) and
*notes*. If its ironctl was killed, the next one adds the line, without the last four. A command with a time
limit has *timeout_seconds* too. In a session, hosts
go to the next command that ends. Of variables only the names are logged. At 16 MiB the file becomes
_audit.jsonl.1_, in place of the one before.

*logs* shows it, and for a session also up to 512 KiB of recent output, with control characters spelled out.

# THE EMERGENCY STOP

*estop* kills every sandbox under this user's state directory, whatever its owner or guest is doing, and keeps
their changes. Nothing runs until *estop --clear*.

# EXAMPLE

```
ironctl start --name fix --profile agent --workspace-mode copy
ironctl exec --session fix -c 'npm test -- -u'
ironctl stop fix && ironctl diff fix
ironctl apply fix && ironctl rm fix
```
