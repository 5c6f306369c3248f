"""tools/tidy.py BUILD: runs clang-tidy on every translation unit of that build, on all cores.

In a unity build each unit includes a whole target's sources. Nearly all of the time goes to the libraries' headers, so that
is several times as fast as checking each file alone.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def findings(build: Path, unit: Path) -> str:
    done = subprocess.run(["clang-tidy", "-p", build, "--quiet", unit], capture_output=True, text=True, check=False)
    return f"{done.stdout}{done.stderr}clang-tidy failed on {unit}\n" if done.returncode else ""


def main(build: Path) -> int:
    units = {build / entry["file"] for entry in json.loads((build / "compile_commands.json").read_text())}
    # The largest first, so that no core is left with one at the end.
    in_order = sorted(units, key=os.path.getsize, reverse=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        report = "".join(pool.map(lambda unit: findings(build, unit), in_order))
    print(report, end="")
    return 1 if report or not units else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()))
