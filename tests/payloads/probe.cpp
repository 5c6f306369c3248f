// Does inside a sandbox what a shell cannot. It is static, so it runs in any image.

#include <linux/capability.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>

namespace {

// An argument that is not a number is passed as a string. Prints "ok", or the name of the errno.
int make_call(int count, char** words) {
  std::array<long, 7> values{};
  for (int i = 0; i < count; ++i) {
    char* end = nullptr;
    values.at(i) = std::strtol(words[i], &end, 0);
    if (*end != '\0') values.at(i) = reinterpret_cast<long>(words[i]);
  }
  const pid_t self = ::getpid();
  const long result = ::syscall(values[0], values[1], values[2], values[3], values[4], values[5], values[6]);
  if (::getpid() == self) std::puts(result >= 0 ? "ok" : strerrorname_np(errno));
  return 0;
}

int start_threads(long count) {
  const auto idle = [](void* nothing) {
    ::pause();
    return nothing;
  };
  long started = 0;
  for (pthread_t thread{}; started < count && ::pthread_create(&thread, nullptr, idle, nullptr) == 0;)
    ++started;
  std::printf("%ld\n", started);
  return 0;
}

int use_memory(long mebibytes) {
  for (long i = 0; i < mebibytes; ++i) {
    volatile char* block = static_cast<char*>(std::malloc(1 << 20));
    for (int at = 0; at < 1 << 20; at += 4096) block[at] = 1;
  }
  std::puts("allocated");
  return 0;
}

int run_without_sys_admin(char** argv) {
  ::prctl(PR_CAPBSET_DROP, CAP_SYS_ADMIN, 0, 0, 0);
  return ::execv(argv[0], argv);
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view action = argc > 2 ? argv[1] : "";
  if (action == "call") return make_call(argc - 2, argv + 2);
  if (action == "threads") return start_threads(std::atol(argv[2]));
  if (action == "memory") return use_memory(std::atol(argv[2]));
  if (action == "without-sys-admin") return run_without_sys_admin(argv + 2);
  return 2;
}
