#include "workspace/file_version.hpp"

#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/error.hpp"
#include "base/text.hpp"

namespace ironctl {
namespace {

using VisitsEntry =
    std::function<void(const RelPath&, const Fd& parent, const std::string& name, const FileStatus&)>;

// Visits all but directories.
void walk_small_tree(const HostPath& top, const SkipsEntry& skips, const VisitsEntry& visit) {
  size_t entries = 0;
  size_t bytes = 0;
  const auto enter = [&](const auto& self, const Fd& parent, const std::string& name,
                         const RelPath& path) -> void {
    const auto status = skips && skips(path) ? std::nullopt : status_at(parent.get(), name);
    if (!status) return;
    bytes += S_ISDIR(status->st_mode) ? 0 : status->st_size;
    if (++entries > kSmallTreeEntries || bytes > kSmallTreeBytes)
      throw Error(fmt::format("{} has more than {} entries or 8 MiB", top, kSmallTreeEntries), EFBIG);
    if (!S_ISDIR(status->st_mode)) return visit(path, parent, name, *status);
    const Fd directory = open_at(parent.get(), name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    for (const std::string& child : list_dir(directory.get())) self(self, directory, child, path / child);
  };
  enter(enter, open_without_links(top.parent()), top.name(), RelPath());
}

}  // namespace

std::string FileVersion::digest() const {
  if (kind == Kind::kAbsent) return {};
  const XXH128_hash_t hash = XXH3_128bits(content.data(), content.size());
  return fmt::format("{}-{:016x}{:016x}", static_cast<int>(kind), hash.high64, hash.low64);
}

Fd open_without_links(const HostPath& directory) {
  open_how how{.flags = O_PATH | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
  return Fd(static_cast<int>(check(
      ::syscall(SYS_openat2, AT_FDCWD, directory.str().c_str(), &how, sizeof how), "open", directory.str())));
}

Fd make_directory_without_links(const HostPath& directory) {
  if (status_at(AT_FDCWD, directory)) return open_without_links(directory);
  const Fd parent = make_directory_without_links(directory.parent());
  check(::mkdirat(parent.get(), directory.name().c_str(), 0755), "create", directory.str());
  give_to_owner_of(status_of(parent), parent.get(), directory.name());
  return open_at(parent.get(), directory.name(), O_PATH | O_DIRECTORY | O_NOFOLLOW);
}

SmallTree read_small_tree(const HostPath& top, const SkipsEntry& skips) {
  using Kind = FileVersion::Kind;
  SmallTree tree;
  walk_small_tree(
      top, skips,
      [&](const RelPath& path, const Fd& parent, const std::string& name, const FileStatus& status) {
        if (S_ISLNK(status.st_mode)) tree[path] = {Kind::kSymlink, read_link(parent.get(), name)};
        if (!S_ISREG(status.st_mode)) return;
        const Fd file = open_at(parent.get(), name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
        if (!S_ISREG(status_of(file).st_mode)) return;
        tree[path] = {(status.st_mode & S_IXUSR) != 0 ? Kind::kProgram : Kind::kFile,
                      read_to_end(file.get(), name, kSmallTreeBytes)};
      });
  return tree;
}

FileVersion read_file_version(const HostPath& path) {
  const auto status = status_at(AT_FDCWD, path);
  if (status && S_ISDIR(status->st_mode)) throw os_error(EISDIR, "read", path.str());
  return status ? read_small_tree(path)[RelPath()] : FileVersion();
}

std::string stamp_small_tree(const HostPath& top) {
  std::string stamps;
  walk_small_tree(
      top, {},
      [&](const RelPath& path, const Fd& /*parent*/, const std::string& /*name*/, const FileStatus& status) {
        stamps.append(path.str()).append("//").append(change_stamp(status)).append("//");
      });
  return stamps;
}

void write_file_version(const HostPath& path, const FileVersion& version) {
  using Kind = FileVersion::Kind;
  const std::string name = path.name();
  if (version.kind == Kind::kAbsent) {
    if (status_at(AT_FDCWD, path))
      check(::unlinkat(open_without_links(path.parent()).get(), name.c_str(), 0), "remove", path.str());
    return;
  }
  const Fd parent = make_directory_without_links(path.parent());
  const auto old = status_at(parent.get(), name);
  const std::string draft = ".ironctl-" + random_hex(6);
  try {
    if (version.kind == Kind::kSymlink) {
      check(::symlinkat(version.content.c_str(), parent.get(), draft.c_str()), "create", path.str());
    } else {
      const mode_t plain = old && S_ISREG(old->st_mode) ? old->st_mode & 0666 : 0644;
      const Fd file = open_at(parent.get(), draft, O_WRONLY | O_CREAT | O_EXCL);
      write_all(file.get(), version.content, path.str());
      check(::fchmod(file.get(), version.kind == Kind::kProgram ? plain | (plain & 0444) >> 2 : plain),
            "set the mode of", path.str());
    }
    give_to_owner_of(old.value_or(status_of(parent)), parent.get(), draft);
    check(::renameat(parent.get(), draft.c_str(), parent.get(), name.c_str()), "replace", path.str());
  } catch (const Error&) {
    ::unlinkat(parent.get(), draft.c_str(), 0);
    throw;
  }
}

void overwrite_in_place(const HostPath& path, std::string_view content) {
  const Fd file =
      open_at(open_without_links(path.parent()).get(), path.name(), O_WRONLY | O_NOFOLLOW | O_NONBLOCK);
  // Cut to size afterwards, so that no reader finds it empty.
  write_all(file.get(), content, path.str());
  check(::ftruncate(file.get(), static_cast<off_t>(content.size())), "write", path.str());
}

void give_to_owner_of(const FileStatus& like, int parent, const std::string& name) {
  if (::geteuid() == 0)
    check(::fchownat(parent, name.c_str(), like.st_uid, like.st_gid, AT_SYMLINK_NOFOLLOW), "set the owner of",
          name);
}

}  // namespace ironctl
