#include "sandbox/id_map.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "base/files.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace ironctl {
namespace {

constexpr uint64_t kNobody = 65534;

std::vector<IdRange> own_ids(const std::string& map_file) {
  std::vector<IdRange> ranges;
  for (const std::string& line : split(read_file(map_file), '\n')) {
    const std::vector<std::string> fields = split(line, ' ');
    const uint64_t first = to_integer(fields.at(0)).value_or(0);
    ranges.push_back({first, first, to_integer(fields.at(2)).value_or(0)});
  }
  return ranges;
}

std::string map_text(const std::vector<IdRange>& ranges) {
  std::string text;
  for (const IdRange& range : ranges)
    text += fmt::format("{} {} {}\n", range.inside, range.outside, range.count);
  return text;
}

}  // namespace

IdMap IdMap::for_caller() {
  if (::geteuid() == 0) return {own_ids("/proc/self/uid_map"), own_ids("/proc/self/gid_map")};
  return {{{0, ::geteuid(), 1}}, {{0, ::getegid(), 1}}};
}

bool IdMap::rootless() const {
  return std::none_of(uids.begin(), uids.end(), [](const IdRange& range) {
    return range.inside <= kNobody && kNobody < range.inside + range.count;
  });
}

void IdMap::install(pid_t process) const {
  if (rootless()) write_control_file(fmt::format("/proc/{}/setgroups", process), "deny");
  write_control_file(fmt::format("/proc/{}/uid_map", process), map_text(uids));
  write_control_file(fmt::format("/proc/{}/gid_map", process), map_text(gids));
}

}  // namespace ironctl
