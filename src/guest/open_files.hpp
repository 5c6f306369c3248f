#pragma once

#include <sys/types.h>

#include <set>
#include <string>

// What the sandbox's processes have open, by /proc.
namespace ironctl::guest {

bool has_inotify_instance(pid_t pid);

// The paths of the files that any process but the init has open or mapped. It reads those past any later
// mount, and with no new open() for inotify to report.
std::set<std::string> files_in_use();

}  // namespace ironctl::guest
