#include "guest/observe.hpp"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <sys/klog.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <charconv>

#include "base/error.hpp"
#include "base/fd.hpp"
#include "guest/raw_call.hpp"

namespace ironctl::guest {
namespace {

// "CapBnd:\t0000000000000020". A line that cannot be read counts as every capability.
uint64_t read_bounding_set() {
  constexpr std::string_view kLabel = "CapBnd:\t";
  std::array<char, 4096> buffer;
  const long file = raw_call(SYS_openat, AT_FDCWD, "/proc/self/status", O_RDONLY | O_CLOEXEC);
  const long size = raw_call(SYS_read, file, buffer.data(), buffer.size());
  raw_call(SYS_close, file);
  const std::string_view status(buffer.data(), std::max(size, 0L));
  uint64_t set = ~uint64_t{0};
  if (const size_t at = status.find(kLabel); at != std::string_view::npos)
    std::from_chars(status.data() + at + kLabel.size(), status.data() + status.size(), set, 16);
  return set;
}

// The ambient set needs no look, as it cannot exceed the permitted one.
uint64_t read_capabilities() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> halves{};
  if (raw_call(SYS_capget, &header, halves.data()) < 0) return ~uint64_t{0};
  const auto held = [](const auto& half) {
    return uint64_t{half.effective | half.permitted | half.inheritable};
  };
  return held(halves[0]) | held(halves[1]) << 32;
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

wire::Credentials observe_credentials() {
  constexpr uint32_t kUnknown = UINT32_MAX;
  wire::Credentials seen{.uids = {kUnknown, kUnknown, kUnknown}, .gids = {kUnknown, kUnknown, kUnknown}};
  raw_call(SYS_getresuid, &seen.uids[0], &seen.uids[1], &seen.uids[2]);
  raw_call(SYS_getresgid, &seen.gids[0], &seen.gids[1], &seen.gids[2]);
  seen.capabilities = read_capabilities();
  seen.bounding_set = read_bounding_set();
  seen.no_new_privileges = raw_call(SYS_prctl, PR_GET_NO_NEW_PRIVS) == 1;
  seen.seccomp = raw_call(SYS_prctl, PR_GET_SECCOMP) == SECCOMP_MODE_FILTER;
  rlimit processes{RLIM_INFINITY, RLIM_INFINITY};
  raw_call(SYS_prlimit64, 0, RLIMIT_NPROC, 0, &processes);
  seen.process_limit = processes.rlim_max;
  return seen;
}

bool kernel_is_gvisor() {
  constexpr int kReadAll = 3;
  std::array<char, 8192> log{};
  const int size = ::klogctl(kReadAll, log.data(), log.size());
  const std::string_view text(log.data(), std::max(size, 0));
  return text.substr(0, text.find('\n')).find("Starting gVisor") != std::string_view::npos;
}

wire::Report observe_sandbox() {
  return {.gvisor = kernel_is_gvisor(),
          .root_read_only = root_is_read_only(),
          .interfaces = network_interfaces(),
          .init = observe_credentials()};
}

}  // namespace ironctl::guest
