#pragma once

#include "sandbox/factory.hpp"
#include "session/runner.hpp"

namespace ironctl {

// A runner in the shared sandbox of the factory's policy and this image. It starts that sandbox if there is
// none; callers that come at once get the same one. If an earlier one has ended, the result says what was
// lost. Nothing has run if this throws, which `watcher` can make it do.
std::unique_ptr<Runner> connect_to_shared_sandbox(SandboxFactory& factory, const std::string& image,
                                                  const Watcher& watcher);

}  // namespace ironctl
