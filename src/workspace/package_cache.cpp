#include "workspace/package_cache.hpp"

#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/log.hpp"
#include "base/root_dir.hpp"
#include "base/text.hpp"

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

bool has_directory_at(const std::string& path) {
  return exists(path + "/.");
}

// Commands can write that record, so it counts only if it names what is plainly a store.
std::string recorded_pnpm_store(const HostPath& workspace) {
  const auto entry = RootDir(workspace).find("node_modules/.modules.yaml");
  if (!entry || !S_ISREG(entry->status.st_mode)) return {};
  const Fd file(
      ::openat(entry->parent.get(), entry->name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  const std::string text = file ? read_exactly(file.get(), kMiB, "pnpm's record") : "";
  const size_t start = text.find('/', text.find("storeDir"));
  if (start == std::string::npos) return {};
  const HostPath store =
      HostPath(printable(text.substr(start, text.find_first_of("\"'\n", start) - start))).parent();
  const bool is_store = store.str().ends_with("pnpm-store") || store.str().ends_with("/pnpm/store");
  return is_store && has_directory_at(store) ? store.str() : "";
}

std::string usual_pnpm_store(const Caller& caller) {
  for (const auto& [name, rest] : {std::pair{"PNPM_HOME", "/store"},
                                   {"XDG_DATA_HOME", "/pnpm/store"},
                                   {"HOME", "/.local/share/pnpm/store"}}) {
    if (caller.get(name).starts_with('/')) return absolute_path(caller.get(name) + rest, "/");
  }
  return {};
}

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
          {"MAVEN_OPTS", "-Dmaven.repo.local=" + cache + "/maven"},
          {"BUN_INSTALL_CACHE_DIR", cache + "/bun"},
          {"YARN_GLOBAL_FOLDER", cache + "/yarn-berry"},
          {"GRADLE_USER_HOME", cache + "/gradle"}};
}

std::map<std::string, std::string> place_pnpm_store(const Policy& policy, const HostPath& cache,
                                                    std::vector<Mount>& mounts) {
  std::string store;
  try {
    store = recorded_pnpm_store(policy.workspace);
  } catch (const Error& error) {
    log(LogLevel::kInfo, "pnpm's record of its store is passed over", error);
  }
  if (store.empty()) store = usual_pnpm_store(policy.caller);
  if (store.empty() || (!has_directory_at(store) && !exists(policy.workspace.str() + "/pnpm-lock.yaml")))
    return {};
  const GuestPath place(real_path_so_far(store));
  const auto is_in_the_way = [&](const Mount& mount) {
    return mount.destination.is_within(place) ||
           (place.is_within(mount.destination) &&
            (mount.writable || !mount.is_in_place() || !has_directory_at(store)));
  };
  if (place.str() == store && std::ranges::none_of(mounts, is_in_the_way)) {
    // The whole cache, since a command could turn a directory within it into a symlink.
    mounts.push_back({cache, place, true});
  } else if (std::ranges::none_of(mounts, [&](const Mount& mount) {
               return mount.writable && GuestPath(store).is_within(mount.destination);
             })) {
    store = kGuestCache;
  }
  return {{"npm_config_store_dir", store}, {"pnpm_config_store_dir", store}};
}

uint64_t stable_hash(const HostPath& path) {
  // FNV-1a.
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : path.str()) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return hash;
}

}  // namespace ironctl
