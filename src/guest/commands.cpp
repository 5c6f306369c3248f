#include "guest/commands.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.hpp"
#include "base/spawn.hpp"
#include "guest/lineage.hpp"

namespace ironctl::guest {
namespace {

// The codes that a shell gives.
constexpr int kNotFound = 127;
constexpr int kCannotRun = 126;
constexpr size_t kBackgroundPiece = 16384;

// posix_spawnp searches the caller's PATH, and the child inherits the caller's directory.
void adopt_surroundings(const wire::Start& request) {
  for (const std::string& variable : request.environment) {
    if (variable.starts_with("PATH=")) ::setenv("PATH", variable.c_str() + 5, 1);
  }
  check(::chdir(request.directory.c_str()), "enter", request.directory);
}

void end_all_other_processes() {
  // Again after each death, in case one was forking when the signal came.
  while (::kill(-1, SIGKILL) == 0 && ::waitpid(-1, nullptr, __WALL) > 0) {
    while (::waitpid(-1, nullptr, __WALL | WNOHANG) > 0) continue;
  }
}

void set_size(const Fd& terminal, const wire::TerminalSize& size) {
  const winsize window{size.rows, size.columns, 0, 0};
  ::ioctl(terminal.get(), TIOCSWINSZ, &window);
}

Fd open_terminal(const wire::TerminalSize& size) {
  Fd terminal(check(::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC), "open a terminal"));
  check(::unlockpt(terminal.get()), "unlock the terminal");
  set_size(terminal, size);
  return terminal;
}

}  // namespace

bool Commands::prepare(uint32_t id, const wire::Start& expected) {
  try {
    adopt_surroundings(expected);
    mark_lineage(id);
    auto prepared = std::make_unique<Prepared>();
    auto& [in, out, err] = prepared->pipes;
    prepared->shell.emplace(expected, std::array{in.read.get(), out.write.get(), err.write.get()});
    // Now, because each system call during the command's start adds to its time.
    for (Fd* shells_end : {&in.read, &out.write, &err.write}) shells_end->reset();
    for (const Fd* own_end : {&in.write, &out.read, &err.read}) set_nonblocking(*own_end);
    prepared_ = std::move(prepared);
    return true;
  } catch (const Error&) {
    // The command gets a shell of its own, and meets any fault itself.
    return false;
  }
}

void Commands::start(uint32_t id, const wire::Start& request) {
  Running& running = running_[id];
  if (const auto prepared = std::move(prepared_); prepared && prepared->shell->try_run(request)) {
    running.pid = prepared->shell->pid();
    return connect(id, std::move(prepared->pipes));
  }
  Pipes pipes;
  auto& [in, out, err] = pipes;
  const int err_fd = (request.merge_output ? out : err).write.get();
  std::optional<int> failure;
  try {
    if (request.terminal.rows > 0) running.terminal = open_terminal(request.terminal);
    adopt_surroundings(request);
    mark_lineage(id);
    running.pid = spawn({.program = request.program,
                         .argv = request.argv,
                         .environment = request.environment,
                         .stdio = {in.read.get(), out.write.get(), err_fd},
                         .new_session = true,
                         .terminal = running.terminal ? ::ptsname(running.terminal.get()) : ""});
  } catch (const Error& error) {
    constexpr size_t kLongestMessage = 4096;
    write_all(err_fd, "ironctl: " + std::string(error.what()).substr(0, kLongestMessage) + "\n", "stderr");
    running.terminal.reset();
    failure = error.code() == ENOENT ? kNotFound : kCannotRun;
  }
  connect(id, std::move(pipes));
  if (failure) conclude(id, W_EXITCODE(*failure, 0));
}

void Commands::connect(uint32_t id, Pipes pipes) {
  const Fd& terminal = running_.at(id).terminal;
  link_.import_stream(wire::stdin_of(id), terminal ? duplicate(terminal.get()) : std::move(pipes.in.write));
  link_.export_stream(wire::stdout_of(id), terminal ? duplicate(terminal.get()) : std::move(pipes.out.read));
  link_.export_stream(wire::stderr_of(id), std::move(pipes.err.read));
}

void Commands::signal(uint32_t id, int number) {
  // To the whole group, as a terminal would.
  if (running_.contains(id)) ::kill(-running_.at(id).pid, number);
  link_.send(wire::Type::kSignalled, id);
}

void Commands::resize(uint32_t id, const wire::TerminalSize& size) {
  if (!running_.contains(id) || !running_.at(id).terminal) return;
  set_size(running_.at(id).terminal, size);
  // Not every gVisor tells them.
  for (const pid_t pid : processes_of(id, running_.at(id).pid)) ::kill(pid, SIGWINCH);
}

void Commands::cancel(uint32_t id) {
  // If they cannot be ended, the host gets no answer and ends the sandbox.
  const pid_t leader = running_.contains(id) ? running_.at(id).pid : 0;
  while (running_.contains(id) || !processes_of(id, leader).empty()) {
    for (const pid_t pid : processes_of(id, leader)) ::kill(pid, SIGKILL);
    ::usleep(500);
    reap();
  }
  link_.send(wire::Type::kSignalled, id);
}

void Commands::reap() {
  int status = 0;
  for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG | __WALL)) > 0;) {
    const auto ended = std::find_if(running_.begin(), running_.end(),
                                    [pid](const auto& entry) { return entry.second.pid == pid; });
    if (ended != running_.end()) conclude(ended->first, status);
  }
}

void Commands::conclude(uint32_t id, int wait_status) {
  running_.erase(id);
  if (!lasting_) end_all_other_processes();
  link_.drop(wire::stdin_of(id));
  for (const uint32_t stream : {wire::stdout_of(id), wire::stderr_of(id)}) {
    if (Fd pipe = link_.wind_down(stream, lasting_)) lingering_.push_back({stream, std::move(pipe)});
  }
  link_.send(wire::Type::kExit, id, wire::encode(wire::Number{static_cast<uint32_t>(wait_status)}));
}

void Commands::watch(Poller& poller) {
  lingering_.remove_if([](const Lingering& lingering) { return !lingering.pipe; });
  if (link_.backlog() > kBackgroundPiece) return;
  for (Lingering& lingering : lingering_) {
    if (!link_.active(lingering.stream))
      poller.on_readable(lingering.pipe.get(), [this, &lingering] { read_lingering(lingering); });
  }
}

void Commands::read_lingering(Lingering& lingering) {
  std::array<char, kBackgroundPiece> buffer{};
  const ssize_t count = ::read(lingering.pipe.get(), buffer.data(), buffer.size());
  if (count > 0) link_.send(wire::Type::kBackground, 0, {buffer.data(), static_cast<size_t>(count)});
  if (count == 0 || (count < 0 && errno != EAGAIN)) lingering.pipe.reset();
}

}  // namespace ironctl::guest
