#pragma once

#include "sandbox/booting_sandbox.hpp"

namespace ironctl {

struct BootOptions {
  bool ahead = false;   // no command is waiting for it
  std::string session;  // if set, the sandbox lasts
  HostPath copy;        // of the workspace, in copy mode
  // Empty for none. The caller holds the PackageCache while commands run.
  HostPath package_cache;
  // In place of the factory's.
  const Policy* policy = nullptr;
  bool builds = false;  // it runs the steps of one
};

// Makes the sandboxes of one policy, from any thread. It must outlive them.
class SandboxFactory {
 public:
  // A server's sandboxes come and go while it lasts, and may run side by side.
  enum class Owner { kCommand, kServer };

  SandboxFactory(Policy policy, Locations locations, Owner owner = Owner::kCommand);

  [[nodiscard]] const Policy& policy() const { return policy_; }
  [[nodiscard]] const Locations& locations() const { return locations_; }
  // Claimed on first use, which can take a call to systemd. No child process may be running then.
  const CgroupParent& cgroups();

  [[nodiscard]] Image open_image(const std::string& name, const Watcher& watcher = {});
  // Returns as soon as the boot has begun.
  std::unique_ptr<BootingSandbox> boot(Image image, const BootOptions& options = {});

 private:
  [[nodiscard]] std::optional<std::string> allow_options(const SandboxPlan& plan,
                                                         const std::string& session) const;

  const Policy policy_;
  const Locations locations_;
  const Owner owner_;
  const std::shared_ptr<Grants> grants_;
  const std::shared_ptr<PublishedPorts> published_;
  std::mutex mutex_;
  std::optional<CgroupClaim> cgroups_;
  // A sandbox dies with the thread that started it, so one lasting thread starts them all.
  WorkThread parent_thread_;
};

// What a sandbox is shown of the host's files as they are now, and the mounts that do that.
struct FilePlan {
  std::unique_ptr<HostView> view;
  RootLayout root;
  Certificates private_roots;
  std::map<std::string, std::string> variables;
};
FilePlan plan_files(const Policy& policy, const Locations& locations, const Image& image,
                    const BootOptions& options);

}  // namespace ironctl
