#pragma once

#include "sandbox/factory.hpp"
#include "session/runner.hpp"

namespace ironctl {

// One caller's way into the shared sandboxes of its policy, of which there is one for each image. Any thread
// may use it. The factory must outlive it.
class SharedSandboxes {
 public:
  explicit SharedSandboxes(SandboxFactory& factory) : factory_(factory) {}

  // Starts the sandbox if there is none; callers that come at once get the same one. If it has taken the
  // place of another, the result says what was lost: to the first call, to those that waited for the boot,
  // and to the next call of each object that has used the old one. Nothing has run if this throws, as
  // `watcher` can make it do.
  std::unique_ptr<Runner> connect(const Image& image, const Watcher& watcher);

 private:
  SandboxFactory& factory_;
  std::mutex mutex_;
  std::map<std::string, std::string> last_sandbox_;  // by image
};

}  // namespace ironctl
