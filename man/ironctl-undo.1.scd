ironctl-undo(1)

# NAME

ironctl-undo - list what commands changed in a workspace, and take it back

# SYNOPSIS

*ironctl checkpoints* [_NAME_] [*--not-kept*] [*--json*]++
*ironctl undo* [_NAME_] [*--to* _ID_] [*--force*] [*--exact*] [*--* _PATH_...]

# DESCRIPTION

With the agent profile, or *--checkpoints* _N_, ironctl takes a snapshot of a writable workspace before and after each
command, and every 60 s while one runs. Each difference becomes a checkpoint. So does each *undo*, *apply* and *sync*.

_NAME_ is a session, and stands for its private copy or else its workspace. Without it, both commands act on the
nearest workspace around the current directory.

*checkpoints*
	Lists them, the oldest first. In JSON each has *id*, *time*, *action* (*command*, *undo*, *apply*, *sync* or
	*review*), *command*, *interrupted* and all its *changes*. Those that wait in the quarantine have the status
	*quarantined*.

*checkpoints --not-kept*
	Lists the paths that a checkpoint would leave out now, each with its reason.

*undo*
	Takes back the last command with all its checkpoints, or the last one that changed a _PATH_, and then only there.
	Your later edits stay, and a text file is merged line by line. What cannot be merged is left as it is, and named. So
	is a file that may be the only copy of something that is not kept. What the command left in the quarantine goes too.

	An undo is itself the last checkpoint, so a second *undo* redoes. If the first was interrupted, the second
	finishes it.

*--to* _ID_
	Takes back that checkpoint and all after it. What you changed between commands stays.

*--exact*
	Takes that back too, so the files are just as they were before that command.

*--force*
	In a conflict, the checkpoint wins. What it replaces is stored first, so *undo* brings it back.

Protected files, such as git's hooks, are left alone unless a _PATH_ names them. Objects and reflogs are never removed
from a repository that stays.

# WHAT IS KEPT

Files, symlinks and directories with their permission bits, and all of .git but its lock files. For a linked worktree
or a submodule, its repository counts as its .git.

A file that git ignores is kept up to 1 MiB, and an ignored directory up to 1 MiB and 256 entries. An ignored
\_\_pycache\_\_, or an ignored directory with a CACHEDIR.TAG, is not kept. A file that git tracks is never treated as
ignored.

A file is kept up to 256 MiB, or 2 GiB in .git, and to a depth of 256 directories. One workspace's checkpoints take up
to 8 GiB, and leave 256 MiB of their disk free. If one of these limits is met, or a file cannot be read, or no
checkpoint can be taken, the command still runs and its result has a note.

# EXIT STATUS

*undo* exits 1 if it left a conflict, and 125 if there is nothing to undo or it failed.

# EXAMPLE

```
ironctl exec --profile agent -c 'rm -rf ./* .git'
ironctl undo
```

# SEE ALSO

*ironctl-session*(1) for *apply*, *sync* and *prune*.
