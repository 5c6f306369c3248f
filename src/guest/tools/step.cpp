#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/error.hpp"
#include "guest/tools/tools.hpp"
#include "wire/tree_stream.hpp"

namespace ironctl::guest {
namespace {

namespace fs = std::filesystem;

// Returns those that it has made, the innermost first.
std::vector<fs::path> make_missing(const fs::path& path) {
  std::vector<fs::path> missing;
  for (fs::path above = path; !fs::exists(above); above = above.parent_path()) missing.push_back(above);
  fs::create_directories(path);
  return missing;
}

}  // namespace

int run_step(const Words& words) {
  const auto separator = std::ranges::find(words, "--");
  if (separator - words.begin() < 2 || words.end() - separator < 2)
    throw Error("a step has too few arguments");
  const Words caches(words.begin() + 2, separator);
  const std::string& directory = words[1];
  if (::geteuid() != 0 && (!caches.empty() || ::access(directory.c_str(), F_OK) < 0)) {
    Words again{program_invocation_name, "step"};
    again.insert(again.end(), words.begin(), words.end());
    return delegate({.account = Account(), .start = start_like_this_process(again)});
  }

  const User user = find_user(words[0]);
  Delegation request{.account = user, .start = start_like_this_process({separator + 1, words.end()})};
  request.start.directory = directory;
  if (std::getenv("HOME") == nullptr) set_variable(request.start, "HOME", user.home);
  std::vector<fs::path> mount_points;
  for (const std::string& cache : caches) {
    const std::string target = cache.substr(0, cache.rfind('='));
    const std::string source = request.binds[target] =
        wire::kCacheMounts + ("/" + cache.substr(cache.rfind('=') + 1));
    fs::create_directories(source);
    check(::chown(source.c_str(), user.uid, user.gid), "set the owner of the cache at", target);
    const std::vector<fs::path> made = make_missing(target);
    mount_points.insert(mount_points.begin(), made.begin(), made.end());
  }
  if (::geteuid() == 0) fs::create_directories(directory);
  const int code = delegate(std::move(request));
  for (const fs::path& path : mount_points) ::rmdir(path.c_str());
  return code;
}

}  // namespace ironctl::guest
