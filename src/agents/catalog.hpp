#pragma once

#include <span>
#include <string>

namespace ironctl::agents {

class Preparation;
class Setup;

// One agent or editor. What is particular to it is in a file of its own.
struct Agent {
  std::string_view name;
  std::string_view client;   // its name for `mcp install`
  std::string_view program;  // empty for an editor, which `run` cannot start
  // For `ironctl run`: its hosts, its keys, its settings, and how its own sandbox is turned off.
  void (*prepare)(Preparation&);
  // For `ironctl setup`: the settings that keep its commands off the host.
  void (*contain)(Setup&);
  // Whether `contain` has been run with the agent itself, and not only read from its docs.
  bool tested;
  // A project's files that win over the user's settings.
  std::string_view project_files;
};

std::span<const Agent> all_agents();
// By either name. Null if there is none.
const Agent* find_agent(std::string_view name);

void prepare_claude(Preparation& run);
void prepare_codex(Preparation& run);
void prepare_copilot(Preparation& run);
void prepare_gemini(Preparation& run);
void prepare_opencode(Preparation& run);

void contain_claude(Setup& setup);
void contain_cline(Setup& setup);
void contain_codex(Setup& setup);
void contain_copilot(Setup& setup);
void contain_cursor(Setup& setup);
void contain_gemini(Setup& setup);
void contain_opencode(Setup& setup);
void contain_roo(Setup& setup);
void contain_vscode(Setup& setup);

// What Claude Code has handed to its shell prefix, which also gets its hooks and MCP servers.
struct ClaudeLine {
  // It is the user's own program, and none that a model has worded.
  bool is_users = false;
  // Without the end that saves the current directory, and the host's file for that, if it has such an end.
  std::string command;
  std::string directory_file;

  // `has_project_variable` is whether Claude Code has set CLAUDE_PROJECT_DIR for it.
  static ClaudeLine read(const std::string& line, bool has_project_variable);
};

}  // namespace ironctl::agents
