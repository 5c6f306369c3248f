#include "sandbox/spec.hpp"

#include "cli/output.hpp"
#include "cli/policy_flags.hpp"
#include "cli/subcommands.hpp"
#include "sandbox/factory.hpp"
#include "workspace/package_cache.hpp"

namespace ironctl::cli {
namespace {

int run_spec(const Arguments& arguments) {
  const Policy policy = policy_from(arguments);
  const Locations locations = Locations::from_environment();
  const Image image = open_image(Store(locations.store), policy, policy.image);
  // A copy is made only for a command, so the workspace stands in for it.
  const BootOptions options{.copy = policy.is_copy_mode() ? policy.workspace : HostPath(),
                            .package_cache = PackageCache::predict(policy, locations)};
  print(make_spec(plan_sandbox(policy, Lifetime::kOneCommand, image,
                               {.root = plan_files(policy, locations, image, options).root})));
  return 0;
}

}  // namespace

Subcommand spec_command() {
  return {"spec", "Print the config.json that exec would write", with_policy_options({}), run_spec};
}

}  // namespace ironctl::cli
