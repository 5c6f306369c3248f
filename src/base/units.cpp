#include "base/units.hpp"

#include <fmt/core.h>

#include <charconv>
#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"

namespace ironctl {
namespace {

constexpr std::string_view kSuffixes = "kmgt";

template <typename T>
std::optional<T> convert(std::string_view text) {
  T value{};
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (failure != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

}  // namespace

std::optional<uint64_t> to_integer(std::string_view text) {
  return convert<uint64_t>(text);
}

uint64_t parse_integer(std::string_view text, uint64_t least, uint64_t most) {
  const auto value = to_integer(trim(text));
  if (value && *value >= least && *value <= most) return *value;
  throw Error(fmt::format("{} is not a whole number from {} to {}", quote(text), least, most));
}

double parse_number(std::string_view text, double least, double most) {
  const auto value = convert<double>(trim(text));
  if (value && *value >= least && *value <= most) return *value;
  throw Error(fmt::format("{} is not a number from {} to {}", quote(text), least, most));
}

uint64_t parse_size(std::string_view text, uint64_t least, uint64_t most) {
  const std::string lower = to_lower(trim(text));
  const size_t digits = std::min(lower.find_first_not_of("0123456789."), lower.size());
  const auto number = convert<double>(std::string_view(lower).substr(0, digits));
  std::string_view unit = trim(std::string_view(lower).substr(digits));
  double scale = 1;
  if (!unit.empty() && kSuffixes.find(unit[0]) != std::string_view::npos) {
    scale = std::pow(1024.0, static_cast<double>(kSuffixes.find(unit[0]) + 1));
    unit.remove_prefix(unit.substr(1).starts_with('i') ? 2 : 1);
  }
  if (number && (unit.empty() || unit == "b")) {
    const double bytes = *number * scale;
    if (bytes >= static_cast<double>(least) && bytes <= static_cast<double>(most)) {
      return static_cast<uint64_t>(bytes);
    }
  }
  throw Error(fmt::format("{} is not a size from {} to {}. Give a number with the suffix k, m or g",
                          quote(text), format_size(least), format_size(most)));
}

std::string format_size(uint64_t bytes) {
  std::string suffix;
  for (const char larger : kSuffixes) {
    if (bytes == 0 || bytes % kKiB != 0) break;
    bytes /= kKiB;
    suffix = larger;
  }
  return std::to_string(bytes) + suffix;
}

std::string describe_size(uint64_t bytes) {
  if (bytes < kKiB) return fmt::format("{} B", bytes);
  auto value = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; value >= 1024 && unit + 1 < kSuffixes.size(); ++unit) value /= 1024;
  return fmt::format("{:.1f} {}iB", value, "KMGT"[unit]);
}

}  // namespace ironctl
