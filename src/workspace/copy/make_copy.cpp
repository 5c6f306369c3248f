#include "workspace/copy/make_copy.hpp"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <future>

#include "base/error.hpp"
#include "base/text.hpp"
#include "workspace/copy/tree_access.hpp"

namespace ironctl {
namespace {

// Two of these walk the same tree. Each makes the directories, and fills every other one.
class Copier {
 public:
  Copier(const WorkspaceCopy& copy, const std::set<HostPath>& hidden, size_t share)
      : copy_(copy), hidden_(hidden), share_(share), owner_(status_of(open_dir(copy.workspace))) {}

  std::vector<Baseline::Entry> run() {
    copy_directory(open_dir(copy_.workspace), open_dir(copy_.tree), "", 0);
    return std::move(entries_);
  }

 private:
  void copy_directory(const Fd& from, const Fd& to, const std::string& prefix, size_t depth) {
    if (depth > kMaxTreeDepth)
      throw Error(quote(prefix) + " is nested too deeply to copy. Hide it with --deny-path");
    const bool mine = std::hash<std::string>()(prefix) % 2 == share_;
    if (mine) give_to_owner(to.get(), ".");
    for (const auto& [name, directory] : list_dir_with_kinds(from.get())) {
      const std::string path = prefix + name;
      if ((!directory && !mine) ||
          (!hidden_.empty() && hidden_.contains(HostPath(copy_.workspace) / RelPath(path))))
        continue;
      try {
        if (!directory) {
          copy_entry(from, to, name, path);
          continue;
        }
        const Fd source = open_at(from.get(), name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
        if (::mkdirat(to.get(), name.c_str(), (status_of(source).st_mode & 0777) | S_IRWXU) < 0 &&
            errno != EEXIST)
          throw os_error(errno, "copy", name);
        copy_directory(source, open_at(to.get(), name, O_RDONLY | O_DIRECTORY), path + "/", depth + 1);
      } catch (const Error& error) {
        // A file may go while the copy is made.
        if (error.code() == EACCES)
          throw Error("cannot read " + quote(path) +
                      " to copy it. Make it readable, or hide it with --deny-path");
        if (error.code() != ENOENT) throw;
      }
    }
  }

  void copy_entry(const Fd& from, const Fd& to, const std::string& name, const std::string& path) {
    const FileStatus status = status_at(from.get(), name).value_or(FileStatus{});
    Version version;
    if (S_ISLNK(status.st_mode)) {
      version = read_version(from.get(), name, [&](std::string_view target) {
        check(::symlinkat(std::string(target).c_str(), to.get(), name.c_str()), "copy", path);
      });
    } else if (S_ISREG(status.st_mode)) {
      // Not forced open: the real directory is never changed.
      if ((status.st_mode & S_IRUSR) == 0 && ::geteuid() != 0) throw os_error(EACCES, "read", path);
      const Fd file = open_at(to.get(), name, O_WRONLY | O_CREAT | O_EXCL);
      if (reflinks_)
        reflinks_ = ::ioctl(file.get(), FICLONE,
                            open_at(from.get(), name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK).get()) == 0;
      version = reflinks_ ? read_version(to.get(), name)
                          : read_version(from.get(), name,
                                         [&](std::string_view bytes) { write_all(file.get(), bytes, path); });
      version.kind = Version::kind_of(status.st_mode);
      check(::fchmod(file.get(), status.st_mode & 0777), "set the mode of", path);
      // Kept, so that make and git see the same files.
      const std::array times{status.st_atim, status.st_mtim};
      ::futimens(file.get(), times.data());
    } else {
      return;
    }
    give_to_owner(to.get(), name);
    entries_.push_back({path, version, stamp_of(status_at(to.get(), name).value_or(FileStatus{}))});
  }

  void give_to_owner(int parent, const std::string& name) const {
    if (::geteuid() != 0 || (owner_.st_uid == 0 && owner_.st_gid == ::getegid())) return;
    check(::fchownat(parent, name.c_str(), owner_.st_uid, owner_.st_gid, AT_SYMLINK_NOFOLLOW),
          "set the owner of", name);
  }

  const WorkspaceCopy& copy_;
  const std::set<HostPath>& hidden_;
  size_t share_;
  FileStatus owner_;
  bool reflinks_ = true;
  std::vector<Baseline::Entry> entries_;
};

}  // namespace

void make_copy(const WorkspaceCopy& copy, const std::set<HostPath>& hidden) {
  remove_tree(AT_FDCWD, copy.tree);
  make_dirs(copy.tree, 0755);
  try {
    auto other = std::async(std::launch::async, [&] { return Copier(copy, hidden, 1).run(); });
    Baseline baseline{Copier(copy, hidden, 0).run()};
    for (Baseline::Entry& entry : other.get()) baseline.entries.push_back(std::move(entry));
    baseline.save(copy.baseline);
  } catch (const Error& error) {
    remove_tree(AT_FDCWD, copy.tree);
    throw error.within("cannot copy the workspace");
  }
}

}  // namespace ironctl
