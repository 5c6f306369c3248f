#pragma once

#include <deque>
#include <functional>
#include <set>
#include <unordered_map>
#include <vector>

#include "workspace/directory_watch.hpp"

namespace ironctl {

// What is left of a pattern for the paths below a directory, in each way that it can match that far.
std::vector<std::string> patterns_below(const std::string& pattern, const std::string& directory);

// Finds what a set of absolute globs matches, now and as directories change. A `**` stands for any number of
// directories, and is the only thing that makes it walk a tree.
//
// One walk serves all patterns. What it needs of each directory is kept in a file, so a later walk for the
// same patterns, by any sandbox, reads only the directories that have changed.
class DenyWalk {
 public:
  struct Callbacks {
    // Whether a directory holds, or lies in, something that a sandbox sees. No other is searched by a `**`.
    std::function<bool(const std::string& real_path)> matters;
    // Also each time that a match is written.
    std::function<void(const std::string& real_path)> on_match;
    // For each symlink that a pattern led through.
    std::function<void(const std::string& link)> on_link;
  };

  // `watch` outlives this.
  DenyWalk(const std::vector<std::string>& patterns, std::string cache, DirectoryWatch& watch,
           Callbacks callbacks);

  void scan();
  // If not, there were too many directories, and only another scan() finds every new match.
  [[nodiscard]] bool is_watching_all() const { return watching_all_; }
  // The first ones that can come to hold a match, from the top down. There are as many as the init watches.
  [[nodiscard]] const std::vector<std::string>& directories() const { return directories_; }
  // The globs that the name of a match can have.
  [[nodiscard]] std::set<std::string> last_parts() const;

 private:
  struct Step {
    size_t pattern;
    size_t part;

    auto operator<=>(const Step&) const = default;
  };
  using Steps = std::vector<Step>;
  enum class EntryKind { kOther, kDirectory, kSymlink };
  struct Entry {
    std::string name;
    EntryKind kind = EntryKind::kOther;

    void visit(auto& field) { field(name, kind); }
  };
  // The subdirectories, and the entries that some part of a pattern matches.
  struct Listing {
    std::string stamp;  // empty if it was too recent to trust
    std::vector<Entry> entries;
    bool used = false;
  };

  void load_cache();
  void save_cache();
  void run();
  void enter(const std::string& directory, Steps steps);
  // Null if it cannot be read.
  const Listing* list(const std::string& directory);
  void look_up(const std::string& directory, const std::string& name, const Steps& steps);
  void consider(const std::string& directory, const Entry& entry, const Steps& steps);
  void follow_link(const std::string& directory, const std::string& path, Step next);
  [[nodiscard]] const std::string& part_at(Step step) const { return patterns_[step.pattern][step.part]; }

  std::deque<std::vector<std::string>> patterns_;  // those that were given, and then those that links led to
  std::set<std::string> parts_;
  std::set<std::string> derived_;
  std::string cache_;
  DirectoryWatch& watch_;
  Callbacks callbacks_;

  std::unordered_map<std::string, Listing> listings_;
  bool listings_changed_ = false;
  std::deque<std::pair<std::string, Steps>> queue_;
  std::vector<std::string> directories_;
  bool watching_all_ = true;
};

}  // namespace ironctl
