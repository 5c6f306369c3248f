#pragma once

#include <vector>

#include "base/owned_dir.hpp"

namespace ironctl {

// All that one sandbox leaves on the host: its bundle, runsc's state, and a record of its cgroups.
class RunDir {
 public:
  explicit RunDir(const std::string& state);
  RunDir(const RunDir&) = delete;
  RunDir& operator=(const RunDir&) = delete;
  ~RunDir();

  [[nodiscard]] const std::string& name() const { return dir_.name(); }
  [[nodiscard]] const std::string& path() const { return dir_.path(); }

  // Before they are made, so that no kill can leave one that nobody knows of.
  void record_cgroups(const std::vector<std::string>& directories);

 private:
  OwnedDir dir_;
  // Here too, as somebody may delete the record.
  std::vector<std::string> cgroups_;
};

// Removes what sandboxes have left whose owner was killed.
// `salvage` is given each one's directory first.
void sweep_run_dirs(const std::string& state, const std::function<void(const std::string&)>& salvage);

}  // namespace ironctl
