#pragma once

#include <optional>

#include "base/dockerfile.hpp"

// What single steps of a Dockerfile give away. Commands are read as text: nothing is run, and no script is
// opened.
namespace ironctl::scan {

// Whether a variable of this name, with this value, is taken for a secret.
bool looks_secret(std::string_view name, std::string_view value);

// For a mode as chmod takes it.
bool lets_all_write(std::string_view mode);

// Of a RUN: the first such mode that it gives to chmod, and the first package manager whose cache it leaves.
std::optional<std::string> open_mode_in(const Instruction& run);
std::optional<std::string> cache_left_by(const Instruction& run);

}  // namespace ironctl::scan
