// ironctl-image: the work on images that needs libraries which are slow to load. ironctl runs it.

#include "base/locations.hpp"
#include "cli/command_line.hpp"
#include "image/unpack/builtin.hpp"

namespace ironctl::cli {
namespace {

int run_unpack_bundled(const Arguments& /*arguments*/) {
  unpack_builtin(Store(Locations::from_environment().store));
  return 0;
}

}  // namespace
}  // namespace ironctl::cli

int main(int argc, char** argv) {
  using namespace ironctl::cli;
  const std::vector<Subcommand> subcommands{
      {"unpack-bundled", "", {{.name = "NAME", .required = true}}, run_unpack_bundled}};
  return run_command_line(subcommands, {argv + 1, argv + argc});
}
