#include "image/unpack/rootfs_builder.hpp"

#include <fmt/core.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>

#include "base/error.hpp"
#include "base/locations.hpp"
#include "base/text.hpp"

namespace ironctl {
namespace {

using Kind = TarEntry::Kind;

constexpr std::string_view kWhiteout = ".wh.";
constexpr std::string_view kOpaque = ".wh..wh..opq";
// Paths are kept in memory, so their total is bounded too.
constexpr uint64_t kMaxNameBytes = 512 * kMiB;

const std::string& created_dir(const std::string& path) {
  check(::mkdir(path.c_str(), 0700), "create", path);
  return path;
}

void set_xattrs(const TarEntry& entry, int fd) {
  for (const auto& [name, value] : entry.xattrs) {
    // Others would speak to the host's security modules or file systems. Even these may be refused,
    // without root or by the disk, and the image runs all the same.
    if (name.starts_with("user.") || name == "security.capability") {
      ::fsetxattr(fd, name.c_str(), value.data(), value.size(), 0);
    }
  }
}

void set_time(int parent, const std::string& name, timespec modified) {
  const std::array times{modified, modified};
  check(::utimensat(parent, name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW), "set the time");
}

}  // namespace

void UnpackLimits::check_bytes(uint64_t total) const {
  if (total > bytes)
    throw Error(
        fmt::format("the image expands past the limit of {}. Raise it with --max-size", format_size(bytes)),
        EFBIG);
}

void UnpackLimits::check_entries(uint64_t total) const {
  if (total > entries)
    throw Error(
        fmt::format("the image has more than the limit of {} entries. Raise it with --max-entries", entries),
        EFBIG);
}

RootfsBuilder::RootfsBuilder(const std::string& path, UnpackLimits limits)
    : root_(created_dir(path)), limits_(limits), keep_owners_(::geteuid() == 0) {}

void RootfsBuilder::apply_layer(TarReader& tar) {
  while (const auto entry = tar.next()) {
    try {
      limits_.check_bytes(bytes_ += entry->size);
      limits_.check_entries(++entries_);
      apply(*entry, [&](const TarReader::Writer& write) { tar.read_data(write); });
    } catch (const Error& error) {
      throw error.within("entry " + quote(entry->name));
    }
  }
  written_.clear();
  has_lower_layers_ = true;
}

void RootfsBuilder::add(const TarEntry& entry, std::string_view content) {
  TarEntry sized = entry;
  sized.size = content.size();
  apply(sized, [&](const TarReader::Writer& write) { write(0, content); });
}

void RootfsBuilder::apply(const TarEntry& entry, const Content& content) {
  const std::string path = absolute_path(entry.name, "/");
  if (path == "/") {
    if (entry.kind != Kind::kDirectory) throw Error("the root of an image must be a folder");
    return;
  }
  const std::string parent_path = path.substr(0, path.rfind('/'));
  const std::string name = path.substr(parent_path.size() + 1);
  // What lies under a marker, such as AUFS's .wh..wh.plnk, is no part of the image.
  if (contains(parent_path, "/.wh.")) return;
  if (name.starts_with(kWhiteout)) return white_out(parent_path, name);

  if (last_parent_path_ != parent_path) {
    last_parent_ = root_.make_directory(parent_path);
    last_parent_path_ = parent_path;
    limits_.check_entries(entries_ += last_parent_.created);
  }
  if ((name_bytes_ += last_parent_.path.size() + name.size()) > kMaxNameBytes) {
    throw Error(
        fmt::format("the image's paths add up to more than the limit of {}", format_size(kMaxNameBytes)));
  }
  create(entry, last_parent_, name, content);
  if (has_lower_layers_) mark_written(last_parent_.path + "/" + name);
}

void RootfsBuilder::create(const TarEntry& entry, const RootDir::Directory& parent, const std::string& name,
                           const Content& content) {
  if (entry.kind == Kind::kHardLink) return create_hard_link(entry, parent, name);
  const int dir = parent.fd.get();
  const auto old = status_at(dir, name);
  const bool keep_directory = old && S_ISDIR(old->st_mode) && entry.kind == Kind::kDirectory;
  if (old && !keep_directory) remove(parent, name);

  if (entry.kind == Kind::kFile) {
    create_file(entry, dir, name, content);
  } else if (entry.kind == Kind::kDirectory) {
    if (!keep_directory) check(::mkdirat(dir, name.c_str(), 0700), "create the directory");
    check(::fchmodat(dir, name.c_str(), 0700, 0), "set the mode");
    set_owner(entry, dir, name);
    if (!entry.xattrs.empty())
      set_xattrs(entry, open_at(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW).get());
    directories_[parent.path + "/" + name] = {entry.mode, entry.modified};
  } else if (entry.kind == Kind::kDevice) {
    skipped_devices_.insert(parent.path + "/" + name);
  } else {
    const bool fifo = entry.kind == Kind::kFifo;
    check(fifo ? ::mkfifoat(dir, name.c_str(), 0600) : ::symlinkat(entry.target.c_str(), dir, name.c_str()),
          "create it");
    set_owner(entry, dir, name);
    if (fifo) check(::fchmodat(dir, name.c_str(), entry.mode, 0), "set the mode");
    set_time(dir, name, entry.modified);
  }
}

void RootfsBuilder::create_file(const TarEntry& entry, int parent, const std::string& name,
                                const Content& content) const {
  const Fd file = open_at(parent, name, O_WRONLY | O_CREAT | O_EXCL);
  uint64_t end = 0;
  content([&](uint64_t offset, std::string_view bytes) {
    if (offset + bytes.size() > entry.size) throw Error("it has more data than its header says");
    if (offset != end) check(::lseek(file.get(), static_cast<off_t>(offset), SEEK_SET), "skip a hole");
    write_all(file.get(), bytes, "the file");
    end = offset + bytes.size();
  });
  if (end < entry.size || end == 0)
    check(::ftruncate(file.get(), static_cast<off_t>(entry.size)), "set the size");
  // In this order, as a change of owner clears setuid bits and capabilities.
  set_owner(entry, parent, name);
  if (!entry.xattrs.empty()) {
    check(::fchmod(file.get(), 0600), "set the mode");
    set_xattrs(entry, file.get());
  }
  check(::fchmod(file.get(), entry.mode), "set the mode");
  const std::array times{entry.modified, entry.modified};
  check(::futimens(file.get(), times.data()), "set the time");
}

void RootfsBuilder::create_hard_link(const TarEntry& entry, const RootDir::Directory& parent,
                                     const std::string& name) {
  const std::string target_path = absolute_path(entry.target, "/");
  const auto target = root_.find(target_path, false);
  if (target ? S_ISDIR(target->status.st_mode) : !skipped_devices_.contains(root_.resolve(target_path))) {
    throw Error(fmt::format("it is a hard link to {}, which is {}", quote(entry.target),
                            target ? "a folder" : "missing"));
  }
  // tar writes a link to itself when it is given one file twice.
  if (target && target->path == parent.path + "/" + name) return;
  remove(parent, name);
  if (target)
    check(::linkat(target->parent.get(), target->name.c_str(), parent.fd.get(), name.c_str(), 0), "link it");
}

void RootfsBuilder::set_owner(const TarEntry& entry, int parent, const std::string& name) const {
  if (!keep_owners_ || ::fchownat(parent, name.c_str(), entry.uid, entry.gid, AT_SYMLINK_NOFOLLOW) == 0)
    return;
  // Root of a user namespace cannot give files to every id, and carries on like an ordinary user.
  if (errno != EINVAL && errno != EPERM) throw os_error(errno, "set the owner");
}

void RootfsBuilder::white_out(const std::string& parent_path, const std::string& marker) {
  const std::string name = marker.substr(kWhiteout.size());
  if (name.empty() || name == "." || name == "..") throw Error("it is a whiteout that names nothing");
  const auto parent = has_lower_layers_ ? root_.find_directory(parent_path) : std::nullopt;
  if (!parent) return;
  if (marker != kOpaque) return remove_older(*parent, name);
  for (const std::string& child : list_dir(parent->fd.get())) remove_older(*parent, child);
}

void RootfsBuilder::remove_older(const RootDir::Directory& parent, const std::string& name) {
  const std::string path = parent.path + "/" + name;
  if (!written_.contains(path)) return remove(parent, name);
  const auto status = status_at(parent.fd.get(), name);
  if (!status || !S_ISDIR(status->st_mode)) return;
  const RootDir::Directory spared{open_at(parent.fd.get(), name, O_PATH | O_DIRECTORY | O_NOFOLLOW), path};
  for (const std::string& child : list_dir(spared.fd.get())) remove_older(spared, child);
}

void RootfsBuilder::remove(const RootDir::Directory& parent, const std::string& name) {
  remove_tree(parent.fd.get(), name);
  const std::string path = parent.path + "/" + name;
  directories_.erase(path);
  // '0' is the character after '/'.
  directories_.erase(directories_.lower_bound(path + "/"), directories_.lower_bound(path + "0"));
  last_parent_path_.reset();
}

void RootfsBuilder::mark_written(std::string path) {
  while (!path.empty() && written_.insert(path).second) {
    name_bytes_ += path.size();
    path.resize(path.rfind('/'));
  }
}

void RootfsBuilder::finish() {
  // Children before their parents, which may be about to lose their search permission.
  for (auto directory = directories_.rbegin(); directory != directories_.rend(); ++directory) {
    const auto& [path, wanted] = *directory;
    const size_t slash = path.rfind('/');
    const Fd parent = root_.make_directory(path.substr(0, slash)).fd;
    const std::string name = path.substr(slash + 1);
    const auto status = status_at(parent.get(), name);
    if (!status || !S_ISDIR(status->st_mode)) continue;
    set_time(parent.get(), name, wanted.modified);
    check(::fchmodat(parent.get(), name.c_str(), wanted.mode, 0), "set the mode of", quote(path));
  }
  // Whatever the image says, since a root that only its owner can enter would run nothing.
  check(::fchmod(root_.fd(), 0755), "set the mode of the root");
}

}  // namespace ironctl
