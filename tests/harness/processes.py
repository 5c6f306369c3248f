"""The host's view of running sandboxes."""

import time
from pathlib import Path
from typing import Callable


def read(path: Path) -> str:
    """A file of /proc, which may vanish at any moment."""
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def descendants(pid: int) -> list[int]:
    try:
        files = list(Path(f"/proc/{pid}/task").glob("*/children"))
    except OSError:
        return []
    children = [int(child) for file in files for child in read(file).split()]
    return children + [below for child in children for below in descendants(child)]


def kernels(pid: int) -> list[int]:
    """gVisor's kernels below a process, and after them their stubs, which have the same name."""
    return [child for child in descendants(pid) if read(Path(f"/proc/{child}/cmdline")).startswith("runsc-sandbox")]


def is_running(pid: int) -> bool:
    fields = read(Path(f"/proc/{pid}/stat")).rpartition(") ")[2].split()
    # The first thread can be a zombie while the others still hold the process's files and cgroups.
    return bool(fields) and (fields[0] not in "ZX" or int(fields[17]) > 1)


def status_line(pid: int, field: str) -> str:
    lines = read(Path(f"/proc/{pid}/status")).splitlines()
    return next((line.partition(":")[2].strip() for line in lines if line.startswith(field + ":")), "")


def status_kib(pid: int, field: str) -> int:
    return int(status_line(pid, field).split()[0])


def eventually(condition: Callable[[], object], seconds: float = 60) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True
