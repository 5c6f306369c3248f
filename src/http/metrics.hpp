#pragma once

#include <array>
#include <map>
#include <mutex>

#include "mcp/tools.hpp"

namespace ironctl::http {

// Any thread may use it.
class Metrics {
 public:
  // What others count.
  struct Readings {
    mcp::CallQueue::Load load;
    mcp::Usage usage;
    size_t connections = 0;
    uint64_t forwarded = 0;
  };

  Metrics();

  // Prepares a command, and has it counted and timed.
  mcp::PreparedCall metered(const std::function<mcp::PreparedCall()>& prepare);
  void count_refused_token() { ++refused_tokens_; }

  // In Prometheus's text format.
  std::string exposition(const Readings& readings);

 private:
  static constexpr std::array kBucketSeconds{0.005, 0.01, 0.025, 0.05, 0.1,   0.25, 0.5,
                                             1.0,   2.5,  10.0,  30.0, 120.0, 600.0};

  void count(const std::string& outcome);
  void observe(const mcp::Answer& answer, Clock::duration taken);

  std::mutex mutex_;
  std::map<std::string, uint64_t> outcomes_;
  std::array<uint64_t, kBucketSeconds.size()> within_bucket_{};
  uint64_t timed_calls_ = 0;
  double total_seconds_ = 0;
  std::atomic<uint64_t> refused_tokens_ = 0;
};

}  // namespace ironctl::http
