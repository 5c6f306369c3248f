#pragma once

#include <map>
#include <memory>

#include "base/locations.hpp"
#include "base/work_thread.hpp"
#include "runtime/mount_point_cleanup.hpp"
#include "runtime/namespaced_process.hpp"
#include "runtime/root_layout.hpp"
#include "runtime/runsc.hpp"
#include "sandbox/execution.hpp"
#include "state/run_dir.hpp"
#include "workspace/git.hpp"

namespace ironctl {

// One gVisor sandbox, from its launch to its removal. It boots by itself in the background; all else
// happens in the rounds of a Poller, on one thread at a time.
class Sandbox {
 public:
  // What it refers to outlives the sandbox.
  struct Blueprint {
    const Policy& policy;
    const Locations& locations;
    const CgroupParent& cgroups;
    WorkThread& parent_thread;
    Runsc runsc;
    Image image;
    std::unique_ptr<HostView> view;
    RootLayout root;
    IdMap ids;
    bool ahead = false;
    std::string session;  // if set, it runs any number of commands
  };

  explicit Sandbox(Blueprint blueprint);

  [[nodiscard]] const std::string& name() const { return run_dir_.name(); }
  [[nodiscard]] const std::string& bundle() const { return run_dir_.path(); }
  [[nodiscard]] const Image& image() const { return blueprint_.image; }

  // Waits for the boot and judges the containment; throws with a diagnosis if either fails.
  // False if `watcher` called kill() meanwhile.
  bool await_ready(const Watcher& watcher = {});

  // These are for one that was booted ahead, while it waits.
  [[nodiscard]] bool has_ended() const { return killed_ || process_->has_ended(); }
  [[nodiscard]] bool is_booting() const { return containment_.empty(); }
  // Whether a new one would see the host's files differently.
  [[nodiscard]] bool is_stale() const { return blueprint_.view->stale() || git_.sources.changed(); }
  // Ends the round when is_stale() may have changed, or get_ahead() has something to do. The round does not
  // touch the sandbox, which may be gone by then.
  void wake_for_news(Poller& poller) const;
  // Does what can be done before the command is known, without waiting. Throws if the boot has failed.
  void get_ahead(bool expect_script);
  // Its wait is over.
  void call_up();

  // Once it is ready. The first call opens the published ports.
  Execution& execution();
  // `reason` becomes a note in the results.
  void kill(const std::string& reason);

 private:
  void launch(const Fd& control);
  void send_setup();
  void leave_background();
  [[noreturn]] void fail_boot(const std::string& symptom);
  void handle(const wire::Frame& frame);

  Blueprint blueprint_;
  RunDir run_dir_;
  Limits limits_;
  MountPointCleanup mount_point_cleanup_;
  std::optional<wire::Link> link_;
  std::optional<Gateway> gateway_;
  GitIdentity git_;
  Fd runsc_output_;
  // After the above, so that it is dead before they go.
  std::optional<NamespacedProcess> process_;
  std::optional<wire::Report> report_;
  std::string containment_;
  bool killed_ = false;
  bool in_background_ = false;
  std::optional<Clock::time_point> sleep_at_;
  KernelFreezer sleep_;
  std::optional<Execution> execution_;
};

// Boots into `sandbox` and awaits it, again if the host's files changed under it meanwhile.
bool make_ready(std::unique_ptr<Sandbox>& sandbox, const std::function<std::unique_ptr<Sandbox>()>& boot,
                const Watcher& watcher = {});

}  // namespace ironctl
