#pragma once

#include <deque>
#include <map>
#include <optional>

#include "base/fd.hpp"
#include "base/poller.hpp"
#include "wire/byte_queue.hpp"
#include "wire/messages.hpp"

namespace ironctl::wire {

constexpr size_t kMaxPayload = size_t{4} << 20;
// What a stream may have in flight. A reader that stalls holds up its own stream and no other.
constexpr size_t kWindow = size_t{1} << 20;
// Smaller, as there may be hundreds.
constexpr size_t kConnectionWindow = size_t{256} << 10;

// One end of the control socket: messages, and byte streams with flow control. It never blocks.
// The peer is not trusted: one that breaks the rules is cut off, as if it had closed the socket.
class Link {
 public:
  using Handler = std::function<void(const Frame&)>;
  using Consumer = std::function<void(std::string_view)>;

  // `handler` gets every frame that is not a stream's. By throwing it cuts the peer off.
  Link(Fd socket, Handler handler);
  // Not from within the handler.
  void set_handler(Handler handler) { handler_ = std::move(handler); }

  void send(Type type, uint32_t id, std::string_view payload = {});

  // Sends what it can of the queue now, and not only in the next round.
  void flush();

  // Sends what `source` yields until it ends. If the peer refuses the stream, `source` is closed.
  void export_stream(uint32_t id, Fd source);
  void export_bytes(uint32_t id, std::string_view bytes);
  // Ends a stream once its source has no more just now, whoever still has that open. With `keep_source`,
  // returns a copy of the source if the stream was still going.
  Fd wind_down(uint32_t id, bool keep_source);
  [[nodiscard]] size_t backlog() const { return outgoing_.size(); }
  // Is shown the data of every stream that arrives.
  void set_tap(std::function<void(uint32_t id, std::string_view)> tap) { tap_ = std::move(tap); }

  // `sink` is closed at the stream's end; if it breaks, the stream is refused.
  void import_stream(uint32_t id, Fd sink);
  void import_stream(uint32_t id, Consumer consumer);

  // Both ways, with each direction ending by itself, and a reset passed on as one. `greeting` is sent ahead
  // of what the socket yields. A Unix socket cannot be reset, so `was_reset` is asked at its end.
  void attach_socket(uint32_t id, const Fd& socket, std::string_view greeting = {},
                     std::function<bool()> was_reset = {});
  // For one that the peer has attached and this end will not.
  void refuse_connection(uint32_t id) { send(Type::kReset, id); }
  [[nodiscard]] size_t stream_count() const { return exports_.size() + imports_.size(); }
  [[nodiscard]] size_t connection_count() const;
  // Of the connections whose program at this end has stopped sending, the one that has waited longest for
  // more. TCP does not tell whether that program has gone, so this is the one to give up for a new one.
  [[nodiscard]] std::optional<uint32_t> longest_half_closed() const;
  void reset_connection(uint32_t id);

  // Runs after each read and before anything that was read is delivered. By throwing it cuts the peer off.
  void set_gate(std::function<void()> gate) { gate_ = std::move(gate); }

  [[nodiscard]] bool active(uint32_t id) const { return exports_.contains(id) || imports_.contains(id); }
  // Gives up a stream in either direction, with whatever it has not delivered.
  void drop(uint32_t id);
  void drop_all();

  // Once it is false, streams still deliver what had arrived.
  [[nodiscard]] bool connected() const { return static_cast<bool>(socket_); }
  [[nodiscard]] int fd() const { return socket_.get(); }
  // Why the peer was cut off, if it was.
  [[nodiscard]] const std::string& fault() const { return fault_; }

  // Sends what is queued, and joins the round. Call it last before the wait.
  void watch(Poller& poller);

 private:
  struct Export {
    Fd source;
    ByteQueue bytes;
    size_t credit = kWindow;
    std::optional<size_t> left;  // set once the end is known
    std::function<bool()> was_reset;
  };
  struct Import {
    Fd sink;
    Consumer consumer;
    ByteQueue pending;
    size_t owed = 0;  // delivered, and not yet given back as credit
    bool ended = false;
    bool reset = false;
    Clock::time_point last_heard;
  };

  void receive();
  void dispatch(Type type, uint32_t id, std::string_view payload);
  void disconnect();
  void end_export(uint32_t id);
  void refuse_import(uint32_t id);
  void on_reset(uint32_t id);
  void pump_export(uint32_t id);
  void pump_import(uint32_t id);

  Fd socket_;
  Handler handler_;
  std::function<void()> gate_;
  std::function<void(uint32_t, std::string_view)> tap_;
  ByteQueue incoming_;
  ByteQueue outgoing_;
  std::map<uint32_t, Export> exports_;
  uint32_t last_pumped_ = 0;
  std::map<uint32_t, Import> imports_;
  // Sockets to reset, each at its time. They count as connections until then.
  std::deque<std::pair<Clock::time_point, Fd>> resets_;
  std::string fault_;
};

}  // namespace ironctl::wire
