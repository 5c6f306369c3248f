#include "image/platform.hpp"

#include <fmt/core.h>
#include <sys/utsname.h>

#include "base/error.hpp"
#include "base/text.hpp"

namespace ironctl {

Platform Platform::of_this_machine() {
  utsname system{};
  ::uname(&system);
  return parse(system.machine);
}

Platform Platform::parse(std::string_view text) {
  std::vector<std::string> parts = split(to_lower(text), '/');
  if (parts.size() == 1) parts.insert(parts.begin(), "linux");
  if (parts.empty() || parts.size() > 3)
    throw Error(fmt::format("{} is not a platform such as linux/amd64", quote(text)));
  parts.resize(3);
  if (parts[1] == "x86_64") parts[1] = "amd64";
  if (parts[1] == "aarch64") parts[1] = "arm64";
  return {parts[0], parts[1], parts[2]};
}

std::string Platform::text() const {
  const std::string_view usual = architecture == "arm64"   ? "v8"
                                 : architecture == "arm"   ? "v7"
                                 : architecture == "amd64" ? "v1"
                                                           : "";
  return fmt::format("{}/{}{}", os, architecture, variant.empty() || variant == usual ? "" : "/" + variant);
}

}  // namespace ironctl
