// PID 1 of every sandbox. Its stdin is the control socket, and its stdout may be the socket for files.

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>

#include "base/error.hpp"
#include "base/signals.hpp"
#include "guest/commands.hpp"
#include "guest/file_service.hpp"
#include "guest/filter.hpp"
#include "guest/furnishing.hpp"
#include "guest/identity.hpp"
#include "guest/lineage.hpp"
#include "guest/network.hpp"
#include "guest/tools/tools.hpp"

namespace ironctl::guest {
namespace {

class Init {
 public:
  Init() : link_(duplicate(STDIN_FILENO), [this](const auto& frame) { handle(frame); }) {}

  void run() {
    while (link_.connected()) {
      Poller poller;
      poller.on_readable(children_.fd(), [this] {
        children_.take();
        if (!setup_.lasting) network_.accept_waiting();
        if (commands_) commands_->reap();
      });
      if (commands_) commands_->watch(poller);
      if (files_) files_->watch(poller);
      network_.watch(poller);
      link_.watch(poller);
      poller.wait();
    }
    if (!link_.fault().empty()) throw Error(link_.fault());
  }

 private:
  void handle(const wire::Frame& frame) {
    if (frame.type == wire::Type::kSetup) return set_up(wire::decode<wire::Setup>(frame.payload));
    if (!commands_) throw Error("the host sent no setup");
    switch (frame.type) {
      case wire::Type::kStart:
        if (files_) files_->note_command_start();
        return commands_->start(frame.id, wire::decode<wire::Start>(frame.payload));
      case wire::Type::kSignal:
        return commands_->signal(frame.id, static_cast<int>(wire::decode<wire::Number>(frame.payload).value));
      case wire::Type::kResize:
        return commands_->resize(frame.id, wire::decode<wire::TerminalSize>(frame.payload));
      case wire::Type::kCancel:
        return commands_->cancel(frame.id);
      case wire::Type::kPing:
        return link_.send(wire::Type::kPong, 0,
                          wire::encode(wire::Number{static_cast<uint32_t>(all_processes().size() + 1)}));
      case wire::Type::kGitFiles:
        return write_files(wire::decode<wire::GitFiles>(frame.payload));
      case wire::Type::kPurge:
        commands_->purge();
        remove_recent_scratch_files(
            setup_, std::chrono::milliseconds(wire::decode<wire::Number>(frame.payload).value));
        return link_.send(wire::Type::kPurged, 0);
      case wire::Type::kDial:
        return network_.dial(frame.id, wire::decode<wire::Dial>(frame.payload));
      case wire::Type::kAnswer:
        return network_.answer(wire::decode<wire::Datagram>(frame.payload));
      case wire::Type::kOpenProxy:
        return network_.open_proxy();
      default:
        throw Error("the host sent an unknown message");
    }
  }

  void write_files(const std::map<std::string, std::string>& files) const {
    for (const auto& [path, content] : files) write_for_commands(setup_, path, content);
  }

  void set_up(wire::Setup setup) {
    setup_ = std::move(setup);
    furnish_as_root(setup_);
    // A package must be able to replace the system's roots, and the variables do without them.
    network_.set_up(setup_.network, setup_.covers && !setup_.root.writable);
    const bool links_dev_tty = setup_.dev_tty && replace_broken_dev_tty();
    Fd delegation_listener = Delegates::listen(setup_);
    become_init(setup_);
    // A new command shares this memory until its exec, and by then has the uid of the others.
    check(::prctl(PR_SET_DUMPABLE, 0, 0, 0, 0), "protect the init's memory");
    // Before the second filter, which would hide that the profile's is missing.
    const wire::Report& report =
        commands_.emplace(link_, setup_, links_dev_tty, std::move(delegation_listener)).report();
    // Without it the filter may be refused, and the host is about to refuse this sandbox with a better
    // reason.
    if (report.init.no_new_privileges) install_second_filter(setup_);
    if (setup_.covers) files_.emplace(duplicate(STDOUT_FILENO), link_, setup_);
    write_files(std::exchange(setup_.files, {}));
    write_for_commands(setup_, "/tmp/.ssh/known_hosts", std::exchange(setup_.network, {}).known_hosts);
    link_.send(wire::Type::kReport, 0, wire::encode(report));
  }

  SignalReader children_{SIGCHLD};
  wire::Link link_;
  wire::Setup setup_;
  std::optional<Commands> commands_;
  std::optional<FileService> files_;
  Network network_{link_};
};

}  // namespace
}  // namespace ironctl::guest

int main(int /*argc*/, char** argv) {
  // Outside gVisor too, the host must get a report, and so learn that it is not there.
  if (::getpid() != 1 && ::access(ironctl::wire::kInitPath, F_OK) == 0) return ironctl::guest::run_tool(argv);
  // SIGCHLD is read from a descriptor, and SIGPIPE must not end the init.
  sigset_t all;
  sigfillset(&all);
  ::sigprocmask(SIG_BLOCK, &all, nullptr);
  ::umask(022);
  try {
    ironctl::guest::Init().run();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "guest init: %s\n", error.what());
    return 1;
  }
}
