#pragma once

#include <mutex>

#include "base/file_stamps.hpp"
#include "policy/policy.hpp"

namespace ironctl {

// The hosts that the operator has allowed apart from the policy: those of `ironctl allow`, which hold for all
// sandboxes of the process that owns this, and the workspace's saved ones. Both are files that no sandbox can
// reach, and that are read again when they change. Any thread may use it.
class Grants {
 public:
  Grants(const Policy& policy, const std::string& state);
  Grants(const Grants&) = delete;
  Grants& operator=(const Grants&) = delete;
  ~Grants();

  // By which another process adds to them.
  [[nodiscard]] const std::string& key() const { return key_; }
  [[nodiscard]] std::vector<HostRule> hosts();

 private:
  std::string key_;
  std::string file_;
  std::string saved_hosts_file_;
  HostPath workspace_;
  std::mutex mutex_;
  std::optional<FileStamps> stamps_;
  std::vector<HostRule> hosts_;
};

void add_grants(const std::string& state, const std::string& key, const std::vector<HostRule>& hosts);
// Removes what killed processes have left.
void sweep_grants(const std::string& state, const std::vector<std::string>& keys_in_use);

}  // namespace ironctl
