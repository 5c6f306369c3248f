#pragma once

#include "sandbox/factory.hpp"

// Running one command as if it were this process: with its stdin, its signals and, unless a JSON result is
// wanted, its stdout and stderr. Both return the exit code.
namespace ironctl::cli {

struct ForegroundOptions {
  bool json = false;
  bool terminal = false;
};

int run_in_fresh_sandbox(SandboxFactory& factory, const Image& image, Command command,
                         const ForegroundOptions& options);
int run_in_session(const std::string& name, Command command, const ForegroundOptions& options);

}  // namespace ironctl::cli
