#include "mcp/revision.hpp"

#include <algorithm>
#include <array>

namespace ironctl::mcp {
namespace {

constexpr std::array<std::string_view, 5> kNames{"2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25",
                                                 "2026-07-28"};

}  // namespace

std::string_view revision_name(Revision revision) {
  return kNames.at(static_cast<size_t>(revision));
}

std::optional<Revision> find_revision(std::string_view name) {
  const auto* found = std::find(kNames.begin(), kNames.end(), name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<Revision>(found - kNames.begin());
}

}  // namespace ironctl::mcp
