"""tools/tidy.py must find a fault in any source, also where the build joins them into one unit."""

import json
import shutil
import subprocess
import sys

import pytest

from driver import ROOT

CLEAN = "static int answer() { return 1; }\n"


@pytest.mark.skipif(not shutil.which("clang-tidy"), reason="./dev lint installs clang-tidy")
@pytest.mark.parametrize("second, finding", [
    ("int twice(int n) { return n + n; }\n", None),
    ("int none(int n) { return n - n; }\n", "misc-redundant-expression"),
], ids=["clean", "a fault"])
def test_a_fault_in_any_file_fails_the_check(tmp_path, second, finding):
    build, sources = tmp_path / "build", {"../src/a.cpp": CLEAN, "../src/b.cpp": second}
    for folder in (build, tmp_path / "src"):
        folder.mkdir()
    shutil.copy(ROOT / ".clang-tidy", tmp_path)
    for name, text in sources.items():
        (build / name).write_text(text)
    # As Meson writes it.
    (build / "unity.cpp").write_text("".join(f"#include<{build}/{name}>\n" for name in sources))
    (build / "compile_commands.json").write_text(json.dumps(
        [{"directory": str(build), "file": "unity.cpp", "command": "c++ -c unity.cpp"}]))
    done = subprocess.run([sys.executable, ROOT / "tools/tidy.py", build], capture_output=True, text=True, check=False)
    if finding:
        assert done.returncode == 1 and "b.cpp" in done.stdout and finding in done.stdout
    else:
        assert (done.returncode, done.stdout) == (0, "")
