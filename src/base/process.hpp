#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "base/poller.hpp"

namespace ironctl {

// The absolute directories of PATH.
std::vector<std::string> search_path();
// An absolute path. A name with no slash is looked up in those.
std::optional<std::string> find_program(const std::string& name);
// For what comes with the system. PATH is not asked, as it may lead into a workspace.
std::optional<std::string> find_system_program(const std::string& name);

struct ProgramRun {
  std::vector<std::string> argv;  // argv[0] is a path
  std::string input;              // at most 4 KiB
  std::vector<std::string> extra_environment;
  std::vector<std::string> withheld_variables;
  std::chrono::seconds timeout{10};
  Watcher watcher;  // if it throws, the program is killed
};

struct ProgramOutput {
  int exit_code = 0;
  std::string out;
  std::string err;
};

// Runs a helper on the host to its end. Throws if it cannot start or takes too long.
ProgramOutput run_program(const ProgramRun& run);

// Becomes the program.
[[noreturn]] void replace_process(const std::vector<std::string>& argv);

// The null-terminated form that exec takes. It points into `strings`.
inline std::vector<char*> c_strings(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace ironctl
