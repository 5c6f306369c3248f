#pragma once

#include "base/locations.hpp"
#include "base/work_thread.hpp"
#include "egress/gateway.hpp"
#include "runtime/limits.hpp"
#include "runtime/namespaced_process.hpp"
#include "sandbox/container.hpp"
#include "sandbox/plan.hpp"
#include "state/run_dir.hpp"
#include "wire/link.hpp"
#include "workspace/cover_keeper.hpp"
#include "workspace/git_settings.hpp"

namespace ironctl {

// One `runsc run`, with its bundle, its cgroups and its view of the host's files.
class RunscContainer final : public Container {
 public:
  // What it refers to outlives the container.
  struct Launch {
    std::shared_ptr<const SandboxPlan> plan;
    const Locations& locations;
    const CgroupParent& cgroups;
    // runsc dies with the thread that started it.
    WorkThread& parent_thread;
    Runsc runsc;
    std::unique_ptr<HostView> view;
    std::string session;  // for `ps`; empty unless it is a session's
    // No command is waiting for it, so it boots at a low CPU weight.
    bool ahead = false;
    GatewayOptions network;
  };

  // Starts runsc with `control` as the init's stdin, and returns while it boots. Throws with a diagnosis.
  RunscContainer(Launch launch, const Fd& control);
  ~RunscContainer() override;

  [[nodiscard]] const std::string& name() const override { return run_dir_.name(); }
  [[nodiscard]] const std::string& bundle() const override { return run_dir_.path(); }
  void kill() override;
  void kill_and_wait() override;
  void set_paused(bool paused) override { freezer_.set(process_->pid(), paused); }
  [[nodiscard]] bool out_of_memory() const override { return limits_.out_of_memory(); }
  [[nodiscard]] Clock::duration memory_check_interval() const override { return limits_.check_interval(); }
  [[nodiscard]] std::optional<std::string> reason_to_end() override;
  [[nodiscard]] std::optional<std::string> find_replaced_mount() const override;
  std::optional<wire::GitFiles> take_new_git_files() override;
  void publish_process_count(std::optional<uint32_t> count) override;
  [[nodiscard]] int file_events_fd() const override { return launch_.view->watch().fd(); }
  FileEvents read_file_events() override { return covers_ ? covers_->read_events() : FileEvents::kNone; }
  [[nodiscard]] std::optional<Clock::time_point> next_file_check() const override;
  FileNews check_files(const FileCheck& check) override {
    return covers_ ? covers_->check(check) : FileNews();
  }
  void start_relay(std::chrono::milliseconds missed) override;
  [[nodiscard]] std::vector<std::string> lost_git_settings() const override { return git_.lost; }
  [[nodiscard]] std::optional<std::string> explain(std::string_view complaint) const override;

  // The rest is for the boot.

  // Asks the host's git, so call it while runsc boots.
  [[nodiscard]] wire::Setup make_setup();
  // The guest has reported. Checks that, and puts the limits in force. Returns the containment line.
  [[nodiscard]] std::string finish_boot(const wire::Report& report);
  // Throws the likeliest cause. With no `symptom`, runsc has ended by itself.
  [[noreturn]] void fail_boot(std::string symptom);
  // Gives it the usual CPU weight.
  void leave_background();
  // Whether a new container would see the host's files differently. For one that has run nothing.
  [[nodiscard]] bool is_stale();

 private:
  void start_runsc(const Fd& control);
  wire::GitFiles read_git_files();
  wire::FileReply ask_init(const wire::FileRequest& request);

  Launch launch_;
  const SandboxPlan& plan_ = *launch_.plan;
  RunDir run_dir_;
  Limits limits_;
  std::optional<wire::Link> file_link_;
  std::optional<CoverKeeper> covers_;
  UserGitSettings git_;
  std::string hidden_for_git_;
  Fd runsc_output_;
  // After the above, so that it is dead before they go.
  std::optional<NamespacedProcess> process_;
  bool in_background_ = false;
  KernelFreezer freezer_;
};

}  // namespace ironctl
