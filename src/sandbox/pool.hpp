#pragma once

#include <atomic>

#include "sandbox/demand.hpp"
#include "sandbox/factory.hpp"

namespace ironctl {

// Keeps a bounded number of sandboxes booted ahead. Each is handed out once, and never comes back. Nothing
// runs in one until then but the init. Any thread may use it.
class Pool {
 public:
  // Returns at once, and fills in the background.
  Pool(SandboxFactory& factory, PoolSize size);
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool();

  // The one with this image and package cache that has been booting longest, or a new one. It may not be
  // ready yet. Its replacement boots when it is discarded, or after a moment if that comes first.
  std::unique_ptr<BootingSandbox> take(const Image& image, const HostPath& package_cache);
  // Removes a used sandbox in the background.
  void discard(std::unique_ptr<Sandbox> sandbox);

  // How often take() had one waiting, and how often it had none.
  [[nodiscard]] uint64_t hits() const { return hits_; }
  [[nodiscard]] uint64_t misses() const { return misses_; }

 private:
  struct Warm {
    std::unique_ptr<BootingSandbox> sandbox;
    HostPath package_cache;
    std::optional<Clock::time_point> pause_at;
  };

  void refill();
  void fill();
  // These need the mutex.
  void evict(Warm& warm, std::string_view reason);
  // Evicts what is not wanted any more, and names the images that are lacking.
  std::vector<std::string> make_room(const HostPath& package_cache);
  // Returns whether it was evicted and should be replaced.
  bool maintain(Warm& warm);
  // The maintenance thread: checks and pauses waiting sandboxes, and replaces those that have gone stale.
  void run_maintenance();

  SandboxFactory& factory_;
  std::mutex mutex_;
  Demand demand_;
  std::deque<Warm> waiting_;
  std::optional<Clock::time_point> refill_at_;
  std::atomic<uint64_t> hits_ = 0;
  std::atomic<uint64_t> misses_ = 0;
  // Boots in a row that were given up because the host's files changed under them.
  int stale_boots_ = 0;
  Event closing_;
  Event changed_;
  WorkThread remover_;
  WorkThread filler_;
  WorkThread maintainer_;
};

}  // namespace ironctl
