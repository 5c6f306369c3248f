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
    bool is_directory;
  };
  using Listener = std::function<void(const Change&)>;

  // For the entry `name`, or for all if that is empty. Each has one listener for each `purpose`. It does
  // nothing if the directory is gone or unreadable, and throws if the kernel has no more watches.
  void add(const std::string& directory, const std::string& name, const std::string& purpose,
           Listener listener);
  // For the directories of a whole tree. The user's editor needs watches too, so these may take only a
  // sixteenth of the user's. False past that.
  bool add_within_budget(const std::string& directory, const std::string& purpose, Listener listener);

  // -1 while nothing is watched.
  [[nodiscard]] int fd() const { return inotify_.get(); }
  // Calls the listeners for all that has happened. False if the kernel dropped some of it.
  bool drain();

 private:
  using Listeners = std::map<std::string, Listener>;

  int watch(const std::string& directory);
  void notify(int id, const Change& change);

  Fd inotify_;
  size_t budget_ = 0;
  std::map<int, std::map<std::string, Listeners>> listeners_;
};

}  // namespace ironctl
