#include "guest/git_launcher.hpp"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>

#include "base/error.hpp"
#include "base/fd.hpp"
#include "guest/child.hpp"

namespace ironctl::guest {
namespace {

constexpr unsigned char kPreloadLibrary[] = {
#include "guest/git_preload.inc"
};

constexpr const char* kGitDirectory = "/dev/.ironctl-git";
constexpr const char* kRealGit = "/dev/.ironctl-git/git";
constexpr const char* kPreloadPath = "/dev/.ironctl-git/preload.so";

bool is_plain_file(const char* path) {
  struct stat status {};
  return ::lstat(path, &status) == 0 && S_ISREG(status.st_mode);
}

}  // namespace

void install_git_launcher() {
  if (!is_plain_file("/usr/bin/git")) return;
  check(::mkdir(kGitDirectory, 0755), "create", kGitDirectory);
  const Fd library(check(::open(kPreloadPath, O_WRONLY | O_CREAT | O_CLOEXEC, 0555), "create", kPreloadPath));
  write_all(library.get(), {reinterpret_cast<const char*>(kPreloadLibrary), sizeof kPreloadLibrary},
            kPreloadPath);
  const Fd mount_point(check(::open(kRealGit, O_RDONLY | O_CREAT | O_CLOEXEC, 0555), "create", kRealGit));
  check(::mount("/usr/bin/git", kRealGit, nullptr, MS_BIND, nullptr), "mount", kRealGit);
  // git starts its subcommands from one of the other two.
  for (const char* git : {"/usr/bin/git", "/usr/lib/git-core/git", "/usr/libexec/git-core/git"}) {
    if (is_plain_file(git))
      check(::mount(program_invocation_name, git, nullptr, MS_BIND, nullptr), "mount over", git);
  }
}

bool is_run_as_git() {
  return ::access(kRealGit, F_OK) == 0;
}

void launch_git(char** argv) {
  const char* others = std::getenv("LD_PRELOAD");
  ::setenv("LD_PRELOAD", (std::string(kPreloadPath) + ":" + (others != nullptr ? others : "")).c_str(), 1);
  ::execv(kRealGit, argv);
  std::perror("ironctl: cannot run git");
  ::_exit(kCannotRun);
}

}  // namespace ironctl::guest
