"""`doctor` and a failed launch both name the cause and the cure."""

import json
import shlex

import pytest

# Covering a part of /proc makes the kernel refuse a new one, much as AppArmor would.
COVER_PROC = "mount -t tmpfs none /proc/sys/kernel"
SIDECARS = ["sidecar-usage-policy"]
NEEDS_SIDECAR = """echo 'sidecar "gvisor_sentry" not usable (no such file or directory)' >&2; exit 128"""
SAYS_NOTHING = "echo 'cannot read client sync file: EOF' >&2; exit 128"


def checks(output):
    return {check["name"]: check for check in json.loads(output)["checks"]}


def disguised_runsc(ctl, version=None, flags=(), before_run=""):
    """Real runsc, which gives another version, lists more flags, or first runs some shell."""
    runsc = shlex.quote(ctl.runsc)
    answer = "" if version is None else f"echo 'runsc version {version}'; exit"
    return ctl.write("disguised/runsc", f"""#!/bin/sh
case $1 in
--version) {answer} ;;
flags) for flag in {" ".join(flags)}; do echo "  -$flag value"; done ;;
*) {before_run} ;;
esac
exec {runsc} "$@"
""", 0o755)


def test_a_healthy_host(anyone):
    found = checks(anyone.ok("doctor", "--json"))
    assert found["sandbox"]["status"] == "ok" and "runtime=runsc (gVisor)" in found["sandbox"]["detail"]
    assert (found["cgroups"]["status"] == "warning") == ("no cgroup" in found["sandbox"]["detail"])


def test_the_old_runsc_draws_a_warning(make_ironctl):
    found = checks(make_ironctl("user", "2022").ok("doctor", "--json"))
    assert found["runsc"]["status"] == "warning" and "bookworm-backports" in found["runsc"]["cure"]
    assert found["sandbox"]["status"] == "ok"


@pytest.mark.parametrize("version, status", [
    ("0.0~20230807.0", "warning"), ("release-20230807.0", "warning"), ("release-20240729.0", "ok")])
def test_a_runsc_older_than_the_tested_ones_draws_a_warning(ctl, version, status):
    found = checks(ctl.ok("doctor", "--json", "--runsc", disguised_runsc(ctl, version)))["runsc"]
    assert found["status"] == status
    assert version in found["detail"]
    assert ("untested" in found["detail"]) == (status == "warning")
    assert ("Install 20240729 or later" in found.get("cure", "")) == (status == "warning")


@pytest.mark.parametrize("setup, cause, cure", [
    ("export IRONCTL_RUNSC=/nowhere/runsc", "runsc was not found", "Install gVisor"),
    ("export IRONCTL_RUNSC=/bin/false", "is not a working runsc", "Install gVisor"),
    ("ulimit -n 200", "open files is 200", "ulimit -n"),
    ("echo 0 >/proc/sys/user/max_user_namespaces", "user.max_user_namespaces=0", "sysctl -w"),
    (COVER_PROC + "; export container=podman", "blocked by the container", "--security-opt"),
    ("mkdir -p $IRONCTL_HOME; mount -t tmpfs -o noexec none $IRONCTL_HOME", "mounted noexec", "IRONCTL_HOME"),
    ("mkdir -p $IRONCTL_HOME; mount -t tmpfs -o size=256k none $IRONCTL_HOME", " disk", "Free some space"),
])
def test_a_faulty_host(ctl, setup, cause, cure):
    for args, code in ((["doctor"], 1), (["exec", "-c", "echo ran"], 125)):
        done = ctl.in_namespace(setup, *args)
        said = done.stdout + done.stderr
        assert done.returncode == code and cause in said and cure in said and "EOF" not in said, said


def test_apparmor_is_named(ctl):
    setup = COVER_PROC + "; echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns"
    done = ctl.in_namespace(setup + '; exec unshare -U --map-user=1 --map-group=1 "$@"', "exec", "-c", "true")
    assert done.returncode == 125 and "blocked by AppArmor" in done.stderr and "apparmor_parser" in done.stderr
    assert 'profile ironctl "/{' in done.stderr and all(name in done.stderr for name in ("/ironctl-sh,", "/ironctl-http,"))


