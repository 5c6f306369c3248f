#include "policy/caller.hpp"

#include <cstdlib>

#include "base/files.hpp"
#include "base/locations.hpp"
#include "base/text.hpp"
#include "policy/toolchain_table.hpp"

namespace ironctl {

Caller Caller::this_process() {
  Caller caller;
  const auto take = [&](std::string_view names) {
    for (const std::string& name : split(names, ' ')) {
      if (const auto value = environment_variable(name.c_str())) caller.variables[name] = *value;
    }
  };
  take("HOME PATH SHELL TZ XDG_DATA_HOME");
  take(kPrefixVariables);
  take(kVersionVariables);
  for (const Toolchain& toolchain : kToolchains) take(toolchain.variable);
  // umask() cannot ask without setting, which other threads would feel.
  constexpr std::string_view kField = "\nUmask:";
  const std::string status = try_read_file("/proc/self/status").value_or("");
  if (const size_t at = status.find(kField); at != std::string::npos)
    caller.umask = std::strtoul(status.c_str() + at + kField.size(), nullptr, 8) & 0777;
  return caller;
}

std::string Caller::get(std::string_view name) const {
  const auto found = variables.find(std::string(name));
  return found == variables.end() ? "" : found->second;
}

}  // namespace ironctl
