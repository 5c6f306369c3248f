#include "workspace/copy/changes.hpp"

#include <algorithm>
#include <future>
#include <unordered_map>

#include "base/error.hpp"
#include "base/text.hpp"
#include "workspace/copy/tree_access.hpp"

namespace ironctl {
namespace {

constexpr std::string_view kGitDir = ".git/";

// Empty for a path that is in no .git directory.
std::string_view within_git_dir(std::string_view path) {
  const size_t at = path.starts_with(kGitDir) ? 0 : path.find("/.git/");
  return at == std::string_view::npos ? "" : path.substr(path.find(kGitDir, at) + kGitDir.size());
}

bool is_ref(std::string_view path) {
  return within_git_dir(path).starts_with("refs/") || within_git_dir(path) == "packed-refs";
}

// git's own records are no part of the project.
bool is_ignored(std::string_view path) {
  const std::string_view inside = within_git_dir(path);
  return !inside.empty() && inside != "config" && !is_ref(path) &&
         (!inside.starts_with("hooks/") || inside.ends_with(".sample"));
}

struct Scan {
  const Baseline& baseline;
  std::unordered_map<std::string_view, size_t> index;
  // Not a vector<bool>: two threads write to it, each to its own entries.
  std::vector<char> seen;

  // Two run at once, and each looks at the files of every other directory.
  void walk(const Fd& directory, const std::string& prefix, size_t depth, size_t share,
            std::vector<Change>& changes) {
    if (depth > kMaxTreeDepth)
      throw Error(
          quote(prefix) +
          " in the copy is nested deeper than the limit of 256 directories. Remove it in the session");
    const bool mine = std::hash<std::string>()(prefix) % 2 == share;
    for (const auto& [name, is_directory] : list_dir_with_kinds(directory.get())) {
      try {
        if (is_directory && !is_ignored(prefix + name + "/")) {
          walk(open_forcing(directory.get(), name, O_RDONLY | O_DIRECTORY), prefix + name + "/", depth + 1,
               share, changes);
        } else if (!is_directory && mine) {
          look_at(directory, name, prefix + name, changes);
        }
      } catch (const Error& error) {
        // A running command has just removed it.
        if (error.code() != ENOENT) throw;
      }
    }
  }

  void look_at(const Fd& directory, const std::string& name, const std::string& path,
               std::vector<Change>& changes) {
    const auto status = is_ignored(path) ? std::nullopt : status_at(directory.get(), name);
    if (!status || Version::kind_of(status->st_mode) == Version::kOther) return;
    Change change{{}, {}, Version::kind_of(status->st_mode), static_cast<uint64_t>(status->st_size)};
    if (const auto known = index.find(path); known != index.end()) {
      const Baseline::Entry& entry = baseline.entries[known->second];
      seen[known->second] = 1;
      change.before = entry.version;
      const bool alike = change.kind == entry.version.kind && change.size == entry.version.size;
      if (alike &&
          (stamp_of(*status) == entry.copy_stamp || read_version(directory.get(), name) == entry.version))
        return;
    }
    change.path = RelPath(path);
    changes.push_back(std::move(change));
  }
};

}  // namespace

bool is_in_git_dir(const RelPath& path) {
  return contains(to_lower("/" + path.str() + "/"), "/.git/");
}

std::vector<Change> find_changes(const WorkspaceCopy& copy, const Baseline& baseline, bool* history) {
  Scan scan{baseline, {}, std::vector<char>(baseline.entries.size())};
  scan.index.reserve(baseline.entries.size());
  for (size_t i = 0; i < baseline.entries.size(); ++i) scan.index.emplace(baseline.entries[i].path, i);
  const Fd root = open_forcing(AT_FDCWD, copy.tree, O_RDONLY | O_DIRECTORY);
  std::vector<Change> changes;
  std::vector<Change> others;
  auto other = std::async(std::launch::async, [&] { scan.walk(root, "", 0, 1, others); });
  scan.walk(root, "", 0, 0, changes);
  other.get();
  changes.insert(changes.end(), others.begin(), others.end());
  for (size_t i = 0; i < baseline.entries.size(); ++i) {
    const Baseline::Entry& entry = baseline.entries[i];
    if (scan.seen[i] == 0 && !is_ignored(entry.path)) changes.push_back({RelPath(entry.path), entry.version});
  }
  const size_t refs = std::erase_if(changes, [](const Change& change) { return is_ref(change.path.str()); });
  if (history != nullptr) *history = refs > 0;
  std::sort(changes.begin(), changes.end(), [](const Change& a, const Change& b) { return a.path < b.path; });
  return changes;
}

}  // namespace ironctl
