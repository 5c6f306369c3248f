ironctl-scan(1)

# NAME

ironctl-scan - grade the containment of a container, a manifest or a whole repository

# SYNOPSIS

*ironctl scan* _NAME_ [_OPTIONS_]++
*ironctl scan* _DIR_/ [*--exclude* _GLOB_]... [_OPTIONS_]++
*ironctl scan --compose* _FILE_ [*--service* _NAME_ | *--all*] [_OPTIONS_]++
*ironctl scan --*_FORMAT_ _PATH_ [*--all*] [_OPTIONS_]++
*ironctl scan --dockerfile* _FILE_... [_OPTIONS_]++
*ironctl scan --compare* _A_ _B_ [_OPTIONS_]

# DESCRIPTION

Gives a score from 0 to 100 and a grade from A to F, over seven dimensions: the user, capabilities,
seccomp, the network, the root filesystem, control sockets and host namespaces. What cannot be known
earns nothing. Where there are several workloads, the weakest is the result. The rules are in
_docs/scan.md_, _docs/scan-sources.md_ and _docs/scan-ci.md_ of the source.

# TARGETS

_NAME_
	A live ironctl sandbox or session, or else a container of Docker, Podman or nerdctl, or else an image.

_DIR_/
	Every workload that is defined below a folder, in one table. The path is *.* or has a slash.

*--image* _NAME_
	An image of ironctl's store or of the engine. Only its user is judged, and it gets no score.

*--compose* _FILE_
	A Compose file, or *-* for stdin. With several services, give *--service* or *--all*.

*--k8s* _FILE_
	Kubernetes manifests in YAML or JSON, a folder of them, or *-* for stdin.

*--helm* _PATH_ [*--values* _FILE_]..., *--kustomize* _DIR_
	What *helm template* makes of a chart's folder or archive, or *kustomize build* of a folder.

*--openshift*, *--cloudrun*, *--ecs*, *--cloudformation*, *--sam*, *--azure*, *--app-runner*, *--pulumi*
	Each takes a file of that format, a folder of them, or *-*.

*--terraform* _PATH_
	A plan or a state of Terraform or OpenTofu, or a folder with one. A binary plan is shown in a sandbox.

*--cdk* _PATH_
	A CDK app's folder, which is synthesised in a sandbox; or _cdk.out_; or a template.

*--bicep* _PATH_, *--nomad* _PATH_
	A file or a folder. Bicep and HCL are converted by *bicep* or *az*, and by *nomad*.

*--k8s-admission* _FILE_
	The object of an AdmissionReview, or *-* for stdin.

*--dockerfile* _FILE_...
	Dockerfiles, over seven dimensions of their own.

*--bundle* _DIR_
	An OCI bundle, or its _config.json_.

*--all*
	One row for each service or workload. The gate and the badges take the weakest.

*--compare* _A_ _B_
	Two targets side by side. Each is a name or a path, and *#*_SERVICE_ after a path picks a
	service. A file's content decides its kind, unless a format such as *compose:* or *helm:* comes
	first. The gate and the badges take the weaker.

# OPTIONS

*--min-score* _N_
	Exit with 1 if the score is below _N_. All output is still written.

*--exclude* _GLOB_
	Leave out of a folder what has this name, or if _GLOB_ has a slash this path. May be repeated.

*--check*
	Instead of the score, print the admission rules that pods break, and exit with 1 if there is one.

*--emit-policy* kyverno|gatekeeper|vap
	Instead of the score, print a policy that enforces the rules that pods break, or with *--all* all seven.

*--admission-response*
	Answer *--k8s-admission* with an AdmissionReview. It denies what fails *--min-score* or *--check*,
	and what cannot be graded.

*--fix*, *--remediate*
	Add the changes that mend the findings, in the source's syntax. No file is changed.

*--json*, *--md*
	Print JSON or Markdown instead of a table. The table is coloured on a terminal, unless
	*NO_COLOR* is set.

*--badge* _FILE_, *--badge-json* _FILE_
	Write a self-contained SVG badge, or the JSON of a shields endpoint.

*--badge-md* _FILE_
	Write a line of Markdown that shows the file of *--badge*, or else a badge from shields.io.

*--sarif* _FILE_
	Write SARIF 2.1.0, with a result for each dimension that a container does not pass.

*--runtime* auto|docker|podman|nerdctl
	The engine to ask. *auto* looks for a sandbox first, then takes the engine whose program is
	given, or the first on *PATH* in this order. *IRONCTL_SCAN_RUNTIME* sets the default.

*--docker-bin* _PATH_, *--podman-bin* _PATH_, *--nerdctl-bin* _PATH_
	The engine's program.

*--helm-bin*, *--kustomize-bin*, *--kubectl-bin*, *--terraform-bin*, *--tofu-bin*, *--nomad-bin*, *--bicep-bin*, *--az-bin*, *--cdk-bin*
	A helper's program. For engines and helpers, a variable such as *HELM* sets the default.

# EXIT STATUS

0 if the target was graded and passes *--min-score* and *--check*; 1 if it does not; 2 for bad usage or input that
cannot be graded, in which case no score is printed.

# EXAMPLES

```
ironctl scan --compose compose.yaml --all --min-score 75
ironctl scan ./ --exclude testdata --sarif scan.sarif
ironctl scan --helm ./chart --values prod.yaml --check
ironctl scan --compare web compose.yaml#web
```

# SEE ALSO

*ironctl*(1)
