#pragma once

#include "sandbox/factory.hpp"
#include "session/runner.hpp"

// Running one command as if it were this process: with its stdin, its signals and, unless a JSON result is
// wanted, its stdout and stderr. Each returns the exit code.
namespace ironctl::cli {

struct ForegroundOptions {
  bool json = false;
  bool terminal = false;
  // It is not given this process's stdin.
  bool without_input = false;
  // Is shown the result, after its notes have been printed.
  std::function<void(const Result&)> on_result;
};

// Gives a runner whose sandbox is ready. A signal makes the watcher throw.
using OpenRunner = std::function<std::unique_ptr<Runner>(const Watcher&)>;

int run_in_foreground(const OpenRunner& open, Command command, const ForegroundOptions& options);

// In a fresh sandbox, or in the shared one if the policy says so. `fresh` may offer one that is booted
// already.
int run_under_policy(SandboxFactory& factory, const Image& image, Command command,
                     const ForegroundOptions& options, const OpenRunner& fresh = {});

}  // namespace ironctl::cli
