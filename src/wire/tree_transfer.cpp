#include "wire/tree_transfer.hpp"

#include <fcntl.h>
#include <sys/random.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/error.hpp"

namespace ironctl::wire {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

constexpr size_t kDeepestTransfer = 256;
constexpr int kEnterFlags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;

// An entry under a name of its own, until it takes another's place.
class Draft {
 public:
  explicit Draft(int directory) : directory_(directory) {
    uint64_t number = 0;
    check(::getrandom(&number, sizeof number, 0), "choose a name");
    name_ = ".ironctl-" + std::to_string(number);
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() { ::unlinkat(directory_, name(), 0); }

  [[nodiscard]] const char* name() const { return name_.c_str(); }
  [[nodiscard]] int replace(const std::string& other) const {
    return ::renameat(directory_, name(), directory_, other.c_str());
  }

 private:
  int directory_;
  std::string name_;
};

void pack_entry(int directory, const std::string& name, const std::string& path, size_t depth,
                ItemWriter& out) {
  struct stat status {};
  check(::fstatat(directory, name.c_str(), &status, AT_SYMLINK_NOFOLLOW), "find", path);
  out.add_entry(directory, name, status, path);
  if (!S_ISDIR(status.st_mode)) return;
  if (depth == kDeepestTransfer) throw Error(path + " is nested more than 256 deep", ELOOP);
  const Fd inner(check(::openat(directory, name.c_str(), kEnterFlags), "open", path));
  for (const std::string& entry : names_in(inner.get(), path))
    pack_entry(inner.get(), entry, std::string(path).append("/").append(entry), depth + 1, out);
}

class Unpacker {
 public:
  Unpacker(ItemReader& in, std::string top, const std::string& destination)
      : in_(in), top_(std::move(top)), destination_(destination) {}

  void unpack() {
    uint64_t items = 0;
    uint64_t bytes = 0;
    while (const std::optional<TreeItem> item = in_.next()) {
      bytes += std::min(item->size, kMostTransferredBytes + 1);
      if (++items > kMostTransferredItems || bytes > kMostTransferredBytes)
        throw Error("a copy may have at most 1,000,000 files and 64 GiB. Copy it in parts", EFBIG);
      // Only now, so that a source that is missing leaves nothing behind.
      if (!base_) open_base();
      put(*item);
    }
  }

 private:
  void open_base() {
    const fs::path place = resolve_so_far(destination_);
    std::error_code missing;
    const bool goes_inside = top_ == "." || destination_.ends_with('/') || fs::is_directory(place, missing);
    base_path_ = goes_inside ? place : place.parent_path();
    base_ = open_or_make_directory(base_path_);
    first_name_ = goes_inside ? top_ : place.filename().string();
  }

  [[nodiscard]] std::string shown(const TreeItem& item) const { return item.path + " in " + base_path_; }

  // From the base.
  [[nodiscard]] Names names_of(const std::string& path) const {
    Names names = names_within(top_, path);
    names[0] = first_name_;
    return names;
  }

  [[nodiscard]] Fd open_parent(const Names& names, const std::string& path) const {
    Fd directory = duplicate(base_.get());
    for (size_t at = 0; at + 1 < names.size(); ++at) directory = enter(directory, names[at], 0777, path);
    return directory;
  }

  static Fd enter(const Fd& parent, const std::string& name, mode_t mode, const std::string& path) {
    struct stat status {};
    // With O_DIRECTORY, gVisor follows a symlink whatever the other flags say.
    if (::fstatat(parent.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) < 0) {
      check(::mkdirat(parent.get(), name.c_str(), mode | S_IRWXU), "create", path);
    } else if (!S_ISDIR(status.st_mode)) {
      throw os_error(ENOTDIR, "make a directory for", path);
    }
    return Fd(check(::openat(parent.get(), name.c_str(), kEnterFlags), "open the directory of", path));
  }

