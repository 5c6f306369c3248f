"""A real Debian image, made once with mmdebstrap and kept in the user's cache."""

import fcntl
import os
import subprocess
from pathlib import Path

PACKAGES = "gcc,libc6-dev,python3,nodejs,git,make"
# An index of Debian's sources of its own, so that the machine's settings stay as they are. It defines `src`, an apt-get.
SOURCE_INDEX = """mkdir -p ../apt/lists/partial ../apt/parts; apt=$(realpath ../apt)
src() { apt-get -qq -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts=$apt/parts \
  -o Dir::State::Lists=$apt/lists -o Dir::Cache=$apt "$@"; }
if [ ! -e $apt/ready ]; then
  apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Label: Debian' | sort -u >$apt/parts/debian.list
  src update; touch $apt/ready
fi
"""


def cache_folder() -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "ironctl-tests"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def rootfs_tar(packages: str = PACKAGES) -> Path:
    path = cache_folder() / f"debian-{packages}.tar"
    # Tests that run side by side may all find it missing.
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            draft = path.with_suffix(".draft")
            # The second option spares the disk, on which the tar is all that counts.
            with draft.open("wb") as output:
                subprocess.run(["mmdebstrap", "--quiet", "--dpkgopt=force-unsafe-io", "--variant=essential",
                                f"--include={packages}", "bookworm", "-"], stdout=output, check=True)
            draft.rename(path)
    return path
