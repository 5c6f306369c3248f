#include "base/owned_dir.hpp"

#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/log.hpp"
#include "base/text.hpp"

namespace ironctl {

OwnedDir::OwnedDir(const std::string& parent, std::string_view prefix) {
  make_private_dir(parent);
  // A sweep may take the directory between its creation and the lock.
  do {
    name_ = fmt::format("{}{}", prefix, random_hex(6));
    path_ = fmt::format("{}/{}", parent, name_);
    check(::mkdir(path_.c_str(), 0700), "create", path_);
    lock_ = open_if_exists(AT_FDCWD, path_, O_RDONLY | O_DIRECTORY);
  } while (!lock_ || !lock_file(lock_, LOCK_EX | LOCK_NB) || !exists(path_));
}

OwnedDir::~OwnedDir() {
  try {
    if (lock_) remove_tree(AT_FDCWD, path_);
  } catch (const Error& error) {
    log(LogLevel::kWarning, path_ + " is left for the next sweep", error);
    abandon();
  }
}

void sweep_owned_dirs(const std::string& parent, const std::function<bool(const std::string&)>& release) {
  const Fd dir(::open(parent.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!dir || status_of(dir).st_uid != ::geteuid()) return;
  for (const std::string& name : list_dir(dir.get())) {
    try {
      const Fd left = open_if_exists(dir.get(), name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
      if (!left || !lock_file(left, LOCK_EX | LOCK_NB)) continue;
      if (!release || release(fmt::format("{}/{}", parent, name))) remove_tree(dir.get(), name);
    } catch (const Error& error) {
      log(LogLevel::kWarning, name + " is left for the next sweep", error);
    }
  }
}

}  // namespace ironctl
