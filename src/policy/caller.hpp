#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace ironctl {

constexpr uint32_t kUsualUmask = 022;

// What decides, on the host, which tools a command finds and how they behave. It holds no secret: only the
// variables that policy/toolchain_table.hpp names, and HOME, PATH, SHELL and TZ.
struct Caller {
  std::map<std::string, std::string> variables;
  uint32_t umask = kUsualUmask;

  static Caller this_process();
  // Empty if it is not set.
  [[nodiscard]] std::string get(std::string_view name) const;
  void visit(auto& field) { field(variables, umask); }
};

}  // namespace ironctl
