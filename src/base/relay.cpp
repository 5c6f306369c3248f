#include "base/relay.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <thread>
#include <vector>

#include "base/error.hpp"
#include "base/files.hpp"

namespace ironctl {
namespace {

using Unwanted = std::shared_ptr<const Event>;

size_t read_unless(const Unwanted& unwanted, const Fd& from, std::span<char> buffer,
                   const std::string& subject) {
  if (unwanted) {
    std::array<pollfd, 2> either{{{unwanted->fd(), POLLIN, 0}, {from.get(), POLLIN, 0}}};
    TEMP_FAILURE_RETRY(::poll(either.data(), either.size(), -1));
    if (either[0].revents != 0) return 0;
  }
  return read_some(from.get(), buffer, subject);
}

// Takes the descriptors by value, so that they close as soon as the copy ends.
void copy_stream(Fd from, Fd to, const std::string& subject, const Unwanted& unwanted) {
  std::vector<char> buffer(size_t{256} << 10);
  const bool between_pipes = S_ISFIFO(status_of(from).st_mode) && S_ISFIFO(status_of(to).st_mode);
  try {
    while (const size_t count = read_unless(unwanted, from, buffer, subject)) {
      write_all(to.get(), {buffer.data(), count}, subject);
      // Only in a flood: each piece that is spliced takes a slot of the pipe, however small it is.
      constexpr ssize_t kLargePiece = 4096;
      for (bool flood = between_pipes && count == buffer.size(); flood;)
        flood = ::splice(from.get(), nullptr, to.get(), nullptr, buffer.size(), 0) >= kLargePiece;
    }
  } catch (const Error& error) {
    if (error.code() != EPIPE && error.code() != ECONNRESET) throw;
  }
}

// Detached, because a thread that is blocked on somebody else's pipe or terminal cannot be joined.
std::future<void> start_copy(Fd from, Fd to, const std::string& subject, Fd closed_at_end,
                             const Unwanted& unwanted = nullptr) {
  std::packaged_task<void(Fd, Fd, const std::string&, const Unwanted&)> task(copy_stream);
  std::future<void> outcome = task.get_future();
  std::thread([task = std::move(task), from = std::move(from), to = std::move(to), subject, unwanted,
               closed_at_end = std::move(closed_at_end)]() mutable {
    task(std::move(from), std::move(to), subject, unwanted);
  }).detach();
  return outcome;
}

}  // namespace

InputRelay::InputRelay(int fd) : terminal_(::isatty(fd) != 0) {
  Pipe pipe = make_pipe();
  pipe_ = std::move(pipe.read);
  // The copy keeps the pipe open until the outcome is known.
  Fd held = duplicate(pipe.write.get());
  outcome_ = start_copy(duplicate(fd), std::move(pipe.write), "stdin", std::move(held),
                        terminal_ ? unwanted_ : nullptr);
}

void InputRelay::check() {
  try {
    if (outcome_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) outcome_.get();
  } catch (const Error& error) {
    // A background job's terminal, and the write-only stdin that nohup gives, are simply no input.
    if (!terminal_ && error.code() != EBADF) throw;
  }
}

OutputRelay::OutputRelay(int fd, const std::string& subject) {
  Pipe data = make_bulk_pipe();
  Pipe done = make_pipe();
  pipe_ = std::move(data.write);
  done_ = std::move(done.read);
  outcome_ = start_copy(std::move(data.read), duplicate(fd), subject, std::move(done.write));
}

void OutputRelay::finish() {
  pipe_.reset();
  outcome_.get();
}

}  // namespace ironctl
