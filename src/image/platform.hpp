#pragma once

#include <string>
#include <string_view>

namespace ironctl {

// In Go's names, as images have them.
struct Platform {
  std::string os;
  std::string architecture;
  std::string variant;

  static Platform of_this_machine();
  // From "linux/arm64/v8", or just "arm64".
  static Platform parse(std::string_view text);

  // With the variant left out where it is the architecture's usual one, so equal texts mean the same.
  [[nodiscard]] std::string text() const;
  [[nodiscard]] bool same_family(const Platform& other) const {
    return os == other.os && architecture == other.architecture;
  }
};

}  // namespace ironctl
