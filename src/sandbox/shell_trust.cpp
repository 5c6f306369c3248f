#include "sandbox/shell_trust.hpp"

#include <algorithm>
#include <array>

#include "base/locations.hpp"
#include "base/root_dir.hpp"

namespace ironctl {
namespace {

// Where programs, their libraries and the loader's settings lie.
bool is_system_path(std::string_view path) {
  constexpr auto kDirectories = std::to_array<std::string_view>(
      {"/bin", "/etc", "/lib", "/lib32", "/lib64", "/libx32", "/sbin", "/usr"});
  return std::any_of(kDirectories.begin(), kDirectories.end(),
                     [&](std::string_view directory) { return is_within(path, directory); });
}

// Every step counts: one to elsewhere leads, in the sandbox, to whatever is mounted there.
bool is_shown_by_host_image(const std::string& path) {
  const std::vector<std::string> steps = RootDir("/").steps_to(path);
  return std::all_of(steps.begin(), steps.end(), is_system_path);
}

}  // namespace

bool has_trusted_shells(const Policy& policy, const Image& image, const RootLayout& root) {
  const bool ours = image.name == kBuiltinImage;
  const bool hosts =
      image.name == kHostImage && is_shown_by_host_image(image.shell) && is_shown_by_host_image(image.bash);
  // The layout's mounts, because a place as it was typed may lead through the image's symlinks.
  const auto could_replace_them = [](const Mount& mount) {
    return !mount.immutable && is_system_path(mount.destination);
  };
  return (ours || hosts) && std::none_of(root.mounts.begin(), root.mounts.end(), could_replace_them) &&
         std::none_of(policy.env.begin(), policy.env.end(),
                      [](const auto& variable) { return variable.first.starts_with("LD_"); });
}

bool has_waiting_shell(const Image& image) {
  return image.name == kBuiltinImage || real_path_so_far(image.shell).ends_with("/dash");
}

}  // namespace ironctl
