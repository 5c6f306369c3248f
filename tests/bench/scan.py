"""What a scan costs, and how that grows."""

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


def run(rig: Rig) -> None:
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
        figure(f"scan {flag} of ten times the workloads", many / few, "times", most=12)
