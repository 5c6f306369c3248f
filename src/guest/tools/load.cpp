#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include "base/error.hpp"
#include "guest/tools/tools.hpp"
#include "wire/tree_stream.hpp"

namespace ironctl::guest {
namespace {

using ItemKind = wire::TreeItem::Kind;

class Loader {
 public:
  // With no destination, the items have their own paths.
  explicit Loader(const Words& words) : destination_(words.empty() ? "" : words[0]) {
    if (words.empty()) return;
    if (const std::string& owner = words.at(1); !owner.empty())
      owner_ = find_user(owner.find(':') != std::string::npos ? owner : owner + ":" + group_for(owner));
    if (!words.at(2).empty()) mode_ = std::stoul(words[2], nullptr, 8);
  }

  void load() {
    while (std::optional<wire::TreeItem> item = in_.next()) {
      if (!destination_.empty() && !aim(*item)) continue;
      if (!is_foreign(item->path)) put(*item);
    }
    // Last, since filling a directory changes its time.
    for (const wire::TreeItem& item : directories_) set_time(item);
  }

 private:
  // A bare number is the group too, and a name has its own.
  static std::string group_for(const std::string& owner) {
    return std::isdigit(static_cast<unsigned char>(owner[0])) != 0 ? owner : "";
  }

  [[nodiscard]] bool is_foreign(std::string path) const {
    if (!destination_.empty()) return false;
    for (; !path.empty(); path.resize(path.rfind('/') == std::string::npos ? 0 : path.rfind('/'))) {
      if (foreign_.contains(path)) return true;
    }
    return false;
  }

  void make_directories(const std::filesystem::path& path) const {
    if (std::filesystem::exists(path)) return;
    make_directories(path.parent_path());
    if (::mkdir(path.c_str(), 0755) < 0 && errno != EEXIST) throw os_error(errno, "create", path.string());
    if (owner_) check(::chown(path.c_str(), owner_->uid, owner_->gid), "set the owner of", path.string());
  }

  // Gives an item of a COPY its place, owner and mode. False for a source directory itself.
  bool aim(wire::TreeItem& item) {
    if (is_one_file_) throw Error("with several sources, the destination must end with a slash");
    is_one_file_ = !std::exchange(began_, true) && !item.path.empty() && !destination_.ends_with('/') &&
                   !std::filesystem::is_directory(destination_);
    const bool is_source = item.path.empty();
    item.path = is_one_file_ ? destination_ : destination_ + "/" + item.path;
    if (item.kind == ItemKind::kHardLink) item.target = destination_ + "/" + item.target;
    make_directories(std::filesystem::path(item.path).parent_path());
    if (owner_) std::tie(item.uid, item.gid) = std::pair(owner_->uid, owner_->gid);
    item.mode = mode_.value_or(item.mode);
    return !is_source;
  }

  void put(const wire::TreeItem& item) {
    const char* path = item.path.c_str();
    struct stat old {};
    const bool was_there = ::lstat(path, &old) == 0;
    if (item.kind == ItemKind::kOwner) {
      if (was_there)
        set_owner_and_mode(item, S_ISLNK(old.st_mode) ? std::nullopt : std::optional(old.st_mode));
      return;
    }
    const bool is_directory = item.kind == ItemKind::kDirectory;
    // Such as /bin, which a COPY fills through the link.
    if (is_directory && S_ISLNK(old.st_mode) && !destination_.empty() && std::filesystem::is_directory(path))
      return;
    if (S_ISDIR(old.st_mode) && !is_directory && !destination_.empty())
      throw os_error(EISDIR, "replace", item.path);
    if (was_there && !(is_directory && S_ISDIR(old.st_mode))) std::filesystem::remove_all(path);
    if (item.kind == ItemKind::kRemoved) return;
    if (item.kind == ItemKind::kHardLink) return make_hard_link(item);

    if (is_directory && !S_ISDIR(old.st_mode)) check(::mkdir(path, 0700), "create", item.path);
    if (item.kind == ItemKind::kFifo) check(::mkfifo(path, 0600), "create", item.path);
    if (item.kind == ItemKind::kSymlink) check(::symlink(item.target.c_str(), path), "create", item.path);
    if (item.kind == ItemKind::kFile) {
      const Fd file(check(::open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600), "create", item.path));
      in_.read_content([&](std::string_view bytes) { write_all(file.get(), bytes, item.path); });
    }
    set_owner_and_mode(item, item.kind == ItemKind::kSymlink ? std::nullopt : std::optional(item.mode));
    is_directory ? directories_.push_back(item) : set_time(item);
  }

  // gVisor's overlay gives a file to whoever links it.
  static void make_hard_link(const wire::TreeItem& item) {
    struct stat file {};
    check(::lstat(item.target.c_str(), &file), "find", item.target);
    check(::link(item.target.c_str(), item.path.c_str()), "link", item.path);
    for (const std::string& name : {item.path, item.target})
      set_owner_and_mode(wire::item_for(file, name),
                         S_ISLNK(file.st_mode) ? std::nullopt : std::optional(file.st_mode));
  }

  // In this order, as a change of owner clears setuid bits.
  static void set_owner_and_mode(const wire::TreeItem& item, std::optional<mode_t> mode) {
    check(::lchown(item.path.c_str(), item.uid, item.gid), "set the owner of", item.path);
    if (mode) check(::chmod(item.path.c_str(), *mode & 07777), "set the mode of", item.path);
  }

  static void set_time(const wire::TreeItem& item) {
    const timespec time{item.modified / 1'000'000'000, item.modified % 1'000'000'000};
    const std::array times{time, time};
    ::utimensat(AT_FDCWD, item.path.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
  }

  std::string destination_;
  std::optional<Account> owner_;
  std::optional<uint32_t> mode_;
  bool began_ = false;
  bool is_one_file_ = false;
  const std::set<std::string> foreign_ = foreign_paths();
  std::vector<wire::TreeItem> directories_;
  wire::ItemReader in_{STDIN_FILENO};
};

}  // namespace

int run_load(const Words& words) {
  ::umask(022);
  Loader(words).load();
  return 0;
}

}  // namespace ironctl::guest
