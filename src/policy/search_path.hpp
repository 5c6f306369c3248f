#pragma once

#include "policy/policy.hpp"

namespace ironctl {

// Whether a command could choose what this path leads to: whether any step of it lies in the workspace or a
// writable mount. A read-only workspace counts, as another sandbox may have had it writable.
bool is_within_reach(const Policy& policy, const std::string& path);

// PATH without such directories, of which .venv/bin and node_modules/.bin are common ones.
std::string search_path_out_of_reach(const Policy& policy);

// Like find_program, but never a program that a command could have put there.
std::optional<std::string> find_program_out_of_reach(const Policy& policy, const std::string& name);

// The same if there is one. Else any will do, as with ~/.local/bin when the workspace is the home directory.
std::optional<std::string> find_runsc(const Policy& policy, const std::string& name);

}  // namespace ironctl