  void put(const TreeItem& item) {
    using Kind = TreeItem::Kind;
    const Names names = names_of(item.path);
    if (const std::string above = fs::path(item.path).parent_path(); !parent_ || above != parent_path_) {
      parent_ = open_parent(names, item.path);
      parent_path_ = above;
    }
    const std::string& name = names.back();
    if (item.kind == Kind::kDirectory) enter(parent_, name, item.mode & 0777, item.path);
    if (item.kind == Kind::kFile) {
      put_file(parent_.get(), name, shown(item), item.mode & 0777, [&](const Fd& file) {
        in_.read_content([&](std::string_view bytes) { write_all(file.get(), bytes, shown(item)); });
        const timespec time{item.modified / 1'000'000'000, item.modified % 1'000'000'000};
        ::futimens(file.get(), std::array{time, time}.data());
      });
    }
    if (item.kind != Kind::kSymlink && item.kind != Kind::kHardLink) return;
    const Draft link(parent_.get());
    if (item.kind == Kind::kSymlink) {
      check(::symlinkat(item.target.c_str(), parent_.get(), link.name()), "create", item.path);
    } else {
      const Names target = names_of(item.target);
      check(::linkat(open_parent(target, item.target).get(), target.back().c_str(), parent_.get(),
                     link.name(), 0),
            "link", item.path);
    }
    check(link.replace(name), "replace", item.path);
  }

  ItemReader& in_;
  const std::string top_;
  const std::string& destination_;
  std::string base_path_;
  Fd base_;
  std::string first_name_;
  Fd parent_;  // of the last item
  std::string parent_path_;
};

}  // namespace

std::string top_name(std::string_view source) {
  while (source.ends_with('/')) source.remove_suffix(1);
  const std::string_view name = source.substr(source.rfind('/') + 1);
  return std::string(name.empty() || name == ".." ? "." : name);
}

Names names_within(const std::string& top, const std::string& path) {
  Names names;
  for (const fs::path& name : fs::path(path)) names.push_back(name);
  const auto is_odd = [](const std::string& name) { return name.empty() || name == "." || name == ".."; };
  if (names.empty() || names[0] != top || names.size() > kDeepestTransfer + 1 ||
      std::any_of(names.begin() + 1, names.end(), is_odd) || path.find('\0') != std::string::npos)
    throw Error("the stream of files names " + path + ", which is outside what was asked for", EINVAL);
  return names;
}

void pack_tree(const std::string& source, ItemWriter& out) {
  struct stat status {};
  check(::stat(source.c_str(), &status), "find", source);
  if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
    throw Error(source + " is neither a file nor a directory", EINVAL);
  pack_entry(AT_FDCWD, resolve_so_far(source), top_name(source), 0, out);
  out.finish();
}

void unpack_tree(ItemReader& in, const std::string& top, const std::string& destination) {
  Unpacker(in, top, destination).unpack();
}

void put_file(int directory, const std::string& name, const std::string& path, mode_t mode,
              const std::function<void(const Fd&)>& fill) {
  const Draft draft(directory);
  const Fd file(
      check(::openat(directory, draft.name(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode), "write", path));
  fill(file);
  if (draft.replace(name) == 0) return;
  if (errno != EBUSY) throw os_error(errno, "replace", path);
  // A mount point can only be written in place.
  const Fd old(
      check(::openat(directory, name.c_str(), O_WRONLY | O_TRUNC | O_NOFOLLOW | O_CLOEXEC), "write", path));
  check(::lseek(file.get(), 0, SEEK_SET), "write", path);
  for (std::string bytes; !(bytes = read_exactly(file.get(), size_t{256} << 10, path)).empty();)
    write_all(old.get(), bytes, path);
}

Fd open_or_make_directory(const std::string& path) {
  std::error_code failure;
  fs::create_directories(path, failure);
  if (failure) throw os_error(failure.value(), "create the directory", path);
  return Fd(check(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC), "open", path));
}

std::string resolve_so_far(const std::string& path) {
  std::error_code failure;
  fs::path place = fs::absolute(path, failure);
  if (!failure) place = fs::weakly_canonical(place, failure);
  if (failure) throw os_error(failure.value(), "find", path);
  return place;
}

}  // namespace ironctl::wire
