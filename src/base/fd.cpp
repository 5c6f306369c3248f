#include "base/fd.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "base/error.hpp"

namespace ironctl {
namespace {

bool wait_for(int fd, short events, int wait_ms) {
  pollfd entry{fd, events, 0};
  return check(TEMP_FAILURE_RETRY(::poll(&entry, 1, wait_ms)), "poll") > 0;
}

}  // namespace

void Fd::reset(int fd) {
  if (fd_ >= 0) ::close(fd_);
  fd_ = fd;
}

Pipe make_pipe() {
  std::array<int, 2> ends{};
  check(::pipe2(ends.data(), O_CLOEXEC), "create a pipe");
  return {Fd(ends[0]), Fd(ends[1])};
}

Pipe make_bulk_pipe() {
  Pipe pipe = make_pipe();
  // Only speed depends on it, so a refusal is no failure.
  ::fcntl(pipe.write.get(), F_SETPIPE_SZ, 1 << 20);
  return pipe;
}

std::pair<Fd, Fd> make_socket_pair() {
  std::array<int, 2> ends{};
  check(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "create a socket pair");
  return {Fd(ends[0]), Fd(ends[1])};
}

Fd duplicate(int fd) {
  return Fd(check(::fcntl(fd, F_DUPFD_CLOEXEC, 3), "duplicate a file descriptor"));
}

void set_nonblocking(const Fd& fd) {
  const int flags = check(::fcntl(fd.get(), F_GETFL), "read a descriptor's flags");
  if ((flags & O_NONBLOCK) == 0)
    check(::fcntl(fd.get(), F_SETFL, flags | O_NONBLOCK), "make a descriptor non-blocking");
}

size_t read_some(int fd, std::span<char> buffer, std::string_view subject) {
  while (true) {
    const ssize_t count = TEMP_FAILURE_RETRY(::read(fd, buffer.data(), buffer.size()));
    if (count >= 0 || errno != EAGAIN) return check(count, "read", subject);
    wait_for(fd, POLLIN, -1);
  }
}

void write_all(int fd, std::string_view bytes, std::string_view subject) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::write(fd, bytes.data(), bytes.size()));
    if (count < 0 && errno == EAGAIN) {
      wait_for(fd, POLLOUT, -1);
    } else {
      bytes.remove_prefix(check(count, "write", subject));
    }
  }
}

std::string read_exactly(int fd, size_t count, std::string_view subject) {
  std::string bytes(count, '\0');
  size_t done = 0;
  for (size_t last = 1; done < count && last > 0; done += last)
    last = read_some(fd, std::span(bytes).subspan(done), subject);
  bytes.resize(done);
  return bytes;
}

bool is_readable(int fd, int wait_ms) {
  return wait_for(fd, POLLIN, wait_ms);
}

Event::Event() : fd_(check(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "create an eventfd")) {}

void Event::raise() const {
  ::eventfd_write(fd_.get(), 1);
}

void Event::clear() const {
  eventfd_t count = 0;
  ::eventfd_read(fd_.get(), &count);
}

}  // namespace ironctl
