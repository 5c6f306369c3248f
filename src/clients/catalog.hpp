#pragma once

#include <optional>

#include "clients/syntax/syntax.hpp"

namespace ironctl::clients {

// How a client spells a server.
struct Shape {
  std::string_view servers = "mcpServers";
  std::string_view type_key;
  std::string_view type = "stdio";
  std::string_view command = "command";
  std::string_view arguments = "args";  // empty where they follow the program in `command`
  std::string_view environment = "env";
  // The list of variables that the client passes on, if it has one.
  std::string_view passed_on;
  bool ignores_case = false;
};

struct Client {
  std::string_view name;
  // Nothing where its place is not known.
  std::optional<std::string> (*user_file)();
  // From the project's root: the first that exists, or else the first. Empty if it reads none.
  std::string_view project_files;
  Shape shape;
  // How the file names a variable of the client's own environment: what stands before "NAME}".
  std::string_view reference;
  bool passes_environment = false;
  // What begins something that the client would replace in a value.
  std::string_view placeholders = "${";
  std::string_view new_file;
  // What is left for the user to do.
  std::string_view advice;
  std::string_view project_advice;
  // Keys that a new entry gets, as JSON: what the client needs for a call of an hour, and for one with nobody
  // there to approve it. None approves anything but this server's tools.
  std::string_view defaults = "{}";
};

// The variable's value or else the fallback, as an absolute path.
std::string path_from(const char* variable, const std::string& fallback);
std::string config_home();
// A path in the user directory of the first build of VS Code that has it.
std::string in_vscode(std::string_view path);

// Throws for an unknown one.
const Client& find_client(std::string_view name);
std::vector<std::string> client_names();

// Absolute. Nothing where the place is not known.
std::optional<std::string> settings_path(const Client& client, const std::optional<std::string>& project);
// By the end of its name.
const Syntax& syntax_of(const std::string& path);
const Syntax& syntax_of(const Client& client, const std::optional<std::string>& path);

}  // namespace ironctl::clients
