#include "sandbox/factory.hpp"

#include "base/files.hpp"

namespace ironctl {

RootLayout plan_root_for(const Policy& /*policy*/, const Image& image) {
  std::vector<Mount> mounts = image.mounts;
  mounts.push_back(
      {.source = real_path(bundled_file("ironctl-guest")), .destination = std::string(kInitPath)});
  return plan_root(image, mounts);
}

const CgroupParent& SandboxFactory::cgroups() {
  const std::lock_guard lock(mutex_);
  if (!cgroups_) cgroups_.emplace();
  return cgroups_->parent();
}

Image SandboxFactory::open_image(const std::string& name, const Watcher& also) {
  // First, because a helper process in our cgroup would be in the claim's way.
  cgroups();
  return ironctl::open_image(Store(locations_.store), policy_, name, also);
}

std::unique_ptr<Sandbox> SandboxFactory::boot(Image image, bool ahead) {
  RootLayout root = plan_root_for(policy_, image);
  return std::make_unique<Sandbox>(Sandbox::Blueprint{
      .policy = policy_,
      .locations = locations_,
      .cgroups = cgroups(),
      .parent_thread = parent_thread_,
      .runsc = Runsc::find(policy_.runsc, locations_.state),
      .image = std::move(image),
      .root = std::move(root),
      .ids = IdMap::for_caller(),
      .setup = {.warm_up = ahead},
  });
}

}  // namespace ironctl
