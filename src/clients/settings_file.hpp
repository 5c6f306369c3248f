#pragma once

#include <optional>
#include <string>

#include "base/files.hpp"

namespace ironctl::clients {

// Another program's file, read once and then perhaps replaced.
class SettingsFile {
 public:
  // Symlinks are followed, and stay. A project is not trusted, so its links may not lead out of it.
  SettingsFile(const std::string& path, const std::optional<std::string>& project, size_t max_bytes);

  // Nothing if there is no file yet.
  [[nodiscard]] const std::optional<std::string>& bytes() const { return bytes_; }
  // In one step, keeping the mode, the owner and the extended attributes. Throws if it has changed meanwhile.
  void replace(std::string_view bytes) const;

 private:
  [[nodiscard]] Fd open_directory(bool create) const;
  [[nodiscard]] Fd open_file(const Fd& directory) const;

  std::string target_;  // with no symlinks
  std::string name_;
  bool shared_;
  size_t max_bytes_;
  std::optional<std::string> bytes_;
};

}  // namespace ironctl::clients
