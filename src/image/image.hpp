#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/poller.hpp"
#include "image/store.hpp"
#include "policy/mount.hpp"
#include "policy/policy.hpp"

namespace ironctl {

constexpr std::string_view kBuiltinImage = "builtin";
constexpr std::string_view kHostImage = "host";
// What FROM calls the image with no files.
constexpr std::string_view kScratchImage = "scratch";
// Every rootfs has an empty file here, for the guest's init to be mounted on.
constexpr std::string_view kInitPath = "/dev/.ironctl-init";

// Gives ironctl-image the pid of the ironctl that it works for, and must not outlive.
constexpr const char* kOwnerVariable = "IRONCTL_HELPER_OF";

// An image that is ready to run. Its rootfs stays in place for as long as a copy of this exists.
struct Image {
  std::string name;
  std::string rootfs;
  std::vector<Mount> mounts;
  std::vector<std::string> env;
  std::string shell;  // empty if it has none
  std::string bash;   // likewise
  std::shared_ptr<const Fd> lease;

  // False once somebody has deleted the rootfs from under the lease, even if another has been put in its
  // place.
  [[nodiscard]] bool is_in_store() const;
  // Equal for two that would give the same sandbox, in whichever store they are.
  [[nodiscard]] std::string identity() const;
};

// Unpacks an image on its first use if need be, and pulls a missing image if the policy says so; `watcher`
// can give that up by throwing. For an unknown name, the error lists what there is.
Image open_image(const Store& store, const Policy& policy, const std::string& name,
                 const Watcher& watcher = {});

// Only a build runs in it.
Image open_scratch(const Store& store);

[[noreturn]] void fail_for_unknown_image(const Store& store, const std::string& name);

// The id of the built-in image's rootfs: the digest of its one layer.
std::string builtin_rootfs_id();

}  // namespace ironctl
