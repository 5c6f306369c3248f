#include "base/process.hpp"

#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <set>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/locations.hpp"
#include "base/poller.hpp"
#include "base/spawn.hpp"
#include "base/text.hpp"

namespace ironctl {
namespace {

constexpr size_t kMaxOutput = size_t{16} << 20;

bool is_program(const std::string& path) {
  FileStatus status{};
  return ::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && ::access(path.c_str(), X_OK) == 0;
}

void collect(Poller& poller, Fd& from, std::string& into) {
  if (!from) return;
  poller.on_readable(from.get(), [&] {
    std::array<char, 16384> buffer{};
    const size_t count = read_some(from.get(), buffer, "a helper's output");
    into.append(buffer.data(), count);
    if (count == 0 || into.size() > kMaxOutput) from.reset();
  });
}

std::optional<std::string> find_in(const std::vector<std::string>& directories, const std::string& name) {
  for (const std::string& directory : directories) {
    if (std::string path = fmt::format("{}/{}", directory, name); is_program(path)) return path;
  }
  return std::nullopt;
}

}  // namespace

std::vector<std::string> search_path() {
  std::vector<std::string> directories =
      split(environment_variable("PATH").value_or("/usr/local/bin:/usr/bin:/bin"), ':');
  // A relative entry would let the current directory, which a sandbox may have written, supply the program.
  std::erase_if(directories, [](const std::string& directory) { return !directory.starts_with('/'); });
  return directories;
}

std::optional<std::string> find_program(const std::string& name) {
  if (contains(name, "/")) {
    if (!is_program(name)) return std::nullopt;
    return name.starts_with('/') ? name : fmt::format("{}/{}", current_dir(), name);
  }
  return find_in(search_path(), name);
}

std::optional<std::string> find_system_program(const std::string& name) {
  // Those in /run are NixOS's and Guix's.
  return find_in({"/run/wrappers/bin", "/run/privileged/bin", "/run/setuid-programs", "/usr/local/bin",
                  "/usr/bin", "/bin", "/run/current-system/sw/bin"},
                 name);
}

ProgramOutput run_program(const ProgramRun& run) {
  Pipe in = make_pipe();
  Pipe out = make_pipe();
  Pipe err = make_pipe();
  write_all(in.write.get(), run.input, "a helper's input");
  in.write.reset();
  std::vector<std::string> environment = run.extra_environment;
  std::set<std::string> left_out(run.withheld_variables.begin(), run.withheld_variables.end());
  for (const std::string& variable : run.extra_environment) left_out.insert(variable_name(variable));
  for (std::string& variable : own_environment()) {
    if (!left_out.contains(variable_name(variable))) environment.push_back(std::move(variable));
  }
  const pid_t pid = spawn({.program = run.argv[0],
                           .argv = run.argv,
                           .environment = environment,
                           .stdio = {in.read.get(), out.write.get(), err.write.get()}});
  out.write.reset();
  err.write.reset();

  ProgramOutput output;
  const auto deadline = Clock::now() + run.timeout;
  try {
    while (out.read || err.read) {
      Poller poller;
      collect(poller, out.read, output.out);
      collect(poller, err.read, output.err);
      if (run.watcher) run.watcher(poller);
      poller.at(deadline, [&] {
        throw Error(fmt::format("{} did not finish within {} s", run.argv[0], run.timeout.count()));
      });
      poller.wait();
    }
  } catch (const std::exception&) {
    ::kill(pid, SIGKILL);
    ::waitpid(pid, nullptr, 0);
    throw;
  }
  int status = 0;
  check(TEMP_FAILURE_RETRY(::waitpid(pid, &status, 0)), "wait for", run.argv[0]);
  output.exit_code = exit_code_of(status);
  return output;
}

void replace_process(const std::vector<std::string>& argv) {
  ::execv(argv[0].c_str(), c_strings(argv).data());
  throw os_error(errno, "run", argv[0]);
}

}  // namespace ironctl
