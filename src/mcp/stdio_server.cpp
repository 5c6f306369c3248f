#include "mcp/stdio_server.hpp"

#include <unistd.h>

#include "base/relay.hpp"
#include "base/units.hpp"
#include "mcp/connection.hpp"
#include "mcp/line_splitter.hpp"
#include "wire/byte_queue.hpp"

namespace ironctl::mcp {
namespace {

// Past this much unread output, no more requests are read.
constexpr size_t kMaxBacklog = 8 * kMiB;
// For calls that were piped in just before the end of input. Clients wait 2 s before they send SIGTERM.
constexpr std::chrono::milliseconds kGrace{1200};

// Lines on their way to stdout. Nobody who adds one waits for the client, so a client that has stopped
// reading delays no deadline.
class Outbox {
 public:
  Outbox() { set_nonblocking(pipe_); }

  void add(const std::string& message, bool dispensable) {
    const std::lock_guard lock(mutex_);
    if (message.empty() || (dispensable && !queued_.empty())) return;
    queued_.append(message);
    queued_.append("\n");
    write_some();
    if (!queued_.empty()) changed_.raise();
  }

  size_t backlog() {
    const std::lock_guard lock(mutex_);
    return queued_.size();
  }

  void watch(Poller& poller) {
    poller.on_readable(changed_.fd(), [this] { changed_.clear(); });
    if (backlog() == 0) return;
    poller.on_writable(pipe_.get(), [this] {
      const std::lock_guard lock(mutex_);
      write_some();
    });
  }

  // Readable once the client has stopped listening.
  [[nodiscard]] int broken_fd() const { return relay_.done_fd(); }

  // Waits until the client has everything, or until `patience` passes with no progress.
  void flush(std::chrono::milliseconds patience) {
    for (bool stalled = false; backlog() > 0 && !stalled;) {
      Poller poller;
      watch(poller);
      poller.at(Clock::now() + patience, [&] { stalled = true; });
      poller.wait();
    }
    pipe_.reset();
    is_readable(broken_fd(), static_cast<int>(patience.count()));
  }

 private:
  void write_some() {
    const ssize_t count = ::write(pipe_.get(), queued_.view().data(), queued_.size());
    if (count >= 0 || errno != EAGAIN) queued_.consume(count < 0 ? queued_.size() : count);
  }

  OutputRelay relay_{STDOUT_FILENO, "stdout"};
  Fd pipe_ = relay_.take_pipe();
  std::mutex mutex_;
  wire::ByteQueue queued_;
  Event changed_;
};

// False if it was a signal that ended it.
bool read_requests(Connection& connection, Outbox& outbox, SignalReader& signals) {
  const Outlet outlet{.respond = [&](const Reply& reply) { outbox.add(reply.text, false); },
                      .notify = [&](const std::string& message) { outbox.add(message, true); }};
  LineSplitter lines(
      kMaxMessage, [&](std::string_view line) { connection.receive(line, outlet); },
      [&](const Json& id) { outlet.respond(oversize_reply(id)); });
  std::vector<char> buffer(64 * kKiB);
  bool ended = false;
  bool signalled = false;
  while (!ended && !signalled) {
    Poller poller;
    poller.on_readable(signals.fd(), [&] { signalled = signals.take().has_value(); });
    poller.on_readable(outbox.broken_fd(), [&] { ended = true; });
    outbox.watch(poller);
    if (outbox.backlog() > kMaxBacklog) {
      poller.on_hangup(STDIN_FILENO, [&] { ended = true; });
    } else {
      poller.on_readable(STDIN_FILENO, [&] {
        const ssize_t count = ::read(STDIN_FILENO, buffer.data(), buffer.size());
        if (count > 0) return lines.feed({buffer.data(), static_cast<size_t>(count)});
        if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
        lines.finish();
        ended = true;
      });
    }
    poller.wait();
  }
  return !signalled;
}

}  // namespace

void serve_stdio(Tools& tools, CallQueue& queue, SignalReader& signals) {
  Outbox outbox;
  bool orderly = false;
  {
    Connection connection(tools, queue);
    orderly = read_requests(connection, outbox, signals);
    if (orderly) connection.wait_until_idle(Clock::now() + kGrace);
  }
  outbox.flush(std::chrono::milliseconds(orderly ? 5000 : 100));
}

}  // namespace ironctl::mcp
