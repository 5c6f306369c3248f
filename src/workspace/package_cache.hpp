#pragma once

#include <map>

#include "base/fd.hpp"
#include "base/locations.hpp"
#include "policy/policy.hpp"

namespace ironctl {

constexpr std::string_view kGuestCache = "/tmp/.cache";

// The sole use of one of a workspace's package caches, until this is destroyed. Package managers guard a
// cache with file locks, and those do not hold between sandboxes. So a sandbox takes the first cache that is
// free: calls that follow one another get the same one, and calls that overlap get others.
class PackageCache {
 public:
  static constexpr int kMostPerWorkspace = 8;

  // Holds none.
  PackageCache() = default;
  // Holds none if the policy has no cache, or all are in use. `lasting` says that it will not be free soon.
  static PackageCache acquire(const Policy& policy, const Locations& locations, bool lasting);
  // The path that acquire() gives once the present calls have ended, for a sandbox that boots ahead.
  static HostPath predict(const Policy& policy, const Locations& locations);

  // On the host. Empty if it holds none.
  [[nodiscard]] const HostPath& path() const { return path_; }

 private:
  HostPath path_;
  Fd lock_;
};

// The variables that send package managers to the cache.
std::map<std::string, std::string> package_cache_variables();

// pnpm refuses a node_modules that came from a store at another path. So where the user has pnpm, this adds a
// mount of the cache at the path of the host's store, and returns the variables that send pnpm there.
std::map<std::string, std::string> place_pnpm_store(const Policy& policy, const HostPath& cache,
                                                    std::vector<Mount>& mounts);

// The same in every release, so it may be part of a stored format.
uint64_t stable_hash(const HostPath& path);

}  // namespace ironctl
