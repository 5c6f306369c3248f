#pragma once

#include <optional>
#include <string>

#include "base/files.hpp"

namespace ironctl {

// A tree that is not trusted. Paths resolve as if it were the root: an absolute symlink restarts there and
// ".." stops there. Each step opens one name without following it, so nothing outside can be reached.
class RootDir {
 public:
  explicit RootDir(const std::string& path) : root_(open_dir(path)) {}

  struct Entry {
    Fd parent;
    std::string name;  // "." for a directory, which is then its own `parent`
    std::string path;  // from the root, with no symlink in it: "/usr/bin/sh"
    FileStatus status;
  };
  struct Directory {
    Fd fd;
    std::string path;    // as above, but empty for the root
    size_t created = 0;  // how many parent directories were made
  };

  [[nodiscard]] int fd() const { return root_.get(); }

  // Nothing where the path does not exist.
  [[nodiscard]] std::optional<Entry> find(std::string_view path, bool follow_last = true) const;
  [[nodiscard]] std::optional<Directory> find_directory(std::string_view path) const;
  // Creates what is missing with mode 0755, also behind a dangling symlink.
  [[nodiscard]] Directory make_directory(std::string_view path) const;
  // Where the path leads, whether or not its end exists.
  [[nodiscard]] std::string resolve(std::string_view path) const;
  // Each directory and symlink that resolving the path passes, and last its target.
  [[nodiscard]] std::vector<std::string> steps_to(std::string_view path) const;

 private:
  struct Walk;
  [[nodiscard]] Walk walk(std::string_view path, bool follow_last, bool create,
                          std::vector<std::string>* steps = nullptr) const;

  Fd root_;
};

}  // namespace ironctl
