#include "workspace/missing_files.hpp"

#include <algorithm>

#include "workspace/git_files.hpp"

namespace ironctl {

std::vector<std::string> notes_on_missing_files(const std::vector<Quarantine::Item>& items,
                                                const HostPath& workspace, const std::string& index) {
  std::map<std::string, std::string> ids;
  for (const Quarantine::Item& item : items) {
    const HostPath path(item.path);
    FileStatus status{};
    if (path.is_within(workspace) && !item.place.empty() && ::lstat(item.path.c_str(), &status) < 0)
      ids[path.relative_to(workspace).str()] = item.id;
  }
  std::erase_if(ids, [](const auto& entry) { return is_in_git_dir(entry.first); });
  if (ids.empty()) return {};
  const std::vector<std::string> tracked =
      paths_in_index(read_plain_file(AT_FDCWD, index, kMaxGitIndex).value_or(""));
  std::vector<std::string> notes;
  for (const auto& [path, id] : ids) {
    const auto below = std::ranges::lower_bound(tracked, path + "/");
    if (!std::ranges::binary_search(tracked, path) &&
        (below == tracked.end() || !below->starts_with(path + "/")))
      continue;
    notes.push_back(
        fmt::format("git tracks {}/{}, which is protected and waits in the quarantine, so git takes it for "
                    "deleted. `git commit "
                    "-a` and `git add -A` record that removal: name the files to commit instead, and amend a "
                    "commit that has it. "
                    "A person can put it back with `ironctl quarantine restore {}`",
                    workspace, path, id));
  }
  return notes;
}

}  // namespace ironctl
