#include "http/throttle.hpp"

#include <algorithm>

namespace ironctl::http {

Throttle::Source& Throttle::find(const std::string& source) {
  if (sources_.size() >= kMostSources && !sources_.contains(source))
    sources_.erase(
        std::ranges::min_element(sources_, {}, [](const auto& known) { return known.second.last_seen; }));
  Source& found = sources_[source];
  found.last_seen = now_();
  return found;
}

bool Throttle::is_over_limit(const Source& source) const {
  return source.clear_at > now_() + (kBurst - 1) * kInterval;
}

bool Throttle::may_refuse(const std::string& source) {
  const std::lock_guard lock(mutex_);
  Source& found = find(source);
  if (is_over_limit(found)) return false;
  found.clear_at = std::max(found.clear_at, now_()) + kInterval;
  return true;
}

bool Throttle::may_accept(const std::string& source, const std::string& client) {
  const std::lock_guard lock(mutex_);
  Source& found = find(source);
  if (!is_over_limit(found)) found.clients.insert(client);
  return found.clients.contains(client);
}

}  // namespace ironctl::http
