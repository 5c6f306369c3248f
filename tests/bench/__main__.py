import os
import sys
import tempfile
from pathlib import Path

from bench import agents, build, calls, checkpoints, http, images, network, picture, policy, scan, service, sessions, work
from bench.rig import IRONCTL, Rig

SUITES = {"agents": agents.run, "build": build.run, "calls": calls.run,
          "checkpoints": checkpoints.run, "http": http.run, "images": images.run,
          "network": network.run, "picture": picture.run, "policy": policy.run, "sessions": sessions.run, "scan": scan.run,
          "service": service.run, "work": work.run, "work-scale": work.run_scale}


def main() -> None:
    names = sys.argv[1:] or list(SUITES)
    if unknown := set(names) - set(SUITES):
        sys.exit(f"unknown benchmark {', '.join(unknown)}; there are: {', '.join(SUITES)}")
    print(f"{os.cpu_count()} cores, Linux {os.uname().release}, uid {os.geteuid()}")
    for name in names:
        print(f"\n== {name}")
        with tempfile.TemporaryDirectory(prefix="ic-bench-") as folder:
            rig = Rig(Path(folder))
            try:
                SUITES[name](rig)
            finally:
                rig.run(IRONCTL, "estop")


main()
