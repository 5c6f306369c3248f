#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ironctl {

struct MountEntry {
  std::string root;  // the part of the file system that is shown
  std::string point;
  std::string type;
  std::string options;  // the file system's own
};

// From the text of /proc/self/mountinfo.
std::vector<MountEntry> parse_mount_table(std::string_view mountinfo);

}  // namespace ironctl
