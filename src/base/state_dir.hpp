#pragma once

#include <string>

namespace ironctl {

// The layout of the state directory. These names are stored formats: docs/architecture.md has their versions.
// Nothing here creates anything.
class StateDir {
 public:
  explicit StateDir(std::string path) : path_(std::move(path)) {}

  [[nodiscard]] std::string runs() const { return path_ + "/run"; }
  [[nodiscard]] std::string sessions() const { return path_ + "/sessions"; }
  [[nodiscard]] std::string checkpoints() const { return path_ + "/checkpoints"; }
  [[nodiscard]] std::string standbys() const { return path_ + "/standby"; }
  [[nodiscard]] std::string workspace_use() const { return path_ + "/workspace-use.v1"; }
  [[nodiscard]] std::string quarantine() const { return path_ + "/quarantine"; }
  [[nodiscard]] std::string grants() const { return path_ + "/allowed"; }
  [[nodiscard]] std::string grants_of(const std::string& key) const { return grants() + "/v1-" + key; }
  [[nodiscard]] std::string denied() const { return path_ + "/denied"; }
  [[nodiscard]] std::string runsc_flags() const { return path_ + "/runsc-flags"; }
  [[nodiscard]] std::string audit_log() const { return path_ + "/audit.jsonl"; }
  [[nodiscard]] std::string supervisor_log() const { return path_ + "/supervisor.log"; }
  [[nodiscard]] std::string start_lock() const { return path_ + "/start.lock"; }
  [[nodiscard]] std::string estop() const { return path_ + "/estop"; }

 private:
  std::string path_;
};

}  // namespace ironctl
