#include "mcp/site.hpp"

#include "base/error.hpp"
#include "session/one_shot.hpp"
#include "state/estop.hpp"

namespace ironctl::mcp {
namespace {

// A wrong name is the operator's to mend now. Any fault of the host is told to each call instead, where
// somebody will see it.
SandboxFactory& with_known_image(SandboxFactory& factory) {
  const Policy& policy = factory.policy();
  // Now, because a helper of another thread's would be in the claim's way later.
  std::ignore = factory.cgroups();
  if (policy.image != kBuiltinImage && policy.image != kHostImage && !policy.pull_missing)
    std::ignore = factory.open_image(policy.image);
  return factory;
}

}  // namespace

Provider::Provider(Policy policy, PoolSize warm)
    : factory_(std::move(policy), Locations::from_environment(), SandboxFactory::Owner::kServer),
      pool_(with_known_image(factory_), factory_.policy().shared ? PoolSize() : warm) {}

Resources Provider::needs() const {
  return {.memory = policy().memory + policy().memory_for_root(),
          .millicpus = to_millicpus(policy().cpus),
          .calls = 1};
}

std::unique_ptr<Runner> Provider::open_runner(const std::string& image_name, Command& command,
                                              const Watcher& watcher) {
  // For a shared sandbox too, as this decides which images a caller may name.
  const Image image = factory_.open_image(image_name, watcher);
  command.shell = shell_for(factory_.policy(), image);
  validate_command(command, image);
  try {
    std::unique_ptr<Runner> runner;
    if (factory_.policy().shared) {
      runner = shared_.connect(image, watcher);
    } else {
      auto fresh = std::make_unique<OneShot>(factory_, &pool_);
      fresh->prepare(image, watcher);
      runner = std::move(fresh);
    }
    last_boot_worked_ = true;
    return runner;
  } catch (const Error& error) {
    if (error.code() != ECANCELED) last_boot_worked_ = false;
    throw;
  }
}

void Provider::check_ready() {
  refuse_if_estop_set(factory_.locations().state);
  if (last_boot_worked_) return;
  Policy policy = factory_.policy();
  // A running sandbox may have them.
  policy.published.clear();
  policy.package_cache = false;
  if (policy.is_copy_mode()) policy.workspace_mode = WorkspaceMode::kReadOnly;
  std::ignore =
      boot_sandbox([&] { return factory_.boot(factory_.open_image(policy.image), {.policy = &policy}); });
  last_boot_worked_ = true;
}

Provider& Site::provider_for(const std::string& profile) {
  const std::lock_guard lock(mutex_);
  if (!providers_.contains(profile))
    providers_.try_emplace(profile, options_.policy_for(profile), options_.warm);
  Provider& provider = providers_.at(profile);
  try {
    budget_.require_capacity(provider.needs());
  } catch (const Error& error) {
    throw error.within("a sandbox of the profile " + provider.policy().profile);
  }
  return provider;
}

std::shared_ptr<Budget::Share> Site::admit(const Tenant& tenant, const Resources& wanted) {
  if (wanted.sessions > 0 && !takes_sessions_)
    throw Error("this replica is being replaced, and starts no more sessions. Try again, for another",
                kServerBusy);
  try {
    return budget_.admit(tenant, wanted);
  } catch (const Error&) {
    // Nothing tells when a session has expired, and asking them all is too slow for every call.
    sessions_.release_ended();
    return budget_.admit(tenant, wanted);
  }
}

Usage Site::usage() {
  sessions_.release_ended();
  Usage usage{.capacity = budget_.capacity(), .used = budget_.used()};
  const std::lock_guard lock(mutex_);
  for (const auto& [profile, provider] : providers_) {
    usage.pool_hits += provider.pool().hits();
    usage.pool_misses += provider.pool().misses();
  }
  return usage;
}

}  // namespace ironctl::mcp
