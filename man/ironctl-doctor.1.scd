ironctl-doctor(1)

# NAME

ironctl doctor - check that this host can run sandboxes

# SYNOPSIS

*ironctl doctor* [_POLICY_] [*--json*]

# DESCRIPTION

Checks runsc, its age and its sidecar programs, user namespaces, cgroups, the limit on open files, and the disks of the
store and the state. If none has failed, it runs a command in a real sandbox. Whatever is wrong
comes with its cure. A failed launch of any other command gives the same diagnosis.

*--json* prints an object with *ok* and *checks*. Each check has a *name*, a *status* (*ok*,
*warning* or *failure*), a *detail*, and a *cure* where one is needed.

# EXIT STATUS

0 if sandboxes run, even with warnings; 1 if not.
