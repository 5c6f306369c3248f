#pragma once

#include <mutex>

#include "base/file_stamps.hpp"
#include "egress/inspection.hpp"
#include "egress/interception.hpp"

namespace ironctl::tls {

// The secrets' values, kept up to date, behind placeholders that stay the same. Any thread may use it.
class Vault {
 public:
  // Reads each one. Throws with the cause and the cure, and never with a value.
  explicit Vault(const interception::Orders& orders);

  // First reads again a file that has changed, and a command's output that is five minutes old. If that
  // fails, the old value stays, and `report` is told.
  std::shared_ptr<const std::vector<Credential>> credentials(
      const std::function<void(const Traffic&)>& report);

 private:
  struct Source {
    FileStamps stamps;
    Clock::time_point read_at;
  };

  std::string read(size_t index);
  void refresh(const std::function<void(const Traffic&)>& report);

  const interception::Orders& orders_;
  // Held while the sources are looked at. Other requests use the old values meanwhile.
  std::mutex refreshing_;
  std::vector<Source> sources_;
  std::mutex mutex_;
  std::shared_ptr<const std::vector<Credential>> credentials_;
};

}  // namespace ironctl::tls
