"""The machine looks right from inside, and commands can debug each other."""

import json
import platform
import shutil
import stat

import pytest

from driver import AGENT, ROOT
from harness.images import busybox, layout

# Stops its child at a harmless call, and turns that into a chmod which the filter would refuse.
SWAP_A_CALL = r"""
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>
int main(void) {
  int child = fork(), status;
  if (!child) { ptrace(PTRACE_TRACEME, 0, 0, 0); raise(SIGSTOP); syscall(SYS_getppid, "target", 0755); _exit(0); }
  while (waitpid(child, &status, 0) > 0 && WIFSTOPPED(status)) {
    struct user_regs_struct registers;
    if (ptrace(PTRACE_GETREGS, child, 0, &registers)) return 2;
    if (registers.orig_rax == SYS_getppid) {
      registers.orig_rax = SYS_chmod;
      if (ptrace(PTRACE_SETREGS, child, 0, &registers)) return 1;
    }
    if (ptrace(PTRACE_SYSCALL, child, 0, 0)) return 1;
  }
}
"""


def test_ls_says_nothing_of_symlinks(one_dev):
    (one_dev.project / "link").symlink_to("nowhere")
    assert one_dev.sh("ls -l link /usr/bin/sh 2>&1 >/dev/null", *AGENT) == ""


def test_dev_tty_is_the_commands_terminal_if_it_has_one(anyone):
    command = f"{anyone.program} exec -t -c 'echo hi >/dev/tty'"
    assert anyone.host(["script", "-qec", command, "/dev/null"]).stdout.strip("\0\r\n") == "hi"
    assert anyone.result("echo hi >/dev/tty")["exit_code"] != 0


def test_memory_and_cpus_match_the_limits(anyone):
    script = "grep MemTotal /proc/meminfo; echo $(($(getconf _PHYS_PAGES) * $(getconf PAGESIZE) >> 20)); nproc"
    assert anyone.sh(script, "--image", "host", "--memory", "300m").split() == ["MemTotal:", "307200", "kB", "300", "1"]


@pytest.mark.parametrize("flags", [(), ("--shared",)])
def test_the_login_the_time_zone_and_the_umask_are_the_callers(one_dev, flags):
    script = "echo $USER $LOGNAME $(id -un) $SHELL $(date +%z); touch new$(umask)"
    for mask, zone, offset in [(0o027, "JST-9", "+0900"), (0o002, "EST5", "-0500")]:
        said = one_dev.sh(script, *AGENT, *flags, env={"TZ": zone, "SHELL": "/bin/dash"}, umask=mask)
        assert said.split() == ["sandbox"] * 3 + ["/bin/dash", offset]
        assert stat.S_IMODE((one_dev.project / f"new{mask:04o}").stat().st_mode) == 0o666 & ~mask


def test_an_images_home_is_replaced_unless_it_is_writable(ctl):
    for name, home, expected in [("a", "/root", "/tmp"), ("b", "/tmp/", "/tmp/")]:
        ctl.add_image(name, layout([busybox()], config={"Env": [f"HOME={home}"]}))
        assert ctl.sh("touch ~/file && echo $HOME", "--image", name) == expected + "\n"


def test_a_workspace_has_the_name_that_the_user_knows(dev):
    dev.put("file", "text")
    link = dev.folder / "link"
    link.symlink_to(dev.project)
    assert dev.sh(f"cat {link}/file", *AGENT, "--workspace", link) == "text"
    assert dev.sh(f"cat {link}/file", *AGENT, env={"PWD": str(link)}) == "text"
    assert dev.sh("cat file", *AGENT, env={"PWD": "/long/gone"}) == "text"


def test_sanitizers_and_debuggers_work(one_dev):
    one_dev.put("a.c", "int answer = 42;\nint main(void) { return 0; }\n")
    one_dev.shell("gcc -fsanitize=address a.c -o checked; gcc -g a.c -o plain")
    assert one_dev.result("./checked", *AGENT)["exit_code"] == 0
    assert one_dev.result("./checked", *AGENT, "--ptrace", "off")["exit_code"] == 1
    if not (shutil.which("gdb") and shutil.which("strace")):
        pytest.skip("install gdb and strace")
    assert "$1 = 42" in one_dev.sh("gdb -batch -ex 'break main' -ex run -ex next -ex 'print answer' -ex bt ./plain", *AGENT)
    assert "exit_group(0)" in one_dev.sh("strace -f ./plain 2>&1", *AGENT, "--ptrace", "trace")
    assert "exit_group(0)" in one_dev.sh("strace -f ./plain 2>&1", *AGENT)
    assert "--ptrace trace" in " ".join(one_dev.result("cp /dev/.ironctl-strace /tmp/other; /tmp/other ./plain", *AGENT)["notes"])


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the tracer names x86's registers")
def test_a_tracer_reaches_neither_the_init_nor_past_the_filter(dev):
    target = dev.put("target")
    dev.put("swap.c", SWAP_A_CALL)
    dev.shell("gcc swap.c -o swap")
    attach = "perl -e 'print syscall(101, 16, 1, 0, 0), qq( $!\\n)'"
    for mode in ("debug", "trace"):
        assert dev.sh(f"{attach}; ./swap; echo $?", *AGENT, "--ptrace", mode) == "-1 Operation not permitted\n1\n"
    assert dev.sh("strace ./swap 2>&-; echo $?", *AGENT) != "0\n" and target.stat().st_mode & 0o777 == 0o644
    profile = json.loads((ROOT / "profiles/seccomp/default.json").read_text())
    profile["syscalls"].append({"names": ["ptrace"], "action": "SCMP_ACT_ALLOW"})
    dev.sh("./swap", *AGENT, "--seccomp", dev.write("all-of-ptrace.json", json.dumps(profile)))
    assert target.stat().st_mode & 0o777 == 0o755, "this gVisor filters a changed call again, so one mode could do both"
