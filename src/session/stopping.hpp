#pragma once

#include <string>
#include <vector>

// Ending sandboxes from outside. Neither needs their owners or their guests to answer, and neither signals
// a process that merely has the pid of one of ours.
namespace ironctl {

// A session, or a live sandbox by its own name. It returns once the session can be started again.
// Returns the notes that no result of that session has carried.
std::vector<std::string> stop_sandbox(const std::string& state, const std::string& name);

// Sets the switch and ends every sandbox. Returns how many there were.
size_t emergency_stop(const std::string& state);

}  // namespace ironctl
