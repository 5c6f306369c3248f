#include "checkpoint/refs.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "workspace/git_files.hpp"

namespace ironctl {
namespace {

constexpr uint64_t kMaxRefFile = 64 * kMiB;
constexpr size_t kMaxRefName = 1024;

// A place that refs are read from.
struct RefFiles {
  std::function<std::string(const RelPath&)> read;
  std::function<std::vector<std::pair<std::string, bool>>(const RelPath&)> list;
};

bool is_hex(std::string_view text) {
  return text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::string head_in(const RefFiles& files, const RelPath& git_dir) {
  constexpr std::string_view kLink = "ref: ";
  const std::string text(trim(files.read(git_dir / "HEAD")));
  const std::string name = text.starts_with(kLink) ? text.substr(kLink.size()) : "";
  return is_object_id(text) ? text : name.starts_with(kBranchPrefix) && is_ref_name(name) ? name : "";
}

void add_loose_refs(const RefFiles& files, const RelPath& git_dir, const std::string& prefix, Refs& refs) {
  for (const auto& [last, is_directory] : files.list(git_dir / prefix)) {
    const std::string name = prefix + "/" + last;
    if (!is_ref_name(name)) continue;
    if (is_directory) {
      add_loose_refs(files, git_dir, name, refs);
    } else if (const std::string id(trim(files.read(git_dir / name))); is_object_id(id)) {
      refs.ids[name] = id;
    }
  }
}

Refs read_ref_ids(const RefFiles& files, const RelPath& git_dir) {
  Refs refs;
  for (const std::string& line : split(files.read(git_dir / "packed-refs"), '\n')) {
    const std::vector<std::string> words = split(line, ' ');
    if (words.size() == 2 && is_object_id(words[0]) && is_ref_name(words[1])) refs.ids[words[1]] = words[0];
  }
  add_loose_refs(files, git_dir, "refs", refs);
  return refs;
}

Refs read_refs(const RefFiles& files, const GitDirs& dirs) {
  Refs refs = read_ref_ids(files, dirs.common);
  refs.head = head_in(files, dirs.own);
  if (dirs.own != dirs.common) refs.other_heads.push_back(head_in(files, dirs.common));
  for (const auto& [name, is_directory] : files.list(dirs.common / "worktrees")) {
    const RelPath other = dirs.common / "worktrees" / name;
    if (is_directory && other != dirs.own) refs.other_heads.push_back(head_in(files, other));
  }
  for (const std::string& line : split(files.read(dirs.common / "logs/refs/stash"), '\n')) {
    if (const std::vector<std::string> words = split(line, ' '); words.size() > 1 && is_object_id(words[1]))
      refs.stashes.push_back(words[1]);
  }
  for (const std::string& line : split(files.read(dirs.own / "logs/HEAD"), '\n')) {
    const std::string from = line.substr(0, line.find(' '));
    if (!is_object_id(from)) continue;
    refs.visited.insert(from);
    if (contains(line, "\tcheckout: moving from " + from)) refs.left_behind.push_back(from);
  }
  if (const auto top = refs.ids.extract("refs/stash");
      top && std::ranges::count(refs.stashes, top.mapped()) == 0)
    refs.stashes.push_back(top.mapped());
  return refs;
}

RefFiles ref_files_in(CheckpointStore& store, const TreeEntry& root) {
  const auto read = [&](const RelPath& path) { return text_of_ref_file(store, entry_at(store, root, path)); };
  const auto list = [&](const RelPath& path) {
    std::vector<std::pair<std::string, bool>> names;
    const auto listing = store.listing(entry_at(store, root, path));
    for (const TreeEntry& entry : *listing) names.emplace_back(entry.name, entry.is_directory());
    return names;
  };
  return {read, list};
}

RefFiles ref_files_in(const TreePlace& place) {
  const auto read = [&](const RelPath& path) {
    return read_plain_file(place.open_directory(path.parent()).get(), name_of(path), kMaxRefFile)
        .value_or("");
  };
  const auto list = [&](const RelPath& path) {
    const Fd directory = place.open_directory(path);
    return directory ? list_dir_with_kinds(directory.get()) : std::vector<std::pair<std::string, bool>>();
  };
  return {read, list};
}

}  // namespace

Refs Refs::read(CheckpointStore& store, const TreeEntry& root, const GitDirs& dirs) {
  return read_refs(ref_files_in(store, root), dirs);
}

Refs Refs::read(const TreePlace& place, const GitDirs& dirs) {
  return read_refs(ref_files_in(place), dirs);
}

Refs Refs::read_ids(CheckpointStore& store, const TreeEntry& root, const RelPath& git_dir) {
  return read_ref_ids(ref_files_in(store, root), git_dir);
}

Refs Refs::read_ids(CheckpointStore& store, TreeEdit& planned, const RelPath& git_dir) {
  return read_ref_ids({[&](const RelPath& path) { return text_of_ref_file(store, planned.at(path)); },
                       [&](const RelPath& path) { return planned.list(path); }},
                      git_dir);
}

std::string Refs::id_of(const std::string& name) const {
  const auto found = ids.find(name);
  return found != ids.end() ? found->second : is_object_id(name) ? name : "";
}

bool Refs::has_room_for(const std::string& name) const {
  for (RelPath above = RelPath(name).parent(); !above.empty(); above = above.parent()) {
    if (ids.contains(above.str())) return false;
  }
  const auto below = ids.lower_bound(name + "/");
  return below == ids.end() || !below->first.starts_with(name + "/");
}

bool is_object_id(std::string_view text) {
  return (text.size() == 40 || text.size() == 64) && is_hex(text);
}

bool is_ref_name(std::string_view name) {
  const auto is_forbidden = [](char letter) {
    return static_cast<unsigned char>(letter) <= ' ' || contains("\x7f~^:?*[\\", {&letter, 1});
  };
  const std::string closed = std::string(name) + "/";
  return name.starts_with("refs/") && name.size() <= kMaxRefName && !name.ends_with('.') &&
         std::ranges::none_of(name, is_forbidden) &&
         std::ranges::none_of(std::array{"..", "//", "/.", ".lock/", "@{"},
                              [&](const char* part) { return contains(closed, part); });
}

RelPath repository_of_ref_file(const RelPath& path) {
  const std::string_view inside = within_repository(path.str());
  if (inside != "packed-refs" && !inside.starts_with("refs/")) return {};
  return RelPath(path.str().substr(0, path.str().size() - inside.size()));
}

std::string text_of_ref_file(CheckpointStore& store, const TreeEntry& entry) {
  return entry.kind == EntryKind::kFile && entry.is_kept() && entry.size <= kMaxRefFile ? store.read(entry)
                                                                                        : "";
}

std::set<RelPath> repositories_changed_by(const std::vector<TreeChange>& changes) {
  std::set<RelPath> git_dirs;
  for (const TreeChange& change : changes) {
    const std::string& path = change.path.str();
    const std::string_view inside = within_repository(path);
    if ((!change.before.is_leaf() && !change.after.is_leaf()) ||
        (inside != "HEAD" && inside != "index" && inside != "logs/HEAD" && inside != "packed-refs" &&
         inside != "logs/refs/stash" && !inside.starts_with("refs/")))
      continue;
    const RelPath git_dir(path.substr(0, path.size() - inside.size()));
    git_dirs.insert(name_of(git_dir.parent()) == "worktrees" && is_in_git_dir(git_dir.parent().str())
                        ? git_dir.parent().parent()
                        : git_dir);
  }
  return git_dirs;
}

void for_each_object(const TreePlace& place, const RelPath& git_dir,
                     const std::function<void(int, const RelPath&)>& visit) {
  const Fd objects = place.open_directory(git_dir / "objects");
  for (const std::string& group : objects ? list_dir(objects.get()) : std::vector<std::string>()) {
    const bool packs = group == "pack";
    const Fd directory = packs || (group.size() == 2 && is_hex(group))
                             ? open_if_exists(objects.get(), group, O_PATH | O_DIRECTORY | O_NOFOLLOW)
                             : Fd();
    for (const std::string& name : directory ? list_dir(directory.get()) : std::vector<std::string>()) {
      const bool fits = packs ? !name.starts_with('.') && (name.ends_with(".pack") || name.ends_with(".idx"))
                              : is_object_id(group + name);
      if (fits && S_ISREG(status_at(directory.get(), name).value_or(FileStatus{}).st_mode))
        visit(directory.get(), git_dir / "objects" / group / name);
    }
  }
}

TreeEntry text_entry(CheckpointStore& store, std::string_view text) {
  const Content content = store.put(text);
  return {.kind = EntryKind::kFile, .mode = 0644, .size = content.size, .id = content.id};
}

TreeEntry ref_entry(CheckpointStore& store, const std::string& target) {
  return text_entry(store, (is_object_id(target) ? target : "ref: " + target) + "\n");
}

}  // namespace ironctl
