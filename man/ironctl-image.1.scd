ironctl-image(1)

# NAME

ironctl-image - manage the images that commands run in

# SYNOPSIS

*ironctl image import* (_PATH_ | *-*) [*--tag* _NAME_] [_OPTIONS_]++
*ironctl image pull* _REF_ [*--plain-http*] [_OPTIONS_]++
*ironctl image build* *--tag* _NAME_ [*-f* _FILE_ | *--devcontainer*] [_POLICY_] _DIR_++
*ironctl image commit* _SESSION_ *--tag* _NAME_ [*--json*]++
*ironctl image export* _NAME_ (_FILE_ | *-*)++
*ironctl image ls* [*--json*]++
*ironctl image rm* _NAME_...++
*ironctl image prune* [*--json*]

# IMAGES

*builtin*
	BusyBox. It ships with ironctl.

*host*
	The host's /usr, read-only. Of /etc it has the alternatives, the linker cache, certificates,
	the time zone, the tables of protocols, services and MIME types, Java's security settings,
	a made-up passwd, and each public file that is still as dpkg installed it, except ssh's and systemd's.
	Only *--image* chooses it, never a tool call.

Other names are as Docker's: _alpine_ is _docker.io/library/alpine:latest_. What podman named
_localhost/app_ is also found as _app_.

An image's Env is honoured, except for a HOME that cannot be written, and commands start in /tmp or the workspace. Its User, WorkingDir,
Entrypoint and Cmd are ignored. An image with no shell runs only *exec --* _PROGRAM_.

Every rootfs gets /dev, /proc, /sys and /tmp, a line for uid 65532 in /etc/passwd and
/etc/group, and an /etc/hosts if it has none. Devices are left out. Only root keeps the owners.

# COMMANDS

*import*
	Takes an OCI layout (a directory or a tar), a *docker save* archive of any version, or a flat rootfs
	tar; plain or in gzip, zstd, xz or bzip2. Images keep the names that they have there, or are named
	after the file. If there are several, *--tag* picks the one with that name or tag. Content that the
	store has is verified, but not unpacked again.

*pull*
	Fetches from a registry, over HTTPS unless *--plain-http* is given. It tries five times, honours
	Retry-After up to a minute, and resumes broken downloads.

*build*
	Builds _DIR_'s Dockerfile or Containerfile, or the one that *-f* names, with *-* for stdin. *--devcontainer* builds
	what its devcontainer.json describes. Each step runs in gVisor, under the network and the limits of
	*ironctl-policy*(5). *--build-arg* _NAME_[=_VALUE_] sets an ARG, *--target* _STAGE_ chooses a stage, and *--no-cache* runs every
	step again. docs/images.md lists the instructions.

*commit*
	Makes an image of a session that has *--writable-root*, running or stopped: its image, and one layer with what changed.

*export*
	Writes an OCI archive, to carry across an air gap. The image's id and layers stay the same; the
	manifest is made anew, so its digest may differ.

*rm*, *prune*
	*rm* removes names, and then does what *prune* does: remove all that no name needs. The files of
	a running sandbox stay until a later *prune*, which also empties the cache of builds.

A failed or killed command leaves no half image. Every digest must match, but for one thing: a layer may
lack the zero blocks at its tar's end, which some converters to zstd:chunked drop.

# OPTIONS

*--platform* _OS/ARCH_[_/VARIANT_]
	Take this platform and not the machine's, to export it for another machine.

*--max-size* _SIZE_, *--max-entries* _N_
	Limits on an image's unpacked bytes (32g) and entries (2000000).

*--json*
	Print an array of objects with *name*, *id*, *platform*, *size* and *layers*.

# LIMITS

A name: 235 bytes. A manifest, index or config: 4 MiB. Layers: 1024, in gzip, zstd or plain tar, with
SHA-256 digests. Paths: 4096 bytes each, 512 MiB together.

A commit, or one step of a build: 32 GiB and 2,000,000 files. A Dockerfile: 4 MiB and 256 stages. A devcontainer.json: 100 features, each
of 256 MiB and 10,000 files.

# FILES AND ENVIRONMENT

Credentials
	The first match in *REGISTRY_AUTH_FILE* or _$XDG_RUNTIME_DIR/containers/auth.json_,
	_~/.config/containers/auth.json_, and _$DOCKER_CONFIG/config.json_ or _~/.docker/config.json_, with
	the credential helpers that they name. To write one by hand:
	{"auths": {"HOST": {"auth": "BASE64 OF USER:PASSWORD"}}}

Private CAs and client certificates
	\*.crt, and \*.cert with \*.key, in _certs.d/HOST[:PORT]_ under _~/.config/containers_,
	_/etc/containers_ or _/etc/docker_; or a CA in *SSL_CERT_FILE*.

Proxies
	*https_proxy*, *http_proxy* and *no_proxy*.

# EXAMPLES

```
ironctl image pull python:3.12-slim
ironctl image export python:3.12-slim python.tar
ironctl image build --tag app --allow-preset apt .
docker save app:1 | ironctl image import -
ironctl exec --image python:3.12-slim -- python3 -c 'print(6 * 7)'
```
