#include "agents/setup.hpp"

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/output.hpp"
#include "cli/policy_flags.hpp"
#include "cli/subcommands.hpp"

namespace ironctl::cli {
namespace {

std::vector<std::string> agent_names() {
  std::vector<std::string> names;
  for (const agents::Agent& agent : agents::all_agents()) names.emplace_back(agent.name);
  return names;
}

clients::Launch launch_for_setup(const Arguments& arguments, const agents::Agent& agent,
                                 const agents::Setup::Project& project) {
  PolicyRequest request = for_an_agent(policy_request_from(arguments), Locations::from_environment());
  // An editor starts its servers in no particular directory.
  request.any_project = !project && !agent.program.empty() && !arguments.has("--workspace");
  if (!request.any_project)
    request.defaults = {
        {"workspace", project.value_or(project_around(HostPath(current_dir()))), "profile agent"}};
  prefer_writable_root(request, resolve_policy(request, Locations::from_environment()));
  clients::Launch launch = clients::plan_launch(request);
  if (!launch.spelled_out.empty())
    throw Error(
        fmt::format("the value of {0} would be written to the agent's files. Give --env {0} alone, or set it "
                    "in your policy file",
                    launch.spelled_out[0]));
  if (launch.policy.workspace_mode == WorkspaceMode::kCopy)
    throw Error("the agent's own file tools would not see a private copy. Use `ironctl run` for that");
  return launch;
}

int run_setup(const Arguments& arguments) {
  const std::string name = arguments.values("AGENT").at(0);
  const agents::Agent* agent = agents::find_agent(name);
  if (agent == nullptr) {
    throw Error(fmt::format(
        "{} is not one of: {}.{} `ironctl mcp install` knows more clients, but leaves them their own shell",
        quote(name), join(agent_names(), ", "), suggestion(name, agent_names())));
  }
  const agents::Setup::Project project = arguments.has("--project")
                                             ? std::optional(project_around(HostPath(current_dir())).str())
                                             : std::nullopt;
  agents::Setup setup(*agent, project, Locations::from_environment());
  const bool removes = arguments.has("--remove");
  if (removes && !setup.has_earlier())
    return print(fmt::format("{} is not set up {}.\n", agent->name,
                             project ? "for this project" : "for this user")),
           0;
  if (!removes) {
    const clients::Launch launch = launch_for_setup(arguments, *agent, project);
    setup.remarks = launch.notes;
    setup.plan(launch);
  }
  const auto files = setup.outcome();
  if (arguments.has("--print")) {
    for (const auto& [file, text] : files)
      print(fmt::format("==> {} <==\n{}\n", printable(file), text.value_or("(removed)\n")));
    return 0;
  }
  setup.commit();
  for (const auto& [file, text] : files)
    print(fmt::format("{} {}\n", text ? "Wrote" : "Removed", printable(file)));
  if (removes)
    return print(fmt::format("Restart {}, and its commands run on the host again.\n", agent->name)), 0;

  const HostPath& workspace = setup.policy().workspace;
  print(printable(fmt::format("Restart {}, and its commands run in the shared sandbox of {}.", agent->name,
                              workspace.empty() ? "the project that it has open" : workspace.str())) +
        "\n");
  for (const std::string& note : setup.remarks) remark(note);
  remark(fmt::format("its own file tools, hooks and MCP servers stay on the host{}",
                     setup.denies_paths || setup.policy().deny_paths.empty()
                         ? ""
                         : ", and the deny paths do not bind them"));
  if (!agent->tested)
    remark(
        fmt::format("this is untested, and follows the docs of {}. Ask it to run `dmesg | head -1`, which "
                    "must say \"Starting gVisor\"",
                    agent->name));
  return 0;
}

}  // namespace

Subcommand setup_command() {
  return {"setup", "Send every command of an agent that stays on the host to the sandbox",
          with_policy_options({{.name = "AGENT", .help = join(agent_names(), ", "), .required = true},
                               {"--project", "", "For this project, not for the user"},
                               {"--print", "", "Print the files, and write nothing"},
                               {"--remove", "", "Restore the settings"}}),
          run_setup};
}

}  // namespace ironctl::cli
