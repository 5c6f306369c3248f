#include "wire/link.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/loopback.hpp"

namespace ironctl::wire {
namespace {

constexpr size_t kChunk = size_t{256} << 10;
// A peer that asks for answers and reads none must not fill our memory.
constexpr size_t kMaxBacklog = 4 * kMaxPayload;

// A reset discards what the program has not read yet, which may be the server's reason.
constexpr std::chrono::milliseconds kResetDelay{50};

size_t window_of(uint32_t id) {
  return is_connection(id) ? kConnectionWindow : kWindow;
}

struct Header {
  Type type;
  uint32_t id;
  uint32_t size;
};

bool would_block(ssize_t result) {
  return result < 0 && (errno == EAGAIN || errno == EINTR);
}

}  // namespace

Link::Link(Fd socket, Handler handler) : socket_(std::move(socket)), handler_(std::move(handler)) {
  set_nonblocking(socket_);
}

void Link::send(Type type, uint32_t id, std::string_view payload) {
  if (payload.size() > kMaxPayload) throw Error("the command and its environment are larger than 4 MiB");
  if (!connected()) return;
  const Header header{type, id, static_cast<uint32_t>(payload.size())};
  outgoing_.append({reinterpret_cast<const char*>(&header), sizeof header});
  outgoing_.append(payload);
}

void Link::export_stream(uint32_t id, Fd source) {
  set_nonblocking(source);
  if (connected()) exports_[id].source = std::move(source);
}

void Link::export_bytes(uint32_t id, std::string_view bytes) {
  if (!connected()) return;
  exports_[id].bytes.append(bytes);
  exports_[id].left = bytes.size();
  pump_export(id);
}

Fd Link::wind_down(uint32_t id, bool keep_source) {
  const auto found = exports_.find(id);
  if (found == exports_.end()) return {};
  Fd source = keep_source ? duplicate(found->second.source.get()) : Fd();
  // As much as a pipe can hold, so that a writer who never rests cannot keep it going.
  found->second.left = kWindow;
  pump_export(id);
  return source;
}

void Link::import_stream(uint32_t id, Fd sink) {
  set_nonblocking(sink);
  if (connected()) imports_[id].sink = std::move(sink);
}

void Link::import_stream(uint32_t id, Consumer consumer) {
  if (connected()) imports_[id].consumer = std::move(consumer);
}

void Link::attach_socket(uint32_t id, const Fd& socket, std::string_view greeting,
                         std::function<bool()> was_reset) {
  if (!connected()) return;
  import_stream(id, duplicate(socket.get()));
  export_stream(id, duplicate(socket.get()));
  imports_[id].last_heard = Clock::now();
  exports_[id].was_reset = std::move(was_reset);
  exports_[id].credit = kConnectionWindow - greeting.size();
  if (!greeting.empty()) send(Type::kData, id, greeting);
}

size_t Link::connection_count() const {
  const auto first = guests_connection(0);
  return resets_.size() + std::distance(imports_.lower_bound(first), imports_.end()) +
         std::count_if(exports_.lower_bound(first), exports_.end(),
                       [&](const auto& entry) { return !imports_.contains(entry.first); });
}

std::optional<uint32_t> Link::longest_half_closed() const {
  std::optional<uint32_t> found;
  for (const auto& [id, stream] : imports_) {
    if (is_connection(id) && !exports_.contains(id) &&
        (!found || stream.last_heard < imports_.at(*found).last_heard))
      found = id;
  }
  return found;
}

void Link::reset_connection(uint32_t id) {
  if (!active(id)) return;
  reset_on_close(imports_.contains(id) ? imports_.at(id).sink : exports_.at(id).source);
  exports_.erase(id);
  imports_.erase(id);
  send(Type::kReset, id);
}

void Link::on_reset(uint32_t id) {
  if (const auto found = exports_.find(id); found != exports_.end()) {
    reset_on_close(found->second.source);
    exports_.erase(found);
  }
  if (const auto found = imports_.find(id); found != imports_.end()) {
    found->second.ended = found->second.reset = true;
    pump_import(id);
  }
}

void Link::drop(uint32_t id) {
  end_export(id);
  refuse_import(id);
}

void Link::drop_all() {
  while (!exports_.empty() && is_connection(exports_.rbegin()->first))
    reset_connection(exports_.rbegin()->first);
  while (!exports_.empty()) end_export(exports_.begin()->first);
  while (!imports_.empty()) refuse_import(imports_.begin()->first);
}

void Link::end_export(uint32_t id) {
  if (exports_.erase(id) > 0) send(Type::kEnd, id);
}

void Link::refuse_import(uint32_t id) {
  if (imports_.erase(id) > 0) send(Type::kRefuse, id);
}

void Link::watch(Poller& poller) {
  flush();
  if (connected()) {
    poller.on_readable(socket_.get(), [this] { receive(); });
    if (!outgoing_.empty()) poller.on_writable(socket_.get(), [this] { flush(); });
  }
  if (!resets_.empty()) {
    poller.at(resets_.front().first, [this] {
      while (!resets_.empty() && resets_.front().first <= Clock::now()) resets_.pop_front();
    });
  }
  // A round fills the queue only so far, so the streams take turns at being first.
  auto next = exports_.upper_bound(last_pumped_);
  for (size_t left = outgoing_.size() < kChunk ? exports_.size() : 0; left > 0; --left) {
    if (next == exports_.end()) next = exports_.begin();
    const auto& [id, stream] = *next++;
    if (stream.credit == 0) continue;
    const auto pump = [this, id = id] {
      if (outgoing_.size() < kWindow) pump_export(last_pumped_ = id);
    };
    if (stream.left) {
      poller.at(Clock::now(), pump);
    } else {
      poller.on_readable(stream.source.get(), pump);
    }
  }
  for (const auto& [id, stream] : imports_) {
    if (!stream.pending.empty()) poller.on_writable(stream.sink.get(), [this, id = id] { pump_import(id); });
  }
}

void Link::flush() {
  if (!connected() || outgoing_.empty()) return;
  const ssize_t sent = ::send(socket_.get(), outgoing_.view().data(), outgoing_.size(), MSG_NOSIGNAL);
  // If the peer is gone, reading finds that out, after its last words.
  if (!would_block(sent)) outgoing_.consume(sent < 0 ? outgoing_.size() : sent);
}

void Link::receive() {
  if (!connected()) return;
  const std::span<char> room = incoming_.reserve(kChunk);
  const ssize_t count = ::read(socket_.get(), room.data(), room.size());
  if (would_block(count)) return;
  if (count <= 0) return disconnect();
  incoming_.commit(count);
  try {
    if (gate_) gate_();
    for (Header header{}; incoming_.size() >= sizeof header;) {
      std::memcpy(&header, incoming_.view().data(), sizeof header);
      if (header.size > kMaxPayload) throw Error("a frame on the control socket is too large");
      if (incoming_.size() < sizeof header + header.size) break;
      dispatch(header.type, header.id, incoming_.view().substr(sizeof header, header.size));
      incoming_.consume(sizeof header + header.size);
    }
    if (outgoing_.size() > kMaxBacklog)
      throw Error("the other end of the control socket has stopped reading");
  } catch (const std::exception& error) {
    fault_ = error.what();
    disconnect();
  }
}

// Frames of a stream that this end has dropped may still be on their way, and are ignored.
void Link::dispatch(Type type, uint32_t id, std::string_view payload) {
  if (type == Type::kData || type == Type::kEnd) {
    const auto found = imports_.find(id);
    if (found == imports_.end()) return;
    Import& stream = found->second;
    if (stream.ended || stream.pending.size() + stream.owed + payload.size() > window_of(id)) {
      throw Error("a stream on the control socket overran its window");
    }
    stream.ended = type == Type::kEnd;
    if (is_connection(id)) stream.last_heard = Clock::now();
    if (tap_) tap_(id, payload);
    if (stream.consumer) {
      stream.consumer(payload);
      stream.owed += payload.size();
    } else {
      stream.pending.append(payload);
    }
    pump_import(id);
  } else if (type == Type::kCredit) {
    const auto found = exports_.find(id);
    if (found != exports_.end()) found->second.credit += decode<Number>(payload).value;
  } else if (type == Type::kRefuse) {
    exports_.erase(id);
  } else if (type == Type::kReset && is_connection(id)) {
    on_reset(id);
  } else {
    handler_({type, id, std::string(payload)});
  }
}

void Link::disconnect() {
  socket_.reset();
  exports_.clear();
  std::erase_if(imports_, [](const auto& entry) { return entry.second.pending.empty(); });
  for (auto& [id, stream] : imports_) stream.ended = true;
}

void Link::pump_export(uint32_t id) {
  const auto found = exports_.find(id);
  if (found == exports_.end()) return;
  Export& stream = found->second;
  size_t size = std::min({stream.credit, kChunk, stream.left.value_or(kChunk)});
  if (size > 0 && stream.source) {
    // Read in behind the place of the header, so that the bytes are not copied again.
    const std::span<char> room = outgoing_.reserve(sizeof(Header) + size);
    const ssize_t count = ::read(stream.source.get(), &room[sizeof(Header)], size);
    if (would_block(count) && !stream.left) return;
    if (count <= 0) {
      const bool reset = is_connection(id) && (count < 0 || (stream.was_reset && stream.was_reset()));
      return reset ? reset_connection(id) : end_export(id);
    }
    size = count;
    const Header header{Type::kData, id, static_cast<uint32_t>(size)};
    std::memcpy(room.data(), &header, sizeof header);
    outgoing_.commit(sizeof header + size);
  } else if (size > 0) {
    send(Type::kData, id, stream.bytes.view().substr(0, size));
    stream.bytes.consume(size);
  }
  stream.credit -= size;
  if (stream.left && (*stream.left -= size) == 0) end_export(id);
}

void Link::pump_import(uint32_t id) {
  const auto found = imports_.find(id);
  if (found == imports_.end()) return;
  Import& stream = found->second;
  if (!stream.pending.empty()) {
    const ssize_t count = ::write(stream.sink.get(), stream.pending.view().data(), stream.pending.size());
    if (would_block(count)) return;
    if (count < 0) return is_connection(id) && errno == ECONNRESET ? reset_connection(id) : refuse_import(id);
    stream.pending.consume(count);
    stream.owed += count;
  }
  if (stream.ended && stream.pending.empty()) {
    if (stream.reset) {
      reset_on_close(stream.sink);
      resets_.emplace_back(Clock::now() + kResetDelay, std::move(stream.sink));
    }
    // Closing would not tell a socket's peer while the other direction holds it open.
    if (stream.sink) ::shutdown(stream.sink.get(), SHUT_WR);
    imports_.erase(found);
  } else if (stream.owed >= window_of(id) / 4) {
    send(Type::kCredit, id, encode(Number{static_cast<uint32_t>(stream.owed)}));
    stream.owed = 0;
  }
}

}  // namespace ironctl::wire
