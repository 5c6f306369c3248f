ironctl-quarantine(1)

# NAME

ironctl-quarantine - review what commands made at protected paths

# SYNOPSIS

*ironctl quarantine ls* [*--json*]++
*ironctl quarantine restore* [*--to* _PATH_] [*--force*] _ID_...++
*ironctl quarantine rm* _ID_...

# DESCRIPTION

The host runs or obeys some files of a project, such as git hooks, _.envrc_ and an editor's tasks. In a writable
workspace, what a command creates, changes or removes there waits in the quarantine, and its result has a note with the
id. Nothing leaves the quarantine by itself, except a change that a later command has replaced or taken back, or
whose command you take back with *ironctl undo*.

*ls*
	Lists each item with its id, its time, the kind of change, its path, and where it is kept, so that you can read
	it. With *--json* the keys are *id*, *time*, *status*, *path* and *kept_at*.

*restore*
	Makes the change on the host, and forgets the item. It refuses if the file has changed there since, unless
	*--force* is given, and it never replaces a directory or follows a symlink. *--to* puts one item at another
	path. An item whose path is unknown needs that. A repository's config is merged key by key with later changes.

*rm*
	Drops the item. Sandboxes then see the host's version again.

# EXIT STATUS

0, or 125 for a failure.

# SEE ALSO

*ironctl*(1), *ironctl-undo*(1), and docs/workspace.md in the source.
