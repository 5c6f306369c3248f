#include "guest/waiting_shell.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/error.hpp"
#include "base/spawn.hpp"

namespace ironctl::guest {
namespace {

constexpr std::string_view kWord = "ironctl-command";
constexpr std::string_view kHome = "HOME=";
constexpr const char* kWaitingHome = "/dev/shm/.ironctl-home";
// Quoted, it still fits the FIFO's buffer.
constexpr size_t kLongestScript = 12'000;
// A script with one of these may look at what does differ: the alias, and how the shell was started.
constexpr auto kTelltales = std::to_array<std::string_view>(
    {kWord, "alias", "cmdline", "environ", "pgrep", "pidof", "pkill", "ps", "pstree", "top"});

std::string quoted(std::string_view text) {
  std::string result = "'";
  for (const char byte : text)
    result += byte == '\'' ? std::string_view(R"('\'')") : std::string_view(&byte, 1);
  return result + "'";
}

bool has_word(std::string_view script, std::string_view word) {
  const auto is_letter = [&](size_t at) {
    return at < script.size() && std::isalpha(static_cast<unsigned char>(script[at])) != 0;
  };
  for (size_t at = script.find(word); at != std::string_view::npos; at = script.find(word, at + 1)) {
    if (!is_letter(at - 1) && !is_letter(at + word.size())) return true;
  }
  return false;
}

}  // namespace

WaitingShell::WaitingShell(wire::Start expected, const std::array<int, 3>& stdio)
    : expected_(std::move(expected)) {
  std::vector<std::string> environment = expected_.environment;
  const auto home = std::find_if(environment.begin(), environment.end(),
                                 [](const std::string& variable) { return variable.starts_with(kHome); });
  if (home == environment.end() || home->size() > kLongestScript / 4 || ::access("/etc/profile", F_OK) == 0)
    throw Error("a login shell would not be like any other");
  // The second line takes the shell through its code for a builtin once.
  const std::string preamble =
      std::string(kHome) + quoted(home->substr(kHome.size())) + "\necho >/dev/null\n";
  *home = std::string(kHome) + kWaitingHome;
  const std::string fifo = std::string(kWaitingHome) + "/.profile";
  const auto remove_home = [&] { ::unlink(fifo.c_str()), ::rmdir(kWaitingHome); };

  check(::stat(".", &directory_), "look at the directory");
  check(::mkdir(kWaitingHome, 0700), "create", kWaitingHome);
  try {
    check(::mkfifo(fifo.c_str(), 0600), "create", fifo);
    const std::vector<std::string> argv{expected_.argv.at(0), "-l", "-c", std::string(kWord)};
    pid_ = spawn({.program = expected_.program,
                  .argv = argv,
                  .environment = environment,
                  .stdio = stdio,
                  .new_session = true});
    await_reader(fifo);
    write_all(profile_.get(), preamble, fifo);
  } catch (const Error&) {
    end();
    remove_home();
    throw;
  }
  remove_home();
}

WaitingShell::~WaitingShell() {
  if (profile_) end();
}

void WaitingShell::end() {
  // It may have died, and been reaped with the others.
  if (pid_ > 0 && ::kill(pid_, SIGKILL) == 0) ::waitpid(pid_, nullptr, 0);
}

// An open that waited would do so for ever if the shell died.
void WaitingShell::await_reader(const std::string& fifo) {
  constexpr int kMostTries = 500;
  for (int tries = 0; tries < kMostTries && !profile_; ++tries) {
    ::usleep(1000);
    profile_ = Fd(::open(fifo.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC));
  }
  if (!profile_) throw Error("the shell has not opened its profile");
}

bool WaitingShell::fits(const wire::Start& request) const {
  if (request.program != expected_.program || request.environment != expected_.environment ||
      request.directory != expected_.directory || request.merge_output || request.terminal.rows > 0 ||
      request.argv.size() != expected_.argv.size() ||
      !std::equal(request.argv.begin(), request.argv.end() - 1, expected_.argv.begin()))
    return false;
  const std::string& script = request.argv.back();
  // At the end of an alias a shell reads on, where it would have met the end of its input.
  if (script.size() > kLongestScript || script.ends_with('\\') ||
      std::any_of(kTelltales.begin(), kTelltales.end(),
                  [&](std::string_view word) { return has_word(script, word); }))
    return false;
  // The host may have put another directory in its place.
  struct stat now {};
  return ::stat(request.directory.c_str(), &now) == 0 && now.st_ino == directory_.st_ino &&
         now.st_dev == directory_.st_dev;
}

bool WaitingShell::try_run(const wire::Start& request) {
  if (!fits(request)) return false;
  const std::string line = "alias " + std::string(kWord) + "=" + quoted(request.argv.back()) + "\n";
  if (::write(profile_.get(), line.data(), line.size()) != std::ssize(line)) return false;
  profile_.reset();
  return true;
}

}  // namespace ironctl::guest