@pytest.mark.parametrize("mode", [[], ["--prove"]], ids=["plain", "prove"])
def test_missing_sidecars_are_no_failure_if_runsc_boots(ctl, mode):
    found = checks(ctl.ok("doctor", "--json", *mode, "--runsc", disguised_runsc(ctl, flags=SIDECARS)))
    assert found["sidecars"]["status"] == "warning"


@pytest.mark.parametrize("failure", [NEEDS_SIDECAR, SAYS_NOTHING], ids=["named", "silent"])
def test_missing_sidecars_are_blamed_for_a_failed_boot(ctl, failure):
    runsc = disguised_runsc(ctl, flags=SIDECARS, before_run=failure)
    message = ctl.refusal("exec", "--runsc", runsc, "-c", "true")
    assert "gvisor-bin is missing" in message
    assert "Unpack the whole" in message
    for mode in ([], ["--prove"]):
        done = ctl.run("doctor", "--json", *mode, "--runsc", runsc)
        assert (done.returncode, checks(done.stdout)["sidecars"]["status"]) == (1, "failure"), mode


def test_missing_sidecars_are_not_blamed_for_another_fault(ctl):
    fault = """echo 'sidecar is missing, using the embedded one' >&2; set -- --platform=nonesuch "$@" """
    runsc = disguised_runsc(ctl, flags=SIDECARS, before_run=fault)
    message = ctl.refusal("exec", "--runsc", runsc, "-c", "true")
    assert "nonesuch" in message
    assert "gvisor-bin" not in message
    for mode in ([], ["--prove"]):
        done = ctl.run("doctor", "--json", *mode, "--runsc", runsc)
        assert (done.returncode, checks(done.stdout)["sidecars"]["status"]) == (1, "warning"), mode


# Under the first, runsc cannot even list its flags.
@pytest.mark.parametrize("mebibytes", [400, 1500])
def test_a_low_limit_on_address_space_is_named(ctl, mebibytes):
    runsc = disguised_runsc(ctl, flags=SIDECARS)
    limited = ["prlimit", f"--as={mebibytes << 20}", ctl.program]
    done = ctl.host([*limited, "exec", "--runsc", runsc, "-c", "true"])
    assert done.returncode == 125
    assert "the limit on address space (ulimit -v)" in done.stderr
    assert "ulimit -v unlimited" in done.stderr
    assert "gvisor-bin" not in done.stderr
    for mode in ([], ["--prove"]):
        done = ctl.host([*limited, "doctor", "--json", *mode, "--runsc", runsc])
        found = checks(done.stdout)["address space"]
        assert (done.returncode, found["status"]) == (1, "failure"), mode
        assert "ulimit -v unlimited" in found["cure"]


@pytest.mark.parametrize("limit, cure", [("--as", "ulimit -v unlimited"), ("--data", "ulimit -d unlimited")])
def test_a_limit_on_address_space_that_allows_a_boot_is_a_warning(ctl, limit, cure):
    done = ctl.host(["prlimit", f"{limit}={64 << 30}", ctl.program, "doctor", "--json"])
    found = checks(done.stdout)["address space"]
    assert (done.returncode, found["status"]) == (0, "warning")
    assert cure in found["cure"]


def test_runscs_own_failure_is_told_from_its_log(core):
    broken = core.faulty_runsc("spec['mounts'][-1]['source'] = '/nowhere/init'")
    message = core.refusal("exec", "--runsc", broken, "-c", "true")
    assert "did not start" in message and "/nowhere/init" in message and "EOF" not in message


def test_a_server_without_runsc_tells_each_call(ctl):
    result = ctl.serve("--runsc", "/nowhere/runsc").call("true")
    assert result["isError"] and "runsc was not found" in result["content"][0]["text"]


def test_few_open_files_are_a_warning(ctl):
    ctl.prefix += ["prlimit", "--nofile=1024"]
    (row,) = [check for check in ctl.json("doctor")["checks"] if check["name"] == "open files"]
    assert row["status"] == "warning" and "4096" in row["cure"]
