#pragma once

#include <set>

#include "workspace/directory_watch.hpp"
#include "workspace/protected_paths.hpp"
#include "workspace/quarantine.hpp"
#include "workspace/touches.hpp"

namespace ironctl {

// Keeps commands from changing protected paths in writable directories, and lets the user do so.
//
// One that exists is for the caller to cover. One that is missing, or is a symlink, cannot be mounted over
// without leaving a mount point in the project. So it is watched: what a command puts there goes to the
// quarantine, and what the user puts there is covered from then on.
class Guard {
 public:
  // `watch` outlives this.
  Guard(std::vector<HostPath> writable, Quarantine quarantine, DirectoryWatch& watch,
        std::function<void(std::string)> on_note);

  // Each symlink in the path, and its final target, as far as they lie in the writable directories. Unless it
  // is protected already, what is there now counts as the user's.
  void protect(const ProtectedPath& wanted);
  // Keeps a symlink as it is, and does nothing about where it leads.
  void keep_link(const std::string& path) { keep({path}); }
  // Forgets all paths, for them to be protected anew. Only after review(), and when commands have no process.
  void reset();

  [[nodiscard]] std::map<HostPath, ProtectedPath> to_cover() const;
  // The directories above those and above kept links, which must not be renamed.
  [[nodiscard]] std::set<HostPath> to_pin() const;
  [[nodiscard]] std::vector<HostPath> paths() const;

  // Whether something has happened at a protected path since the last review.
  [[nodiscard]] bool disturbed() const { return disturbed_; }
  void disturb() { disturbed_ = true; }
  // Takes away what commands have made, and takes in what the user has. Returns whether it took anything in.
  bool review(const Touches& touches);
  // Takes in each harmless config that a command has made and is done with, so that it gets a cover. Until
  // then any change to it counts as a command's. Returns whether there was one, which needs one more review.
  bool adopt_configs(bool commands_running);
  // Changes that need one more report before they count as the user's.
  [[nodiscard]] std::vector<HostPath> unexplained() const;
  // Says that no command wrote to what has been taken in before it was covered.
  void confirm();
  // For when no command is running: deals with what they may leave for as long as they run.
  void tidy_up();

 private:
  struct Entry {
    HostPath root;
    std::vector<std::string> names;
    ProtectedPath rule;
    // What was at the end of the path when it was last reviewed. Empty for nothing.
    std::string state;
    // Where the path met a symlink, and what that said.
    std::optional<std::pair<size_t, std::string>> link;
    HostPath cover;
    std::vector<HostPath> pins;
    bool confirmed = false;
    // A change that no report explains. It is the user's if the next report does not either.
    std::optional<std::string> unexplained;
    // It is a harmless file of a command's, which that can still write under another name and with no event.
    bool is_commands = false;
  };
  // The first component of a path that is no directory, or else the last one.
  struct Stop {
    Fd parent;
    size_t depth;
    HostPath path;
    std::optional<FileStatus> status;

    [[nodiscard]] std::string state() const;
  };
  struct RebaseTodo {
    std::set<std::string> users_lines;
    bool written_by_command = false;
  };

  // Up to its first symlink.
  void keep(const ProtectedPath& wanted);
  Stop walk(const Entry& entry, size_t length);
  void adopt(Entry& entry);
  // Whether a change that is not in the report can be taken for the user's.
  static bool is_settled(Entry& entry, const Stop& stop, const Touches& touches);
  // Whether it is to be adopted.
  bool review(Entry& entry, const Touches& touches);
  bool review_link(Entry& entry, const Touches& touches);
  bool review_directory(const Entry& entry, const Stop& stop, const Touches& touches, bool all_suspect);
  void review_rebase_todo(const Stop& stop, bool suspect);
  void repair_config(const Stop& stop);
  void take_out_exec_lines(const HostPath& path, const RebaseTodo& todo);

  std::vector<HostPath> writable_;
  Quarantine quarantine_;
  DirectoryWatch& watch_;
  std::function<void(std::string)> on_note_;
  std::map<HostPath, Entry> entries_;
  std::map<HostPath, RebaseTodo> rebase_todos_;
  bool disturbed_ = false;
};

}  // namespace ironctl
