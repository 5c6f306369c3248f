#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/output.hpp"
#include "cli/policy_flags.hpp"
#include "cli/subcommands.hpp"
#include "clients/entry.hpp"
#include "clients/settings_file.hpp"
#include "policy/settings.hpp"

namespace ironctl::cli {
namespace {

using clients::Client;
using clients::Launch;
using Path = std::optional<std::string>;

Launch checked_launch(const Client& client, const Arguments& arguments) {
  Launch launch = clients::plan_launch(policy_request_from(arguments));
  clients::check_launch(client, launch);
  return launch;
}

void remark_all(const std::vector<std::string>& notes) {
  for (const std::string& note : notes) remark(note);
}

void print_snippet(const Client& client, const Path& path, const Launch& launch) {
  const auto snippet = clients::with_entry(client, clients::syntax_of(client, path), "", launch);
  print(snippet.bytes);
  remark_all(snippet.notes);
}

void write_entry(const Client& client, const std::string& path, const Path& project, const Launch& launch) {
  const clients::Syntax& syntax = clients::syntax_of(client, path);
  const clients::SettingsFile file(path, project, syntax.max_bytes);
  const auto edited =
      clients::with_entry(client, syntax, file.bytes() ? *file.bytes() : client.new_file, launch);
  if (file.bytes() == edited.bytes) {
    print(fmt::format("{} is already registered in {}\n", clients::kServerName, printable(path)));
  } else {
    file.replace(edited.bytes);
    print(fmt::format("Registered {} in {}. Restart {} to use it.\n", clients::kServerName, printable(path),
                      client.name));
  }
  remark_all(edited.notes);
}

void advise(const Client& client, const Path& project, const Launch& launch) {
  if (!launch.policy.workspace.empty() && !project) {
    remark(fmt::format("the workspace is {} ({}), whichever project {} has open{}", launch.policy.workspace,
                       mode_name(launch.policy.workspace_mode), client.name,
                       client.project_files.empty() ? "" : ". For one project alone, use --project"));
  }
  if (project) remark("the entry has this machine's paths, so it is of no use in a commit");
  for (const std::string& name : launch.spelled_out) {
    remark(
        fmt::format("the value of {0} is in that file, and other users see it in the list of processes. "
                    "For a secret, use --env {0} or the policy file",
                    name));
  }
  if (environment_variable("IRONCLAW_CONTROLPLANE_URL"))
    remark(
        "IRONCLAW_CONTROLPLANE_URL is set here. If the client passes it on, the server will be a thin "
        "client");
  if (contains(client.defaults, "approve")) remark("the entry lets its tools run with no question");
  if (!client.advice.empty()) remark(client.advice);
  if (project && !client.project_advice.empty()) remark(client.project_advice);
}

int run_install(const Arguments& arguments) {
  const Client& client = clients::find_client(arguments.values("CLIENT").at(0));
  const Path project = arguments.has("--project") ? Path(current_dir()) : std::nullopt;
  const Launch launch = checked_launch(client, arguments);
  const Path path = clients::settings_path(client, project);
  remark_all(launch.notes);
  if (arguments.has("--print")) {
    print_snippet(client, path, launch);
    if (path) remark("this belongs in " + *path);
    return 0;
  }
  if (!path) {
    print_snippet(client, path, launch);
    throw Error(fmt::format(
        "nothing was written: {} {}. {} add the printed entry to its settings yourself", client.name,
        project ? "has no known file for a project" : "has made no settings directory here",
        project ? "Leave out --project, or" : "Start it once and run this again, or"));
  }
  if (project && !launch.spelled_out.empty()) {
    throw Error(
        fmt::format("a project's file tends to be committed, so the value of {0} is not written "
                    "there. Give --env {0} alone, or set it in your policy file",
                    launch.spelled_out[0]));
  }
  try {
    write_entry(client, *path, project, launch);
  } catch (const Error& error) {
    print_snippet(client, path, launch);
    throw Error(
        fmt::format("{} was left alone: {}. You can add the printed entry yourself", *path, error.what()));
  }
  advise(client, project, launch);
  return 0;
}

int run_uninstall(const Arguments& arguments) {
  const Client& client = clients::find_client(arguments.values("CLIENT").at(0));
  const Path project = arguments.has("--project") ? Path(current_dir()) : std::nullopt;
  const Path path = clients::settings_path(client, project);
  if (!path)
    throw Error(fmt::format("{} has no known file {}", client.name,
                            project ? "for a project. Leave out --project" : "here"));
  try {
    const clients::Syntax& syntax = clients::syntax_of(client, path);
    const clients::SettingsFile file(*path, project, syntax.max_bytes);
    clients::Document document(syntax, file.bytes().value_or(""));
    const clients::KeyPath entry = clients::entry_path(client, document);
    if (document.at(entry).is_null())
      return print(fmt::format("{} is not registered in {}\n", clients::kServerName, printable(*path))), 0;
    document.remove(entry);
    file.replace(document.bytes());
  } catch (const Error& error) {
    throw Error(fmt::format("{} was left alone: {}. You can delete the entry {} yourself", *path,
                            error.what(), clients::kServerName));
  }
  print(fmt::format("Removed {} from {}\n", clients::kServerName, printable(*path)));
  return 0;
}

}  // namespace

Subcommand mcp_uninstall_command() {
  return {"mcp uninstall",
          "Remove the server from an editor or agent",
          {{.name = "CLIENT", .help = join(clients::client_names(), ", "), .required = true},
           {"--project", "", "From the project in this directory, not from the user's settings"}},
          run_uninstall};
}

Subcommand mcp_install_command() {
  return {
      "mcp install", "Register the server with an editor or agent",
      with_policy_options({{.name = "CLIENT", .help = join(clients::client_names(), ", "), .required = true},
                           {"--project", "", "For the project in this directory, not for the user"},
                           {"--print", "", "Print the entry, and write nothing"}}),
      run_install};
}

}  // namespace ironctl::cli
