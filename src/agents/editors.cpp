// The editors, and Copilot CLI. Their hooks let a command run when a rewriting program fails. So each gets
// our tool, and a hook that only refuses its own shell, and that needs no ironctl to do so.

#include <fmt/core.h>

#include "agents/preparation.hpp"
#include "agents/setup.hpp"
#include "clients/catalog.hpp"

namespace ironctl::agents {
namespace {

constexpr std::string_view kUseOurTool =
    "Commands must run in the sandbox. Call the tool sandbox_exec of the server ironclaw.";

// For a hook that gets every tool's call on stdin. In the model's own arguments, quotes are escaped.
std::string refusal_of(std::string_view tools, const Node& answer, int code) {
  return fmt::format(
      R"sh(grep -Eq '"(tool_name|toolName|tool)" *: *"({})"' || exit 0; echo {}; echo {} >&2; exit {})sh",
      tools, shell_quoted(on_one_line(answer)), shell_quoted(kUseOurTool), code);
}

// Copilot CLI and VS Code read the same directories, so each has a file of its own there.
void refuse_in_github_hook(Setup& setup, std::string_view agent, std::string_view tools) {
  const Node reason = Node::of(std::string(kUseOurTool));
  const Node answer =
      Node::map({{"permissionDecision", Node::of("deny")}, {"permissionDecisionReason", reason}});
  Node hooks{.kind = Node::Kind::kList};
  hooks.append(Node::map({{"type", Node::of("command")}, {"bash", Node::of(refusal_of(tools, answer, 2))}}));
  const std::string directory =
      setup.place(clients::path_from("COPILOT_HOME", "~/.copilot") + "/hooks", ".github/hooks");
  setup.write(fmt::format("{}/ironctl-{}.json", directory, agent),
              on_one_line(Node::map(
                  {{"version", Node::literal("1")}, {"hooks", Node::map({{"preToolUse", hooks}})}})) +
                  "\n");
}

}  // namespace

void contain_copilot(Setup& setup) {
  setup.register_server();
  refuse_in_github_hook(setup, "copilot", "bash|write_bash|powershell");
}

void contain_vscode(Setup& setup) {
  setup.register_server();
  refuse_in_github_hook(
      setup, "vscode",
      "run_in_terminal|send_to_terminal|create_and_run_task|run_task|runTests|run_notebook_cell");
}

void contain_cursor(Setup& setup) {
  setup.register_server();
  const std::string file = setup.place(typed_path("~/.cursor/hooks.json"), ".cursor/hooks.json");
  const Node answer =
      Node::map({{"permission", Node::of("deny")}, {"agent_message", Node::of(std::string(kUseOurTool))}});
  if (setup.current(file, {"version"}).is_null()) setup.set(file, {"version"}, Node::literal("1"));
  setup.append(file, {"hooks", "beforeShellExecution"},
               Node::map({{"command", Node::of("echo " + shell_quoted(on_one_line(answer)))},
                          {"failClosed", Node::literal("true")}}));
}

void contain_cline(Setup& setup) {
  setup.register_server();
  const Node answer =
      Node::map({{"cancel", Node::literal("true")}, {"errorMessage", Node::of(std::string(kUseOurTool))}});
  setup.write(
      typed_path("~/Documents/Cline/Hooks/PreToolUse"),
      fmt::format(
          "#!/bin/sh\n# Written by `ironctl setup cline`. Run that with --remove to take it back.\n{}\n",
          refusal_of("execute_command|run_commands", answer, 0)));
  setup.remarks.emplace_back("turn hooks on in Cline's settings, or its commands run on the host");
}

void contain_roo(Setup& setup) {
  setup.register_server();
  const std::string file = setup.place(clients::in_vscode("") + "/settings.json", ".vscode/settings.json");
  // A longer prefix that is allowed would win over the denial.
  setup.set(file, {"roo-cline.allowedCommands"}, Node::of(std::vector<std::string>()));
  setup.append(file, {"roo-cline.deniedCommands"}, Node::of("*"));
}

}  // namespace ironctl::agents
