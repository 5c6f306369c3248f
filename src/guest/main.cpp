// PID 1 of every sandbox. Its stdin is the control socket, and its stdout may be the socket for files.

#include <fcntl.h>
#include <sched.h>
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
#include "guest/git_launcher.hpp"
#include "guest/identity.hpp"
#include "guest/lineage.hpp"
#include "guest/network.hpp"

namespace ironctl::guest {
namespace {

// Commands may have put anything at that path by now. If it cannot be written, only their own programs go
// without.
void write_unless_empty(std::string_view path, std::string_view content) {
  if (content.empty()) return;
  const Fd file(::open(std::string(path).c_str(),
                       O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0644));
  if (::write(file.get(), content.data(), content.size()) < 0) std::perror("guest init: the user's settings");
}

// No command has run yet.
void make_link(const std::string& path, const std::string& target) {
  for (size_t end = 0; (end = path.find('/', end + 1)) != std::string::npos;)
    ::mkdir(path.substr(0, end).c_str(), 0755);
  if (::symlink(target.c_str(), path.c_str()) < 0) std::perror("guest init: a symlink of the host's");
}

// gVisor boots on two CPUs at the least. Its affinity is only a number, by which programs size their pools.
void count_cpus(uint32_t count) {
  cpu_set_t cpus;
  CPU_ZERO(&cpus);
  for (uint32_t cpu = 0; cpu < count; ++cpu) CPU_SET(cpu, &cpus);
  ::sched_setaffinity(0, sizeof cpus, &cpus);
}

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
        return write_git_files(wire::decode<wire::GitFiles>(frame.payload));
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

  void write_git_files(const wire::GitFiles& files) const {
    const ActingAsCommand rights(setup_);
    write_unless_empty(wire::kGitConfigPath, files.config);
    write_unless_empty(wire::kGitIgnorePath, files.ignore);
    write_unless_empty(wire::kGitAttributesPath, files.attributes);
  }

  void write_known_hosts(const std::string& content) const {
    if (content.empty()) return;
    const ActingAsCommand rights(setup_);
    ::mkdir("/tmp/.ssh", 0700);
    write_unless_empty("/tmp/.ssh/known_hosts", content);
  }

  void set_up(wire::Setup setup) {
    setup_ = std::move(setup);
    if (setup_.live_workspace) install_git_launcher();
    network_.set_up(setup_.network, setup_.covers);
    for (const auto& [path, target] : setup_.links) make_link(path, target);
    if (setup_.cpus != 0) count_cpus(setup_.cpus);
    const bool links_dev_tty = setup_.dev_tty && replace_broken_dev_tty();
    become_init(setup_);
    // A new command shares this memory until its exec, and by then has the uid of the others.
    check(::prctl(PR_SET_DUMPABLE, 0, 0, 0, 0), "protect the init's memory");
    // Before the second filter, which would hide that the profile's is missing.
    const wire::Report& report = commands_.emplace(link_, setup_, links_dev_tty).report();
    // Without it the filter may be refused, and the host is about to refuse this sandbox with a better
    // reason.
    if (report.init.no_new_privileges) install_second_filter(setup_);
    if (setup_.covers) files_.emplace(duplicate(STDOUT_FILENO), link_, setup_);
    write_git_files(setup_.git);
    write_known_hosts(std::exchange(setup_.network, {}).known_hosts);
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
  if (::getpid() != 1 && ironctl::guest::is_run_as_git()) ironctl::guest::launch_git(argv);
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
