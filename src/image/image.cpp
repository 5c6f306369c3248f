#include "image/image.hpp"

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/locations.hpp"
#include "base/process.hpp"
#include "base/root_dir.hpp"
#include "base/text.hpp"

namespace ironctl {
namespace {

void run_helper(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), bundled_file("ironctl-image"));
  const ProgramOutput output = run_program({.argv = arguments, .timeout = std::chrono::hours(1)});
  if (output.exit_code == 0) return;
  std::string_view reason = trim(output.err);
  if (reason.starts_with("ironctl: ")) reason.remove_prefix(9);
  throw Error(reason.empty() ? fmt::format("ironctl-image ended with code {}", output.exit_code)
                             : std::string(reason));
}

std::string find_shell(const std::string& rootfs) {
  const RootDir root(rootfs);
  for (const char* path : {"/bin/sh", "/usr/bin/sh", "/busybox/sh"}) {
    const auto entry = root.find(path);
    if (entry && S_ISREG(entry->status.st_mode)) return path;
  }
  return {};
}

}  // namespace

std::string builtin_rootfs_id() {
  return std::string(trim(read_file(bundled_file("builtin.sha256"))));
}

Image open_image(const Store& store, const std::string& name) {
  if (name != kBuiltinImage)
    throw Error(fmt::format("there is no image {}. Available: builtin", quote(name)));
  const std::string id = builtin_rootfs_id();
  Fd lease = store.lease(id);
  if (!lease) {
    run_helper({"unpack-bundled", name});
    lease = store.lease(id);
  }
  const std::string rootfs = real_path(store.rootfs_path(id));
  return {.name = name,
          .rootfs = rootfs,
          .shell = find_shell(rootfs),
          .lease = std::make_shared<Fd>(std::move(lease))};
}

}  // namespace ironctl
