#pragma once

#include <memory>
#include <string>
#include <vector>

namespace ironctl {

// What git ignores and tracks in one directory of a tree. Paths are from the tree's root. It is cheap to
// copy, and any thread may use it.
class IgnoreRules {
 public:
  // All that applies at the root of `workspace` from outside it: the user's global file, and the files of a
  // repository that it lies in.
  static IgnoreRules above(const std::string& workspace);

  // With a .gitignore's text. `prefix` is its directory's path, with a slash at the end unless empty.
  [[nodiscard]] IgnoreRules with_file(std::string_view prefix, std::string_view text) const;
  // With the .gitignore of that open directory, if it has one.
  [[nodiscard]] IgnoreRules with_file_in(std::string_view prefix, int directory) const;
  // For the top of a repository, where the rules from above end. `directory` is its absolute path.
  [[nodiscard]] IgnoreRules in_repository(std::string_view prefix, const std::string& directory) const;

  // By the patterns alone. Whatever lies in an ignored directory is ignored too, which the caller must track.
  [[nodiscard]] bool matches(std::string_view path, bool is_directory) const;
  // Whether the index has the path, or one below it. The first call reads the index.
  [[nodiscard]] bool tracks(std::string_view path) const;

 private:
  struct File;
  struct Index;

  [[nodiscard]] IgnoreRules with_patterns(size_t base, std::string_view text) const;
  [[nodiscard]] IgnoreRules with_repository(size_t base, const std::string& directory) const;

  std::string lead_;  // from the top of the repository around the tree to its root
  std::shared_ptr<const std::string> global_;
  std::shared_ptr<const File> innermost_;
  std::shared_ptr<Index> index_;
};

}  // namespace ironctl
