#pragma once

#include <map>

#include "policy/policy.hpp"

// Which of a command's changes to a repository's config may reach the host unreviewed.
namespace ironctl {

// The values of each key, as `git config --list` spells it.
using GitSettings = std::map<std::string, std::vector<std::string>>;

// Whether the host's git would run nothing new, and send nothing elsewhere than before under a known name,
// if `key` in `settings` got these values. With none, it is removed.
bool is_harmless_change(const Policy& policy, const GitSettings& settings, const std::string& key,
                        const std::vector<std::string>& values);

// Makes the harmless ones of the changes from `before` to `after` in the host's `config`, and returns the
// keys of the others. `scratch` is a path that no command can reach. Throws if git cannot read one of them.
std::vector<std::string> pass_harmless_changes(const Policy& policy, const HostPath& config,
                                               const std::string& before, const std::string& after,
                                               const std::string& scratch);

// Makes all of those changes, for a person who has read them. False, with nothing written, if one of the keys
// has got another value since `before`, or the system has no git.
bool merge_git_config(const HostPath& config, const std::string& before, const std::string& after,
                      const std::string& scratch);

}  // namespace ironctl
