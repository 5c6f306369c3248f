#pragma once

#include <span>
#include <string_view>
#include <utility>

namespace ironctl {

// Owns one file descriptor. All that ironctl opens is close-on-exec.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    reset(std::exchange(other.fd_, -1));
    return *this;
  }
  ~Fd() { reset(); }

  [[nodiscard]] int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  void reset(int fd = -1);

 private:
  int fd_ = -1;
};

struct Pipe {
  Fd read;
  Fd write;
};

Pipe make_pipe();
// A pipe with a large buffer, for a command's output.
Pipe make_bulk_pipe();
std::pair<Fd, Fd> make_socket_pair();
Fd duplicate(int fd);
void set_nonblocking(const Fd& fd);

// Both wait, even where another program made the descriptor non-blocking. 0 is the end of input.
size_t read_some(int fd, std::span<char> buffer, std::string_view subject);
void write_all(int fd, std::string_view bytes, std::string_view subject);

// Fewer only at the end of input.
std::string read_exactly(int fd, size_t count, std::string_view subject);
// Whether a read would return at once. A process descriptor is readable once the process has ended.
bool is_readable(int fd, int wait_ms = 0);

// A flag that one thread raises and another polls for.
class Event {
 public:
  Event();
  void raise() const;
  void clear() const;
  [[nodiscard]] bool raised() const { return is_readable(fd_.get()); }
  [[nodiscard]] int fd() const { return fd_.get(); }

 private:
  Fd fd_;
};

}  // namespace ironctl
