#include "sandbox/factory.hpp"

#include "base/error.hpp"
#include "base/files.hpp"

namespace ironctl {
namespace {

std::vector<RootLayout::PrivateMount> private_mounts_of(const HostView& view) {
  if (!view.needs_covers()) return {};
  std::vector<RootLayout::PrivateMount> mounts{{own_versions_in_guest()}};
  for (size_t i = 0; i < view.shown().all().size(); ++i) {
    const Mount& shown = view.shown().all()[i];
    if (shown.writable) mounts.push_back({read_only_view_in_guest(i), shown.source});
  }
  return mounts;
}

}  // namespace

FilePlan plan_files(const Policy& policy, const Locations& locations, const Image& image,
                    const BootOptions& options) {
  if (policy.is_copy_mode() && options.copy.empty()) {
    throw Error("in copy mode the mounts depend on a session's copy. Use --workspace-mode ro here");
  }
  const std::string guest = real_path(bundled_file("ironctl-guest"));
  std::vector<std::string> programs;
  if (policy.writes_to_host()) {
    programs = own_places();
    programs.push_back(guest);
    for (const std::string& place : Runsc::places(policy)) programs.push_back(place);
  }
  auto view = std::make_unique<HostView>(
      HostView::Inputs{policy, locations, image.mounts, programs, options.copy, options.package_cache});
  std::vector<Mount> mounts = view->mounts();
  mounts.push_back({.source = HostPath(guest), .destination = GuestPath(kInitPath), .immutable = true});
  try {
    RootLayout root = plan_root(image, mounts, private_mounts_of(*view));
    return {std::move(view), std::move(root)};
  } catch (const Error&) {
    // A mount's source may just have gone.
    view->refuse_if_stale();
    throw;
  }
}

const CgroupParent& SandboxFactory::cgroups() {
  const std::lock_guard lock(mutex_);
  if (!cgroups_) cgroups_.emplace();
  return cgroups_->parent();
}

Image SandboxFactory::open_image(const std::string& name, const Watcher& watcher) {
  return ironctl::open_image(Store(locations_.store), policy_, name, watcher);
}

std::unique_ptr<BootingSandbox> SandboxFactory::boot(Image image, const BootOptions& options) {
  const Policy& policy = options.policy != nullptr ? *options.policy : policy_;
  IdMap ids = IdMap::for_policy(policy);
  FilePlan files = plan_files(policy, locations_, image, options);
  return std::make_unique<BootingSandbox>(RunscContainer::Launch{
      .plan = std::make_shared<SandboxPlan>(
          plan_sandbox(policy, options.session.empty() ? Lifetime::kOneCommand : Lifetime::kLasting,
                       std::move(image), {std::move(files.root), std::move(ids), most_open_files()})),
      .locations = locations_,
      .cgroups = cgroups(),
      .parent_thread = parent_thread_,
      .runsc = Runsc::find(policy, locations_.state),
      .view = std::move(files.view),
      .session = options.session,
      .ahead = options.ahead,
  });
}

}  // namespace ironctl
