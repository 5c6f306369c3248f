#pragma once

#include <span>

#include "policy/policy.hpp"

namespace ironctl {

// One row of the table from which the policy's flags are made.
struct Setting {
  enum class Kind { kText, kNumber, kSize, kSwitch, kList };

  std::string_view key;
  std::string_view flag;
  Kind kind;
  std::string_view value_name;
  std::string_view help;
  void (*apply)(Policy& policy, const std::string& value);
};

std::span<const Setting> all_settings();
const Setting& find_setting(std::string_view key);

}  // namespace ironctl
