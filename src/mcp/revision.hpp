#pragma once

#include <optional>
#include <string_view>

namespace ironctl::mcp {

// In order, so that "from this one on" is a comparison.
enum class Revision { k20241105, k20250326, k20250618, k20251125, k20260728 };

// The last one that opens with a handshake, and the one that has none.
constexpr Revision kLastLegacy = Revision::k20251125;
constexpr Revision kModern = Revision::k20260728;

std::string_view revision_name(Revision revision);
std::optional<Revision> find_revision(std::string_view name);

}  // namespace ironctl::mcp
