#include "guest/commands.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdlib>

#include "base/error.hpp"
#include "guest/filter.hpp"
#include "guest/identity.hpp"
#include "guest/lineage.hpp"
#include "guest/observe.hpp"

namespace ironctl::guest {
namespace {

constexpr size_t kBackgroundPiece = 16384;

std::string take_report(const wire::Setup& setup, const std::string& path) {
  const ActingAs user(setup, setup.command_uid);
  const Fd file(::open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  std::string text(PATH_MAX, '\0');
  text.resize(std::max<ssize_t>(::read(file.get(), text.data(), text.size()), 0));
  ::unlink(path.c_str());
  return text;
}

struct Streams {
  Pipe in;
  Pipe out;
  Pipe err;
  std::shared_ptr<Terminal> terminal;
};

Streams create_streams(const wire::Setup& setup, const wire::TerminalSize& size) {
  const ActingAs user(setup, setup.command_uid);
  if (size.rows == 0) return {make_pipe(), make_bulk_pipe(), make_bulk_pipe()};
  const auto terminal = std::make_shared<Terminal>(size);
  return {{terminal->open_replica(), terminal->take_keyboard()},
          {terminal->screen(), terminal->open_replica()},
          make_pipe(),
          terminal};
}

}  // namespace

Commands::Commands(wire::Link& link, const wire::Setup& setup, bool links_dev_tty, Fd delegation_listener)
    : link_(link),
      setup_(setup),
      links_dev_tty_(links_dev_tty),
      report_(observe_sandbox()),
      delegates_(std::move(delegation_listener), setup, report_.command) {
  const Child probe(plan_child(0));
  check(::waitpid(probe.pid(), nullptr, 0), "wait for the containment check");
  if (!probe.unapproved()) throw Error("the process of the containment check was killed");
  report_.command = *probe.unapproved();
}

Child::Plan Commands::plan_child(uint32_t id) const {
  return {.uid = setup_.command_uid,
          .lineage_mark = lineage_mark(id),
          .filter = filter_for(Role::kCommand, setup_)};
}

void Commands::start(uint32_t id, wire::Start request) {
  wire::Report now = observe_sandbox();
  now.command = report_.command;
  if (now != report_) return link_.send(wire::Type::kCheckFailed, id, wire::encode(now));

  const bool merged = request.merge_output || request.terminal.rows > 0;
  try {
    auto [in, out, err, terminal] = create_streams(setup_, request.terminal);
    Child::Plan plan = plan_child(id);
    plan.approved = report_.command;
    plan.stdio = {in.read.get(), out.write.get(), (merged ? out : err).write.get()};
    if (terminal && links_dev_tty_) plan.dev_tty = in.read.get();
    std::string report_file = std::move(request.report_file);
    plan.request = std::move(request);
    running_.emplace(
        id, Running{std::make_unique<Child>(std::move(plan)), std::move(terminal), std::move(report_file)});
    link_.import_stream(wire::stdin_of(id), std::move(in.write));
    link_.export_stream(wire::stdout_of(id), std::move(out.read));
    link_.export_stream(wire::stderr_of(id), std::move(err.read));
  } catch (const Error& error) {
    if (running_.contains(id)) throw;
    link_.export_bytes(merged ? wire::stderr_of(id) : wire::stdout_of(id), "");
    link_.export_bytes(merged ? wire::stdout_of(id) : wire::stderr_of(id),
                       std::string("ironctl: ") + error.what() + "\n");
    link_.send(wire::Type::kExit, id, wire::encode(wire::Number{W_EXITCODE(kCannotRun, 0)}));
  }
}

pid_t Commands::leader_of(uint32_t id) const {
  return running_.contains(id) ? running_.at(id).child->pid() : 0;
}

void Commands::signal(uint32_t id, int number) {
  // To the whole group, as a terminal would. A leader that has only just started has none yet.
  if (const pid_t leader = leader_of(id); leader > 0 && ::kill(-leader, number) < 0) ::kill(leader, number);
  link_.send(wire::Type::kSignalled, id);
}

void Commands::resize(uint32_t id, const wire::TerminalSize& size) {
  if (!running_.contains(id) || !running_.at(id).terminal) return;
  running_.at(id).terminal->resize(size);
  // Not every gVisor tells them.
  for (const pid_t pid : processes_of(id, leader_of(id))) ::kill(pid, SIGWINCH);
}

void Commands::cancel(uint32_t id) {
  cancelled_.emplace(id, leader_of(id));
  kill_cancelled();
}

// If they cannot be ended, the host gets no answer and ends the sandbox.
void Commands::kill_cancelled() {
  std::erase_if(cancelled_, [this](const auto& entry) {
    const auto [id, leader] = entry;
    const std::vector<pid_t> left = processes_of(id, leader);
    for (const pid_t pid : left) ::kill(pid, SIGKILL);
    if (!left.empty() || running_.contains(id)) return false;
    link_.send(wire::Type::kCancelled, id);
    return true;
  });
}

void Commands::end_all_other_processes() {
  // Again after each death, in case one was forking when the signal came.
  while (::kill(-1, SIGKILL) == 0 && ::waitpid(-1, nullptr, __WALL) > 0) {
    while (::waitpid(-1, nullptr, __WALL | WNOHANG) > 0) continue;
  }
  delegates_.forget_all();
}

void Commands::purge() {
  end_all_other_processes();
  while (!running_.empty()) finish(running_.begin()->first, SIGKILL);
  for (BackgroundPipe& background : background_) background.pipe.reset();
  link_.drop_all();
}

void Commands::reap() {
  int status = 0;
  const auto next_change = [&] {
    // Not both at once, or gVisor reports a stop under the id of any of the threads.
    const pid_t pid = ::waitpid(-1, &status, WNOHANG | WUNTRACED);
    return pid > 0 ? pid : ::waitpid(-1, &status, WNOHANG | __WALL);
  };
  for (pid_t pid = 0; (pid = next_change()) > 0;) {
    const auto ended = std::find_if(running_.begin(), running_.end(),
                                    [pid](const auto& entry) { return entry.second.child->pid() == pid; });
    if (ended == running_.end()) {
      if (!WIFSTOPPED(status)) delegates_.on_exit(pid, status);
    } else if (!WIFSTOPPED(status)) {
      finish(ended->first, status);
    } else if (ended->second.terminal) {
      link_.send(wire::Type::kStopped, ended->first);
    }
  }
}

void Commands::finish(uint32_t id, int wait_status) {
  if (const auto& seen = running_.at(id).child->unapproved()) {
    wire::Report failed = report_;
    failed.command = *seen;
    link_.send(wire::Type::kCheckFailed, id, wire::encode(failed));
  }
  if (const std::string& path = running_.at(id).report_file; !path.empty())
    link_.send(wire::Type::kReported, id, take_report(setup_, path));
  running_.erase(id);
  if (!setup_.lasting) end_all_other_processes();
  link_.drop(wire::stdin_of(id));
  for (const uint32_t stream : {wire::stdout_of(id), wire::stderr_of(id)}) {
    if (Fd pipe = link_.wind_down(stream, setup_.lasting)) background_.push_back({stream, std::move(pipe)});
  }
  link_.send(wire::Type::kExit, id, wire::encode(wire::Number{static_cast<uint32_t>(wait_status)}));
}

void Commands::watch(Poller& poller) {
  delegates_.watch(poller);
  if (!cancelled_.empty()) {
    poller.wake_at(Clock::now() + std::chrono::milliseconds(1));
    poller.on_round_end([this] { kill_cancelled(); });
  }
  for (const auto& [id, running] : running_) {
    if (!running.terminal) continue;
    running.terminal->watch(poller);
    // The command may end within the round.
    poller.on_round_end([kept = running.terminal] {});
  }
  background_.remove_if([](const BackgroundPipe& background) { return !background.pipe; });
  if (link_.backlog() > kBackgroundPiece) return;
  for (BackgroundPipe& background : background_) {
    if (!link_.active(background.stream))
      poller.on_readable(background.pipe.get(), [this, &background] { forward(background); });
  }
}

void Commands::forward(BackgroundPipe& background) {
  std::array<char, kBackgroundPiece> buffer{};
  const ssize_t count = ::read(background.pipe.get(), buffer.data(), buffer.size());
  if (count > 0) link_.send(wire::Type::kBackground, 0, {buffer.data(), static_cast<size_t>(count)});
  if (count == 0 || (count < 0 && errno != EAGAIN)) background.pipe.reset();
}

}  // namespace ironctl::guest
