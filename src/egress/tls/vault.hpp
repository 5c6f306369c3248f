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

  const interception::Orders& orders_;
  std::mutex mutex_;
  std::vector<Source> sources_;
  std::shared_ptr<const std::vector<Credential>> credentials_;
};

}  // namespace ironctl::tls
