#include "workspace/copy/apply.hpp"

#include <fmt/core.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/error.hpp"
#include "base/locations.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "workspace/copy/tree_access.hpp"
#include "workspace/hook_directories.hpp"
#include "workspace/protected_paths.hpp"

namespace ironctl {
namespace {

// Always the same, so that the next run clears away what an interrupted one left.
constexpr const char* kDraft = ".ironctl-apply";

class Protection {
 public:
  Protection(const std::string& workspace, std::vector<std::string> paths) {
    for (const ProtectedPath& entry : protected_in_workspace(workspace)) paths.push_back(entry.path);
    for (const std::string& directory : find_hook_directories(HostGit::of_system(), workspace).directories) {
      for (const ProtectedPath& entry : protected_in_hook_directory(directory)) paths.push_back(entry.path);
    }
    for (const std::string& path : paths) {
      std::vector<std::string> forms = links_and_end_of(path);
      forms.push_back(path);
      for (const std::string& form : forms) {
        if (form != workspace && is_within(form, workspace))
          paths_.insert(to_lower(form.substr(workspace.size() + 1)));
      }
    }
  }

  // A symlink in the place of a directory above a protected path would redirect it.
  [[nodiscard]] bool covers(const RelPath& path, bool also_above) const {
    const std::string lower = to_lower(path.str());
    return lower.ends_with(kDraft) || (is_in_git_dir(path) && (also_above || !lower.ends_with(".git"))) ||
           std::any_of(paths_.begin(), paths_.end(), [&](const std::string& entry) {
             return is_within(lower, entry) || (also_above && is_within(entry, lower));
           });
  }

 private:
  std::set<std::string> paths_;
};

class Applier {
 public:
  explicit Applier(const WorkspaceCopy& copy)
      : from_(open_dir(copy.tree)), to_(open_dir(copy.workspace)), owner_(status_of(to_)) {}

  std::vector<RelPath> find_conflicts(const std::vector<Change>& changes) {
    uint64_t bytes = 0;
    for (const Change& change : changes) {
      if (change.kind == Version::kAbsent) deleted_.insert(change.path);
      bytes += std::min(change.size, kGiB * kMiB);
    }
    struct statvfs disk {};
    if (::fstatvfs(to_.get(), &disk) == 0 && bytes > disk.f_bavail * disk.f_frsize) {
      throw Error(
          fmt::format("the changes need {}, which the workspace's disk does not have. Free some space, or "
                      "name fewer paths",
                      describe_size(bytes)));
    }
    std::vector<RelPath> conflicts;
    for (const Change& change : changes) {
      if (!can_apply(change)) conflicts.push_back(change.path);
    }
    return conflicts;
  }

  void remove(const RelPath& path) const {
    if (const Place place = locate(to_, path); place.parent) {
      if (::unlinkat(place.parent.get(), place.name.c_str(), 0) < 0 && errno != ENOENT && errno != EISDIR)
        throw os_error(errno, "remove", path.str());
    }
    // Directories that the copy has lost go too, once they are empty.
    for (RelPath directory = path.parent(); !directory.empty(); directory = directory.parent()) {
      const Place ours = locate(to_, directory);
      if (locate(from_, directory / "x").parent || !ours.parent ||
          ::unlinkat(ours.parent.get(), ours.name.c_str(), AT_REMOVEDIR) < 0)
        return;
    }
  }

  // Returns what it wrote, which a running command may have changed since it was planned.
  [[nodiscard]] Version write(const Change& change) const {
    const Place source = locate(from_, change.path);
    const Place target = locate(to_, change.path, [this](int parent, const std::string& name) {
      check(::mkdirat(parent, name.c_str(), 0777), "create", name);
      give_to(parent, name, owner_);
    });
    if (!source.parent || !target.parent)
      throw Error("a directory above it has just changed. Run apply again");
    const int directory = target.parent.get();
    const auto old = status_at(directory, target.name);
    const bool over_file = old && S_ISREG(old->st_mode);
    ::unlinkat(directory, kDraft, 0);
    const Fd draft =
        change.kind == Version::kSymlink ? Fd() : open_at(directory, kDraft, O_WRONLY | O_CREAT | O_EXCL);
    try {
      const Version version = read_version(source.parent.get(), source.name, [&](std::string_view bytes) {
        draft ? write_all(draft.get(), bytes, "it")
              : void(check(::symlinkat(std::string(bytes).c_str(), directory, kDraft), "create it"));
      });
      if (version.kind != change.kind) throw Error("it has just changed in the copy. Run apply again");
      give_to(directory, kDraft, over_file ? *old : owner_);
      if (draft) {
        const mode_t plain =
            (over_file ? old->st_mode & 0666
                       : status_at(source.parent.get(), source.name).value_or(FileStatus{}).st_mode & 0644) |
            S_IRUSR;
        check(::fchmod(draft.get(), version.kind == Version::kProgram ? plain | (plain & 0444) >> 2 : plain),
              "set its mode");
      }
      if (old && S_ISDIR(old->st_mode)) remove_tree(directory, target.name);
      check(::renameat(directory, kDraft, directory, target.name.c_str()), "put it in place");
      return version;
    } catch (const Error&) {
      ::unlinkat(directory, kDraft, 0);
      throw;
    }
  }

