#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <stop_token>
#include <unordered_map>

#include "base/units.hpp"
#include "checkpoint/chunks.hpp"
#include "checkpoint/database.hpp"

namespace ironctl {

// How an apply, a sync or the undoing of one changed a private copy's baseline.
struct BaselineMove {
  std::string directory;  // the session's
  std::string token;      // a later copy in that place has another
  TreeEntry before;
  TreeEntry after;

  void visit(auto& field) { field(directory, token, before, after); }
};

// One step in the history of a tree, which is a workspace or a private copy of it.
struct Checkpoint {
  // The numbers of both are stored.
  enum class Action { kCommand, kUndo, kApply, kSync, kReview };
  enum class State {
    kDone,
    kWriting,      // `after` is a plan
    kInterrupted,  // ironctl was killed: `after` is a plan, or for a command how the tree was found later
  };

  uint64_t id = 0;
  State state = State::kDone;
  Action action = Action::kCommand;
  int64_t time = 0;
  std::string command;
  // The same for all the steps of one command. For an edit, it is in the names of the temporary files.
  std::string token;
  // Whole snapshots for a command or a review. Otherwise they hold only the paths that were written.
  TreeEntry before;
  TreeEntry after;
  std::vector<BaselineMove> moves;
  std::vector<std::string> policy_files;
  // See HeldVersions.
  TreeEntry held_before;
  TreeEntry held_after;
  int64_t started = 0;  // when the command did

  void visit(auto& field) {
    field(action, time, command, token, before, after, moves, policy_files, held_before, held_after, started);
  }
};

// The content, listings and checkpoints of one workspace and its private copies. Several processes may have
// it open. Any thread may use the objects; the rest is for one thread at a time.
class CheckpointStore {
 public:
  static constexpr uint64_t kMaxBytes = 8 * kGiB;
  static constexpr uint64_t kUsualCount = 100;

  // While any process holds one, nothing is swept. Hold one from reading a root until what was made of it
  // is stored. One with a name also keeps out all other processes that ask for that name.
  class Lock {
   public:
    Lock(CheckpointStore& store, std::string_view name, const std::stop_token& stop = {});
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;
    ~Lock();

   private:
    CheckpointStore& store_;
    off_t byte_;
  };

  static std::string directory_for(const std::string& state, const std::string& workspace);
  // Creates it if need be.
  CheckpointStore(const std::string& state, const std::string& workspace);
  explicit CheckpointStore(std::string directory);

  [[nodiscard]] const std::string& directory() const { return directory_; }
  [[nodiscard]] const std::string& workspace() const { return workspace_; }
  [[nodiscard]] uint64_t seed() const { return seed_; }
  [[nodiscard]] bool was_removed() const;

  // Objects. They are written in batches, and at the latest with the next root or checkpoint.
  [[nodiscard]] bool has_room(uint64_t bytes) const { return static_cast<int64_t>(bytes) <= room_; }
  Content put(std::string_view bytes);
  Content put(const Fd& file, uint64_t size, const std::stop_token& stop = {});
  bool contains(const ObjectId& id);
  // The sink is shown no manifest and no long run of zeros.
  void read(const TreeEntry& entry, const ChunkSink& sink);
  std::string read(const TreeEntry& entry);
  Content put_listing(Listing listing);
  // Empty for anything but a directory that is kept.
  std::shared_ptr<const Listing> listing(const TreeEntry& entry);
  // Drops from memory each listing that has not been used since the last call.
  void forget_unused_listings();

  // Roots keep a snapshot from being swept. Each is named by a path, and a sweep drops it if that is gone.
  std::optional<TreeEntry> root(const std::string& path);
  void set_root(const std::string& path, const TreeEntry& root);

  // The oldest first.
  std::vector<Checkpoint> checkpoints(const std::string& tree, std::optional<Checkpoint::State> state = {});
  // Gives it an id if it has none, and then drops the oldest beyond the count. With a `root`, that becomes
  // the tree's at the same stroke.
  void save(const std::string& tree, Checkpoint& checkpoint, const TreeEntry* root = nullptr);
  void remove(const Checkpoint& checkpoint);
  // Its root and checkpoints.
  void forget(const std::string& path);
  void set_count(uint64_t count) { count_ = count; }
  // Waits until all of it would survive a power cut.
  void make_durable();

  // Whether so much has been added since the last sweep that another is worth its time.
  bool needs_sweep();
  // Frees what nothing refers to, and old checkpoints if the store is nearly full. `more_roots` is asked
  // once nobody else is at work. False, with nothing done, if somebody is.
  bool sweep(const std::function<std::vector<TreeEntry>()>& more_roots, const std::stop_token& stop = {});
  // Reads all of it, and throws Database::kDamaged if it is.
  void verify();

 private:
  enum class Table { kChunks, kListings };
  struct Unwritten {
    Table table;
    ObjectId id;
    std::string bytes;
  };
  struct Remembered {
    std::shared_ptr<const Listing> listing;
    bool used = true;
  };
  struct Marks;

  void open(const std::string& workspace);
  void add(Table table, const Chunk& chunk);
  void flush();
  void measure_room();
  uint64_t used_bytes();
  std::string load(Table table, const ObjectId& id);
  void read(Table table, const TreeEntry& entry, const ChunkSink& sink);
  std::string read(Table table, const TreeEntry& entry);
  void mark(const TreeEntry& entry, Marks& marks, const std::stop_token& stop);
  void sweep_unmarked(const std::vector<TreeEntry>& more_roots, const std::stop_token& stop);

  std::string directory_;
  std::string workspace_;
  Fd lock_file_;
  std::map<off_t, int> locks_;
  uint64_t seed_ = 0;
  std::optional<uint64_t> count_;
  std::atomic<int64_t> room_ = 0;

  std::recursive_mutex mutex_;
  std::optional<Database> database_;
  std::vector<Unwritten> unwritten_;
  size_t unwritten_bytes_ = 0;

  std::mutex listings_mutex_;
  std::unordered_map<ObjectId, Remembered, ObjectIdHash> listings_;
};

// Throws an Error with the code ECANCELED.
void throw_if_stopped(const std::stop_token& stop);

}  // namespace ironctl
