#include "workspace/quarantine.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/state_dir.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "wire/codec.hpp"
#include "workspace/git_config.hpp"
#include "workspace/git_files.hpp"
#include "workspace/tree_copy.hpp"

namespace ironctl {
namespace {

// In the record follow the entry's name in its directory, its path, what it replaces, the time and the base,
// as wire::encode writes them.
constexpr std::string_view kRecordSuffix = ".v1";

// A command that still runs can take the permissions away again at any moment.
void with_access(const Fd& directory, const std::function<void()>& step) {
  for (int attempts = 5;; --attempts) {
    grant_owner(directory, S_IRWXU);
    try {
      return step();
    } catch (const Error& error) {
      if (error.code() != EACCES || attempts == 1) throw;
    }
  }
}

// Between disks that takes a copy, which is kept only if it is whole. Nothing at the target is replaced.
void move_entry(const Fd& from, const std::string& name, const Fd& to, const std::string& new_name) {
  uint64_t budget = 256 * kMiB;
  bool renamed = false;
  with_access(from, [&] {
    if (const Fd directory(::openat(from.get(), name.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
        directory)
      grant_owner(directory, S_IRWXU);
    if (status_at(to.get(), new_name)) throw os_error(EEXIST, "create", new_name);
    renamed = ::renameat(from.get(), name.c_str(), to.get(), new_name.c_str()) == 0;
    try {
      if (!renamed) copy_tree(from.get(), name, to.get(), new_name, budget);
    } catch (const Error& error) {
      if (error.code() != EEXIST) remove_tree(to.get(), new_name);
      throw;
    }
  });
  if (!renamed) with_access(from, [&] { remove_tree(from.get(), name); });
}

std::string merge_draft_of(const Quarantine::Item& item) {
  return HostPath(item.place).parent() / RelPath("merged");
}

}  // namespace

void grant_owner(const Fd& directory, mode_t needed) {
  const mode_t mode = status_of(directory).st_mode;
  if ((mode & needed) != needed) ::chmod(path_of(directory).c_str(), (mode | needed) & 07777);
}

Quarantine::Quarantine(const std::string& state)
    : directory_(real_path_so_far(StateDir(state).quarantine())) {}

FileVersion Quarantine::Item::read() const {
  return place.empty() ? FileVersion() : read_file_version(HostPath(place));
}

Quarantine::Item Quarantine::create(Item item, bool has_content) const {
  if (item.id.empty()) {
    item.id = random_hex(4);
    item.time = std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
  }
  const std::string name = has_content ? "1-" + HostPath(item.path).name().substr(0, 200) : "";
  item.place = has_content ? fmt::format("{}/{}/{}", directory_, item.id, name) : "";
  make_dirs(directory_);
  wire::Encoder record;
  record(name, item.path, item.replaces, item.time, item.base);
  replace_file(fmt::format("{}/{}{}", directory_, item.id, kRecordSuffix), record.take());
  if (has_content) make_dirs(directory_ + "/" + item.id);
  return item;
}

std::string Quarantine::move_in(const Fd& parent, const HostPath& path) const {
  // Renamed in place first: that alone makes it harmless, whatever goes wrong afterwards.
  const std::string aside = "ironctl-quarantined-" + random_hex(6);
  with_access(parent, [&] {
    check(::renameat(parent.get(), path.name().c_str(), parent.get(), aside.c_str()), "move", path.str());
  });
  Item item;
  try {
    item = create({.path = path}, true);
    const HostPath place(item.place);
    move_entry(parent, aside, open_dir(place.parent()), place.name());
  } catch (const Error& error) {
    if (!item.id.empty() && !status_at(AT_FDCWD, item.place)) remove(item);
    return fmt::format("{} is protected. It could not be moved to the quarantine ({}), and was renamed to {}",
                       path, error.what(), aside);
  }
  return fmt::format(
      "{} is protected, as the host would run or obey it. {}A person can put it back with `ironctl "
      "quarantine "
      "restore {}`. It was moved to the quarantine: {}",
      path, is_in_git_dir(path.str()) ? "" : "If git tracks it, do not commit its removal. ", item.id,
      item.place);
}

Quarantine::Item Quarantine::hold(const HostPath& path, const FileVersion& version,
                                  const FileVersion& on_host, bool is_git_config) const {
  const bool keeps_base = is_git_config && on_host.content.size() <= kMiB;
  Item item = create({.path = path, .replaces = on_host.digest(), .base = keeps_base ? on_host.content : ""},
                     version.kind != FileVersion::Kind::kAbsent);
  if (!item.place.empty()) write_file_version(HostPath(item.place), version);
  return item;
}

void Quarantine::put_back(Item item, const FileVersion& version) const {
  item = create(std::move(item), version.kind != FileVersion::Kind::kAbsent);
  if (!item.place.empty()) write_file_version(HostPath(item.place), version);
}

std::vector<Quarantine::Item> Quarantine::list() const {
  std::vector<Item> items;
  for (const std::string& name : list_dir_if_exists(directory_)) {
    const std::string path = directory_ + "/" + name;
    try {
      if (name.ends_with(kRecordSuffix)) {
        Item item{name.substr(0, name.size() - kRecordSuffix.size())};
        wire::Decoder(read_file(path))(item.place, item.path, item.replaces, item.time, item.base);
        if (!item.place.empty()) item.place = fmt::format("{}/{}/{}", directory_, item.id, item.place);
        if (item.place.empty() || status_at(AT_FDCWD, item.place)) items.push_back(std::move(item));
      } else if (!has(name)) {
        for (const std::string& entry : list_dir_if_exists(path)) {
          const std::string place = fmt::format("{}/{}", path, entry);
          const time_t time = status_at(AT_FDCWD, place).value_or(FileStatus{}).st_ctime;
          items.push_back({.id = name + "-" + entry.substr(0, entry.find('-')),
                           .place = place,
                           .time = time * 1'000'000'000});
        }
      }
    } catch (const Error& error) {
      log(LogLevel::kWarning, path + " is passed over", error);
    }
  }
  std::ranges::stable_sort(items, {}, &Item::time);
  return items;
}

bool Quarantine::has(const std::string& id) const {
  return exists(fmt::format("{}/{}{}", directory_, id, kRecordSuffix));
}

Quarantine::Item Quarantine::find(const std::string& id) const {
  for (Item& item : list()) {
    if (item.id == to_lower(trim(id))) return std::move(item);
  }
  throw Error(fmt::format(
      "the quarantine has nothing with the id {}. `ironctl quarantine ls` lists what it has", quote(id)));
}

void Quarantine::restore(const Item& item, const HostPath& path, bool force) const {
  const auto is_tree = [](const std::string& at) {
    return S_ISDIR(status_at(AT_FDCWD, at).value_or(FileStatus{}).st_mode);
  };
  if (is_tree(path) || (!item.place.empty() && is_tree(item.place) && status_at(AT_FDCWD, path))) {
    throw Error(fmt::format("{} exists. Move it away first, or restore to another path with --to", path));
  }
  const std::string there = read_file_version(path).digest();
  if (!force && !there.empty() && there != item.replaces) {
    if (!item.base.empty() && !item.place.empty() && path.str() == item.path &&
        merge_git_config(path, item.base, item.read().content, merge_draft_of(item)))
      return remove(item);
    throw Error(
        fmt::format("{} has changed since the command ran, and nothing was restored. Merge the two by "
                    "hand, or overwrite it with --force",
                    path));
  }
  if (item.place.empty() || !there.empty()) {
    write_file_version(path, item.read());
  } else {
    const HostPath place(item.place);
    const Fd parent = make_directory_without_links(path.parent());
    move_entry(open_dir(place.parent()), place.name(), parent, path.name());
    give_to_owner_of(status_of(parent), parent.get(), path.name());
  }
  remove(item);
}

void Quarantine::remove(const Item& item) const {
  if (!item.place.empty()) {
    remove_tree(AT_FDCWD, item.place);
    remove_tree(AT_FDCWD, merge_draft_of(item));
    ::rmdir(HostPath(item.place).parent().str().c_str());
  }
  remove_tree(AT_FDCWD, fmt::format("{}/{}{}", directory_, item.id, kRecordSuffix));
}

}  // namespace ironctl
