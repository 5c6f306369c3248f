ironctl-exec(1)

# NAME

ironctl-exec - run a command in a sandbox

# SYNOPSIS

*ironctl exec* [_POLICY_] [*--json*] *-c* _STRING_++
*ironctl exec* [_POLICY_] [*--json*] *--* _PROGRAM_ [_ARG_...]

# DESCRIPTION

Boots a sandbox, checks its containment, runs the command, and removes the sandbox.
_STRING_ is run by *sh -c*, and must be under 128 KiB. With *--shared* it runs in the lasting sandbox of
its policy instead: see *ironctl-session*(1).

Stdin, stdout and stderr pass through unchanged. Like *ssh*(1), it reads stdin ahead of
the command: in a loop that reads stdin itself, add *</dev/null*. HUP, INT, QUIT, TERM, USR1
and USR2 go to the command's process group. Processes that the command leaves in the
background are killed when it ends, unless the sandbox lasts. Ctrl-Z is ignored, because a stopped ironctl could
not keep the limits.

# OPTIONS

*--json*
	Print a result object instead of streaming.

*-t*
	Give the command a terminal, with resizing, Ctrl-C and job control. With no command, run *sh*.
	gVisor 20240729 has no /dev/tty, and 20221219 no Ctrl-C.

*--session* _NAME_
	Run it in that session. Of _POLICY_ only *--timeout* applies, within the session's own.
	See *ironctl-session*(1).

For _POLICY_, see *ironctl-policy*(5).

# THE RESULT

*exit_code*
	As under EXIT STATUS.

*outcome*
	*exited*, *signaled*, *timed_out*, *out_of_memory* or *killed*.

*stdout*, *stderr*, *omitted_bytes*
	Valid UTF-8: other bytes become U+FFFD. A stream longer than *--max-output* keeps
	its head and tail around a marker, and *omitted_bytes* has the count for each.

*duration_ms*, *image*
	The time does not include the boot.

*containment*
	What this very sandbox was seen to have, and what enforces each limit.

*session*
	In copy mode, the stopped session that holds the changes, if there are any. With *--shared*, the
	session that has the copy.

*notes*
	What ironctl has to say about the run, if anything. Plain *exec* prints these on stderr.

*checkpoint*, *changes*, *omitted_changes*
	Only if checkpoints are taken and the workspace changed while the command ran: the id to give to
	*ironctl undo --to*, up to 50 changes, and the number of further ones. Each has a *name* and a *status*, which is
	*added*, *modified* or *deleted*. A directory's name ends in a slash, and each .git counts as one change.

# EXIT STATUS

The command's own code; 128+N if signal N ended it; 124 on a timeout; 137 when out of memory
or killed; 125 when ironctl failed or was misused; 126 or 127 when _PROGRAM_ cannot be run or
found. A command can itself exit with any of these, and *outcome* tells the cases apart.

# EXAMPLES

```
ironctl exec -c 'dmesg | head -1; id'
ironctl exec --memory 128m --timeout 5 -- sort <names.txt
ironctl exec --json -c 'echo hi'
```
