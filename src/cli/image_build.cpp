#include "cli/image_build.hpp"

#include <unistd.h>

#include "base/text.hpp"
#include "builder/devcontainer.hpp"
#include "cli/output.hpp"
#include "cli/policy_flags.hpp"
#include "workspace/host_view.hpp"

namespace ironctl::cli {
namespace {

// The policy's network and limits, and none of the host's files.
Policy policy_for_build(const Arguments& arguments, const Locations& locations) {
  for (const char* flag : {"--workspace", "--mount", "--image", "--shared", "--user"}) {
    if (arguments.has(flag))
      throw Error(
          fmt::format("a build takes no {}: its steps see only the image, and what COPY brings", flag));
  }
  PolicyRequest request = policy_request_from(arguments);
  request.distrust_current_dir = true;
  const std::string cores = std::to_string(CPU_COUNT(&static_cast<const cpu_set_t&>(allowed_cores())));
  for (const auto& [key, value] : {std::pair<std::string, std::string>{"pull", "missing"},
                                   {"memory", "4g"},
                                   {"cpus", cores},
                                   {"pids", "4096"}})
    request.defaults.push_back({key, value, "image build"});
  request.flags.push_back({"writable_root", "true", "image build"});
  Policy policy = resolve_policy(request, locations);
  policy.base_profile = "default";
  policy.image = kBuiltinImage;
  policy.user = kGuestId;
  policy.workspace = {};
  policy.workspace_alias.clear();
  policy.mounts.clear();
  policy.toolchains = policy.package_cache = false;
  if (!policy.origins.contains("root_size")) policy.root_size = 0;
  return policy;
}

// Deny paths are relative to the context, as they are otherwise to the workspace.
std::set<HostPath> denied_in(const std::string& context, const Arguments& arguments,
                             const Locations& locations) {
  PolicyRequest request = policy_request_from(arguments);
  request.flags.push_back({"workspace", context, "image build"});
  return HostView::hidden_under(resolve_policy(request, locations), locations);
}

builder::Variables build_arguments(const Arguments& arguments) {
  builder::Variables values;
  for (const std::string& argument : arguments.values("--build-arg")) {
    const std::string name = variable_name(argument);
    const std::optional<std::string> value =
        name == argument ? environment_variable(name.c_str()) : argument.substr(name.size() + 1);
    if (value) values[name] = *value;
  }
  return values;
}

builder::Draft build_dockerfile(builder::Workshop& workshop, const Arguments& arguments,
                                const std::string& directory) {
  std::string name = arguments.value("-f").value_or("");
  std::optional<std::string> text;
  if (!name.empty()) text = name == "-" ? read_to_end(STDIN_FILENO, "stdin") : read_file(name);
  for (const char* usual : {"Dockerfile", "Containerfile", "dockerfile"}) {
    if (!text && (text = builder::Context(directory).read(usual)))
      name = directory == "." ? usual : fmt::format("{}/{}", directory, usual);
  }
  if (!text)
    throw Error(fmt::format("{} has no Dockerfile. Name one with -f, or use --devcontainer", directory));
  builder::Recipe recipe(workshop, *text, name,
                         builder::Context::for_dockerfile(directory, name, workshop.denied),
                         build_arguments(arguments));
  return recipe.build(arguments.value("--target").value_or("")).draft;
}

}  // namespace

std::vector<Option> build_options() {
  return with_policy_options({{.name = "DIR", .help = "The context, or the project", .required = true},
                              {"--tag", "NAME", "The name to give it", false, true},
                              {"-f", "FILE", "The Dockerfile, or - for stdin (DIR/Dockerfile)"},
                              {"--devcontainer", "", "Build what DIR's devcontainer.json describes"},
                              {"--build-arg", "NAME[=VALUE]", "A value for an ARG", true},
                              {"--target", "STAGE", "The stage to build (the last)"},
                              {"--no-cache", "", "Run every step again"},
                              {"--json", "", "Print JSON"}});
}

ImageRecord build_image(const Arguments& arguments) {
  const std::string tag = arguments.values("--tag").at(0);
  const std::string directory = arguments.values("DIR").at(0);
  validate_image_name(tag);
  if (!exists(directory) || !is_directory(directory))
    throw Error(quote(directory) + " is no directory. Name the one with the Dockerfile's files");
  if (arguments.has("-f") && arguments.has("--devcontainer"))
    throw Error("give only one of -f and --devcontainer");
  const Locations locations = Locations::from_environment();
  SandboxFactory factory(policy_for_build(arguments, locations), locations);
  // Before a pull starts a child.
  std::ignore = factory.cgroups();
  builder::Workshop workshop{
      factory,
      Store(locations.store),
      builder::StepCache(locations),
      !arguments.has("--no-cache"),
      real_path(directory),
      factory.policy().deny_paths.empty() ? std::set<HostPath>() : denied_in(directory, arguments, locations),
      [](const std::string& line) { print_to_stderr(printable(line) + "\n"); }};
  const builder::Draft draft =
      arguments.has("--devcontainer")
          ? builder::build_devcontainer(workshop, directory, build_arguments(arguments),
                                        arguments.value("--target").value_or(""))
          : build_dockerfile(workshop, arguments, directory);
  return draft.publish(workshop.store, tag);
}

}  // namespace ironctl::cli
