#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace ironctl {

constexpr uint64_t kKiB = 1024;
constexpr uint64_t kMiB = kKiB * kKiB;
constexpr uint64_t kGiB = kKiB * kMiB;

// Decimal digits and nothing else.
std::optional<uint64_t> to_integer(std::string_view text);

// Each throws, saying what would be accepted, unless the value is within the bounds.
uint64_t parse_integer(std::string_view text, uint64_t least, uint64_t most);
double parse_number(std::string_view text, double least, double most);
// "512m", "1.5G", "64MiB", "4096": the suffixes are powers of 1024.
uint64_t parse_size(std::string_view text, uint64_t least, uint64_t most);

// Exact, in the form that parse_size reads: "512m".
std::string format_size(uint64_t bytes);
// Rounded, for people: "1.5 GiB".
std::string describe_size(uint64_t bytes);

}  // namespace ironctl
