#include "session/standby.hpp"

#include <fmt/core.h>
#include <sha2.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <future>
#include <list>
#include <thread>

#include "base/error.hpp"
#include "base/loopback.hpp"
#include "base/mount_table.hpp"
#include "base/text.hpp"
#include "policy/settings.hpp"
#include "session/client.hpp"
#include "session/one_shot.hpp"
#include "state/estop.hpp"

namespace ironctl {
namespace {

using std::chrono::milliseconds;

constexpr size_t kMaxStandbys = 8;
// Further callers boot for themselves.
constexpr size_t kMaxCallers = 16;
constexpr PoolSize kPoolSize{1, 4};

std::string standbys_directory(const std::string& state) {
  return state + "/standby";
}

std::string directory_of(const std::string& state, const StandbyKey& key) {
  return fmt::format("{}/v1-{}-{}", standbys_directory(state), key.policy, key.setting);
}

std::string digest_of(const std::vector<std::string>& parts) {
  const std::string bytes = wire::encode(wire::Start{.argv = parts});
  std::array<char, SHA256_DIGEST_STRING_LENGTH> hex{};
  SHA256Data(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(), hex.data());
  return {hex.data(), 32};
}

std::vector<std::string> describe_policy(const Policy& policy) {
  std::vector<std::string> parts{policy.profile, policy.seccomp.json, join(policy.source_files, "\n")};
  for (const Setting& setting : all_settings()) {
    parts.push_back(fmt::format("{} {}", setting.key, policy.origins.contains(std::string(setting.key))));
    for (std::string& value : setting.show(policy)) parts.push_back("=" + value);
  }
  for (const auto& [name, value] : policy.env) parts.push_back(fmt::format("{}={}", name, value));
  return parts;
}

// By what they show and not by their namespace, since some agents make a new one for each command.
std::vector<std::string> describe_mounts(const Policy& policy) {
  std::vector<std::string> shown{policy.workspace, "/usr", "/etc"};
  for (const Mount& mount : policy.mounts) shown.push_back(mount.source);
  std::vector<std::string> parts;
  for (const MountEntry& mount : parse_mount_table(read_file("/proc/self/mountinfo"))) {
    const auto affects = [&](const std::string& path) {
      return is_within(path, mount.point) || is_within(mount.point, path);
    };
    if (std::none_of(shown.begin(), shown.end(), affects)) continue;
    parts.push_back(fmt::format("{} {} {} {}", mount.point, mount.root,
                                status_at(AT_FDCWD, mount.point).value_or(FileStatus{}).st_dev,
                                ::access(mount.point.c_str(), W_OK) < 0 && errno == EROFS));
  }
  std::sort(parts.begin(), parts.end());
  return parts;
}

std::vector<std::string> describe_setting(const Policy& policy) {
  std::vector<std::string> parts{read_file("/proc/self/cgroup"), read_file("/proc/self/limits"),
                                 try_read_file("/proc/self/attr/current").value_or(""),
                                 std::to_string(::getpriority(PRIO_PROCESS, 0)),
                                 join(describe_mounts(policy), "\n")};
  for (const char* path : {"exe", "ns/net", "ns/pid", "ns/user", "root"}) {
    FileStatus status{};
    ::stat(fmt::format("/proc/self/{}", path).c_str(), &status);
    parts.push_back(fmt::format("{}:{}:{}", status.st_dev, status.st_ino,
                                path == std::string_view("exe") ? status.st_ctime : 0));
  }
  for (const std::string& line : split(read_file("/proc/self/status"), '\n')) {
    for (const char* field :
         {"Uid:", "Gid:", "Groups:", "NoNewPrivs:", "Seccomp", "CapEff:", "Cpus_allowed:"}) {
      if (line.starts_with(field)) parts.push_back(line);
    }
  }
  // Not all of them, as agents give each command some that differ.
  std::set<std::string> variables;
  for (const std::string& variable : own_environment()) {
    const std::string name = to_lower(variable_name(variable));
    if (name == "path" || name == "home" || name.ends_with("_proxy") || name.starts_with("xdg_") ||
        name.starts_with("git_config") || name.starts_with("ironctl_"))
      variables.insert(variable);
  }
  parts.insert(parts.end(), variables.begin(), variables.end());
  return parts;
}

// One ironctl-sh, from its connection to its result, on a thread of its own.
class Visit {
 public:
  Visit(Fd socket, SandboxFactory& factory, const Event& closing)
      : factory_(factory),
        closing_(closing),
        link_(std::move(socket), [this](const wire::Frame& frame) { handle(frame); }) {}

  // A failure before the greeting just closes the connection. The caller then meets it itself.
  void serve(Pool& pool) {
    link_.send(wire::Type::kPong, 0);
    link_.flush();
    const Image image = factory_.open_image(factory_.policy().image);
    const std::string& shell = agents_shell(image);
    std::optional<OneShot> runner(std::in_place, factory_, &pool);
    const Watcher steering = [&](Poller& poller) { steer(*runner, poller); };
    if (!runner->prepare(image, steering)) return;
    session_protocol::send_greeting(link_, factory_.policy());
    wait_for([this] { return command_.has_value(); }, Clock::now() + std::chrono::seconds(10));
    if (!command_ || !link_.connected()) return;
    command_->argv.insert(command_->argv.begin(), shell);
    try {
      session_protocol::send_result(link_, runner->run(std::move(*command_), steering));
    } catch (const Error& error) {
      session_protocol::send_refusal(link_, error.what());
    }
    // The caller has its answer before the clean-up competes with it, unless it is slow to take it.
    wait_for([] { return false; }, Clock::now() + milliseconds(5));
    runner.reset();
    while (link_.connected() && !closing_.raised())
      wait_for([] { return false; }, Clock::now() + milliseconds(100));
  }

