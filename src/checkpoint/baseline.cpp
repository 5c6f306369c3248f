#include "checkpoint/baseline.hpp"

#include <unistd.h>
#include <xxhash.h>

#include <array>

#include "base/error.hpp"
#include "base/text.hpp"
#include "wire/codec.hpp"
#include "workspace/git_files.hpp"

namespace ironctl {
namespace {

// Then a count, and for each file its path, its kind (1 plain, 2 program, 3 symlink), its size, its XXH3-64
// and a stamp.
constexpr std::string_view kFirstFormat = "ironctl baseline 1\n";
// Then a BaselineHead, and one listing whose names are whole paths.
constexpr std::string_view kSecondFormat = "ironctl baseline 2\n";

struct BaselineHead {
  uint64_t seed = 0;
  std::string token;
  TreeEntry root;

  void visit(auto& field) { field(seed, token, root); }
};

// The entries of a file, with ids under `seed`, or of the first format if there is none.
struct ListedBaseline {
  std::optional<uint64_t> seed;
  std::string token;
  Listing entries;
};

ListedBaseline parse_baseline(std::string_view bytes) {
  wire::Decoder decode(bytes.substr(std::min(bytes.size(), kFirstFormat.size())));
  if (bytes.starts_with(kSecondFormat)) {
    BaselineHead head;
    std::string listing;
    decode(head, listing);
    return {head.seed, head.token, decode_listing(listing)};
  }
  if (!bytes.starts_with(kFirstFormat)) throw Error("its format is unknown");
  ListedBaseline listed{.token = random_hex(8)};
  uint64_t count = 0;
  for (decode(count); count > 0; --count) {
    TreeEntry entry{.id = {0, 1}};
    uint64_t kind = 0;
    decode(entry.name, kind, entry.size, entry.id.low, entry.stamp);
    entry.kind = kind == 3 ? EntryKind::kSymlink : EntryKind::kFile;
    entry.mode = kind == 1 ? 0644 : kind == 2 ? 0755 : 0777;
    const std::string_view in_repository = within_repository(entry.name);
    if (!in_repository.starts_with("objects/") && !in_repository.starts_with("lfs/"))
      listed.entries.push_back(std::move(entry));
  }
  return listed;
}

ObjectId first_format_id(const Fd& file, uint64_t size) {
  const std::unique_ptr<XXH3_state_t, XXH_errorcode (*)(XXH3_state_t*)> hash(XXH3_createState(),
                                                                             XXH3_freeState);
  XXH3_64bits_reset(hash.get());
  std::array<char, 65536> buffer;
  for (size_t count = 1; size > 0 && count > 0; size -= std::min<uint64_t>(size, count)) {
    count = read_some(file.get(), buffer, "a file");
    XXH3_64bits_update(hash.get(), buffer.data(), count);
  }
  return {XXH3_64bits_digest(hash.get()), 1};
}

bool still_has(const TreePlace& place, const TreeEntry& listed, const std::optional<uint64_t>& seed) {
  const RelPath path(listed.name);
  const Fd parent = place.open_directory(path.parent());
  const auto status = parent ? status_at(parent.get(), name_of(path)) : std::nullopt;
  if (!status || static_cast<uint64_t>(status->st_size) != listed.size) return false;
  if (listed.kind == EntryKind::kSymlink) {
    if (!S_ISLNK(status->st_mode)) return false;
    const std::string target = read_link(parent.get(), name_of(path));
    return listed.id == (seed ? cut_into_chunks(*seed, target).id
                              : ObjectId{XXH3_64bits(target.data(), target.size()), 1});
  }
  const Fd file = place.open_file(path);
  return file && listed.id == (seed ? cut_into_chunks(*seed, file, listed.size).id
                                    : first_format_id(file, listed.size));
}

Baseline rebuild(CheckpointStore& store, const WorkspaceCopy& copy, const ListedBaseline& listed) {
  const TreePlace workspace{copy.workspace, copy.workspace};
  const TreeEntry now = take_snapshot(store, copy.place(), {}, SnapshotUse::kReview).root;
  std::vector<TreeChange> entries;
  for (const TreeEntry& old : listed.entries) {
    const RelPath path(old.name);
    TreeEntry entry = old;
    if (!old.is_leaf() || (listed.seed == store.seed() && (!old.is_kept() || store.contains(old.id)))) {
      // It needs no content, or that is there.
    } else if (still_has(copy.place(), old, listed.seed)) {
      entry = entry_at(store, now, path);
    } else if (still_has(workspace, old, listed.seed)) {
      entry = read_leaf(store, workspace.open_directory(path.parent()).get(), name_of(path), path.str());
    } else {
      entry.omission = Omission::kLost;
    }
    entry.mode = old.mode;
    entries.push_back({path, {}, std::move(entry)});
  }
  return {edit_tree(store, {}, entries), listed.token, true};
}

}  // namespace

Baseline Baseline::load(CheckpointStore& store, const WorkspaceCopy& copy) {
  const Fd file = open_at(AT_FDCWD, copy.baseline(), O_RDONLY);
  std::string bytes(512, '\0');
  bytes.resize(read_some(file.get(), bytes, copy.baseline()));
  const std::optional<TreeEntry> stored = store.root(copy.baseline());
  ListedBaseline listed;
  try {
    if (bytes.starts_with(kSecondFormat)) {
      const auto head = wire::decode<BaselineHead>(std::string_view(bytes).substr(kSecondFormat.size()));
      if (head.seed == store.seed() && stored == head.root) return {head.root, head.token};
    }
    listed = parse_baseline(bytes + read_to_end(file.get(), copy.baseline(), 4 * kGiB));
  } catch (const Error& error) {
    throw Error(copy.baseline() + " is damaged, or a later ironctl wrote it (" + error.what() +
                "). The changed files are in the directory `copy` beside it");
  }
  return rebuild(store, copy, listed);
}

void Baseline::save(CheckpointStore& store, const WorkspaceCopy& copy, std::string_view suffix) const {
  Listing entries;
  walk_tree(store, root, [&](const std::string& path, const TreeEntry& entry) {
    entries.push_back(entry);
    entries.back().name = path;
  });
  wire::Encoder encode;
  encode(BaselineHead{store.seed(), token, root}, encode_listing(entries));
  // If the two come to differ, the file counts.
  store.set_root(copy.baseline(), root);
  replace_file(copy.baseline() + std::string(suffix), 0600, [&](const Fd& file) {
    write_all(file.get(), std::string(kSecondFormat) + encode.take(), copy.baseline());
    check(::fdatasync(file.get()), "write", copy.baseline());
  });
}

void move_baseline(CheckpointStore& store, const BaselineMove& move) {
  const WorkspaceCopy copy{store.workspace(), move.directory};
  const CheckpointStore::Lock lock(store, copy.tree());
  if (!exists(copy.baseline())) return;
  Baseline baseline = Baseline::load(store, copy);
  if (baseline.token != move.token) return;
  std::vector<TreeChange> changes = compare_trees(store, move.before, move.after);
  std::erase_if(changes, [&](const TreeChange& change) {
    const TreeEntry now = entry_at(store, baseline.root, change.path);
    return (now.is_leaf() || change.before.is_leaf()) && !same_content(now, change.before);
  });
  baseline.root = edit_tree(store, baseline.root, changes);
  baseline.save(store, copy);
}

}  // namespace ironctl
