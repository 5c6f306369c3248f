#pragma once

#include <map>
#include <optional>

#include "base/locations.hpp"
#include "policy/policy.hpp"
#include "workspace/copy/changes.hpp"

namespace ironctl {

struct SessionRecord {
  std::string image;
  std::string profile;
  std::string workspace;  // only in copy mode
  std::vector<std::string> deny_paths;
  std::vector<std::string> policy_files;
  // The policy's flags and the directory that they were given in, for a later start with none.
  std::map<std::string, std::vector<std::string>> flags;
  std::string directory;
  // Nobody asked for it by name, so it is kept only for its changes.
  bool transient = false;
  pid_t supervisor = 0;  // 0 unless the session has a process to itself
  uint64_t supervisor_birth = 0;
  // How it last ended: "stopped" or an outcome's name, and why. Empty if it runs or its owner was killed.
  std::string ended;
  std::string reason;

  static SessionRecord for_policy(const Policy& policy, const std::string& image);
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
  [[nodiscard]] std::vector<Change> changes(bool* history = nullptr) const;
  // A new copy is written to disk in the background. Until that is done, a power cut would leave files that
  // look emptied, so such a copy is marked with the boot that made it.
  void flush_copy() const;
  [[nodiscard]] bool may_be_damaged() const;
  // Saves the record, and in copy mode makes the copy unless there is one. Returns the copy's path, if any.
  [[nodiscard]] std::string set_up(const SessionRecord& record, const Policy& policy,
                                   const Locations& locations) const;
  // Removes a transient session that has no changes. Otherwise returns a note on how to get at them.
  [[nodiscard]] std::string remove_or_keep() const;
  [[nodiscard]] std::string how_to_fetch() const;
  void remove() const;
  // Removes one whose owner was killed, if it holds nothing that anybody could come back to.
  void remove_if_abandoned() const;

 private:
  [[nodiscard]] bool is_worthless() const;

  std::string name_;
  std::string path_;
};

}  // namespace ironctl
