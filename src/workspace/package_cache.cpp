#include "workspace/package_cache.hpp"

#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/files.hpp"

namespace ironctl {
namespace {

// Created if need be. `number` starts at 1.
HostPath cache_directory(const Locations& locations, const HostPath& workspace, int number) {
  make_private_dir(locations.cache);
  const std::string path = fmt::format("{}/v1/{}-{:016x}{}", locations.cache, workspace.name().substr(0, 100),
                                       stable_hash(workspace), number == 1 ? "" : fmt::format(".{}", number));
  make_dirs(path);
  if (::geteuid() == 0) {
    const FileStatus owner = status_of(open_dir(workspace));
    check(::chown(path.c_str(), owner.st_uid, owner.st_gid), "give the workspace's owner", path);
  }
  return HostPath(real_path(path));
}

// A command can change the mode of its cache, which must not stop the next one.
Fd open_cache(const std::string& path) {
  if (::access(path.c_str(), R_OK | X_OK) < 0) ::chmod(path.c_str(), 0700);
  return open_dir(path);
}

// The directory's flock means that it is in use, and a lock on this byte that it will be for long.
constexpr off_t kLastingByte = 0;

}  // namespace

PackageCache PackageCache::acquire(const Policy& policy, const Locations& locations, bool lasting) {
  PackageCache cache;
  for (int number = 1; policy.package_cache && number <= kMostPerWorkspace; ++number) {
    const HostPath path = cache_directory(locations, policy.workspace, number);
    Fd directory = open_cache(path);
    if (!lock_file(directory, LOCK_EX | LOCK_NB)) continue;
    if (lasting) lock_byte(directory, kLastingByte, F_RDLCK);
    cache.path_ = path;
    cache.lock_ = std::move(directory);
    break;
  }
  return cache;
}

HostPath PackageCache::predict(const Policy& policy, const Locations& locations) {
  for (int number = 1; policy.package_cache && number <= kMostPerWorkspace; ++number) {
    HostPath path = cache_directory(locations, policy.workspace, number);
    if (!is_byte_locked(open_cache(path), kLastingByte)) return path;
  }
  return {};
}

std::map<std::string, std::string> package_cache_variables() {
  const std::string cache(kGuestCache);
  return {{"XDG_CACHE_HOME", cache},
          {"npm_config_cache", cache + "/npm"},
          {"CARGO_HOME", cache + "/cargo"},
          {"GOMODCACHE", cache + "/go-mod"},
          {"GRADLE_USER_HOME", cache + "/gradle"}};
}

uint64_t stable_hash(const HostPath& path) {
  // FNV-1a.
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : path.str()) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return hash;
}

}  // namespace ironctl
