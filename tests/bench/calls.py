"""One call, warm and cold, beside a bare `runsc run` of the same bundle."""

import json
import os
from typing import Callable

from bench.rig import IRONCTL, Rig, expect, figure, race
from harness.processes import status_kib


def bare_runsc(rig: Rig, script: str) -> Callable[[], str]:
    spec = json.loads(rig.run(IRONCTL, "spec"))
    spec["process"]["args"] = ["/bin/sh", "-c", script]
    bundle = rig.folder / "bundle"
    bundle.mkdir(exist_ok=True)
    (bundle / "config.json").write_text(json.dumps(spec))
    user = [] if os.geteuid() == 0 else ["--rootless", "--ignore-cgroups"]
    return lambda: rig.run(os.environ.get("IRONCTL_RUNSC", "runsc"), f"--root={rig.folder}/runsc", "--network=none",
                           "--oci-seccomp", *user, "run", "--bundle", bundle, f"ironctl-bench-{os.getpid()}")


def run(rig: Rig) -> None:
    bare = bare_runsc(rig, "echo hi")
    with rig.server() as server:
        # The rest lets the pool refill, as it does while a model thinks.
        bare_ms, cold_ms, warm_ms = race({
            "bare runsc run": lambda: expect(bare(), "hi\n"),
            "cold ironctl exec": lambda: expect(rig.run(IRONCTL, "exec", "-c", "echo hi"), "hi\n"),
            "warm sandbox_exec": lambda: expect(server.run("echo hi")["stdout"], "hi\n"),
        }, rounds=30, rest=0.4)
        (sustained_ms,) = race({"ten calls back to back": lambda: [server.run("echo hi") for _ in range(10)]}, rounds=4)
        figure("warm call", bare_ms / warm_ms, "times as fast as bare runsc", least=6)
        figure("cold exec", cold_ms / bare_ms, "times as long as bare runsc", most=1.1)
        figure("calls back to back", bare_ms * 10 / sustained_ms, "times the rate of bare runsc")
        flood = server.run("dd if=/dev/zero bs=1M count=1024", timeout_seconds=600)
        expect(flood["omitted_bytes"]["stdout"], 2**30 - 2**14)
        figure(f"server's peak memory, with 1 GiB printed in {flood['duration_ms']} ms",
               status_kib(server.process.pid, "VmHWM") / 1024, "MiB", most=20)
