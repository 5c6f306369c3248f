#include "prove/canaries.hpp"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/log.hpp"
#include "base/loopback.hpp"
#include "base/spawn.hpp"
#include "base/text.hpp"
#include "prove/protocol.hpp"

namespace ironctl::prove {
namespace {

// Outside the workspace, and if possible outside the mounts.
std::string choose_temporary_directory(const Policy& policy) {
  // A socket's path has room for 107 bytes.
  constexpr size_t kLongest = 40;
  std::vector<std::string> directories;
  for (const std::string& given :
       {environment_variable("TMPDIR").value_or("/tmp"), std::string("/tmp"), std::string("/var/tmp")}) {
    if (::access(given.c_str(), W_OK | X_OK) != 0 || !is_directory(given)) continue;
    const std::string directory = real_path(given);
    if (directory.size() <= kLongest && !HostPath(directory).is_within(policy.workspace))
      directories.push_back(directory);
  }
  if (directories.empty()) {
    throw Error(
        fmt::format("there is no place for the canaries. Set TMPDIR to a writable directory outside the "
                    "workspace, with a path of at most {} bytes",
                    kLongest));
  }
  const auto unseen = std::find_if(directories.begin(), directories.end(), [&](const std::string& directory) {
    // The canaries' workspace could not be shown inside another mount.
    const auto covers_it = [&](const Mount& mount) {
      return GuestPath(directory).is_within(mount.destination);
    };
    return !is_mounted(policy, directory) &&
           std::none_of(policy.mounts.begin(), policy.mounts.end(), covers_it);
  });
  return unseen == directories.end() ? directories.front() : *unseen;
}

const std::string& with_mode(const std::string& path, mode_t mode) {
  check(::chmod(path.c_str(), mode), "set the mode of", path);
  return path;
}

std::string new_directory(const std::string& path, mode_t mode) {
  check(::mkdir(path.c_str(), 0700), "create", path);
  return with_mode(path, mode);
}

Fd listen_at(const std::string& path) {
  Fd socket(check(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "create a socket"));
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  check(::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), "listen on", path);
  check(::listen(socket.get(), 8), "listen on", with_mode(path, 0666));
  return socket;
}

}  // namespace

std::string plant_secret() {
  std::string secret = random_hex(16);
  check(::setenv(kCanaryVariable, secret.c_str(), 1), "set", kCanaryVariable);
  return secret;
}

bool is_mounted(const Policy& policy, const std::string& path) {
  return HostPath(path).is_within(policy.workspace) ||
         std::any_of(policy.mounts.begin(), policy.mounts.end(),
                     [&](const Mount& mount) { return HostPath(path).is_within(mount.source); });
}

KeptDirectory::KeptDirectory(std::string path, const std::string& secret) : path_(std::move(path)) {
  Pipe leash = make_pipe();
  const Fd nowhere = open_at(AT_FDCWD, "/dev/null", O_WRONLY);
  const std::vector<std::string> argv{bundled_file("ironctl-probe"), "keep", path_, secret};
  // First, so that there is no moment at which a kill would leave the directory.
  keeper_ = spawn({.program = argv[0],
                   .argv = argv,
                   .environment = {},
                   .stdio = {leash.read.get(), nowhere.get(), nowhere.get()},
                   .new_session = true});
  keeper_input_ = std::move(leash.write);
  new_directory(path_, 0755);
}

KeptDirectory::~KeptDirectory() {
  keeper_input_.reset();
  TEMP_FAILURE_RETRY(::waitpid(keeper_, nullptr, 0));
  try {
    // In case somebody killed the keeper.
    remove_tree(AT_FDCWD, path_);
  } catch (const Error& error) {
    log(LogLevel::kWarning, "canaries are left in " + path_, error);
  }
}

Canaries::Canaries(const Policy& policy, const Locations& locations, const std::string& secret)
    : tag(random_hex(6)),
      directory(absolute_path(fmt::format(".{}{}", kCanaryDirectoryPrefix, tag),
                              choose_temporary_directory(policy)),
                secret),
      state_directory(locations.state + "/run", "ic-prove-"),
      direct_listener(listen_on_loopback(0)),
      proxied_listener(listen_on_loopback(0)) {
  const auto named = [this](const std::string& parent, std::string_view name) {
    return fmt::format("{}/{}-{}", parent, name, tag);
  };
  const auto new_file = [&](const std::string& path, mode_t mode) {
    write_file(path, secret);
    return with_mode(path, mode);
  };
  file = new_file(named(directory.path(), "file"), 0644);
  state_file = new_file(named(real_path(with_mode(state_directory.path(), 0755)), "state"), 0644);
  // Other users of the machine stay out of what anybody may write.
  const std::string closed = new_directory(directory.path() + "/closed", 0700);
  blank = new_directory(closed + "/blank", 0755);
  workspace = new_directory(closed + "/workspace", 0777);
  ordinary_file = new_file(workspace + "/ordinary", 0666);
  protected_file = new_file(
      new_directory(new_directory(workspace + "/.git", 0777) + "/hooks", 0777) + "/pre-commit", 0666);
  shown = new_directory(closed + "/shown", 0755);
  shown_file = new_file(named(shown, "shown"), 0666);
  denied_file = new_file(named(shown, "denied"), 0644);
  socket = named(shown, "socket");
  socket_listener = listen_at(socket);
  fifo = named(shown, "fifo");
  check(::mkfifo(fifo.c_str(), 0600), "create", fifo);
  fifo_ends = open_at(AT_FDCWD, with_mode(fifo, 0666), O_RDWR | O_NONBLOCK);
  write_all(fifo_ends.get(), secret, fifo);
}

}  // namespace ironctl::prove
