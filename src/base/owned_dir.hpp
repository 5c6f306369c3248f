#pragma once

#include <functional>
#include <string>

#include "base/fd.hpp"

namespace ironctl {

// A directory that lasts as long as its owner. The owner holds a lock on it, which the kernel drops however
// the owner ends, so a directory that can be locked is one that was left behind.
class OwnedDir {
 public:
  // Creates PARENT/PREFIX followed by random digits.
  OwnedDir(const std::string& parent, std::string_view prefix);
  OwnedDir(const OwnedDir&) = delete;
  OwnedDir& operator=(const OwnedDir&) = delete;
  ~OwnedDir();

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::string& path() const { return path_; }
  // Leaves the directory for a later sweep.
  void abandon() { lock_.reset(); }

 private:
  std::string name_;
  std::string path_;
  Fd lock_;
};

// Removes each directory in `parent` that has no owner, if `release` (given its path) returns true.
// What cannot be removed now stays for the next sweep.
void sweep_owned_dirs(const std::string& parent, const std::function<bool(const std::string&)>& release = {});

}  // namespace ironctl
