#pragma once

#include <optional>
#include <string>
#include <vector>

// What ironctl needs to know of git's own files. Nothing here runs git, and all input may be hostile.
namespace ironctl {

constexpr uint64_t kMaxGitIndex = uint64_t{512} << 20;

// Whether any part of the path is .git, in whatever case.
bool is_in_git_dir(std::string_view path);
// What follows the first ".git/". Empty if there is none.
std::string_view within_git_dir(std::string_view path);
// The same, also past the directory of a submodule or a worktree: "refs/heads/main", "HEAD", "objects".
std::string_view within_repository(std::string_view path);

// Of an index of version 2 to 4. The sorted paths, or none if it is no index.
std::vector<std::string> paths_in_index(std::string_view index);
struct IndexLayout {
  size_t id_size = 0;  // 0 if it is no index
  // Each path, with the offset of its stat data.
  std::vector<std::pair<std::string, size_t>> entries;
};
IndexLayout layout_of_index(std::string_view index);
// A hash of its entries without their stat data, or 0 if it is no index.
uint64_t meaning_of_index(std::string_view index, uint64_t seed);

// Nothing unless it is a plain file within the limit that can be read. Its last part may be no symlink.
std::optional<std::string> read_plain_file(int directory, const std::string& path, uint64_t limit);

}  // namespace ironctl
