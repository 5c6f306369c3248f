#pragma once

namespace ironctl::wire {

// Tells the library in git when the private copy was made, in nanoseconds since 1970.
constexpr const char* kCopyTimeVariable = "IRONCTL_COPIED_AT";

}  // namespace ironctl::wire
