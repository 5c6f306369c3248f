#pragma once

#include <functional>
#include <string>
#include <vector>

#include "wire/byte_queue.hpp"

namespace ironctl {

// Replaces secrets in a stream, however it is cut into pieces. The length stays the same, so the framing
// around it stays right.
class Scrubber {
 public:
  // `stand_in` is cut or padded to the length of `secret`.
  void add(const std::string& secret, std::string stand_in);
  // Also as it looks in base64, in a URL and in JSON.
  void add_with_encodings(const std::string& secret, const std::string& stand_in);
  [[nodiscard]] bool empty() const { return replacements_.empty(); }

  // Rewrites `piece` in place, and returns whether it held a secret. An end that could be the start of one is
  // held back for the next call, unless this piece is the `last`.
  bool scrub(std::string& piece, bool last);

  // Is called at the first secret that is found.
  std::function<void()> on_found;

 private:
  std::vector<std::pair<std::string, std::string>> replacements_;
  std::string held_;
};

// Scrubs what a WebSocket server sends, and holds nothing back past the end of a frame.
class FrameScrubber {
 public:
  void pass(wire::ByteQueue& input, wire::ByteQueue& output, Scrubber& scrubber);

 private:
  uint64_t left_ = 0;  // of the current frame's payload
};

}  // namespace ironctl
