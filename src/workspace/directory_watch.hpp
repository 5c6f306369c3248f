#pragma once

#include <functional>
#include <map>
#include <string>

#include "base/fd.hpp"

namespace ironctl {

// Tells of changes to the entries of directories, through inotify.
class DirectoryWatch {
 public:
  struct Change {
    std::string name;
    bool renewed;  // it appeared, went or was replaced; otherwise it was written in place
  };
  using Listener = std::function<void(const Change&)>;

  // A directory has one listener for each `purpose`. False if the directory is gone or unreadable.
  bool add(const std::string& directory, const std::string& purpose, Listener listener);

  // -1 while nothing is watched.
  [[nodiscard]] int fd() const { return inotify_.get(); }
  // Calls the listeners for all that has happened. False if the kernel dropped some of it.
  bool drain();

 private:
  Fd inotify_;
  std::map<int, std::map<std::string, Listener>> listeners_;
};

}  // namespace ironctl
