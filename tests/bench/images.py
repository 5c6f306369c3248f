"""Importing an image, beside `umoci raw unpack`."""

import gzip
import os
import shutil
import subprocess
from pathlib import Path

from bench.rig import IRONCTL, Rig, expect, figure, race
from harness import debian
from harness.images import busybox, file, layout, tar


def peak_mib(rig: Rig, *argv: str | Path) -> float:
    # GNU time, since a child of this large process would start with its peak.
    report = subprocess.run(["/usr/bin/time", "-f", "%M", *argv], env=rig.env, capture_output=True, check=True)
    return int(report.stderr.split()[-1]) / 1024


def run(rig: Rig) -> None:
    layer = debian.rootfs_tar().read_bytes()
    source = layout([layer], stored=[gzip.compress(layer, 6)]).write(rig.folder / "debian")
    print(f"  a Debian layer of {len(layer) / 1e6:.0f} MB")
    aside = rig.folder / "aside"
    aside.mkdir()

    def reset() -> None:
        # Moved and not removed: ext4 is slow to make files where it has just deleted some.
        for name in ("umoci", "ironctl"):
            if (rig.folder / name).exists():
                shutil.move(rig.folder / name, aside / str(len(os.listdir(aside))))
        os.sync()

    rootless = ["--rootless"] if os.geteuid() else []
    umoci_ms, our_ms = race({
        "umoci raw unpack": lambda: rig.run("umoci", "--log=error", "raw", "unpack", *rootless,
                                            "--image", f"{source}:t", rig.folder / "umoci"),
        "ironctl image import": lambda: rig.run(IRONCTL, "image", "import", source),
    }, rounds=3, between=reset)
    figure("import", umoci_ms / our_ms, "times as fast as umoci", least=2)

    few, many = (layout([tar(file(f"d{n // 100}/f{n}", b"x" * 100) for n in range(count))]).write(rig.folder / str(count))
                 for count in (10_000, 100_000))
    few_ms, many_ms = race({"10,000 files": lambda: rig.run(IRONCTL, "image", "import", few),
                            "100,000 files": lambda: rig.run(IRONCTL, "image", "import", many)}, rounds=3, between=reset)
    figure("ten times the files", many_ms / few_ms, "times as long", most=12)

    reset()
    figure("import's peak memory", peak_mib(rig, IRONCTL, "image", "import", source), "MiB", most=64)
    rig.run(IRONCTL, "image", "import", layout([busybox()]).write(rig.folder / "small"))
    os.sync()

    def start(image: str) -> None:
        expect(rig.run(IRONCTL, "exec", "--image", image, "-c", "echo hi"), "hi\n")

    small_ms, large_ms = race({"exec in a 2 MB image": lambda: start("small:t"),
                               "exec in the Debian image": lambda: start("debian:t")}, rounds=20)
    figure("a start in the large image", large_ms / small_ms, "times as long as in the small one")
