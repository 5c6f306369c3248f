ironctl-mcp(1)

# NAME

ironctl-mcp - give sandboxes to an MCP client

# SYNOPSIS

*ironctl mcp serve* [_POLICY_] [*--warm* _N_] [*--max-calls* _N_]

# DESCRIPTION

Serves the Model Context Protocol on stdin and stdout, under the name *ironclaw*, in the revisions
2024-11-05, 2025-03-26, 2025-06-18, 2025-11-25 and 2026-07-28. Its instructions tell the model when to use it. The tools' descriptions state the
policy, and no argument can widen it. For *--http* and *--controlplane*, see *ironctl-http*(7).

A cancelled call's command is killed. A running call with a progress token reports every second.
At the end of input, calls get 1.2 s to finish, and are then answered as killed. No sandbox
but a shared one outlives the server, however that ends.

# OPTIONS

*--warm* _N_
	Keep _N_ sandboxes booted, each for one use. 0 to 64. Without it there are 2, and for a minute after a burst of
	calls as many as that needed, up to 8. The policy's image
	shares them with any other that was used twice in the last 16 calls.

*--max-calls* _N_
	Run _N_ calls at once. 1 to 128; the default is 8.

*--max-waiting* _N_
	Let _N_ more wait, and tell further ones that the server is busy. 1 to 256; the default is 128, or 32
	over HTTP. *sandbox_stop* counts toward neither limit and waits for no command: 8 stops run at once, and 32 more
	may wait.

*--max-sessions* _N_
	Let _N_ sessions run at once. 0 to 4096; the default is 8.

*--budget-memory* _SIZE_, *--budget-cpus* _N_
	Tell a call that the server is busy if the sandboxes' *--memory* and *--root-size*, or the running commands' *--cpus*, would
	add up to more. By default there is no such limit.

*--any-project*
	Take the repository around the server's directory as the workspace. *ironctl setup* writes this.

*--session-idle* _SECONDS_
	A session with no call for this long ends. The default is 1800.

# TOOLS

*sandbox_start*(_image_?), *sandbox_stop*(_session_), *sandbox_changes*(_session_)
	Start a session and get its handle; end it; see its changes in copy mode. A server's sessions end
	with it, and it takes only handles that it gave out. No tool applies changes. See *ironctl-session*(1).

*sandbox_read_file*(_session_, _path_, _offset_?)
	Gives up to 256 KiB as *content*, whose *encoding* is utf-8, or base64 if it is no text. *next_offset* is there if the file
	goes on. A PNG, JPEG, GIF or WebP image of up to 5 MiB comes as image content.

*sandbox_write_file*(_session_, _path_, _content_, _encoding_?)
	Creates or replaces a file of up to 8 MiB, with its directories. A file keeps its mode.

*sandbox_list_files*(_session_, _path_?)
	Gives a directory's first 1,000 *entries*, each with *name* and *type*, and counts the *omitted* ones. These three tools run
	in the session as its user, like a command, and a relative _path_ is from where commands start.

*sandbox_exec*(_command_, _image_?, _timeout_seconds_?, _stdin_?, _session_?, _cwd_?)
	Runs _command_ with the policy's shell in a fresh sandbox, or in the session. It starts in _cwd_, a path of the sandbox
	that is relative to the workspace. The timeout is 30 s, and a call may ask for up to 600; under the profile *agent*
	these are 600 and 3600. If the policy has a timeout, that is both the default and the most. _image_ names an
	image in the store, and is never a path.

With *--shared*, calls that name no session run in the shared sandbox of the server's policy, and each other _image_ has one
of its own. It outlives the server, and no sandboxes are booted ahead. See *ironctl-session*(1).

*structuredContent* is the result object of *ironctl-exec*(1). The text form is:

```
exit_code: N
containment: ...
image: ...
outcome: ...      (unless it is "exited")
note: ...         (for each note)
checkpoint: N     (if checkpoints are taken and the workspace changed)
changes: ...      (the same)
--- stdout ---
--- stderr ---
```

*isError* is false whenever the command itself ended, whatever its code. It is true for a timeout,
a lack of memory, a kill, a refusal or a failed launch; the last two have only a text.

# LIMITS

A message: 16 MiB, 64 levels deep, 200,000 values, 4,096 keys an object. A batch: 256 messages.
_command_: under 128 KiB. _stdin_: 8 MiB. The official clients read at most 10 MiB a message, so
keep *--max-output* under 384k.

A message that passes a limit or is not valid JSON gets an error. That carries its id if the message is one
complete object with a top-level id of at most 4 KiB. Over HTTP, a body over 16 MiB gets only the status 413.

A lone surrogate, such as \\ud83d, reads as U+FFFD. In an id or a progress token it is sent back as it came.
