#pragma once

#include <sys/types.h>

#include <functional>

#include "wire/files.hpp"

namespace ironctl::guest {

// The mounts that hide and protect paths. gVisor drops one when it finds that the host has replaced what it
// lay on, so they are compared with what is really there each time.
class Covers {
 public:
  Covers();

  // Makes them as `wanted` says. `on_make` is told of each just before it is made. Returns the errno of each
  // that could not be.
  std::map<std::string, uint32_t> arrange(const std::vector<wire::Cover>& wanted,
                                          const std::function<void(const wire::Cover&)>& on_make);

 private:
  using FileId = std::pair<dev_t, ino_t>;
  struct Made {
    wire::Cover cover;
    FileId shows;
    std::string pin;  // where the mount that pins it is, if it has one
  };

  static std::optional<FileId> identify(const std::string& path);
  [[nodiscard]] bool holds(const Made& made) const;
  Made make(const wire::Cover& cover);
  std::string pin(const std::string& path, const std::string& blank);
  static void lift(const Made& made);

  std::string blank_file_;
  std::string blank_directory_;
  std::map<std::string, Made> made_;
  size_t pins_ = 0;
};

}  // namespace ironctl::guest
