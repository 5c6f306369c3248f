#include "checkpoint/store.hpp"

#include <fmt/core.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <xxhash.h>

#include <array>
#include <cstring>
#include <set>
#include <thread>
#include <unordered_set>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/path.hpp"
#include "base/poller.hpp"
#include "base/state_dir.hpp"
#include "base/text.hpp"
#include "wire/codec.hpp"

namespace ironctl {
namespace {

constexpr uint64_t kDiskReserve = 256 * kMiB;
constexpr size_t kBatchBytes = 8 * kMiB;
constexpr int64_t kReviewsKept = 20;
constexpr std::chrono::minutes kLockPatience{5};
// Of the lock file. A sweep takes it for itself, and all others share it.
constexpr off_t kUseByte = 0;

// Listings have a table of their own, so that loading a tree reads few pages.
constexpr std::array kSchema{
    "CREATE TABLE chunks(id BLOB NOT NULL UNIQUE, bytes BLOB NOT NULL)",
    "CREATE TABLE listings(id BLOB NOT NULL UNIQUE, bytes BLOB NOT NULL)",
    "CREATE TABLE roots(path BLOB PRIMARY KEY, entry BLOB NOT NULL) WITHOUT ROWID",
    "CREATE TABLE checkpoints(id INTEGER PRIMARY KEY AUTOINCREMENT, tree BLOB, state INTEGER, review "
    "INTEGER, body BLOB)",
    "CREATE TABLE store(workspace BLOB, seed INTEGER, count INTEGER, swept_bytes INTEGER)",
    "PRAGMA user_version = 1",
};

std::string_view key_of(const ObjectId& id) {
  return {reinterpret_cast<const char*>(&id), sizeof id};
}

void lock_patiently(const Fd& file, off_t byte, short type, const std::stop_token& stop) {
  for (const auto deadline = Clock::now() + kLockPatience; !lock_byte(file, byte, type);) {
    throw_if_stopped(stop);
    if (Clock::now() > deadline)
      throw Error(
          "another ironctl has held this workspace's checkpoints for 5 minutes. Resume it, or end it");
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

void unlock_byte(const Fd& file, off_t byte) {
  struct flock range {
    .l_type = F_UNLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1
  };
  ::fcntl(file.get(), F_OFD_SETLK, &range);
}

}  // namespace

void throw_if_stopped(const std::stop_token& stop) {
  if (stop.stop_requested()) throw Error("it was interrupted", ECANCELED);
}

CheckpointStore::Lock::Lock(CheckpointStore& store, std::string_view name, const std::stop_token& stop)
    : store_(store),
      byte_(name.empty() ? kUseByte : static_cast<off_t>(XXH3_64bits(name.data(), name.size()) >> 2 | 1)) {
  lock_patiently(store.lock_file_, kUseByte, F_RDLCK, stop);
  try {
    if (byte_ != kUseByte) lock_patiently(store.lock_file_, byte_, F_WRLCK, stop);
  } catch (const Error&) {
    if (store.locks_[kUseByte] == 0) unlock_byte(store.lock_file_, kUseByte);
    throw;
  }
  ++store.locks_[kUseByte];
  ++store.locks_[byte_];
}

CheckpointStore::Lock::~Lock() {
  for (const off_t byte : {byte_, kUseByte}) {
    if (--store_.locks_[byte] == 0) unlock_byte(store_.lock_file_, byte);
  }
  if (store_.locks_[kUseByte] > 0) return;
  // They belong to work that failed, and what they refer to may be swept now.
  store_.unwritten_.clear();
  store_.unwritten_bytes_ = 0;
}

std::string CheckpointStore::directory_for(const std::string& state, const std::string& workspace) {
  std::string name = HostPath(workspace).name().substr(0, 40);
  for (char& letter : name) letter = std::isalnum(static_cast<unsigned char>(letter)) != 0 ? letter : '_';
  return fmt::format("{}/v1-{}-{:016x}", StateDir(state).checkpoints(), name,
                     XXH3_64bits(workspace.data(), workspace.size()));
}

CheckpointStore::CheckpointStore(const std::string& state, const std::string& workspace)
    : directory_(directory_for(state, workspace)) {
  make_private_dir(state);
  make_dirs(directory_);
  open(workspace);
}

CheckpointStore::CheckpointStore(std::string directory) : directory_(std::move(directory)) {
  open({});
}

void CheckpointStore::open(const std::string& workspace) {
  lock_file_ = open_at(AT_FDCWD, directory_ + "/lock", O_RDWR | O_CREAT);
  // SQLite does not wait for another process that is turning the log on.
  const Fd turn = open_dir(directory_);
  lock_file(turn, LOCK_EX);
  Database& database = database_.emplace(directory_ + "/store.db");
  database.run("PRAGMA synchronous = NORMAL");
  database.run("PRAGMA temp_store = MEMORY");
  database.run("PRAGMA journal_size_limit = 0");
  if (database.number("PRAGMA user_version") == 0) {
    // There is nothing to lose yet.
    for (const char* setting :
         {"synchronous = OFF", "page_size = 8192", "auto_vacuum = INCREMENTAL", "journal_mode = WAL"})
      database.run(fmt::format("PRAGMA {}", setting));
    database.transaction([&] {
      for (const char* statement : kSchema) database.run(statement);
      database.run("INSERT INTO store VALUES (?, random(), ?, 0)", {workspace, int64_t{kUsualCount}});
    });
    database.run("PRAGMA synchronous = NORMAL");
  }
  database.run("SELECT workspace, seed FROM store", {}, [&](const Database::Row& row) {
    workspace_ = row.bytes(0);
    seed_ = row.number(1);
  });
  measure_room();
}

bool CheckpointStore::was_removed() const {
  return !is_still_at(lock_file_, directory_ + "/lock") || !exists(directory_ + "/store.db");
}

uint64_t CheckpointStore::used_bytes() {
  return (database_->number("PRAGMA page_count") - database_->number("PRAGMA freelist_count")) *
         database_->number("PRAGMA page_size");
}

void CheckpointStore::measure_room() {
  struct statvfs disk {};
  check(::fstatvfs(lock_file_.get(), &disk), "measure the free space at", directory_);
  // On a small disk, a tenth is reserve enough.
  const uint64_t reserve = std::min<uint64_t>(kDiskReserve, disk.f_blocks * disk.f_frsize / 10);
  room_ = std::min(static_cast<int64_t>(kMaxBytes - used_bytes()),
                   static_cast<int64_t>(disk.f_bavail * disk.f_frsize - reserve));
}

void CheckpointStore::add(Table table, const Chunk& chunk) {
  Unwritten object{table, chunk.id, std::string(chunk.bytes)};
  const std::lock_guard lock(mutex_);
  unwritten_.push_back(std::move(object));
  room_ -= static_cast<int64_t>(chunk.bytes.size());
  unwritten_bytes_ += chunk.bytes.size() + sizeof(Unwritten);
  if (unwritten_bytes_ >= kBatchBytes) flush();
}

void CheckpointStore::flush() {
  const std::lock_guard lock(mutex_);
  if (unwritten_.empty()) return;
  const std::string into_chunks = "INSERT OR IGNORE INTO chunks VALUES (?, ?)";
  const std::string into_listings = "INSERT OR IGNORE INTO listings VALUES (?, ?)";
  database_->transaction([&] {
    for (const Unwritten& object : unwritten_)
      database_->run(object.table == Table::kChunks ? into_chunks : into_listings,
                     {key_of(object.id), object.bytes});
  });
  unwritten_.clear();
  unwritten_bytes_ = 0;
  measure_room();
}

Content CheckpointStore::put(std::string_view bytes) {
  return cut_into_chunks(seed_, bytes, [this](const Chunk& chunk) { add(Table::kChunks, chunk); });
}

Content CheckpointStore::put(const Fd& file, uint64_t size, const std::stop_token& stop) {
  return cut_into_chunks(seed_, file, size, [&](const Chunk& chunk) {
    throw_if_stopped(stop);
    add(Table::kChunks, chunk);
  });
}

bool CheckpointStore::contains(const ObjectId& id) {
  const std::lock_guard lock(mutex_);
  return database_->number("SELECT 1 FROM chunks WHERE id = ?", {key_of(id)}) != 0;
}

std::string CheckpointStore::load(Table table, const ObjectId& id) {
  const std::lock_guard lock(mutex_);
  std::optional<std::string> bytes;
  const auto look = [&] {
    database_->run(table == Table::kChunks ? "SELECT bytes FROM chunks WHERE id = ?"
                                           : "SELECT bytes FROM listings WHERE id = ?",
                   {key_of(id)}, [&](const Database::Row& row) { bytes = row.bytes(0); });
  };
  look();
  if (!bytes) {
    flush();
    look();
  }
  if (!bytes)
    throw Error(fmt::format("{} is damaged: an object is missing. Remove it", directory_),
                Database::kDamaged);
  return std::move(*bytes);
}

void CheckpointStore::read(Table table, const TreeEntry& entry, const ChunkSink& sink) {
  const std::string first = load(table, entry.id);
  if (entry.size <= kMaxChunk) return sink({entry.id, first});
  uint64_t offset = 0;
  for (const Content& part : parse_manifest(first)) {
    if (part.id) sink({part.id, load(table, part.id), offset});
    offset += part.size;
  }
}

std::string CheckpointStore::read(Table table, const TreeEntry& entry) {
  if (entry.size <= kMaxChunk) return load(table, entry.id);
  std::string bytes(entry.size, '\0');
  read(table, entry,
       [&](const Chunk& chunk) { bytes.replace(chunk.offset, chunk.bytes.size(), chunk.bytes); });
  return bytes;
}

void CheckpointStore::read(const TreeEntry& entry, const ChunkSink& sink) {
  read(Table::kChunks, entry, sink);
}

std::string CheckpointStore::read(const TreeEntry& entry) {
  return read(Table::kChunks, entry);
}

Content CheckpointStore::put_listing(Listing listing) {
  const Content content = cut_into_chunks(seed_, encode_listing(listing),
                                          [this](const Chunk& chunk) { add(Table::kListings, chunk); });
  const std::lock_guard lock(listings_mutex_);
  listings_[content.id] = {std::make_shared<const Listing>(std::move(listing))};
  return content;
}

std::shared_ptr<const Listing> CheckpointStore::listing(const TreeEntry& entry) {
  if (!entry.is_directory() || !entry.id) return std::make_shared<const Listing>();
  {
    const std::lock_guard lock(listings_mutex_);
    if (const auto known = listings_.find(entry.id); known != listings_.end()) {
      known->second.used = true;
      return known->second.listing;
    }
  }
  auto loaded = std::make_shared<const Listing>(decode_listing(read(Table::kListings, entry)));
  const std::lock_guard lock(listings_mutex_);
  listings_[entry.id] = {loaded};
  return loaded;
}

void CheckpointStore::forget_unused_listings() {
  const std::lock_guard lock(listings_mutex_);
  std::erase_if(listings_, [](const auto& known) { return !known.second.used; });
  for (auto& known : listings_) known.second.used = false;
}

std::optional<TreeEntry> CheckpointStore::root(const std::string& path) {
  std::optional<TreeEntry> found;
  database_->run("SELECT entry FROM roots WHERE path = ?", {path},
                 [&](const Database::Row& row) { found = wire::decode<TreeEntry>(row.bytes(0)); });
  measure_room();
  return found;
}

void CheckpointStore::set_root(const std::string& path, const TreeEntry& root) {
  flush();
  database_->run("INSERT OR REPLACE INTO roots VALUES (?, ?)", {path, wire::encode(root)});
}

std::vector<Checkpoint> CheckpointStore::checkpoints(const std::string& tree,
                                                     std::optional<Checkpoint::State> state) {
  std::vector<Checkpoint> found;
  database_->run(
      "SELECT id, state, body FROM checkpoints WHERE tree = ?1 AND (?2 < 0 OR state = ?2) ORDER BY id",
      {tree, state ? static_cast<int64_t>(*state) : -1}, [&](const Database::Row& row) {
        Checkpoint& checkpoint = found.emplace_back(wire::decode<Checkpoint>(row.bytes(2)));
        checkpoint.id = row.number(0);
        checkpoint.state = static_cast<Checkpoint::State>(row.number(1));
      });
  return found;
}

void CheckpointStore::save(const std::string& tree, Checkpoint& checkpoint, const TreeEntry* root) {
  flush();
  database_->transaction([&] {
    const int64_t review = checkpoint.action == Checkpoint::Action::kReview ? 1 : 0;
    database_->run("INSERT OR REPLACE INTO checkpoints VALUES (nullif(?, 0), ?, ?, ?, ?)",
                   {static_cast<int64_t>(checkpoint.id), tree, static_cast<int64_t>(checkpoint.state), review,
                    wire::encode(checkpoint)});
    checkpoint.id = database_->number("SELECT last_insert_rowid()");
    if (root != nullptr) set_root(tree, *root);
    if (count_)
      database_->run("UPDATE store SET count = ?1 WHERE count != ?1", {static_cast<int64_t>(*count_)});
    database_->run(
        "DELETE FROM checkpoints WHERE id IN "
        "(SELECT id FROM checkpoints WHERE tree = ? AND review = ? ORDER BY id DESC LIMIT -1 OFFSET ?)",
        {tree, review, review != 0 ? kReviewsKept : database_->number("SELECT count FROM store")});
  });
}

void CheckpointStore::remove(const Checkpoint& checkpoint) {
  database_->run("DELETE FROM checkpoints WHERE id = ?", {static_cast<int64_t>(checkpoint.id)});
}

void CheckpointStore::forget(const std::string& path) {
  database_->run("DELETE FROM checkpoints WHERE tree = ?", {path});
  database_->run("DELETE FROM roots WHERE path = ?", {path});
}

void CheckpointStore::make_durable() {
  flush();
  // What has left the log is on disk already.
  for (const std::string& path : {directory_ + "/store.db-wal", directory_}) {
    if (const Fd file = open_if_exists(AT_FDCWD, path, O_RDONLY))
      check(::fdatasync(file.get()), "write", path);
  }
}

bool CheckpointStore::needs_sweep() {
  constexpr uint64_t kSlack = 32 * kMiB;
  const uint64_t swept = database_->number("SELECT swept_bytes FROM store");
  const uint64_t used = used_bytes();
  // The first snapshot leaves nothing to free.
  if (swept == 0) database_->run("UPDATE store SET swept_bytes = ?", {static_cast<int64_t>(used)});
  return swept != 0 && used > swept + kSlack + (has_room(kMaxBytes / 8) ? swept / 2 : 0);
}

struct CheckpointStore::Marks {
  std::unordered_set<ObjectId, ObjectIdHash> chunks;
  std::unordered_set<ObjectId, ObjectIdHash> listings;
};

void CheckpointStore::mark(const TreeEntry& entry, Marks& marks, const std::stop_token& stop) {
  const Table table = entry.is_directory() ? Table::kListings : Table::kChunks;
  auto& marked = entry.is_directory() ? marks.listings : marks.chunks;
  if (!entry.is_kept() || !entry.id || !marked.insert(entry.id).second) return;
  throw_if_stopped(stop);
  if (entry.size > kMaxChunk) {
    for (const Content& part : parse_manifest(load(table, entry.id))) marked.insert(part.id);
  }
  if (!entry.is_directory()) return;
  for (const TreeEntry& child : decode_listing(read(table, entry))) mark(child, marks, stop);
}

void CheckpointStore::sweep_unmarked(const std::vector<TreeEntry>& more_roots, const std::stop_token& stop) {
  std::vector<TreeEntry> roots = more_roots;
  database_->run("SELECT entry FROM roots", {},
                 [&](const Database::Row& row) { roots.push_back(wire::decode<TreeEntry>(row.bytes(0))); });
  database_->run("SELECT body FROM checkpoints", {}, [&](const Database::Row& row) {
    const auto checkpoint = wire::decode<Checkpoint>(row.bytes(0));
    roots.insert(roots.end(),
                 {checkpoint.before, checkpoint.after, checkpoint.held_before, checkpoint.held_after});
    for (const BaselineMove& move : checkpoint.moves) roots.insert(roots.end(), {move.before, move.after});
  });
  Marks marks;
  for (const TreeEntry& root : roots) mark(root, marks, stop);
  // Else every freed page would be overwritten, through the log.
  database_->run("PRAGMA secure_delete = FAST");
  database_->transaction([&] {
    for (const auto& [table, marked] :
         {std::pair("chunks", &marks.chunks), std::pair("listings", &marks.listings)}) {
      std::vector<int64_t> unmarked;
      database_->run(fmt::format("SELECT id, rowid FROM {}", table), {},
                     [&, &ids = *marked](const Database::Row& row) {
                       ObjectId id;
                       std::memcpy(&id, row.bytes(0).data(), std::min(sizeof id, row.bytes(0).size()));
                       if (!ids.contains(id)) unmarked.push_back(row.number(1));
                     });
      const std::string deletion = fmt::format("DELETE FROM {} WHERE rowid = ?", table);
      for (const int64_t row : unmarked) {
        throw_if_stopped(stop);
        database_->run(deletion, {row});
      }
    }
  });
}

bool CheckpointStore::sweep(const std::function<std::vector<TreeEntry>()>& more_roots,
                            const std::stop_token& stop) {
  const Fd alone = open_at(AT_FDCWD, directory_ + "/lock", O_RDWR);
  if (!lock_byte(alone, kUseByte, F_WRLCK)) return false;
  std::set<std::string> paths;
  database_->run("SELECT path FROM roots UNION SELECT tree FROM checkpoints", {},
                 [&](const Database::Row& row) { paths.emplace(row.bytes(0)); });
  for (const std::string& path : paths) {
    if (path != workspace_ && !exists(path)) forget(path);
  }
  const std::vector<TreeEntry> roots = more_roots();
  sweep_unmarked(roots, stop);
  while (used_bytes() > kMaxBytes / 4 * 3) {
    // The older half, but never the last one of a tree.
    database_->run(
        "DELETE FROM checkpoints WHERE id IN (SELECT id FROM checkpoints WHERE id NOT IN "
        "(SELECT max(id) FROM checkpoints GROUP BY tree, review) ORDER BY id LIMIT (SELECT count(*) / 2 FROM "
        "checkpoints))");
    if (database_->number("SELECT changes()") == 0) break;
    sweep_unmarked(roots, stop);
  }
  database_->run("UPDATE store SET swept_bytes = ?", {static_cast<int64_t>(used_bytes())});
  database_->run("PRAGMA incremental_vacuum");
  database_->run("PRAGMA wal_checkpoint(TRUNCATE)");
  measure_room();
  return true;
}

void CheckpointStore::verify() {
  database_->run("PRAGMA quick_check(1)", {}, [&](const Database::Row& row) {
    if (row.bytes(0) != "ok") throw Error(directory_ + " is damaged", Database::kDamaged);
  });
}

}  // namespace ironctl
