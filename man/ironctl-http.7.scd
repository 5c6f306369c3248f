ironctl-http(7)

# NAME

ironctl-http - ironctl's HTTP server, and the thin client that calls it

# SYNOPSIS

*ironctl mcp serve --http* [_IP_]:_PORT_ [_OPTIONS_] [_POLICY_]++
*ironctl mcp serve --controlplane* _URL_ [*--token-env* _VAR_] [*--image* _NAME_] [*--timeout* _SECONDS_]

# THE SERVER

It has the tools and options of *ironctl-mcp*(1), and these:

*--http* [_IP_]:_PORT_
	With no _IP_, 127.0.0.1. Any address but loopback needs a token. Port 0 takes a free one. The first line on
	stderr gives the URL.

*--auth-token* _TOKEN_, *IRONCLAW_MCP_AUTH_TOKEN*
	Clients must send it as a Bearer token. Prefer the variable: other users can read a command line in the moment
	before ironctl replaces it. With no token, only connections from the server's own user are served.

*--clients* _FILE_
	JSON of up to 4 MiB: {"version": 1, "clients": {_NAME_: {...}}}. A client has *token* or *tokens*, and may have *profile*,
	*max_calls*, *max_sessions*, *max_memory* and *max_cpus*. Its name has up to 128 bytes. The file is read again when it
	changes, and is hidden from sandboxes. No client's profile may have *--shared*. The single token works beside these.

*--peer* _URL_, *--replica* _N_
	Each replica in order, and this one's place among them, from 0. _N_ may be a name that ends in -_N_, as a pod's does.
	Peers are called by the first *--server-name*, if there is one, and never through a proxy.

*--peer-ca* _FILE_
	Verify peers by these PEM certificates. The default is the chain of *--tls-cert*.

*--tls-cert* _FILE_, *--tls-key* _FILE_
	Serve HTTPS, with TLS 1.2 or later. Both are PEM, and are read once. No sandbox can write either, and in a workspace
	or a mount the key is hidden, as by *--deny-path*.

*--server-name* _NAME_
	A name that the *Host* header may have, besides loopback's. It may be repeated. On another address than
	loopback, any name passes until one is given. An *Origin* must be the server's own.

*--drain-delay* _SECONDS_
	After SIGTERM, take new connections for this long. 0 to 600; the default is 2. An idle server whose
	*/readyz* was never asked does not wait.

*--drain-sessions* _SECONDS_
	After SIGTERM, go on for up to this long while there are sessions. 0 to 86400; the default is 0.

*--drain-timeout* _SECONDS_
	Kill the calls that still run this long after SIGTERM. 0 to 86400; the default is 630. A second signal, SIGINT
	or SIGHUP kills them at once. They are answered either way.

# ROUTES

*POST /mcp*, *POST /*
	Streamable HTTP, in revisions 2025-03-26 to 2026-07-28. A call that takes over half a second is answered as an
	event stream, if the client accepts one. On 2026-07-28, closing the connection kills the call's sandbox.
	Earlier revisions get an *Mcp-Session-Id*, cancel by notification, and end the session with *DELETE*.

*POST /v1/sandbox/exec*
	Takes {"command", "image"?, "timeout_seconds"?, "stdin"?, "cwd"?, "stream"?}, where a timeout of 0 means the default. Answers 200
	with the result object of *ironctl-exec*(1). If the sandbox did not start, that has *launch_error* and the code
	125. Closing the connection, or only the sending side, kills the sandbox. With *stream*, the answer is lines of JSON:
	{"stdout": _TEXT_} and {"stderr": _TEXT_} as they come, {} after 10 s of silence, and last {"result": ...} or {"error": _TEXT_}.

*POST /v1/sessions*, *DELETE /v1/sessions/*_HANDLE_
	Start a session, from {"image"?}, and get 201 with {"session": _HANDLE_}; end it.

*POST /v1/sessions/*_HANDLE_*/exec*, *GET* .../*changes*, *GET* .../*list?path=*_PATH_
	As the exec route, *sandbox_changes* and *sandbox_list_files*.

*GET*, *PUT* .../*file?path=*_PATH_, .../*tree?path=*_PATH_
	Download or upload a file's bytes, or a directory's contents as a tar. An uploaded tar may be in gzip. The rules and
	limits are those of *cp* in *ironctl-session*(1).

*GET /v1/openapi.json*
	Describes these routes.

*GET /healthz*, *GET /readyz*
	Need no token. The first is 200 while the server lives. The second is 503 while it drains, while the emergency
	stop is on, or when no sandbox can boot; the server then prints why.

*GET /metrics*
	For Prometheus, with the token. Each name starts with *ironctl\_*: *calls_total* by *outcome* (a result's, or
	*not_run*, *invalid* or *busy*), *call_duration_seconds*, *pool_hits_total*, *pool_misses_total*,
	*calls_running*, *calls_waiting*, *connections*, *forwarded_total*, *refused_tokens_total*, *sessions*,
	*admitted_memory_bytes* and *admitted_cpus*. Their limits are *budget_sessions*, *budget_memory_bytes* and *budget_cpus*, and
	*budget_used_ratio* is how full the fullest of the three is.

Outside of JSON-RPC an error is {"error": _TEXT_}: 400 for a bad request, 401 for a bad token, 403 for another user,
*Host* or *Origin*, 413 for a large body, 429 with *Retry-After* when the server or the quota is full or too many wrong tokens
have come, and 503 when the server is ending or the session's replica cannot be reached. After each of these, the command has
not run. After 502 it may have.

A session that has ended, or is another client's, is 404 with *session_gone*. For a file, 403, 404 and 507 mean that it is
closed to the sandbox's user, is missing, or has no room. 422 is anything else that the sandbox could not do.

# THE THIN CLIENT

*--controlplane* _URL_, *IRONCLAW_CONTROLPLANE_URL*
	Offer this server's tools. A *sandbox_exec* without _stdin_, _cwd_ and _session_ is posted to its exec route, and all else to
	its /mcp. It needs no runsc and stores nothing. It serves stdio, or with *--http*, HTTP, without streams and transfers. Its
	exec route then answers 502 if a command may have run, and its */readyz* says nothing of the server.

*--token-env* _VAR_
	The variable that holds the server's token. The default is *IRONCLAW_API_TOKEN*.

*--image* and *--timeout* are sent with each call, and a call may ask for no more than *--timeout*, or else 600 s.
This machine's emergency stop refuses new calls, and ends none that the server runs. Other policy flags are refused and no policy file is read, because
only the server can enforce a policy. *SSL_CERT_FILE* names a private CA, and *https_proxy* is followed, but not for
loopback. Redirects are not followed.

# LIMITS

Headers: 64 KiB. A body: 16 MiB, and 48 MiB for all those over 32 KiB together, which take up to 256 MiB of memory. An
upload: 64 GiB. A token: 8 KiB. Connections: 512, after which
an idle one makes room. MCP sessions: 1,024, after which an idle one of the client with the most ends. A client has 10 s for its
first headers, 75 s for later ones, 30 s to send a body and 30 s to read an answer; in a
transfer, 30 s for each 256 KiB.

The thin client reads an answer of up to 64 MiB. It waits 10 s to connect, and for the answer 60 s longer than the
call's timeout, or 660 s if it has none.
