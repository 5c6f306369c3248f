#include "state/run_dir.hpp"

#include <unistd.h>

#include <thread>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/log.hpp"
#include "base/poller.hpp"
#include "base/state_dir.hpp"
#include "base/text.hpp"

namespace ironctl {
namespace {

constexpr std::string_view kCgroupRecord = "/cgroups.v1";

const std::string& made_private(const std::string& directory) {
  make_private_dir(directory);
  return directory;
}

bool remove_cgroups(const std::string& run_dir, const std::vector<std::string>& cgroups) {
  const std::string own_name = run_dir.substr(run_dir.rfind('/'));
  // A sandbox whose owner has just been killed takes a moment to follow.
  const auto deadline = Clock::now() + std::chrono::milliseconds(500);
  for (const std::string& directory : cgroups) {
    while (directory.ends_with(own_name) && ::rmdir(directory.c_str()) < 0 && errno != ENOENT) {
      if (const int code = errno; code != EBUSY || Clock::now() > deadline) {
        log(LogLevel::kWarning, "a cgroup is left for the next sweep", os_error(code, "remove", directory));
        return false;
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
  return true;
}

}  // namespace

RunDir::RunDir(const std::string& state) : dir_(StateDir(made_private(state)).runs(), "ic-sbx-") {}

RunDir::~RunDir() {
  if (!remove_cgroups(path(), cgroups_)) dir_.abandon();
}

void RunDir::record_cgroups(const std::vector<std::string>& directories) {
  cgroups_ = directories;
  if (!directories.empty()) write_file(path() + std::string(kCgroupRecord), join(directories, "\n"));
}

void sweep_run_dirs(const std::string& state, const std::function<void(const std::string&)>& salvage) {
  sweep_owned_dirs(StateDir(state).runs(), [&](const std::string& directory) {
    salvage(directory);
    return remove_cgroups(directory,
                          split(try_read_file(directory + std::string(kCgroupRecord)).value_or(""), '\n'));
  });
}

}  // namespace ironctl
