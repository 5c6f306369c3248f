#include "sandbox/factory.hpp"

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/root_dir.hpp"
#include "checkpoint/baseline.hpp"
#include "sandbox/environment.hpp"
#include "workspace/package_cache.hpp"
#include "workspace/toolchains.hpp"

namespace ironctl {
namespace {

std::vector<RootLayout::PrivateMount> private_mounts_of(const HostView& view, bool init_mounts) {
  if (!view.needs_covers() && !init_mounts) return {};
  std::vector<RootLayout::PrivateMount> mounts{{own_versions_in_guest()}};
  for (size_t i = 0; i < view.shown().all().size(); ++i) {
    const Mount& shown = view.shown().all()[i];
    if (shown.writable) mounts.push_back({read_only_view_in_guest(i), shown.source});
  }
  return mounts;
}

// An image often has the name servers of the machine that built it. With none, resolvers ask the init.
void blank_name_servers(const Image& image, std::vector<Mount>& mounts) {
  const GuestPath path("/etc/resolv.conf");
  const auto entry = RootDir(image.rootfs).find(path.str());
  const auto replaces_it = [&](const Mount& mount) { return path.is_within(mount.destination); };
  if (!entry || !S_ISREG(entry->status.st_mode) || entry->status.st_size == 0 ||
      std::ranges::any_of(mounts, replaces_it))
    return;
  mounts.push_back(
      {.source = HostPath(image.rootfs + std::string(kInitPath)), .destination = path, .immutable = true});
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
  Toolchains tools = image.name == kHostImage ? Toolchains::find(policy, locations) : Toolchains();
  tools.mounts.insert(tools.mounts.begin(), image.mounts.begin(), image.mounts.end());
  auto view = std::make_unique<HostView>(HostView::Inputs{policy, locations, tools.mounts, programs,
                                                          options.copy, options.package_cache, tools.hidden});
  std::vector<Mount> mounts = view->mounts();
  if (!policy.workspace_alias.empty()) tools.links[policy.workspace_alias] = policy.workspace;
  if (policy.follows_caller()) {
    tools.variables.merge(login_variables(policy, image));
    if (!options.package_cache.empty())
      tools.variables.merge(place_pnpm_store(policy, options.package_cache, mounts));
  }
  mounts.push_back({.source = HostPath(guest), .destination = GuestPath(kInitPath), .immutable = true});
  blank_name_servers(image, mounts);
  Certificates roots = policy.network == Network::kDeny ? Certificates() : private_roots(policy);
  try {
    // In an agent's workspace, it mounts its stand-in for git.
    const bool init_mounts = options.builds || needs_trust(policy, roots) ||
                             (policy.follows_caller() && !policy.workspace.empty());
    RootLayout root = plan_root(image, mounts, private_mounts_of(*view, init_mounts), tools.links);
    return {std::move(view), std::move(root), std::move(roots), std::move(tools.variables)};
  } catch (const Error&) {
    // A mount's source may just have gone.
    view->refuse_if_stale();
    throw;
  }
}

SandboxFactory::SandboxFactory(Policy policy, Locations locations, Owner owner)
    : policy_(std::move(policy)),
      locations_(std::move(locations)),
      owner_(owner),
      grants_(std::make_shared<Grants>(policy_, locations_.state)),
      published_(std::make_shared<PublishedPorts>(policy_.published, owner == Owner::kServer)) {}

std::optional<std::string> SandboxFactory::allow_options(const SandboxPlan& plan,
                                                         const std::string& session) const {
  if (!plan.takes_grants) return std::nullopt;
  if (plan.policy.workspace.empty()) return " --session " + session;
  // An agent's notes are read when it has ended.
  if (plan.policy.home.empty() && (plan.is_lasting() || owner_ == Owner::kServer)) return "";
  return plan.policy.saved_hosts_file.empty() ? std::nullopt : std::optional(" --save");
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
  Policy policy = options.policy != nullptr ? *options.policy : policy_;
  if (policy.network == Network::kDeny && !grants_->hosts().empty()) policy.network = Network::kRestricted;
  IdMap ids = IdMap::for_policy(policy);
  FilePlan files = plan_files(policy, locations_, image, options);
  const auto plan = std::make_shared<SandboxPlan>(
      plan_sandbox(policy,
                   options.builds            ? Lifetime::kBuild
                   : options.session.empty() ? Lifetime::kOneCommand
                                             : Lifetime::kLasting,
                   std::move(image),
                   {std::move(files.root), std::move(ids), most_open_files(), std::move(files.variables)}));
  return std::make_unique<BootingSandbox>(RunscContainer::Launch{
      .plan = plan,
      .locations = locations_,
      .cgroups = cgroups(),
      .parent_thread = parent_thread_,
      .runsc = Runsc::find(policy, locations_.state),
      .view = std::move(files.view),
      .session = options.session,
      .ahead = options.ahead,
      .network = {.grants = plan->takes_grants ? grants_ : nullptr,
                  .published = policy.published.empty() ? nullptr : published_,
                  .private_roots = std::move(files.private_roots),
                  .rootfs = plan->image.rootfs,
                  .allow_options = allow_options(*plan, options.session)},
  });
}

}  // namespace ironctl
