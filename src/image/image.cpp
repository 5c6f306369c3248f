#include "image/image.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/locations.hpp"
#include "base/process.hpp"
#include "base/root_dir.hpp"
#include "base/text.hpp"
#include "image/catalog.hpp"
#include "image/host_image.hpp"
#include "policy/search_path.hpp"

namespace ironctl {
namespace {

void run_helper(std::vector<std::string> arguments, const Watcher& watcher,
                std::vector<std::string> variables = {}) {
  variables.push_back(fmt::format("{}={}", kOwnerVariable, ::getpid()));
  arguments.insert(arguments.begin(), bundled_file("ironctl-image"));
  const ProgramOutput output = run_program({.argv = arguments,
                                            .extra_environment = variables,
                                            .timeout = std::chrono::hours(1),
                                            .watcher = watcher});
  if (output.exit_code == 0) return;
  std::string_view reason = trim(output.err);
  if (reason.starts_with("ironctl: ")) reason.remove_prefix(9);
  throw Error(reason.empty() ? fmt::format("ironctl-image ended with code {}", output.exit_code)
                             : std::string(reason));
}

std::string find_shell(const RootDir& root, const std::string& name) {
  for (const std::string& path : {"/bin/" + name, "/usr/bin/" + name, "/busybox/" + name}) {
    const auto entry = root.find(path);
    if (entry && S_ISREG(entry->status.st_mode)) return path;
  }
  return {};
}

Image leased(const Store& store, const std::string& name, const std::string& id, Fd lease) {
  if (!lease)
    throw Error(fmt::format("the files of the image {} are missing from the store. Import or pull it again",
                            quote(name)));
  const std::string rootfs = real_path(store.rootfs_path(id));
  return {.name = name,
          .rootfs = rootfs,
          .shell = find_shell(RootDir(rootfs), "sh"),
          .bash = find_shell(RootDir(rootfs), "bash"),
          .lease = std::make_shared<Fd>(std::move(lease))};
}

Image open_bundled(const Store& store, const std::string& name, const std::string& id, const Watcher& watcher,
                   bool with_packages = false) {
  Fd lease = store.lease(id);
  if (!lease) {
    std::vector<std::string> arguments{"unpack-bundled", name};
    if (with_packages) arguments.emplace_back("--packages");
    run_helper(arguments, watcher);
    lease = store.lease(id);
  }
  return leased(store, name, id, std::move(lease));
}

Image open_host(const Store& store, bool with_packages, const Watcher& watcher) {
  HostImage host = HostImage::survey(with_packages);
  Image image = open_bundled(store, std::string(kHostImage), host.rootfs_id, watcher, with_packages);
  image.mounts = std::move(host.mounts);
  image.env = {"LANG=C.UTF-8"};
  image.shell = "/bin/sh";
  if (exists("/bin/bash")) image.bash = "/bin/bash";
  return image;
}

Image open_stored(const Store& store, const std::string& name, const ImageRecord& record,
                  const Watcher& watcher) {
  if (!record.platform.same_family(Platform::of_this_machine())) {
    throw Error(fmt::format("the image {} is for {}, and this machine is {}", quote(name),
                            record.platform.text(), Platform::of_this_machine().text()));
  }
  if (!exists(store.rootfs_path(record.rootfs.hex()))) run_helper({"unpack-stored", name}, watcher);
  Image image = leased(store, name, record.rootfs.hex(), store.lease(record.rootfs.hex()));
  image.env = record.env;

  return image;
}

std::string what_there_is(const Store& store) {
  constexpr size_t kMostImagesListed = 50;
  std::vector<std::string> names{std::string(kBuiltinImage)};
  for (const ImageRecord& image : list_images(store).images) names.push_back(image.name);
  if (names.size() > kMostImagesListed) {
    names.resize(kMostImagesListed);
    names.emplace_back("and more");
  }
  return fmt::format(
      "Available: {}. Add one in a terminal, with `ironctl image import FILE` or `ironctl image pull NAME`",
      join(names, ", "));
}

}  // namespace

std::string Image::identity() const {
  return fmt::format("{}\n{}\n{}", name, HostPath(rootfs).name(), join(env, "\n"));
}

bool Image::is_in_store() const {
  return is_still_at(*lease, rootfs);
}

std::string builtin_rootfs_id() {
  return std::string(trim(read_file(bundled_file("builtin.sha256"))));
}

Image open_scratch(const Store& store) {
  return open_bundled(store, std::string(kScratchImage), std::string(kScratchImage), {});
}

void fail_for_unknown_image(const Store& store, const std::string& name) {
  throw Error(fmt::format("there is no image {}. {}", quote(name), what_there_is(store)));
}

Image open_image(const Store& store, const Policy& policy, const std::string& name, const Watcher& watcher) {
  if (name == kBuiltinImage) return open_bundled(store, name, builtin_rootfs_id(), watcher);
  if (name == kHostImage) {
    if (policy.image != kHostImage)
      throw Error("only the operator can choose the image host, with --image. " + what_there_is(store));
    return open_host(store, policy.writable_root, watcher);
  }
  try {
    Reference::parse(name);
  } catch (const Error& error) {
    throw Error(fmt::format("{}. {}", error.what(), what_there_is(store)));
  }
  auto record = find_image(store, name);
  if (!record && policy.pull_missing) {
    std::vector<std::string> arguments{"image", "pull", name};
    if (policy.plain_http) arguments.emplace_back("--plain-http");
    // It looks there for credential helpers.
    run_helper(arguments, watcher, {"PATH=" + search_path_out_of_reach(policy)});
    record = find_image(store, name);
  }
  if (!record) fail_for_unknown_image(store, name);
  return open_stored(store, name, *record, watcher);
}

}  // namespace ironctl
