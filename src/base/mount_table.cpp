#include "base/mount_table.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace ironctl {
namespace {

// The kernel writes a space as \040.
std::string unescape(std::string field) {
  for (size_t at = field.find('\\'); at != std::string::npos && at + 3 < field.size();
       at = field.find('\\', at + 1)) {
    field.replace(at, 4, 1, static_cast<char>(std::strtol(field.substr(at + 1, 3).c_str(), nullptr, 8)));
  }
  return field;
}

}  // namespace

std::vector<MountEntry> parse_mount_table(std::string_view mountinfo) {
  std::vector<MountEntry> mounts;
  for (const std::string& line : split(mountinfo, '\n')) {
    const std::vector<std::string> fields = split(line, ' ');
    const auto dash = std::find(fields.begin(), fields.end(), "-");
    if (dash - fields.begin() < 6 || fields.end() - dash < 3) continue;
    mounts.push_back({unescape(fields[3]), unescape(fields[4]), dash[1], fields.back()});
  }
  return mounts;
}

}  // namespace ironctl
