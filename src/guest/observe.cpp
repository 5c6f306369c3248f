#include "guest/observe.hpp"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <sys/capability.h>
#include <sys/klog.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <memory>

#include "base/error.hpp"
#include "base/fd.hpp"

namespace ironctl::guest {
namespace {

bool kernel_is_gvisor() {
  constexpr int kReadAll = 3;
  std::array<char, 8192> log{};
  const int size = ::klogctl(kReadAll, log.data(), log.size());
  const std::string_view text(log.data(), std::max(size, 0));
  return text.substr(0, text.find('\n')).find("Starting gVisor") != std::string_view::npos;
}

uint64_t held_capabilities() {
  const std::unique_ptr<std::remove_pointer_t<cap_t>, int (*)(void*)> sets(cap_get_proc(), cap_free);
  if (!sets) throw os_error(errno, "read the capabilities");
  uint64_t held = 0;
  for (cap_value_t capability = 0; capability <= CAP_LAST_CAP; ++capability) {
    // The ambient set needs no look, as it cannot exceed the permitted one.
    bool present = cap_get_bound(capability) > 0;
    for (const cap_flag_t set : {CAP_EFFECTIVE, CAP_PERMITTED, CAP_INHERITABLE}) {
      cap_flag_value_t value = CAP_CLEAR;
      cap_get_flag(sets.get(), capability, set, &value);
      present = present || value == CAP_SET;
    }
    if (present) held |= uint64_t{1} << capability;
  }
  return held;
}

std::string read_table(const char* path) {
  const Fd table(check(::open(path, O_RDONLY | O_CLOEXEC), "open", path));
  std::string text;
  std::array<char, 4096> buffer{};
  while (const size_t count = read_some(table.get(), buffer, path)) text.append(buffer.data(), count);
  return text;
}

std::vector<std::string> network_interfaces() {
  const std::string text = read_table("/proc/net/dev");
  std::vector<std::string> names;
  for (size_t colon = text.find(':'); colon != std::string::npos; colon = text.find(':', colon + 1)) {
    const size_t start = text.find_last_of(" \n", colon) + 1;
    names.push_back(text.substr(start, colon - start));
  }
  return names;
}

bool root_is_read_only() {
  // Older gVisor leaves the flag out of statfs. A line is: source, mount point, type, options.
  const std::string mounts = read_table("/proc/self/mounts");
  const size_t root = mounts.rfind(" / ");
  const size_t options = root == std::string::npos ? root : mounts.find(' ', root + 3);
  return options != std::string::npos &&
         (mounts.compare(options, 4, " ro,") == 0 || mounts.compare(options, 4, " ro ") == 0);
}

}  // namespace

wire::Report observe_containment() {
  std::array<uid_t, 3> uids{};
  std::array<gid_t, 3> gids{};
  check(::getresuid(&uids.at(0), &uids.at(1), &uids.at(2)), "read the user ids");
  check(::getresgid(&gids.at(0), &gids.at(1), &gids.at(2)), "read the group ids");
  rlimit processes{};
  check(::getrlimit(RLIMIT_NPROC, &processes), "read the process limit");
  return {
      .gvisor = kernel_is_gvisor(),
      .uids = {uids.begin(), uids.end()},
      .gids = {gids.begin(), gids.end()},
      .capabilities = held_capabilities(),
      .no_new_privileges = ::prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1,
      .seccomp = ::prctl(PR_GET_SECCOMP, 0, 0, 0, 0) == SECCOMP_MODE_FILTER,
      .root_read_only = root_is_read_only(),
      .interfaces = network_interfaces(),
      .process_limit = processes.rlim_max,
  };
}

}  // namespace ironctl::guest
