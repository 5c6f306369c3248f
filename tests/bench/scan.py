"""What a scan costs, and how that grows."""

import os
from functools import partial
from pathlib import Path

from bench.rig import IRONCTL, Rig, expect, figure, race

DEPLOYMENT = """---
apiVersion: apps/v1
kind: Deployment
metadata: {{name: app-{0}, labels: {{app: app-{0}}}}}
spec:
  selector: {{matchLabels: {{app: app-{0}}}}}
  template:
    metadata: {{labels: {{app: app-{0}}}}}
    spec:
      hostNetwork: false
      containers:
        - name: app
          image: app
          ports: [{{containerPort: 8080}}]
          securityContext:
            runAsUser: 1000
            readOnlyRootFilesystem: true
            capabilities: {{drop: [ALL]}}
            seccompProfile: {{type: RuntimeDefault}}
"""
SERVICE = """  app-{0}:
    image: app
    user: "${{APP_UID:-1000}}"
    cap_drop: [ALL]
    read_only: true
    ports: ["8080"]
    volumes: ["./data-{0}:/data"]
"""


def scan(rig: Rig, flag: str, path: Path, count: int) -> None:
    expect(rig.run(IRONCTL, "scan", flag, path, "--all").count("89/100 B"), count + 1)


def make_repository(rig: Rig, files: int, manifests: int) -> Path:
    """Source files a hundred to a folder, among which one in a hundred is JSON about something else."""
    root = rig.folder / f"repository-{files}-{manifests}"
    for number in range(files):
        folder = root / f"package-{number // 1000}/module-{number // 100}"
        folder.mkdir(parents=True, exist_ok=True)
        if number % (files // manifests) == 0:
            (folder / f"deploy-{number}.yaml").write_text(DEPLOYMENT.format(number))
        elif number % 100 == 1:
            (folder / "package.json").write_text(f'{{"name": "module-{number}", "version": "1.0.0"}}\n')
        else:
            (folder / f"source_{number}.py").write_text(f"{number}\n")
    os.sync()
    return root


def scan_repository(rig: Rig, root: Path, count: int) -> None:
    expect(rig.run(IRONCTL, "scan", root).count("89/100 B"), count + 1)


def find(rig: Rig, root: Path, count: int) -> None:
    expect(rig.run("find", root, "-name", "*.yaml").count("\n"), count)


def repositories(rig: Rig) -> None:
    large = make_repository(rig, 100_000, 1000)
    found, scanned = race({"find, 100,000 files": partial(find, rig, large, 1000),
                           "scan, 100,000 files, 1,000 manifests": partial(scan_repository, rig, large, 1000)}, 15)
    figure("scan of a repository against find", scanned / found, "times", most=2)
    few, many = race({f"scan, {count:,} files, all manifests":
                      partial(scan_repository, rig, make_repository(rig, count, count), count) for count in (1000, 10000)}, 15)
    figure("scan of a repository with ten times the workloads", many / few, "times", most=11)


def run(rig: Rig) -> None:
    repositories(rig)
    for flag, head, unit in ("--compose", "services:\n", SERVICE), ("--k8s", "", DEPLOYMENT):
        scans = []
        for count in 10, 1000, 10000:
            path = rig.folder / f"{count}.yaml"
            path.write_text(head + "".join(unit.format(number) for number in range(count)))
            scans.append(partial(scan, rig, flag, path, count))
        idle, ordinary = race({"ironctl version": partial(rig.run, IRONCTL, "version"),
                               f"scan {flag}, 10 workloads": scans[0]}, 100)
        figure(f"scan {flag} beyond start-up", ordinary - idle, "ms", most=2)
        few, many = race({f"scan {flag}, 1,000 workloads": scans[1], f"scan {flag}, 10,000 workloads": scans[2]}, 7)
        figure(f"scan {flag} of ten times the workloads", many / few, "times", most=11)
