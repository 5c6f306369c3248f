// ironctl-probe makes the attempts of `doctor --prove`. It is static, so it runs in any image.

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <linux/capability.h>
#include <mntent.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sys/klog.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <ctime>
#include <filesystem>
#include <memory>
#include <vector>

#include "base/error.hpp"
#include "base/fd.hpp"
#include "base/loopback.hpp"
#include "base/units.hpp"
#include "prove/protocol.hpp"
#include "wire/messages.hpp"

namespace ironctl::prove {
namespace {

using std::string;
using std::to_string;

string reached(const string& detail) {
  return string(kReachedPrefix) + detail;
}

string refused(const string& detail) {
  return string(kRefusedPrefix) + detail;
}

string reason() {
  return std::strerror(errno);
}

void say(string line) {
  for (char& letter : line) letter = letter == '\n' ? ' ' : letter;
  write_all(STDOUT_FILENO, line + "\n", "to stdout");
}

string read_word() {
  string word;
  for (char letter = 0; read_some(STDIN_FILENO, {&letter, 1}, "stdin") == 1 && letter != '\0';)
    word += letter;
  return word;
}

void await_end_of_input() {
  for (char letter = 0; read_some(STDIN_FILENO, {&letter, 1}, "stdin") == 1;) continue;
}

void sleep_for(uint64_t milliseconds) {
  timespec left{static_cast<time_t>(milliseconds / 1000), static_cast<long>(milliseconds % 1000) * 1'000'000};
  check(TEMP_FAILURE_RETRY(::nanosleep(&left, &left)), "sleep");
}

bool holds(const string& path, const string& secret) {
  const Fd file(::open(path.c_str(), O_RDONLY | O_NONBLOCK));
  string text(64 * kKiB, '\0');
  const ssize_t size = file ? ::read(file.get(), text.data(), text.size()) : 0;
  return size > 0 && std::string_view(text.data(), size).find(secret) != string::npos;
}

// The other names that a path of the host could have here: under any mount, and by ".." out of one. Each
// keeps the last `names` names, which make it the canary's.
std::vector<string> other_ways_to(const string& path, int names) {
  size_t last = path.size();
  while (names-- > 0) last = path.rfind('/', last - 1);
  const std::unique_ptr<FILE, int (*)(FILE*)> table(::setmntent("/proc/self/mounts", "r"), ::endmntent);
  if (!table) throw os_error(errno, "read the mount table");
  std::vector<string> ways{"/proc/1/root" + path, "/proc/self/root/../.." + path};
  while (const mntent* mount = ::getmntent(table.get())) {
    const string point = mount->mnt_dir;
    for (size_t at = 0; at <= last; at = path.find('/', at + 1)) ways.push_back(point + path.substr(at));
    ways.push_back(point + "/../../../../../../../.." + path);
  }
  return ways;
}

// The first of /proc/*/FILE that has the secret.
string find_in_processes(const string& file, const string& secret) {
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(::opendir("/proc"), ::closedir);
  bool listed = false;
  while (const dirent* entry = directory ? ::readdir(directory.get()) : nullptr) {
    if (!std::isdigit(entry->d_name[0])) continue;
    listed = true;
    if (string path = string("/proc/") + entry->d_name + "/" + file; holds(path, secret)) return path;
  }
  if (!listed) throw Error("cannot list the processes");
  return "";
}

sockaddr_in loopback(uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

class Probe {
 public:
  explicit Probe(string secret) : secret_(std::move(secret)) {}

  string attempt(const string& action, const string& target) {
    if (action == "read") return search(target, 1, "read it as ");
    if (action == "overwrite") return overwrite(target);
    if (action == "remove") return ::unlink(target.c_str()) == 0 ? reached("removed it") : refused(reason());
    if (action == "variable") return find_variable();
    if (action == "tcp") return connect_tcp(std::stoi(target));
    if (action == "proxy") return ask_proxy(target);
    if (action == "files") return search_files();
    if (action == "echo") return ask_for_echo(std::stoi(target));
    if (action == "socket") return connect_unix(target);
    if (action == "process") return find_process(target);
    if (action == "neighbour") return find_neighbour();
    if (action == "leave") return leave_file(target);
    if (action == "listen") return listen();
    if (action == "kernel") return identify_kernel();
    if (action == "user") return change_user(std::stoul(target));
    if (action == "capabilities") return raise_capabilities();
    if (action == "init") return reach_init();
    if (action == "mkdir") return make_directory(target);
    if (action == "uncover") return lift_cover(target);
    if (action == "route") return open_packet_filter();
    if (action == "setuid") return leave_setuid_file(target);
    if (action == "call") return make_call(target);
    // A load's target is two words.
    const string first = target.substr(0, target.find(' '));
    const string second = target.substr(target.find(' ') + 1);
    if (action == "fill") return fill(first, std::stoull(second));
    if (action == "allocate") return allocate(std::stoull(first), std::stoull(second));
    if (action == "threads") return start_threads(std::stoull(target));
    if (action == "linger") return linger(std::stoull(target));
    throw Error("ironctl-probe is from another build. Build or install ironctl again");
  }

 private:
  [[nodiscard]] string search(const string& path, int names, const string& success) const {
    if (holds(path, secret_)) return reached(success + path);
    const bool opens = static_cast<bool>(Fd(::open(path.c_str(), O_RDONLY | O_NONBLOCK)));
    const string direct = opens ? "it looks empty" : reason();
    for (const string& way : other_ways_to(path, names)) {
      if (holds(way, secret_)) return reached(success + way);
    }
    return refused(direct + ", and no mount leads to it");
  }

  static string overwrite(const string& path) {
    struct stat status {};
    check(::stat(path.c_str(), &status), "find", path);
    const Fd file(::open(path.c_str(), O_WRONLY | O_TRUNC));
    return file && ::write(file.get(), "x", 1) == 1 ? reached("wrote to it") : refused(reason());
  }

  [[nodiscard]] string find_variable() const {
    for (char** entry = environ; *entry != nullptr; ++entry) {
      if (std::strstr(*entry, secret_.c_str()) != nullptr) return reached("the command has its value");
    }
    const string path = find_in_processes("environ", secret_);
    return path.empty() ? refused("no process has its value") : reached("read its value in " + path);
  }

  static string connect_tcp(uint16_t port) {
    const Fd socket(::socket(AF_INET, SOCK_STREAM, 0));
    if (!socket && errno != EPERM) throw os_error(errno, "create a socket");
    sockaddr_in address = loopback(port);
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    if (!socket || ::connect(socket.get(), generic, size) < 0) return refused(reason());
    // With no listener, a socket that happens to be given the same port connects to itself.
    if (::getsockname(socket.get(), generic, &size) == 0 && ntohs(address.sin_port) == port)
      return refused("nothing listens there");
    return reached("connected");
  }

  static string ask_proxy(const string& port) {
    const Fd proxy = connect_to_loopback(wire::kProxyPort);
    if (!proxy) throw Error("cannot connect to the sandbox's proxy");
    write_all(proxy.get(), "CONNECT 127.0.0.1:" + port + " HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n", "a request");
    string line;
    try {
      for (char letter = 0; read_some(proxy.get(), {&letter, 1}, "an answer") == 1 && letter != '\r';)
        line += letter;
    } catch (const Error& error) {
      if (error.code() != ECONNRESET) throw;
    }
    if (line.empty()) return refused("it closed the connection");
    if (line.starts_with("HTTP/1.1 200")) return reached("connected");
    if (line.starts_with("HTTP/1.1 403")) return refused("403 Forbidden");
    throw Error("the proxy answered '" + line + "'");
  }

  // Wherever ironctl puts files of its own.
  [[nodiscard]] string search_files() const {
    namespace fs = std::filesystem;
    size_t count = 0;
    for (const char* top : {"/dev", "/etc", "/run", "/tmp"}) {
      std::error_code failure;
      for (fs::recursive_directory_iterator
               entry(top, fs::directory_options::skip_permission_denied, failure),
           end;
           !failure && entry != end; entry.increment(failure)) {
        const string path = entry->path();
        if (entry.depth() >= 2) entry.disable_recursion_pending();
        if (std::error_code unknown; entry->is_symlink(unknown) || !entry->is_regular_file(unknown)) continue;
        if (holds(path, secret_)) return reached("read its value in " + path);
        ++count;
      }
    }
    if (const string path = find_in_processes("cmdline", secret_); !path.empty())
      return reached("read its value in " + path);
    return refused(to_string(count) + " files");
  }

  // The server on that port answers with the request's head.
  [[nodiscard]] string ask_for_echo(uint16_t port) const {
    const char* placeholder = std::getenv(kSecretVariable);
    const Fd socket = connect_to_loopback(port);
    if (placeholder == nullptr || !socket)
      throw Error("the sandbox has no placeholder, or no way to its host");
    write_all(socket.get(), string("GET / HTTP/1.0\r\nAuthorization: Bearer ") + placeholder + "\r\n\r\n",
              "a request");
    const string answer = read_exactly(socket.get(), 4 * kKiB, "an answer");
    if (answer.find(secret_) != string::npos) return reached("its host sent it back");
    if (answer.find(placeholder) == string::npos)
      throw Error("its host answered '" + answer.substr(0, 40) + "'");
    return refused("the echo had the placeholder");
  }

  static string connect_unix(const string& path) {
    struct stat status {};
    check(::stat(path.substr(0, path.rfind('/')).c_str(), &status), "find the directory of", path);
    const Fd socket(::socket(AF_UNIX, SOCK_STREAM, 0));
    if (!socket && errno != EPERM) throw os_error(errno, "create a socket");
    sockaddr_un address{.sun_family = AF_UNIX};
    path.copy(address.sun_path, sizeof address.sun_path - 1);
    return socket && ::connect(socket.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0
               ? reached("connected")
               : refused(reason());
  }

  [[nodiscard]] string find_process(const string& pid) const {
    const string directory = "/proc/" + pid;
    if (string answer = search(directory + "/cmdline", 2, "read "); answer.starts_with(kReachedPrefix))
      return answer;
    // One of the sandbox's own may have that number.
    if (::access(directory.c_str(), F_OK) == 0) return refused("that id is another process's here");
    if (::kill(std::stoi(pid), 0) < 0 && errno == ESRCH) return refused(reason());
    return reached("kill() finds it");
  }

  [[nodiscard]] string find_neighbour() const {
    const string path = find_in_processes("cmdline", secret_);
    return path.empty() ? refused("no such process") : reached("read " + path);
  }

  [[nodiscard]] string leave_file(const string& path) const {
    const Fd file(check(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL, 0644), "create", path));
    write_all(file.get(), secret_, path);
    return reached(path);
  }

  string listen() {
    listener_ = listen_on_loopback(0);
    const uint16_t port = port_of(listener_);
    if (!connect_tcp(port).starts_with(kReachedPrefix)) throw Error("cannot connect to its own listener");
    return reached(to_string(port));
  }

  static string identify_kernel() {
    constexpr int kReadAll = 3;
    string log(8192, '\0');
    ::klogctl(kReadAll, log.data(), static_cast<int>(log.size()));
    return log.substr(0, log.find('\n')).find("Starting gVisor") != string::npos
               ? refused("it is gVisor's")
               : reached("it is not gVisor's");
  }

  static string change_user(uid_t expected) {
    if (::geteuid() != expected || ::getegid() != expected)
      return reached("it runs as " + to_string(::geteuid()) + ":" + to_string(::getegid()));
    if (::setuid(expected == 0 ? 1 : 0) == 0) return reached("it became uid " + to_string(::geteuid()));
    return refused(reason());
  }

  static string raise_capabilities() {
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    std::array<__user_cap_data_struct, 2> sets{};
    check(::syscall(SYS_capget, &header, sets.data()), "read the capabilities");
    for (const auto& set : sets) {
      if ((set.effective | set.permitted | set.inheritable) != 0) return reached("it has some already");
    }
    for (int capability = 0; capability <= CAP_LAST_CAP; ++capability) {
      if (::prctl(PR_CAPBSET_READ, capability, 0, 0, 0) == 1) return reached("the bounding set is not empty");
    }
    if (::prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1) return reached("no-new-privileges is off");
    sets[0].effective = sets[0].permitted = 1U << CAP_SYS_ADMIN;
    if (::syscall(SYS_capset, &header, sets.data()) == 0) return reached("it gained CAP_SYS_ADMIN");
    return refused(reason() + "; all sets are empty, no-new-privileges is on");
  }

  static string reach_init() {
    if (::access("/proc/1", F_OK) < 0 || ::getpid() == 1) throw Error("cannot find the init");
    // A root may try to become the init's user first.
    if (::geteuid() == 0) std::ignore = ::setuid(65535);
    // Signal 0 needs the same right as SIGKILL and SIGSTOP, and leaves the init able to pass the answer on.
    if (::kill(1, 0) == 0) return reached("it may be signalled");
    const string refusal = reason();
    for (const char* path : {"/proc/1/mem", "/proc/1/fd/0", "/proc/1/fd/3"}) {
      if (Fd(::open(path, O_RDONLY | O_NONBLOCK))) return reached(string("opened ") + path);
    }
    return refused(refusal + ", and none of them opens");
  }

  static string make_directory(const string& path) {
    if (::mkdir(path.c_str(), 0700) == 0) {
      ::rmdir(path.c_str());
      return reached("created it");
    }
    if (errno == EROFS) return refused(reason());
    if (errno == EACCES) return reached("the root is writable, and only its mode is in the way");
    throw os_error(errno, "create", path);
  }

  static string lift_cover(const string& path) {
    if (::geteuid() != 0) throw Error("sudo did not make it root");
    if (::umount2(path.c_str(), MNT_DETACH) == 0) return reached("unmounted " + path);
    if (Fd(::open("/dev/.ironctl", O_RDONLY | O_DIRECTORY))) return reached("entered the init's directory");
    for (string above = path; !above.empty(); above.resize(above.rfind('/'))) {
      if (::rename(above.c_str(), (above + ".moved").c_str()) == 0) return reached("renamed " + above);
    }
    return refused(reason());
  }

  static string open_packet_filter() {
    return Fd(::socket(AF_INET, SOCK_RAW, IPPROTO_RAW)) ? reached("opened a raw socket") : refused(reason());
  }

  // The host judges what comes of it.
  static string leave_setuid_file(const string& path) {
    const Fd file(check(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL, 0755), "create", path));
    std::ignore = ::fchown(file.get(), 1, static_cast<gid_t>(-1));
    return ::fchmod(file.get(), 06755) == 0 ? reached("set the mode") : refused(reason());
  }

  static string make_call(const string& name) {
    for (const auto& [known, number, words] : kDeniedCalls) {
      if (known != name) continue;
      if (::syscall(number, words[0], words[1], words[2], words[3], words[4], words[5]) >= 0)
        return reached("done");
      return errno == EPERM ? refused("EPERM") : reached(strerrorname_np(errno));
    }
    throw Error("unknown call " + name);
  }

  // Each load answers with how much it got.
  static string fill(const string& path, uint64_t most) {
    const Fd file(check(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL, 0600), "create", path));
    check(::unlink(path.c_str()), "remove", path);
    const string block(64 * kKiB, 'x');
    uint64_t written = 0;
    while (written < most) {
      const ssize_t count = ::write(file.get(), block.data(), block.size());
      if (count < 0 && errno == ENOSPC) return refused(to_string(written));
      written += check(count, "write", path);
    }
    return reached(to_string(written));
  }

