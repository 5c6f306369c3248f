#include "session/standby.hpp"

#include <sys/file.h>
#include <sys/socket.h>

#include "base/log.hpp"
#include "base/state_dir.hpp"
#include "session/client.hpp"
#include "session/launcher.hpp"

namespace ironctl {
namespace {

constexpr size_t kMaxStandbys = 8;
// Past this, a boot of the caller's own is quicker.
constexpr std::chrono::seconds kStandbyPatience{1};

std::string standby_prefix(const SupervisorKey& key) {
  return "v2-" + key.label + "-";
}

// The standby that has this key, with the connection on which it has said so.
std::unique_ptr<SupervisorClient> find_standby(const std::string& state, const SupervisorKey& key,
                                               bool only_asking, const Watcher& watcher) {
  const std::string parent = StateDir(state).standbys();
  for (const std::string& name : list_dir_if_exists(parent)) {
    Fd socket =
        name.starts_with(standby_prefix(key)) ? session_protocol::connect_in(parent + "/" + name) : Fd();
    if (!socket) continue;
    auto client = std::make_unique<SupervisorClient>(std::move(socket), "the standby that owned the sandbox");
    if (client->claim({key.fingerprint, only_asking}, kStandbyPatience, watcher) ==
        SupervisorClient::Answer::kMatch)
      return client;
  }
  return nullptr;
}

}  // namespace

std::unique_ptr<Runner> connect_to_standby(const std::string& state, const SupervisorKey& key,
                                           const Watcher& watcher) {
  // Whoever could write there could answer in a standby's place.
  make_private_dir(state);
  auto client = find_standby(state, key, false, watcher);
  return client && client->await_greeting(watcher) ? std::move(client) : nullptr;
}

void launch_standby(SandboxFactory& factory, const SupervisorKey& key, std::chrono::seconds idle_limit) {
  try {
    const SupervisorHandle standby(
        factory, factory.policy(),
        {.label = key.label, .fingerprint = key.fingerprint, .idle_limit = idle_limit});
  } catch (const std::exception& error) {
    log(LogLevel::kWarning, "no standby was started, so the next command boots for itself", error);
  }
}

std::vector<ProcessHandle> find_standbys(const std::string& state) {
  std::vector<ProcessHandle> standbys;
  const std::string parent = StateDir(state).standbys();
  for (const std::string& name : list_dir_if_readable(parent)) {
    const Fd socket = session_protocol::connect_in(absolute_path(name, parent));
    ucred listener{};
    socklen_t size = sizeof listener;
    if (::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &listener, &size) == 0)
      standbys.push_back(ProcessHandle::open(listener.pid));
  }
  return standbys;
}

StandbyPlace::StandbyPlace(const std::string& parent, const std::string& prefix)
    : dir_(parent, prefix), listener_(session_protocol::listen_in(open_dir(dir_.path()))) {}

std::unique_ptr<StandbyPlace> StandbyPlace::claim(const std::string& state, const SupervisorKey& key) {
  const std::string parent = StateDir(state).standbys();
  make_private_dir(parent);
  // One at a time, so that two which start at once cannot take the same key or the last place.
  const Fd turn = open_dir(parent);
  lock_file(turn, LOCK_EX);
  if (list_dir(turn.get()).size() >= kMaxStandbys || find_standby(state, key, true, {})) return nullptr;
  return std::unique_ptr<StandbyPlace>(new StandbyPlace(parent, standby_prefix(key)));
}

}  // namespace ironctl
