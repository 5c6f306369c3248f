#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <cstring>
#include <filesystem>

#include "base/error.hpp"
#include "base/poller.hpp"
#include "base/signals.hpp"
#include "guest/terminal.hpp"
#include "guest/tools/tools.hpp"

namespace ironctl::guest {
namespace {

Fd connect_to_init() {
  Fd socket(check(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "create a socket"));
  sockaddr_un address{.sun_family = AF_UNIX};
  std::string_view(kDelegationSocket).copy(address.sun_path, sizeof address.sun_path - 1);
  if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0)
    throw Error("this sandbox has no root. Start it with --writable-root");
  return socket;
}

void send_with_streams(const Fd& socket, std::string bytes) {
  std::vector<int> streams{STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
  if (::isatty(kTerminalDescriptor) != 0) streams.push_back(kTerminalDescriptor);
  const size_t size = streams.size() * sizeof(int);
  alignas(cmsghdr) std::array<char, CMSG_SPACE(4 * sizeof(int))> control{};
  iovec first{bytes.data(), 1};
  msghdr message{
      .msg_iov = &first, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = CMSG_SPACE(size)};
  cmsghdr* rights = CMSG_FIRSTHDR(&message);
  rights->cmsg_len = CMSG_LEN(size);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(rights), streams.data(), size);
  check(::sendmsg(socket.get(), &message, 0), "ask the init");
  write_all(socket.get(), std::string_view(bytes).substr(1), "to the init");
}

}  // namespace

wire::Start start_like_this_process(const Words& argv) {
  wire::Start start{.program = argv.at(0), .argv = argv, .directory = std::filesystem::current_path()};
  for (char** variable = environ; *variable != nullptr; ++variable) start.environment.emplace_back(*variable);
  start.umask = ::umask(0);
  ::umask(start.umask);
  return start;
}

void set_variable(wire::Start& start, const std::string& name, const std::string& value) {
  std::erase_if(start.environment,
                [&](const std::string& variable) { return variable.starts_with(name + "="); });
  start.environment.push_back(name + "=" + value);
}

int delegate(Delegation request) {
  for (int fd = 0; fd < 3; ++fd) {
    if (::fcntl(fd, F_GETFD) < 0) check(::open("/dev/null", O_RDWR), "open /dev/null");
  }
  rlimit mark{};
  ::getrlimit(RLIMIT_RSS, &mark);
  request.lineage_mark = mark.rlim_max;
  // The program is in no session of ours, so the terminal's signals come here.
  SignalReader signals{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH, SIGTSTP, SIGCONT};
  const Fd init = connect_to_init();
  send_with_streams(init, wire::encode(wire::encode(request)));
  while (!is_readable(init.get())) {
    Poller poller;
    poller.wake_on(init.get());
    poller.on_readable(signals.fd(), [&] {
      const int number = signals.take().value_or(0);
      const char passed = static_cast<char>(number == SIGTSTP ? SIGSTOP : number);
      ::send(init.get(), &passed, 1, MSG_NOSIGNAL);
      if (number == SIGTSTP) ::raise(SIGSTOP);
    });
    poller.wait();
  }
  const std::string answer = read_exactly(init.get(), 4096, "from the init");
  if (answer.size() != sizeof(uint64_t))
    throw Error(answer.size() > sizeof(uint64_t) ? answer.substr(sizeof(uint64_t)) : "the init has hung up");
  while (signals.take()) continue;
  const int status = wire::decode<int>(answer);
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace ironctl::guest
