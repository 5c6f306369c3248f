#include "copy/prune.hpp"

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/state_dir.hpp"
#include "checkpoint/history.hpp"

namespace ironctl {
namespace {

// A workspace may be on a disk that is unplugged, or have been deleted by mistake.
constexpr time_t kAbandonedAfter = 30 * 24 * 3600;

uint64_t bytes_below(int directory, const std::string& name, size_t depth) {
  constexpr uint64_t kBlock = 512;
  FileStatus status{};
  if (::fstatat(directory, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) < 0) return 0;
  uint64_t bytes = status.st_blocks * kBlock;
  const Fd inner(depth > kMaxTreeDepth || !S_ISDIR(status.st_mode)
                     ? -1
                     : ::openat(directory, name.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  for (const std::string& child : inner ? list_dir_if_readable(path_of(inner)) : std::vector<std::string>())
    bytes += bytes_below(inner.get(), child, depth + 1);
  return bytes;
}

// Empty if there is nothing to say.
std::string prune_store(const std::string& directory) {
  try {
    CheckpointStore store(directory);
    store.verify();
    const time_t last_command = status_at(AT_FDCWD, directory + "/running")
                                    .value_or(status_at(AT_FDCWD, directory + "/lock").value_or(FileStatus{}))
                                    .st_mtime;
    if (!exists(store.workspace()) && std::time(nullptr) - last_command > kAbandonedAfter) {
      remove_tree(AT_FDCWD, directory);
      return fmt::format("removed the checkpoints of {}, which is gone", store.workspace());
    }
    return sweep_store(store)
               ? ""
               : fmt::format("passed over the checkpoints of {}, which are in use", store.workspace());
  } catch (const Error& error) {
    if (error.code() != Database::kDamaged) return fmt::format("passed over {}: {}", directory, error.what());
    remove_tree(AT_FDCWD, directory);
    return fmt::format("removed {}, which was damaged", directory);
  }
}

}  // namespace

std::vector<std::string> prune_stores(const std::string& state) {
  std::vector<std::string> lines;
  const std::string parent = StateDir(state).checkpoints();
  for (const std::string& name : list_dir_if_exists(parent)) {
    if (std::string line = name.starts_with("v1-") ? prune_store(parent + "/" + name) : ""; !line.empty())
      lines.push_back(std::move(line));
  }
  return lines;
}

uint64_t bytes_below(int directory, const std::string& name) {
  return bytes_below(directory, name, 0);
}

}  // namespace ironctl
