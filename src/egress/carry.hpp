#pragma once

#include "base/fd.hpp"
#include "base/poller.hpp"
#include "base/units.hpp"
#include "wire/byte_queue.hpp"

namespace ironctl {

// One end of a connection, as a Filter sees it.
struct Side {
  // Nothing more is read, or queued, while this much waits.
  static constexpr size_t kLimit = 128 * kKiB;

  wire::ByteQueue in;
  wire::ByteQueue out;
  bool in_ended = false;
  bool out_ended = false;  // set by the filter: nothing follows what is in `out`

  [[nodiscard]] bool has_room() const { return out.size() < kLimit; }
  [[nodiscard]] bool is_exhausted() const { return in_ended && in.empty(); }
};

// Moves what it can from each side's `in` to an `out`, and does no I/O. By throwing it resets the connection,
// once the client has what was queued.
using Filter = std::function<void(Side& client, Side& server)>;

// One direction, unchanged.
void pass_on(Side& from, Side& to);
// The filter of a tunnel.
void pass_both_ways(Side& client, Side& server);

enum class Closing { kClean, kReset };

// Carries a connection to its end. `client` is the socket that leads into the sandbox, and has already sent
// `first`. If it is closed with no shutdown, the server gets a reset; the caller must pass on a kReset.
// `watcher` may reset the connection by throwing.
Closing carry(const Fd& client, const Fd& server, std::string_view first, const Filter& filter,
              const Watcher& watcher = {});

}  // namespace ironctl
