#include "http/peers.hpp"

#include <sys/socket.h>

#include <algorithm>

#include "base/units.hpp"

namespace ironctl::http {
namespace {

using Phase = Peers::Phase;
using std::chrono::seconds;

constexpr seconds kFirstRequestTime{10};

Clock::time_point deadline_of(const Peers::Peer& peer) {
  switch (peer.phase) {
    case Phase::kNew:
      return peer.since + kFirstRequestTime;
    case Phase::kSendingBody:
    case Phase::kReceiving:
      return peer.since + seconds(30);
    case Phase::kIdle:
      // Longer than load balancers keep one, so that it is they who close it.
      return peer.since + seconds(75);
    case Phase::kClosed:
      return peer.since + seconds(2);
    case Phase::kServed:
      break;
  }
  return Clock::time_point::max();
}

bool is_open(const Peers::Peer& peer) {
  return peer.phase != Phase::kClosed && !peer.cut;
}

bool awaits_request(const Peers::Peer& peer) {
  return peer.phase == Phase::kNew || peer.phase == Phase::kIdle;
}

void cut(Peers::Peer& peer) {
  ::shutdown(peer.socket.get(), SHUT_RDWR);
  peer.cut = true;
}

}  // namespace

Peers::Peer* Peers::add(int socket) {
  Fd own = duplicate(socket);
  const std::lock_guard lock(mutex_);
  if (expected_ > 0) --expected_;
  return &peers_.emplace_back(Peer{std::move(own)});
}

void Peers::enter(Peer& peer, Phase phase) {
  const std::lock_guard lock(mutex_);
  peer.phase = phase;
  peer.since = Clock::now();
  if (phase == Phase::kClosed) closed_.raise();
}

size_t Peers::count(bool only_busy) {
  const std::lock_guard lock(mutex_);
  return std::count_if(peers_.begin(), peers_.end(), [&](const Peer& peer) {
    return is_open(peer) && !(only_busy && awaits_request(peer));
  });
}

bool Peers::request_is_due() {
  const std::lock_guard lock(mutex_);
  if (expected_ > 0 && Clock::now() < expected_until_) return true;
  return std::any_of(peers_.begin(), peers_.end(), [](const Peer& peer) {
    return is_open(peer) &&
           (peer.phase == Phase::kNew || (peer.phase == Phase::kIdle && is_readable(peer.socket.get())));
  });
}

void Peers::expect_one() {
  const std::lock_guard lock(mutex_);
  if (Clock::now() >= expected_until_) expected_ = 0;
  ++expected_;
  expected_until_ = Clock::now() + kFirstRequestTime;
}

bool Peers::make_room() {
  const std::lock_guard lock(mutex_);
  // In a burst, the library's thread is far behind in adding them.
  const size_t on_their_way = Clock::now() < expected_until_ ? expected_ : 0;
  if (std::count_if(peers_.begin(), peers_.end(), is_open) + on_their_way < kMaxConnections) return true;
  Peer* oldest = nullptr;
  for (Peer& peer : peers_) {
    // One that has only just come may be about to send its request.
    const bool spare = is_open(peer) && awaits_request(peer) && Clock::now() - peer.since > seconds(1);
    if (spare && (oldest == nullptr || peer.since < oldest->since)) oldest = &peer;
  }
  if (oldest != nullptr) cut(*oldest);
  return oldest != nullptr;
}

void Peers::watch(Poller& poller) {
  poller.on_readable(closed_.fd(), [this] { closed_.clear(); });
  poller.on_round_end([this] { cut_overdue(); });
  const std::lock_guard lock(mutex_);
  if (!peers_.empty()) poller.at(Clock::now() + seconds(1), [] {});
  for (Peer& peer : peers_) {
    if (peer.phase == Phase::kClosed) poller.on_readable(peer.socket.get(), [&] { discard_input(peer); });
  }
}

// Closing a socket with unread input resets it, and a client that is still sending would lose the refusal.
void Peers::discard_input(Peer& peer) {
  if (::recv(peer.socket.get(), nullptr, 16 * kMiB, MSG_TRUNC | MSG_DONTWAIT) > 0) return;
  const std::lock_guard lock(mutex_);
  peer.cut = true;
}

void Peers::cut_overdue() {
  const std::lock_guard lock(mutex_);
  const auto now = Clock::now();
  for (Peer& peer : peers_) {
    if (!peer.cut && now >= deadline_of(peer)) cut(peer);
  }
  const bool crowded = peers_.size() > 2 * kMaxConnections;
  peers_.remove_if([&](const Peer& peer) { return peer.phase == Phase::kClosed && (peer.cut || crowded); });
}

}  // namespace ironctl::http
