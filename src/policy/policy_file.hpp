#pragma once

#include "policy/policy.hpp"

namespace ironctl {

struct PolicyFile {
  struct Section {
    // At the top, the profile to use if no flag names one. In a profile, the one that it builds on.
    std::optional<Assignment> profile;
    std::vector<Assignment> assignments;
  };

  Section top;
  std::map<std::string, Section> profiles;
  // By workspace: see saved_hosts.hpp.
  std::map<HostPath, std::vector<HostRule>> saved_hosts;

  // Checks every value, those of unused profiles too. Errors name the file and the line.
  static PolicyFile read(const std::string& path);
  // A key may be written in any case, and with dashes.
  static std::string normal_key(const std::string& key);
};

}  // namespace ironctl
