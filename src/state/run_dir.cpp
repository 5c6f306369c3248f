#include "state/run_dir.hpp"

#include <unistd.h>

#include <thread>

#include "base/files.hpp"
#include "base/poller.hpp"
#include "base/text.hpp"

namespace ironctl {
namespace {

constexpr std::string_view kCgroupRecord = "/cgroups.v1";

std::string runs_directory(const std::string& state) {
  return state + "/run";
}

const std::string& made_private(const std::string& directory) {
  make_private_dir(directory);
  return directory;
}

bool remove_cgroups(const std::string& run_dir) {
  const std::string own_name = run_dir.substr(run_dir.rfind('/'));
  // A sandbox whose owner has just been killed takes a moment to follow.
  const auto deadline = Clock::now() + std::chrono::milliseconds(500);
  for (const std::string& directory :
       split(try_read_file(run_dir + std::string(kCgroupRecord)).value_or(""), '\n')) {
    while (directory.ends_with(own_name) && ::rmdir(directory.c_str()) < 0 && errno != ENOENT) {
      if (errno != EBUSY || Clock::now() > deadline) return false;
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
  return true;
}

}  // namespace

RunDir::RunDir(const std::string& state) : dir_(runs_directory(made_private(state)), "ic-sbx-") {}

RunDir::~RunDir() {
  if (!remove_cgroups(path())) dir_.abandon();
}

void RunDir::record_cgroups(const std::vector<std::string>& directories) const {
  if (!directories.empty()) write_file(path() + std::string(kCgroupRecord), join(directories, "\n"));
}

void sweep_run_dirs(const std::string& state, const std::function<void(const std::string&)>& salvage) {
  sweep_owned_dirs(runs_directory(state), [&](const std::string& directory) {
    salvage(directory);
    return remove_cgroups(directory);
  });
}

}  // namespace ironctl
