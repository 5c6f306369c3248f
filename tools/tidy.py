"""tools/tidy.py BUILD: runs clang-tidy on every source file of that build.

Nearly all of its time goes to the libraries' headers. So the files that share a directory and a build target are checked as
one unit. If that fails, which two private names that clash can also cause, each file is checked alone, and that decides.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

Entry = dict[str, str]


def entries_by_source(build: Path) -> dict[str, Entry]:
    """One for each file, though several programs compile it. Generated files are left out."""
    entries: dict[str, Entry] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if entry["file"].startswith("../"):
            entries.setdefault(entry["file"], entry)
    return entries


def units_of(build: Path, entries: dict[str, Entry]) -> list[list[str]]:
    units: dict[object, list[str]] = {}
    for source, entry in entries.items():
        # Such a macro configures a library's header, which another file may have included already.
        alone = re.search("^#define ", (build / source).read_text(), re.MULTILINE)
        units.setdefault(source if alone else (Path(source).parent, Path(entry["output"]).parent), []).append(source)
    return sorted(units.values(), key=len, reverse=True)


def findings(build: Path, database: str, unit: list[str]) -> str:
    others = [f"--extra-arg=-include{source}" for source in unit[1:]]
    done = subprocess.run(["clang-tidy", "-p", database, "--quiet", *others, build / unit[0]],
                          capture_output=True, text=True, check=False)
    if done.returncode == 0:
        return ""
    if not others:
        return f"{done.stdout}{done.stderr}clang-tidy failed on {unit[0]}\n"
    print(f"Checking each file of {Path(unit[0]).parent} alone, as together they fail", file=sys.stderr)
    return "".join(findings(build, database, [source]) for source in unit)


def main(build: Path) -> int:
    entries = entries_by_source(build)
    with tempfile.TemporaryDirectory() as database, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        (Path(database) / "compile_commands.json").write_text(json.dumps(list(entries.values())))
        report = "".join(pool.map(lambda unit: findings(build, database, unit), units_of(build, entries)))
    print(report, end="")
    return 1 if report or not entries else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()))
