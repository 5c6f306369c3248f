#include "copy/thin_copy.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "checkpoint/refs.hpp"
#include "workspace/git_files.hpp"

namespace ironctl {
namespace {

// The successors of the copy and the baseline. Once the baseline's exists, they count.
constexpr const char* kThinSuffix = ".thin";

std::string thin_marker(const WorkspaceCopy& copy) {
  return copy.directory + "/thin";
}

void link_entry(const TreePlace& from, const TreePlace& to, const RelPath& path) {
  const Fd source = from.open_directory(path.parent());
  const Fd target = to.open_directory(path.parent());
  const std::string name = name_of(path);
  const FileStatus status = status_at(source.get(), name).value_or(FileStatus{});
  if (!S_ISDIR(status.st_mode)) {
    check(::linkat(source.get(), name.c_str(), target.get(), name.c_str(), 0), "keep", path.str());
  } else if (!status_at(target.get(), name)) {
    check(::mkdirat(target.get(), name.c_str(), (status.st_mode & 0777) | S_IRWXU), "keep", path.str());
    if (::geteuid() == 0)
      check(::fchownat(target.get(), name.c_str(), status.st_uid, status.st_gid, 0), "keep", path.str());
  }
}

}  // namespace

void make_thin(PrivateCopy& copy) {
  const WorkspaceCopy& paths = copy.paths();
  const Review review = copy.review();
  std::set<RelPath> needed;
  const auto need = [&](RelPath path) {
    while (!path.empty() && needed.insert(path).second) path = path.parent();
  };
  for (const TreeChange& change : review.changes) need(change.path);
  walk_tree(copy.store(), review.root, [&](const std::string& path, const TreeEntry& entry) {
    if (is_in_git_dir(path) || entry.name == ".gitignore") need(RelPath(path));
  });

  const TreePlace whole = paths.place();
  const TreePlace thin = TreePlace::of_copy(paths.tree() + kThinSuffix, paths.workspace);
  remove_tree(AT_FDCWD, thin.root);
  make_dirs(thin.root, 0755);
  const FileStatus owner = status_of(open_dir(whole.root));
  if (::geteuid() == 0) check(::chown(thin.root.c_str(), owner.st_uid, owner.st_gid), "create", thin.root);
  for (const RelPath& path : needed) {
    if (entry_at(copy.store(), review.root, path).is_absent()) continue;
    link_entry(whole, thin, path);
    // Where git has done nothing, the workspace's repository has all the objects.
    const auto is_same_repository = [&](const TreeChange& change) {
      return change.path.is_within(path.parent());
    };
    if (within_repository(path.str()) != "objects" ||
        std::ranges::none_of(review.git_changes, is_same_repository))
      continue;
    for_each_object(whole, path.parent(), [&](int /*directory*/, const RelPath& object) {
      link_entry(whole, thin, object.parent());
      link_entry(whole, thin, object);
    });
  }

  Baseline baseline = copy.baseline();
  std::vector<TreeChange> kept;
  walk_tree(copy.store(), baseline.root, [&](const std::string& path, const TreeEntry& entry) {
    if (is_in_git_dir(path) || needed.contains(RelPath(path))) kept.push_back({RelPath(path), {}, entry});
  });
  baseline.root = edit_tree(copy.store(), {}, kept);
  check(::syncfs(open_dir(thin.root).get()), "write", thin.root);
  baseline.save(copy.store(), paths, kThinSuffix);
  finish_thinning(paths);
}

void finish_thinning(const WorkspaceCopy& copy) {
  const std::string baseline = copy.baseline() + kThinSuffix;
  const std::string tree = copy.tree() + kThinSuffix;
  if (!exists(baseline)) return;
  write_file(thin_marker(copy), "");
  if (exists(tree)) {
    remove_tree(AT_FDCWD, copy.tree());
    check(::rename(tree.c_str(), copy.tree().c_str()), "replace", copy.tree());
  }
  check(::rename(baseline.c_str(), copy.baseline().c_str()), "replace", copy.baseline());
}

bool is_thin(const WorkspaceCopy& copy) {
  return exists(thin_marker(copy)) || exists(copy.baseline() + kThinSuffix);
}

void mark_as_whole(const WorkspaceCopy& copy) {
  ::unlink(thin_marker(copy).c_str());
}

}  // namespace ironctl
