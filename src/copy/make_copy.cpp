#include "copy/make_copy.hpp"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <future>
#include <thread>

#include "base/error.hpp"
#include "base/text.hpp"
#include "copy/index_times.hpp"
#include "workspace/git_files.hpp"

namespace ironctl {
namespace {

void copy_keeping_holes(const Fd& from, const Fd& to, const FileStatus& status, const std::string& path) {
  constexpr off_t kBlock = 512;
  if (status.st_blocks * kBlock >= status.st_size) return copy_content(from, to, path);
  cut_into_chunks(0, from, status.st_size, [&](const Chunk& chunk) {
    if (!chunk.is_manifest) write_sparsely(to, chunk.bytes, chunk.offset);
  });
  check(::ftruncate(to.get(), status.st_size), "copy", path);
}

// Several of these walk the same tree. Each makes the directories, and fills its share of them.
class Copier {
 public:
  Copier(const TreePlace& source, size_t share, size_t shares)
      : source_(source), share_(share), shares_(shares), owner_(status_of(open_dir(source.root))) {}

  void copy_directory(const Fd& from, const Fd& to, const std::string& prefix, size_t depth) {
    if (depth > kMaxTreeDepth)
      throw Error(quote(prefix) + " is nested too deeply to copy. Hide it with --deny-path");
    const bool mine = std::hash<std::string>()(prefix) % shares_ == share_;
    if (mine) give_to_owner(to.get(), ".");
    for (const auto& [name, listed_as_directory] : list_dir_with_kinds(from.get())) {
      const std::string path = prefix + name;
      const bool grafted = path == ".git" && !source_.repository.empty();
      const bool directory = listed_as_directory || grafted;
      if ((!directory && !mine) || source_.hidden.contains(path)) continue;
      try {
        if (!directory) {
          copy_entry(from, to, name, path);
          continue;
        }
        const Fd source =
            open_at(from.get(), grafted ? source_.repository : name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
        if (::mkdirat(to.get(), name.c_str(), (status_of(source).st_mode & 0777) | S_IRWXU) < 0 &&
            errno != EEXIST)
          throw os_error(errno, "copy", name);
        copy_directory(source, open_at(to.get(), name, O_RDONLY | O_DIRECTORY), path + "/", depth + 1);
      } catch (const Error& error) {
        if (error.code() == EACCES)
          throw Error("cannot read " + quote(path) +
                      " to copy it. Make it readable, or hide it with --deny-path");
        // A file may go while the copy is made.
        if (error.code() != ENOENT) throw;
      }
    }
  }

 private:
  void copy_entry(const Fd& from, const Fd& to, const std::string& name, const std::string& path) {
    const FileStatus status = status_at(from.get(), name).value_or(FileStatus{});
    if (S_ISLNK(status.st_mode)) {
      check(::symlinkat(read_link(from.get(), name).c_str(), to.get(), name.c_str()), "copy", path);
    } else if (S_ISREG(status.st_mode)) {
      const Fd source = open_at(from.get(), name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
      const Fd file = open_at(to.get(), name, O_WRONLY | O_CREAT | O_EXCL);
      reflinks_ = reflinks_ && ::ioctl(file.get(), FICLONE, source.get()) == 0;
      if (!reflinks_) copy_keeping_holes(source, file, status, path);
      check(::fchmod(file.get(), status.st_mode & 0777), "set the mode of", path);
      // Kept, so that make and git see the same files.
      const std::array times{status.st_atim, status.st_mtim};
      ::futimens(file.get(), times.data());
    } else {
      return;
    }
    give_to_owner(to.get(), name);
  }

  void give_to_owner(int parent, const std::string& name) const {
    if (::geteuid() != 0 || (owner_.st_uid == 0 && owner_.st_gid == ::getegid())) return;
    check(::fchownat(parent, name.c_str(), owner_.st_uid, owner_.st_gid, AT_SYMLINK_NOFOLLOW),
          "set the owner of", name);
  }

  const TreePlace& source_;
  size_t share_;
  size_t shares_;
  FileStatus owner_;
  bool reflinks_ = true;
};

// Makes the copy of a shared repository into an ordinary one, for this worktree alone.
void detach_repository(const TreePlace& source, const std::string& tree) {
  const std::string git_dir = tree + "/.git";
  const Fd common = open_at(AT_FDCWD, git_dir, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  if (const auto config = read_plain_file(common.get(), "config", kMiB)) {
    std::string kept;
    for (const std::string& line : split(*config, '\n')) {
      const std::string key = to_lower(trim(line.substr(0, line.find('='))));
      if (key != "bare" && key != "worktree") kept += line + "\n";
    }
    write_all(open_at(common.get(), "config", O_WRONLY | O_TRUNC | O_NOFOLLOW).get(), kept, git_dir);
  }
  if (source.own_git_dir == RelPath(".git")) return;
  constexpr std::string_view kShared =
      " objects refs packed-refs logs info hooks config shallow lfs reftable worktrees ";
  for (const std::string& name : list_dir(common.get())) {
    if (!contains(kShared, " " + name + " ")) remove_tree(common.get(), name);
  }
  const TreePlace copied = TreePlace::of_copy(tree, source.root);
  const Fd own = copied.open_directory(source.own_git_dir);
  for (const std::string& name : own ? list_dir(own.get()) : std::vector<std::string>()) {
    if (name != "commondir" && name != "gitdir" && !contains(kShared, " " + name + " "))
      check(::renameat(own.get(), name.c_str(), common.get(), name.c_str()), "move", name);
  }
  // Both worktrees may lack these.
  for (const RelPath& path : {RelPath("logs/HEAD"), RelPath("info/sparse-checkout")}) {
    const Fd to = copied.open_directory(RelPath(".git") / path.parent().str());
    ::unlinkat(to.get(), name_of(path).c_str(), 0);
    ::renameat(copied.open_directory(source.own_git_dir / path.parent().str()).get(), name_of(path).c_str(),
               to.get(), name_of(path).c_str());
  }
  remove_tree(common.get(), "worktrees");
}

}  // namespace

void make_copy(const WorkspaceCopy& copy, const Locations& locations, const std::set<HostPath>& hidden) {
  remove_tree(AT_FDCWD, copy.tree());
  make_dirs(copy.tree(), 0755);
  try {
    TreePlace source = TreePlace::of_workspace(copy.workspace, locations);
    for (const HostPath& path : hidden) source.hide(path);
    const size_t shares = std::clamp(std::thread::hardware_concurrency(), 2U, 8U);
    const auto copy_share = [&](size_t share) {
      Copier(source, share, shares).copy_directory(open_dir(source.root), open_dir(copy.tree()), "", 0);
    };
    std::vector<std::future<void>> copiers;
    for (size_t share = 0; share < shares; ++share)
      copiers.push_back(std::async(std::launch::async, copy_share, share));
    for (std::future<void>& copier : copiers) copier.get();
    if (!source.repository.empty() && !source.hidden.contains(".git")) detach_repository(source, copy.tree());
    carry_index_times(source.root, copy.tree());

    CheckpointStore store(locations.state, copy.workspace);
    const CheckpointStore::Lock lock(store, copy.tree());
    for (const std::string& path : {copy.tree(), copy.directory}) store.forget(path);
    const Baseline baseline{take_snapshot(store, copy.place(), {}, SnapshotUse::kReview).root, random_hex(8)};
    // The first command's checkpoint then need not read it all again.
    store.set_root(copy.tree(), baseline.root);
    baseline.save(store, copy);
  } catch (const Error& error) {
    remove_tree(AT_FDCWD, copy.tree());
    throw error.within("cannot copy the workspace");
  }
}

}  // namespace ironctl