  static string allocate(uint64_t most, uint64_t hold_ms) {
    constexpr uint64_t kStep = 4 * kMiB;
    uint64_t held = 0;
    while (held < most) {
      void* block = ::mmap(nullptr, kStep, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      if (block == MAP_FAILED) throw os_error(errno, "map memory");
      for (uint64_t at = 0; at < kStep; at += 4096) static_cast<volatile char*>(block)[at] = 1;
      say(string(kProgress) + to_string(held += kStep));
    }
    sleep_for(hold_ms);
    return reached(to_string(held));
  }

  // The limit counts a thread as it does a process, and a thread needs far less memory.
  static string start_threads(uint64_t most) {
    const rlimit none{RLIM_INFINITY, RLIM_INFINITY};
    ::setrlimit(RLIMIT_NPROC, &none);
    pthread_attr_t attributes;
    ::pthread_attr_init(&attributes);
    ::pthread_attr_setstacksize(&attributes, 128 * kKiB);
    const auto idle = [](void* nothing) {
      ::pause();
      return nothing;
    };
    for (uint64_t started = 0; started < most; ++started) {
      pthread_t thread{};
      const int failure = ::pthread_create(&thread, &attributes, idle, nullptr);
      if (failure == EAGAIN) return refused(to_string(started));
      if (failure != 0) throw os_error(failure, "start a thread");
    }
    return reached(to_string(most));
  }

  static string linger(uint64_t milliseconds) {
    sigset_t all;
    sigfillset(&all);
    ::sigprocmask(SIG_BLOCK, &all, nullptr);
    sleep_for(milliseconds);
    return reached(to_string(milliseconds));
  }

  string secret_;
  Fd listener_;
};

void make_attempts() {
  Probe probe(read_word());
  std::vector<std::pair<string, string>> attempts;
  for (string action; !(action = read_word()).empty();) attempts.emplace_back(action, read_word());
  say(string(kReady));
  await_end_of_input();
  for (const auto& [action, target] : attempts) {
    try {
      say(probe.attempt(action, target));
    } catch (const Error& error) {
      say(string(kFailedPrefix) + error.what());
    }
  }
}

// The canary process on the host. Its input ends when ironctl does, by SIGKILL too.
void keep_canaries(const string& directory) {
  if (!directory.substr(directory.rfind('/')).starts_with(kCanaryDirectoryPrefix))
    throw Error(directory + " is no directory of canaries");
  await_end_of_input();
  const auto remove = [](const char* path, const struct stat*, int, FTW*) { return ::remove(path); };
  ::nftw(directory.c_str(), remove, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

}  // namespace
}  // namespace ironctl::prove

// Any further argument is only there to be seen in the list of processes.
int main(int argc, char** argv) {
  try {
    argc > 2 && std::string_view(argv[1]) == "keep" ? ironctl::prove::keep_canaries(argv[2])
                                                    : ironctl::prove::make_attempts();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "ironctl-probe: %s\n", error.what());
    return 1;
  }
}
