#include "guest/open_files.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <memory>

#include "base/fd.hpp"
#include "guest/lineage.hpp"

namespace ironctl::guest {
namespace {

std::string in_proc(pid_t pid, const char* name) {
  return "/proc/" + std::to_string(pid) + "/" + name;
}

std::vector<std::string> descriptor_targets(pid_t pid) {
  std::vector<std::string> targets;
  const std::unique_ptr<DIR, int (*)(DIR*)> descriptors(::opendir(in_proc(pid, "fd").c_str()), ::closedir);
  std::array<char, PATH_MAX> target{};
  while (const dirent* entry = descriptors ? ::readdir(descriptors.get()) : nullptr) {
    const ssize_t size =
        ::readlinkat(::dirfd(descriptors.get()), entry->d_name, target.data(), target.size());
    if (size > 0) targets.emplace_back(target.data(), size);
  }
  return targets;
}

void add_mapped_files(pid_t pid, std::set<std::string>& paths) {
  const Fd maps(::open(in_proc(pid, "maps").c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  std::array<char, 16384> buffer{};
  for (ssize_t size = 0; (size = ::read(maps.get(), buffer.data(), buffer.size())) > 0;)
    text.append(buffer.data(), size);
  // No field before the path has a slash.
  for (size_t at = text.find('/'); at != std::string::npos;) {
    const size_t end = text.find('\n', at);
    paths.insert(text.substr(at, end - at));
    at = text.find('/', end);
  }
}

}  // namespace

bool has_inotify_instance(pid_t pid) {
  return std::ranges::any_of(descriptor_targets(pid), [](const std::string& target) {
    return target.starts_with("anon_inode:") && target.find("inotify") != std::string::npos;
  });
}

std::set<std::string> files_in_use() {
  std::set<std::string> paths;
  for (const pid_t pid : all_processes()) {
    for (std::string& target : descriptor_targets(pid)) paths.insert(std::move(target));
    add_mapped_files(pid, paths);
  }
  return paths;
}

}  // namespace ironctl::guest