  void sync() const { check(::syncfs(to_.get()), "write the workspace to disk"); }

 private:
  [[nodiscard]] bool can_apply(const Change& change) const {
    const Place place = locate(to_, change.path);
    const auto status = place.parent ? status_at(place.parent.get(), place.name) : std::nullopt;
    const bool directory = status && S_ISDIR(status->st_mode);
    if (change.kind == Version::kAbsent)
      return !status || has_version(place, change.before) ||
             (directory && locate(from_, change.path / "x").parent);
    // A file or symlink in a directory's place is in the way, unless it is about to be removed.
    if (!place.obstacle.empty() && !deleted_.contains(place.obstacle)) return false;
    if (directory)
      return change.before.kind == Version::kAbsent && all_deleted(place.parent, place.name, change.path);
    if (has_version(place, change.before)) return true;
    const Place source = locate(from_, change.path);
    return status && source.parent && static_cast<uint64_t>(status->st_size) == change.size &&
           has_version(place, read_version(source.parent.get(), source.name));
  }

  [[nodiscard]] bool all_deleted(const Fd& parent, const std::string& name, const RelPath& path) const {
    const Fd directory = open_at(parent.get(), name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    const auto entries = list_dir_with_kinds(directory.get());
    return std::all_of(entries.begin(), entries.end(), [&](const auto& entry) {
      return entry.second ? all_deleted(directory, entry.first, path / entry.first)
                          : deleted_.contains(path / entry.first);
    });
  }

  static void give_to(int parent, const std::string& name, const FileStatus& like) {
    if (::geteuid() == 0)
      check(::fchownat(parent, name.c_str(), like.st_uid, like.st_gid, AT_SYMLINK_NOFOLLOW),
            "set the owner of", name);
  }

  Fd from_;
  Fd to_;
  FileStatus owner_;
  std::set<RelPath> deleted_;
};

}  // namespace

Applied apply_changes(const WorkspaceCopy& copy, const std::vector<RelPath>& named,
                      const std::vector<std::string>& also_protected) {
  Baseline baseline = Baseline::load(copy.baseline);
  const Protection protection(copy.workspace, also_protected);
  Applied outcome;
  std::set<RelPath> unused(named.begin(), named.end());
  for (const Change& change : find_changes(copy, baseline)) {
    bool chosen = named.empty();
    bool allowed = !protection.covers(change.path, true);
    for (const RelPath& path : named) {
      if (!change.path.is_within(path)) continue;
      chosen = true;
      allowed = allowed || path == change.path || protection.covers(path, false);
      unused.erase(path);
    }
    if (chosen) allowed ? outcome.applied.push_back(change) : outcome.left_alone.push_back(change.path);
  }
  unused.erase(RelPath());
  if (!unused.empty())
    throw Error(fmt::format(
        "nothing has changed at {}, and nothing was applied. `ironctl diff --stat` lists the changes",
        quote(unused.begin()->str())));

  Applier applier(copy);
  outcome.conflicts = applier.find_conflicts(outcome.applied);
  if (!outcome.conflicts.empty()) outcome.applied.clear();
  if (outcome.applied.empty()) return outcome;
  std::map<std::string, Version> written;
  for (const Change& change : outcome.applied) {
    if (change.kind == Version::kAbsent) applier.remove(change.path);
  }
  for (const Change& change : outcome.applied) {
    try {
      written[change.path.str()] = change.kind == Version::kAbsent ? Version() : applier.write(change);
    } catch (const Error& error) {
      throw error.within(change.path.str());
    }
  }
  // Before the baseline says so, since the copy may be removed next.
  applier.sync();
  std::erase_if(baseline.entries, [&](const Baseline::Entry& entry) { return written.contains(entry.path); });
  for (const auto& [path, version] : written) {
    if (version.kind != Version::kAbsent) baseline.entries.push_back({path, version});
  }
  baseline.save(copy.baseline);
  return outcome;
}

}  // namespace ironctl
