#pragma once

#include <map>
#include <optional>

#include "base/locations.hpp"
#include "checkpoint/baseline.hpp"
#include "policy/policy.hpp"

namespace ironctl {

constexpr std::string_view kEndedOnRequest = "stopped";
constexpr std::string_view kSupervisorKilled = "its supervisor was killed";

struct SessionRecord {
  std::string image;
  std::string profile;
  std::string workspace;  // only in copy mode
  std::vector<std::string> deny_paths;
  std::vector<std::string> policy_files;
  // The policy's flags and the directory that they were given in, for a later start with none.
  std::map<std::string, std::vector<std::string>> flags;
  std::string directory;  // for a shared sandbox, its workspace
  // Nobody asked for it by name, so it is kept only for its changes.
  bool transient = false;
  // Set only for a shared sandbox, whose record stays for a day after its end, so that the next call can say
  // what was lost. See SupervisorKey.
  std::string verifier;
  pid_t supervisor = 0;  // 0 for a one-shot call
  uint64_t supervisor_birth = 0;
  // How it last ended: kEndedOnRequest or an outcome's name, and why. Empty if it runs or its owner was
  // killed.
  std::string ended;
  std::string reason;
  // What happened after the last result, such as a file that was quarantined.
  std::vector<std::string> notes;
  std::string live_workspace;  // only if commands can write it

  [[nodiscard]] bool is_shared() const { return !verifier.empty(); }
  [[nodiscard]] std::string reason_for_end() const {
    return reason.empty() ? std::string(kSupervisorKilled) : reason;
  }

  static SessionRecord for_policy(const Policy& policy, const std::string& image);
};

// What a session's copy has, and the workspace has not.
struct UnappliedWork {
  size_t files = 0;
  bool only_caches = true;
  bool declined = false;  // those files are just the ones that a full apply left out, and named
  std::vector<std::string> commits;
};

// A session's directory: its record, its recent output, its socket, and in copy mode its changes. Whoever
// runs, creates or removes the session holds the directory's lock.
class SessionDir {
 public:
  // Throws for a name that no session may have.
  SessionDir(const std::string& state, const std::string& name);
  // Also throws if there is no such session.
  static SessionDir existing(const std::string& state, const std::string& name);
  static std::vector<SessionDir> all(const std::string& state);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string output_path() const { return path_ + "/output.log"; }
  [[nodiscard]] bool is_running() const;
  // Creates the directory if need be. Empty if somebody else has it.
  [[nodiscard]] Fd try_lock() const;

  [[nodiscard]] bool has_record() const;
  [[nodiscard]] SessionRecord record() const;
  void save(const SessionRecord& record) const;

  [[nodiscard]] bool has_copy() const;
  // Throws unless it has one.
  [[nodiscard]] WorkspaceCopy copy() const;
  [[nodiscard]] UnappliedWork unapplied_work() const;
  // A new copy is written to disk in the background. Until that is done, a power cut would leave files that
  // look emptied, so such a copy is marked with the boot that made it.
  void flush_copy() const;
  [[nodiscard]] bool may_be_damaged() const;
  // Saves the record, and in copy mode makes the copy, or makes a thin one whole. Returns its path, if any.
  [[nodiscard]] HostPath set_up(const SessionRecord& record, const Policy& policy,
                                const Locations& locations) const;
  // For the supervisor whose sandbox has ended. Saves how, and removes what nobody could come back to.
  // Returns a note on any changes that a transient session has kept.
  [[nodiscard]] std::string close(const SessionRecord& record) const;
  // Removes a transient session that has changed nothing but caches. Otherwise returns a note on how to get
  // at the changes, and makes older copies of that workspace thin.
  [[nodiscard]] std::string remove_or_keep() const;
  [[nodiscard]] std::string how_to_fetch(const std::vector<std::string>& commits) const;
  // Removes a stopped transient session that has no work left, or else makes its copy thin. Returns a line
  // on what it did, if anything.
  [[nodiscard]] std::string prune() const;
  void remove() const;
  // Removes one whose owner was killed, if it holds nothing that anybody could come back to.
  void remove_if_abandoned() const;

 private:
  [[nodiscard]] bool is_worthless() const;
  void remove_copy() const;
  // Whether nobody will take it up again unless they ask for it by name.
  [[nodiscard]] bool holds_only_changes() const;
  void thin_older_copies() const;

  std::string state_;
  std::string name_;
  std::string path_;
};

}  // namespace ironctl
