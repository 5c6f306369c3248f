#pragma once

#include <map>
#include <mutex>
#include <set>
#include <string>

#include "base/poller.hpp"

namespace ironctl::http {

// Bounds how fast each source can try tokens. Any thread may use it.
class Throttle {
 public:
  static constexpr int kBurst = 20;
  static constexpr std::chrono::seconds kInterval{1};
  static constexpr size_t kMostSources = 4096;

  explicit Throttle(TimeSource now = Clock::now) : now_(std::move(now)) {}

  // Counts a wrong token. False if the source has had too many, and must not learn that it is wrong.
  bool may_refuse(const std::string& source);
  // For a right token that is short enough to be guessed. False while the source has had too many wrong
  // ones, unless this client has been there before: others may share its proxy.
  bool may_accept(const std::string& source, const std::string& client);

 private:
  struct Source {
    Clock::time_point clear_at;  // when all of its wrong tokens are forgotten
    Clock::time_point last_seen;
    std::set<std::string> clients;
  };

  Source& find(const std::string& source);
  [[nodiscard]] bool is_over_limit(const Source& source) const;

  TimeSource now_;
  std::mutex mutex_;
  std::map<std::string, Source> sources_;
};

}  // namespace ironctl::http
