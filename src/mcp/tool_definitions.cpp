#include "mcp/tool_definitions.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "policy/saved_hosts.hpp"
#include "policy/settings.hpp"
#include "sandbox/plan.hpp"
#include "sandbox/result.hpp"

namespace ironctl::mcp {
namespace {

double in_seconds(std::chrono::milliseconds time) {
  return static_cast<double>(time.count()) / 1000;
}

Json property(std::string_view type, std::string_view description = {}) {
  Json schema{{"type", type}};
  if (!description.empty()) schema["description"] = description;
  return schema;
}

Json object_schema(Json properties, const std::vector<std::string>& required) {
  return {{"type", "object"}, {"properties", std::move(properties)}, {"required", required}};
}

// A long list would crowd out the rest of the model's context.
std::string some_of(const Policy& policy, std::string_view key) {
  constexpr size_t kMost = 8;
  std::vector<std::string> values = find_setting(key)->show(policy);
  if (values.size() > kMost) {
    values.resize(kMost);
    values.emplace_back("and more");
  }
  return join(values, ", ");
}

std::string describe_network(const SandboxPlan& plan) {
  const Policy policy = with_saved_hosts(plan.policy);
  std::vector<std::string> allowed;
  for (const char* key : {"allow_hosts", "allow_presets", "allow_urls"}) {
    if (std::string values = some_of(policy, key); !values.empty()) allowed.push_back(std::move(values));
  }
  std::string text = policy.network == Network::kDeny    ? "No network."
                     : policy.network == Network::kAllow ? "Network: public hosts, over TCP."
                     : allowed.empty()                   ? policy.secrets.empty() ? "Network: no host."
                                                                                  : "Network: only the hosts of the tokens."
                                       : fmt::format("Network: only {}.", join(allowed, ", "));
  if (!policy.secrets.empty())
    text += fmt::format(" Tokens (variable@host), which work in authentication headers: {}.",
                        some_of(policy, "secrets"));
  if (!policy.forwarded.empty())
    text += fmt::format(" Ports of localhost that lead to the host's: {}.", some_of(policy, "forward"));
  return text;
}

std::string describe_files(const SandboxPlan& plan) {
  const Policy& policy = plan.policy;
  std::string text =
      policy.mounts.empty() ? "" : fmt::format(" Mounts (host:sandbox:mode): {}.", some_of(policy, "mounts"));
  if (policy.workspace.empty()) return text.empty() ? "No host files." : text.substr(1);
  if (policy.is_copy_mode()) {
    return fmt::format(
        "Commands start in a private copy of the workspace {}; a person reviews and applies the changes.{}{}",
        policy.workspace, plan.is_lasting() ? "" : " Each call without a session gets a new copy.", text);
  }
  const bool writable = policy.workspace_mode == WorkspaceMode::kReadWrite;
  return fmt::format("Commands start in the workspace {}, {}.{}", policy.workspace,
                     writable ? "whose changes are real and persist; git hooks and config, and editor and "
                                "agent settings, are protected"
                              : "which is read-only",
                     text);
}

std::string shell_name(const Policy& policy) {
  return policy.shell.empty() ? "sh" : policy.shell;
}

std::string describe_lifetime(const SandboxPlan& plan) {
  if (!plan.is_lasting()) {
    return "Run a shell command in a fresh gVisor sandbox and get its exit code, stdout and stderr. "
           "Processes and /tmp do not carry over between calls.";
  }
  return fmt::format(
      "Run a shell command in a gVisor sandbox and get its exit code, stdout and stderr. All calls share it, "
      "unless they name a session or another image, "
      "so background processes, file locks and /tmp last, until it has had no call for {} s.",
      in_seconds(plan.policy.shared_idle));
}

std::string describe_exec(const SandboxPlan& plan) {
  const Policy& policy = plan.policy;
  return fmt::format(
      "{} Shell: {}. Image: {}{}. {} {} The root is {}; /tmp is the home and is writable ({}). Runs as uid "
      "{} with {} "
      "of memory, {} CPU and {} processes. Output over {} bytes a stream keeps its head and tail. Example: "
      "{{\"command\": \"echo hello | wc -c\"}}",
      describe_lifetime(plan), shell_name(policy), policy.image,
      policy.image == "builtin" ? " (BusyBox: sh, awk, sed, grep and the like; no Python or compiler)" : "",
      describe_network(plan), describe_files(plan),
      plan.root_read_only ? "read-only" : "writable, and sudo works", format_size(policy.tmp_size),
      plan.command.uid, format_size(policy.memory), policy.cpus, policy.pids, policy.max_output);
}

Json exec_input(const Policy& policy) {
  const Timeouts timeouts = timeouts_of(policy);
  return object_schema(
      {{"command", property("string", fmt::format("Run by {} -c. Under 128 KiB.", shell_name(policy)))},
       {"cwd", property("string", "The directory to start in.")},
       {"image",
        property("string", fmt::format("An image's name, {}. Default: {}.",
                                       policy.pull_missing ? "pulled if need be" : "from the local store",
                                       policy.image))},
       {"timeout_seconds",
        property("number", fmt::format("Default {}, at most {}.", in_seconds(timeouts.usual),
                                       in_seconds(timeouts.longest)))},
       {"stdin", property("string", "The command's standard input. At most 8 MiB.")},
       {"session", property("string", "Run in this session, from sandbox_start.")}},
      {"command"});
}

Json remote_exec_input(const Timeouts& timeouts) {
  return object_schema(
      {{"command", property("string", "Run by sh -c. Under 128 KiB.")},
       {"image", property("string", "The name of an image that the server has.")},
       {"timeout_seconds", property("number", fmt::format("At most {}.", in_seconds(timeouts.longest)))},
       {"cwd", property("string", "The directory to start in.")},
       {"stdin", property("string", "The command's standard input. At most 8 MiB.")},
       {"session", property("string", "Run in this session, from sandbox_start.")}},
      {"command"});
}

Json exec_output() {
  return object_schema(
      {{"exit_code", property("integer")},
       {"outcome", {{"type", "string"}, {"enum", kOutcomeNames}}},
       {"stdout", property("string")},
       {"stderr", property("string")},
       {"duration_ms", property("integer")},
       {"omitted_bytes", property("object")},
       {"image", property("string")},
       {"containment", property("string")},
       {"session", property("string")},
       {"notes", {{"type", "array"}, {"items", property("string")}}},
       {"checkpoint", property("integer")},
       {"changes",
        {{"type", "array"},
         {"items", object_schema({{"name", property("string")}, {"status", property("string")}},
                                 {"name", "status"})}}},
       {"omitted_changes", property("integer")}},
      {"exit_code", "outcome", "stdout", "stderr"});
}

Json for_revision(Json tool, Revision revision) {
  if (revision < Revision::k20250618) {
    tool.erase("title");
    tool.erase("outputSchema");
  }
  if (revision < Revision::k20250326) tool.erase("annotations");
  return tool;
}

Json with_session_tools(const Json& exec, bool may_pull, Revision revision) {
  enum class Effect { kReads, kAdds, kDestroys };
  const auto tool = [&](std::string_view name, std::string_view description, const Json& input,
                        Effect effect) {
    return for_revision({{"name", name},
                         {"description", description},
                         {"inputSchema", input},
                         {"annotations",
                          {{"readOnlyHint", effect == Effect::kReads},
                           {"destructiveHint", effect == Effect::kDestroys},
                           {"openWorldHint", name == "sandbox_start" && may_pull}}}},
                        revision);
  };
  const Json session = property("string", "From sandbox_start.");
  const Json handle = object_schema({{"session", session}}, {"session"});
  const Json text = property("string");
  return Json::array({
      for_revision(exec, revision),
      tool("sandbox_start",
           "Start a sandbox whose files and background processes last between calls. Returns "
           "{session} for sandbox_exec. It expires when idle.",
           object_schema({{"image", property("string", "As for sandbox_exec.")}}, {}), Effect::kAdds),
      tool("sandbox_stop", "End a session and its processes. Workspace changes are kept.", handle,
           Effect::kDestroys),
      tool("sandbox_changes", "Show what a session changed in its copy of the workspace, as a patch.", handle,
           Effect::kReads),
      tool("sandbox_read_file", "Read a session's file, 256 KiB at a time. An image comes as an image.",
           object_schema({{"session", session}, {"path", text}, {"offset", property("integer", "In bytes.")}},
                         {"session", "path"}),
           Effect::kReads),
      tool("sandbox_write_file", "Create or replace a session's file, of up to 8 MiB, and its directories.",
           object_schema({{"session", session},
                          {"path", text},
                          {"content", text},
                          {"encoding", {{"type", "string"}, {"enum", {"utf-8", "base64"}}}}},
                         {"session", "path", "content"}),
           Effect::kDestroys),
      tool("sandbox_list_files", "List a session's directory, by default the one where commands start.",
           object_schema({{"session", session}, {"path", text}}, {"session"}), Effect::kReads),
  });
}

}  // namespace

Timeouts timeouts_of(const Policy& policy) {
  using std::chrono::seconds;
  // An agent's command is often a build.
  const bool builds = policy.base_profile == "agent";
  return {policy.timeout.value_or(seconds(builds ? 600 : 30)),
          policy.timeout.value_or(seconds(builds ? 3600 : 600))};
}

std::string instructions_for(const Policy& policy) {
  const std::string use = policy.workspace.empty()
                              ? "Use sandbox_exec to run code that nobody has reviewed, such as a script "
                                "that you wrote or a download."
                              : fmt::format(
                                    "Use sandbox_exec in place of your own shell, for every command in {}: "
                                    "builds, tests, git, package "
                                    "managers and scripts. It sees the project's files at the same paths.",
                                    policy.workspace);
  return use +
         " Each result's notes say why something was refused, and how the user can allow it. Tell the user "
         "that, and "
         "do not run the command outside the sandbox.";
}

Json define_tools(const Policy& policy, Revision revision) {
  const bool networked = with_saved_hosts(policy).has_connections();
  const bool has_effects = networked || policy.writes_to_host();
  const Json exec{
      {"name", "sandbox_exec"},
      {"title", "Run a command in a sandbox"},
      {"description",
       describe_exec(plan_sandbox(policy, policy.shared ? Lifetime::kLasting : Lifetime::kOneCommand))},
      {"inputSchema", exec_input(policy)},
      {"outputSchema", exec_output()},
      {"annotations",
       {{"readOnlyHint", !has_effects && !policy.pull_missing},
        {"destructiveHint", has_effects},
        {"openWorldHint", networked || policy.pull_missing}}},
  };
  return with_session_tools(exec, policy.pull_missing, revision);
}

Json define_remote_tools(const Timeouts& timeouts, Revision revision) {
  return with_session_tools(
      {{"name", "sandbox_exec"},
       {"title", "Run a command in a sandbox"},
       {"description",
        "Run a shell command in a fresh sandbox on a server, and get its exit code, stdout and "
        "stderr. It sees no file of this machine, and nothing carries over between calls without a session. "
        "The "
        "server's policy sets the network and the limits; each result's containment states "
        "them. Example: {\"command\": \"echo hello | wc -c\"}"},
       {"inputSchema", remote_exec_input(timeouts)},
       {"outputSchema", exec_output()}},
      true, revision);
}

}  // namespace ironctl::mcp
