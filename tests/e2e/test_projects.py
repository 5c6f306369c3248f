"""Real projects' own builds and tests give the same results natively and in the agent profile: ./dev test --projects."""

import re
import subprocess
from collections import Counter
from typing import NamedTuple

import pytest

from driver import AGENT, BUILD
from harness import debian

pytestmark = pytest.mark.projects


def source(name):
    return f"{debian.SOURCE_INDEX} src source {name}; mv */ tree"


def installed(name, path):
    """For packages that ship their sources with the tests."""
    return f"apt-get -qq download {name}; dpkg -x *.deb all; mv all/{path} tree"


def npm(name):
    return (f"tar xzf $(npm pack -s {name}); mkdir tool; npm install -s --prefix tool --ignore-scripts tape@5.9.0; "
            "mv tool/node_modules package; mv package tree")


class Project(NamedTuple):
    name: str
    language: str
    fetch: str
    script: str
    # Matches the line of each test, with its name and outcome and without its time.
    line: str
    passed: str


CMAKE = "cmake -B out -DENABLE_CUSTOM_COMPILER_FLAGS=off . && make -s -j2 -C out && ctest --test-dir out"
PYTEST = ("python3 -m pytest -v -p no:cacheprovider", r"^\S+::\S+ [A-Z]+", "PASSED")
TAPE = ("node_modules/.bin/tape 'test/*.js'", r"^(?:not )?ok \d+", "^ok")
GO = ("{ test -e go.mod || go mod init github.com/pkg/errors; } && go test -v ./...", r"--- [A-Z]+: \S+", "PASS")
CARGO = ("cargo test --offline", r"^test .* \.\.\. \w+", "ok$")
JUNIT = """cd java-diff-utils; mkdir -p target/test-classes; cp -r src/test/resources/* target/test-classes
export CLASSPATH=target/test-classes$(printf ':%s' /usr/share/java/{junit-jupiter,junit-platform,opentest4j,open-test,\
apiguardian,picocli,univocity,assertj-core,byte-buddy}*.jar)
javac -encoding UTF-8 -nowarn -d target/test-classes $(find src -name '*.java') &&
java org.junit.platform.console.ConsoleLauncher --scan-classpath target/test-classes \
  --disable-ansi-colors --details-theme ascii"""
PYTHON, CRATES = "usr/lib/python3/dist-packages", "usr/share/cargo/registry/*"
PROJECTS = [
    Project("cJSON", "C", source("cjson"), CMAKE, r"Test +#\d+: \S+ \.* *\**\w+", "Passed"),
    Project("TinyXML-2", "C++", source("tinyxml2"), "mkdir -p resources/out; make -s xmltest && ./xmltest",
            r"^\[(?:pass|fail)\] [^\[\n]*", r"^\[pass"),
    Project("toolz", "Python", installed("python3-toolz", PYTHON), *PYTEST),
    Project("simplejson", "Python", installed("python3-simplejson", PYTHON), *PYTEST),
    Project("minimist", "Node", npm("minimist@1.2.8"), *TAPE),
    Project("deep-equal", "Node", npm("deep-equal@1.0.1"), *TAPE),
    Project("fast-json-stable-stringify", "Node", npm("fast-json-stable-stringify@2.1.0"), *TAPE),
    Project("google/uuid", "Go", source("golang-github-google-uuid"), *GO),
    Project("pkg/errors", "Go", source("golang-github-pkg-errors"), *GO),
    Project("fnv", "Rust", source("rust-fnv"), *CARGO),
    Project("itoa", "Rust", installed("librust-itoa-dev", CRATES), *CARGO),
    Project("java-diff-utils", "Java", source("java-diff-utils"), JUNIT, r"\w+\(\) \[(?:OK|X|S|A)\]", "OK"),
]


@pytest.fixture(scope="module")
def table():
    rows = ["| Project | Language | Tests | Pass natively | Pass inside | Differ |", "|---" * 6 + "|"]
    yield rows
    (BUILD / "projects.md").write_text("\n".join(rows) + "\n")


def fetch(project):
    folder = BUILD / "projects" / project.name.replace("/", "-")
    if not (folder / "tree").exists():
        subprocess.run(["rm", "-rf", folder], check=True)
        folder.mkdir(parents=True)
        subprocess.run(["bash", "-ec", project.fetch], cwd=folder, check=True)
    return folder / "tree"


@pytest.mark.parametrize("project", PROJECTS, ids=lambda project: project.name)
def test_each_test_ends_as_it_does_natively(one_dev, table, project):
    results, runs = [], []
    for place, prefix in [("native", []), ("inside", [one_dev.program, "exec", *AGENT, "--"])]:
        copy = one_dev.project / place
        subprocess.run(["cp", "-r", fetch(project), copy], check=True)
        subprocess.run(["chown", "-R", f"{one_dev.uid}:{copy.parent.stat().st_gid}", copy], check=True)
        runs.append(one_dev.host([*prefix, "bash", "-c", project.script], cwd=copy, env={"LANG": "C.UTF-8"}))
        results.append(Counter(re.findall(project.line, runs[-1].stdout, re.MULTILINE)))
    native, inside = results
    passed = [sum(count for line, count in result.items() if re.search(project.passed, line)) for result in results]
    differ = max((native - inside).total(), (inside - native).total())
    table.append("| " + " | ".join(map(str, [project.name, project.language, native.total(), *passed, differ])) + " |")
    assert passed[0] > 0, runs[0].stdout[-2000:] + runs[0].stderr[-2000:]
    assert (inside, runs[1].returncode) == (native, runs[0].returncode), runs[1].stdout[-2000:] + runs[1].stderr[-2000:]
