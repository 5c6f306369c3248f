#pragma once

#include <deque>
#include <string>
#include <vector>

#include "base/poller.hpp"

namespace ironctl {

struct PoolSize {
  size_t least = 0;
  size_t most = 0;
};

// What the recent calls say of the sandboxes to keep booted.
class Demand {
 public:
  Demand(PoolSize size, std::string usual_image) : size_(size), usual_image_(std::move(usual_image)) {}

  void note_call(const std::string& image, Clock::time_point now);
  // An image for each place. There are as many as the largest burst of the last minute needed. They are dealt
  // in turn, latest used first, to the usual image and to those that were lately used more than once.
  [[nodiscard]] std::vector<std::string> places(Clock::time_point now) const;

 private:
  struct Call {
    std::string image;
    Clock::time_point time;
  };

  PoolSize size_;
  std::string usual_image_;
  std::deque<Call> recent_;
  size_t largest_burst_ = 0;
  Clock::time_point burst_counts_until_;
};

}  // namespace ironctl
