#include "sandbox/spec.hpp"

#include "cli/output.hpp"
#include "cli/policy_flags.hpp"
#include "cli/subcommands.hpp"
#include "sandbox/factory.hpp"

namespace ironctl::cli {
namespace {

int run_spec(const Arguments& arguments) {
  const Policy policy = policy_from(arguments);
  const Image image = open_image(Store(Locations::from_environment().store), policy, policy.image);
  print(make_spec(policy, plan_root_for(policy, image)));
  return 0;
}

}  // namespace

Subcommand spec_command() {
  return {"spec", "Print the config.json that exec would write", with_policy_options({}), run_spec};
}

}  // namespace ironctl::cli
