#pragma once

#include "sandbox/factory.hpp"

namespace ironctl::cli {

// Runs one command in a fresh sandbox as if it were this process: with its stdin, its signals and, unless a
// JSON result is wanted, its stdout and stderr. Returns the exit code.
int run_in_foreground(SandboxFactory& factory, const Image& image, Command command, bool json);

}  // namespace ironctl::cli
