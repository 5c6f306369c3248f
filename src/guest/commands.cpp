#include "guest/commands.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>

#include "base/error.hpp"
#include "base/spawn.hpp"

namespace ironctl::guest {
namespace {

// The codes that a shell gives.
constexpr int kNotFound = 127;
constexpr int kCannotRun = 126;

// posix_spawnp searches the caller's PATH, and the child inherits the caller's folder.
void adopt_surroundings(const wire::Start& request) {
  for (const std::string& variable : request.environment) {
    if (variable.starts_with("PATH=")) ::setenv("PATH", variable.c_str() + 5, 1);
  }
  check(::chdir(request.folder.c_str()), "enter", request.folder);
}

void end_all_other_processes() {
  // Again after each death, in case one was forking when the signal came.
  while (::kill(-1, SIGKILL) == 0 && ::waitpid(-1, nullptr, __WALL) > 0) {
    while (::waitpid(-1, nullptr, __WALL | WNOHANG) > 0) continue;
  }
}

}  // namespace

void Commands::start(uint32_t id, const wire::Start& request) {
  Pipe in = make_pipe();
  Pipe out = make_bulk_pipe();
  Pipe err = make_bulk_pipe();
  const int err_fd = (request.merge_output ? out : err).write.get();
  link_.import_stream(wire::stdin_of(id), std::move(in.write));
  link_.export_stream(wire::stdout_of(id), std::move(out.read));
  link_.export_stream(wire::stderr_of(id), std::move(err.read));
  try {
    adopt_surroundings(request);
    const pid_t pid = spawn({.program = request.program,
                             .argv = request.argv,
                             .environment = request.environment,
                             .stdio = {in.read.get(), out.write.get(), err_fd},
                             .new_session = true});
    running_[id] = pid;
  } catch (const Error& error) {
    constexpr size_t kLongestMessage = 4096;
    write_all(err_fd, "ironctl: " + std::string(error.what()).substr(0, kLongestMessage) + "\n", "stderr");
    conclude(id, W_EXITCODE(error.code() == ENOENT ? kNotFound : kCannotRun, 0));
  }
}

void Commands::signal(uint32_t id, int number) {
  // To the whole group, as a terminal would.
  if (running_.contains(id)) ::kill(-running_.at(id), number);
  link_.send(wire::Type::kSignalled, id);
}

void Commands::reap() {
  int status = 0;
  for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG | __WALL)) > 0;) {
    const auto ended = std::find_if(running_.begin(), running_.end(),
                                    [pid](const auto& entry) { return entry.second == pid; });
    if (ended != running_.end()) conclude(ended->first, status);
  }
}

void Commands::conclude(uint32_t id, int wait_status) {
  running_.erase(id);
  end_all_other_processes();
  link_.drop(wire::stdin_of(id));
  link_.wind_down(wire::stdout_of(id));
  link_.wind_down(wire::stderr_of(id));
  link_.send(wire::Type::kExit, id, wire::encode(wire::Number{static_cast<uint32_t>(wait_status)}));
}

}  // namespace ironctl::guest
