#pragma once

#include <list>
#include <map>

#include "guest/delegates.hpp"
#include "guest/terminal.hpp"
#include "wire/link.hpp"

namespace ironctl::guest {

// The commands that the host has started, from their pipes to their exit status. Nothing here waits for a
// command, so none can hold up another.
class Commands {
 public:
  // Observes the sandbox, with a process that is set up as a command is. `link` and `setup` outlive this.
  // With `links_dev_tty`, a command gets its terminal as kTerminalDescriptor too.
  Commands(wire::Link& link, const wire::Setup& setup, bool links_dev_tty, Fd delegation_listener);

  // For the host to check. A command runs only while the same is observed again.
  [[nodiscard]] const wire::Report& report() const { return report_; }

  void start(uint32_t id, wire::Start request);
  void signal(uint32_t id, int number);
  void resize(uint32_t id, const wire::TerminalSize& size);
  // Kills the command's processes until none is left, and then tells the host.
  void cancel(uint32_t id);
  // Kills every process, and waits for that. The commands end as killed.
  void purge();
  // Collects every child that has ended, orphans included.
  void reap();

  void watch(Poller& poller);

 private:
  struct Running {
    std::unique_ptr<Child> child;
    std::shared_ptr<Terminal> terminal;
    std::string report_file;
  };
  // A finished command's pipe. A server that it left would die of SIGPIPE if nobody read on.
  struct BackgroundPipe {
    uint32_t stream;
    Fd pipe;
  };

  [[nodiscard]] Child::Plan plan_child(uint32_t id) const;
  [[nodiscard]] pid_t leader_of(uint32_t id) const;
  void finish(uint32_t id, int wait_status);
  void kill_cancelled();
  void end_all_other_processes();
  void forward(BackgroundPipe& background);

  wire::Link& link_;
  const wire::Setup& setup_;
  bool links_dev_tty_;
  wire::Report report_;
  Delegates delegates_;
  std::map<uint32_t, Running> running_;
  // With the session that each one led.
  std::map<uint32_t, pid_t> cancelled_;
  std::list<BackgroundPipe> background_;
};

}  // namespace ironctl::guest
