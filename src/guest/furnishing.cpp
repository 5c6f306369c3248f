#include "guest/furnishing.hpp"

#include <fcntl.h>
#include <glob.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>

#include "base/error.hpp"
#include "base/fd.hpp"
#include "guest/delegation.hpp"
#include "guest/git_launcher.hpp"
#include "guest/identity.hpp"
#include "guest/observe.hpp"
#include "guest/tools/tools.hpp"

namespace ironctl::guest {
namespace {

void make_parents(const std::string& path, mode_t mode) {
  for (size_t slash = 0; (slash = path.find('/', slash + 1)) != std::string::npos;)
    ::mkdir(path.substr(0, slash).c_str(), mode);
}

void link_at(const std::string& path, const std::string& target) {
  make_parents(path, 0755);
  // One outside /tmp is in the root already.
  std::ignore = ::symlink(target.c_str(), path.c_str());
}

// Programs size their work by the cores that they may use, and gVisor boots on no fewer than two.
void keep_to_cores(uint32_t count) {
  cpu_set_t cores{};
  for (uint32_t core = 0; core < std::min<uint32_t>(count, CPU_SETSIZE); ++core) CPU_SET(core, &cores);
  if (count > 0) ::sched_setaffinity(0, sizeof cores, &cores);
}

void stand_in_for_strace() {
  struct stat status {};
  if (::lstat("/usr/bin/strace", &status) < 0 || !S_ISREG(status.st_mode)) return;
  const Fd mount_point(
      check(::open(kRealTracer, O_RDONLY | O_CREAT | O_CLOEXEC, 0555), "create", kRealTracer));
  check(::mount("/usr/bin/strace", kRealTracer, nullptr, MS_BIND, nullptr), "mount", kRealTracer);
  check(::mount(program_invocation_name, "/usr/bin/strace", nullptr, MS_BIND, nullptr), "mount over strace");
}

// So that npm, pip and cargo install there with no sudo.
void give_usr_local_to(uint32_t user) {
  glob_t found{};
  ::glob("/usr/local/{,bin/,include/,lib/,lib/node_modules/,lib/python*/*-packages/,share/,share/man/}",
         GLOB_BRACE, nullptr, &found);
  for (const char* path : std::span(found.gl_pathv, found.gl_pathc)) std::ignore = ::chown(path, user, user);
  ::globfree(&found);
}

// Or it would fail to upgrade those packages, since a mount point cannot be replaced.
void keep_dpkg_from_stand_ins() {
  std::string lines;
  for (const std::string& path : foreign_paths()) {
    if (path.starts_with("/usr/") && (path.ends_with("/git") || path.ends_with("/strace")))
      lines += "path-exclude=" + path + "\n";
  }
  const Fd file(lines.empty() ? -1 : ::open(kDpkgSettings, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644));
  if (file) write_all(file.get(), lines, kDpkgSettings);
}

void furnish_writable_root(const wire::Setup& setup) {
  link_at(std::string(wire::kToolDirectory) + "/sudo", program_invocation_name);
  if (!setup.root.builds) make_parents("/usr/local/bin/", 0755);
  // For a login shell, which sets its own PATH.
  std::ignore = ::symlink(program_invocation_name, "/usr/local/bin/sudo");
  keep_dpkg_from_stand_ins();
  if (!setup.root.builds) return give_usr_local_to(setup.command_uid);
  // What a step leaves there is part of the image.
  check(::umount2("/tmp", MNT_DETACH), "unmount /tmp");
  check(::chmod("/tmp", 01777), "set the mode of /tmp");
}

}  // namespace

void furnish_as_root(const wire::Setup& setup) {
  // Anywhere else these files could be the host's. The host refuses such a sandbox when it has the report.
  if (!kernel_is_gvisor()) return;
  keep_to_cores(setup.cores);
  for (const auto& [path, target] : setup.links) link_at(path, target);
  if (setup.covers && setup.files.contains(std::string(wire::kGitConfigPath)) && !setup.root.builds)
    install_git_launcher();
  if (setup.ptrace && !setup.traces_calls && setup.covers) stand_in_for_strace();
  if (setup.root.writable) furnish_writable_root(setup);
}

void write_for_commands(const wire::Setup& setup, const std::string& path, std::string_view content) {
  if (content.empty()) return;
  const ActingAs user(setup, setup.command_uid);
  constexpr int kFlags = O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
  Fd file(::open(path.c_str(), kFlags, 0644));
  if (!file) {
    make_parents(path, 0700);
    file.reset(::open(path.c_str(), kFlags, 0644));
  }
  if (::write(file.get(), content.data(), content.size()) < 0) std::perror("guest init: the user's settings");
}

}  // namespace ironctl::guest
