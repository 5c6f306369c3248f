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

*--tls-cert* _FILE_, *--tls-key* _FILE_
	Serve HTTPS, with TLS 1.2 or later. Both are PEM, and are read once. No sandbox can write either, and in a workspace
	or a mount the key is hidden, as by *--deny-path*.

*--server-name* _NAME_
	A name that the *Host* header may have, besides loopback's. It may be repeated. On another address than
	loopback, any name passes until one is given. An *Origin* must be the server's own.

*--drain-delay* _SECONDS_
	After SIGTERM, take new connections for this long. 0 to 600; the default is 2. An idle server whose
	*/readyz* was never asked does not wait.

*--drain-timeout* _SECONDS_
	Kill the calls that still run this long after SIGTERM. 0 to 86400; the default is 630. A second signal, SIGINT
	or SIGHUP kills them at once. They are answered either way.

# ROUTES

*POST /mcp*, *POST /*
	Streamable HTTP, in revisions 2025-03-26 to 2026-07-28. A call that takes over half a second is answered as an
	event stream, if the client accepts one. On 2026-07-28, closing the connection kills the call's sandbox.
	Earlier revisions get an *Mcp-Session-Id*, cancel by notification, and end the session with *DELETE*.

*POST /v1/sandbox/exec*
	Takes {"command", "image"?, "timeout_seconds"?, "stdin"?}, where a timeout of 0 means the default. Answers 200
	with the result object of *ironctl-exec*(1). If the sandbox did not start, that has *launch_error* and the code
	125. Closing the connection kills the sandbox.

*GET /healthz*, *GET /readyz*
	Need no token. The first is 200 while the server lives. The second is 503 while it drains, while the emergency
	stop is on, or when no sandbox can boot; the server then prints why.

*GET /metrics*
	For Prometheus, with the token. Each name starts with *ironctl\_*: *calls_total* by *outcome* (a result's, or
	*not_run*, *invalid* or *busy*), *call_duration_seconds*, *pool_hits_total*, *pool_misses_total*,
	*calls_running*, *calls_waiting* and *connections*.

Outside of JSON-RPC an error is {"error": _TEXT_}: 400 for a bad request, 401 for a bad token, 403 for another user,
*Host* or *Origin*, 413 for a large body, 429 with *Retry-After* when the server is full or cannot start a thread, and 503 when it is ending.
After each of these, the command has not run.

# THE THIN CLIENT

*--controlplane* _URL_, *IRONCLAW_CONTROLPLANE_URL*
	Offer *sandbox_exec* alone, without _stdin_ and _session_, and post each call to this server's exec route. It
	needs no runsc and stores nothing. It serves stdio, or with *--http*, HTTP. Its exec route then answers 502 if
	a command may have run, and its */readyz* says nothing of the server.

*--token-env* _VAR_
	The variable that holds the server's token. The default is *IRONCLAW_API_TOKEN*.

*--image* and *--timeout* are sent with each call, and a call may ask for no more than *--timeout*, or else 600 s.
This machine's emergency stop refuses new calls, and ends none that the server runs. Other policy flags are refused and no policy file is read, because
only the server can enforce a policy. *SSL_CERT_FILE* names a private CA, and *https_proxy* is followed, but not for
loopback. Redirects are not followed.

# LIMITS

Headers: 64 KiB. A body: 16 MiB, and 256 MiB for all requests together. A token: 8 KiB. Connections: 512, after which
an idle one makes room. MCP sessions: 1,024, after which the idle one used longest ago ends. A client has 10 s for its
first headers, 75 s for later ones, 30 s to send a body and 30 s to read an answer.

The thin client reads an answer of up to 64 MiB. It waits 10 s to connect, and for the answer 60 s longer than the
call's timeout, or 660 s if it has none.
