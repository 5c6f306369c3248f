#pragma once

#include <span>

#include "policy/policy.hpp"

namespace ironctl {

// Of the entries of one setting.
constexpr size_t kMostListed = 1000;

// One row of the table from which the flags, the file's keys and `policy show` are made.
struct Setting {
  enum class Kind { kText, kNumber, kSize, kSwitch, kList };

  std::string_view key;
  std::string_view flag;
  Kind kind;
  std::string_view value_name;
  std::string_view help;
  // Looks at no file.
  void (*apply)(Policy& policy, const Assignment& assignment);
  // As it could be written. Empty if there is no value.
  std::vector<std::string> (*show)(const Policy& policy);
};

std::span<const Setting> all_settings();
// Null for an unknown key.
const Setting* find_setting(std::string_view key);
// An error names the assignment's origin.
void assign(Policy& policy, const Assignment& assignment);

std::string_view mode_name(WorkspaceMode mode);
std::string_view network_name(Network network);

}  // namespace ironctl