 private:
  void handle(const wire::Frame& frame) {
    if (frame.type == wire::Type::kStart && !command_) {
      command_ = session_protocol::accept_command(link_, frame, factory_.policy());
    } else if (frame.type == wire::Type::kSignal && command_) {
      signals_.push_back(static_cast<int>(wire::decode<wire::Number>(frame.payload).value));
      link_.send(wire::Type::kSignalled, session_protocol::kCommand);
    }
  }

  void steer(Runner& runner, Poller& poller) {
    for (const int number : std::exchange(signals_, {})) runner.signal(number);
    if (!cancelled_ && (!link_.connected() || closing_.raised())) {
      cancelled_ = true;
      runner.cancel(link_.connected() ? "the standby that owned the sandbox was stopped"
                                      : "its caller went away");
    }
    if (!cancelled_) poller.on_readable(closing_.fd(), [] {});
    link_.watch(poller);
  }

  void wait_for(const std::function<bool()>& done, Clock::time_point deadline) {
    while (!done() && link_.connected() && Clock::now() < deadline) {
      Poller poller;
      poller.at(deadline, [] {});
      link_.watch(poller);
      poller.wait();
    }
  }

  SandboxFactory& factory_;
  const Event& closing_;
  wire::Link link_;
  std::optional<Command> command_;
  std::vector<int> signals_;
  bool cancelled_ = false;
};

// Nothing if another standby has it. A sweep may have it too, for a moment, and then removes it.
Fd claim_directory(const std::string& directory) {
  for (int attempts = 10; attempts > 0; --attempts) {
    ::mkdir(directory.c_str(), 0700);
    Fd lock = open_if_exists(AT_FDCWD, directory, O_RDONLY | O_DIRECTORY);
    if (lock && lock_file(lock, LOCK_EX | LOCK_NB) && is_still_at(lock, directory)) return lock;
    std::this_thread::sleep_for(milliseconds(20));
  }
  return {};
}

void serve_callers(Fd listener, SandboxFactory& factory, Clock::duration idle_limit, int stop_fd) {
  Pool pool(factory, kPoolSize, Pool::Expect::kPrograms);
  const Event closing;
  std::list<std::future<void>> visits;
  for (auto busy_at = Clock::now(); !is_readable(stop_fd) && Clock::now() < busy_at + idle_limit;) {
    Poller poller;
    poller.on_readable(stop_fd, [] {});
    poller.at(visits.empty() ? busy_at + idle_limit : Clock::now() + milliseconds(250), [] {});
    poller.on_readable(listener.get(), [&] {
      Fd socket = accept_connection(listener);
      if (!socket || visits.size() >= kMaxCallers) return;
      visits.push_back(std::async(std::launch::async, [&, own = std::move(socket)]() mutable {
        Visit(std::move(own), factory, closing).serve(pool);
      }));
    });
    poller.wait();
    if (!visits.empty()) busy_at = Clock::now();
    visits.remove_if(
        [](const auto& visit) { return visit.wait_for(milliseconds(0)) == std::future_status::ready; });
  }
  listener.reset();
  closing.raise();
}

}  // namespace

StandbyKey StandbyKey::for_caller(const Policy& policy) {
  return {digest_of(describe_policy(policy)), digest_of(describe_setting(policy))};
}

std::unique_ptr<Runner> connect_to_standby(const std::string& state, const StandbyKey& key,
                                           int interrupt_fd) {
  // Whoever could write there could answer in a standby's place.
  make_private_dir(state);
  Fd socket = session_protocol::connect_in(directory_of(state, key));
  if (!socket) return nullptr;
  auto client = std::make_unique<SupervisorClient>(std::move(socket), "the standby that owned the sandbox");
  if (client->await_greeting(std::chrono::seconds(1), interrupt_fd) != session_protocol::kVersion)
    return nullptr;
  return client;
}

void serve_as_standby(const Policy& policy, const Locations& locations, const StandbyKey& key,
                      Clock::duration idle_limit, int stop_fd) {
  make_private_dir(standbys_directory(locations.state));
  const std::string directory = directory_of(locations.state, key);
  const Fd lock = claim_directory(directory);
  if (!lock) return;
  // Counted with its own directory there, so that two which start at once cannot both take the last place.
  if (list_dir_if_exists(standbys_directory(locations.state)).size() > kMaxStandbys)
    return remove_tree(AT_FDCWD, directory);
  Fd listener = session_protocol::listen_in(lock);
  // Only now, as an emergency stop sets its switch first and then looks for sockets.
  if (!is_estop_set(locations.state)) {
    SandboxFactory factory(policy, locations);
    serve_callers(std::move(listener), factory, idle_limit, stop_fd);
  }
  remove_tree(AT_FDCWD, directory);
}

std::vector<ProcessHandle> find_standbys(const std::string& state) {
  std::vector<ProcessHandle> standbys;
  for (const std::string& name : list_dir_if_readable(standbys_directory(state))) {
    const Fd socket = session_protocol::connect_in(absolute_path(name, standbys_directory(state)));
    ucred listener{};
    socklen_t size = sizeof listener;
    if (::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &listener, &size) == 0)
      standbys.push_back(ProcessHandle::open(listener.pid));
  }
  return standbys;
}

void sweep_standbys(const std::string& state) {
  sweep_owned_dirs(standbys_directory(state));
}

const std::string& agents_shell(const Image& image) {
  if (image.shell.empty())
    throw Error(
        fmt::format("the image {} has no shell. Choose another in the policy file", quote(image.name)));
  return image.bash.empty() ? image.shell : image.bash;
}

}  // namespace ironctl
