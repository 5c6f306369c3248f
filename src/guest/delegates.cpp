#include "guest/delegates.hpp"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <cstring>

#include "base/error.hpp"
#include "guest/filter.hpp"
#include "guest/identity.hpp"
#include "guest/terminal.hpp"

namespace ironctl::guest {
namespace {

// Further ones wait.
constexpr size_t kMostClients = 256;
constexpr size_t kLargestDelegation = size_t{4} << 20;
constexpr size_t kMostStreams = 4;
// The ids of ordinary accounts and of mapped ones, short of "no id".
constexpr uint32_t kIdCount = UINT32_MAX - 1;

// Every id is itself, but that the init's is left out, and that `root` and 0 change places.
std::string id_map_for(uint32_t root, uint32_t init) {
  std::string map;
  const auto add = [&](uint32_t inside, uint32_t outside, uint32_t count) {
    if (count > 0)
      map += std::to_string(inside) + " " + std::to_string(outside) + " " + std::to_string(count) + "\n";
  };
  add(0, root, 1);
  if (root > 0) {
    add(1, 1, root - 1);
    add(root, 0, 1);
  }
  add(root + 1, root + 1, init - root - 1);
  add(init + 1, init + 1, kIdCount - init);
  return map;
}

}  // namespace

Fd Delegates::listen(const wire::Setup& setup) {
  if (!setup.root.writable && ::access(kRealTracer, F_OK) < 0) return {};
  Fd socket(check(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "create a socket"));
  sockaddr_un address{.sun_family = AF_UNIX};
  std::string_view(kDelegationSocket).copy(address.sun_path, sizeof address.sun_path - 1);
  check(::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), "create",
        kDelegationSocket);
  check(::chmod(kDelegationSocket, 0666), "set the mode of", kDelegationSocket);
  check(::listen(socket.get(), kMostClients), "listen on", kDelegationSocket);
  return socket;
}

void Delegates::watch(Poller& poller) {
  clients_.remove_if([](const Client& client) { return !client.socket && !client.child; });
  if (listener_ && clients_.size() < kMostClients) {
    poller.on_readable(listener_.get(), [this] {
      if (Fd socket{::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)})
        clients_.push_back({std::move(socket)});
    });
  }
  for (Client& client : clients_) {
    if (client.socket) poller.on_readable(client.socket.get(), [this, &client] { receive(client); });
  }
}

void Delegates::receive(Client& client) {
  std::array<char, 16384> bytes{};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kMostStreams * sizeof(int))> control{};
  iovec part{bytes.data(), bytes.size()};
  msghdr message{
      .msg_iov = &part, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
  const ssize_t count = ::recvmsg(client.socket.get(), &message, MSG_CMSG_CLOEXEC);
  if (count < 0 && errno == EAGAIN) return;
  if (const cmsghdr* rights = count > 0 ? CMSG_FIRSTHDR(&message) : nullptr;
      rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
    std::vector<int> passed((rights->cmsg_len - CMSG_LEN(0)) / sizeof(int));
    std::memcpy(passed.data(), CMSG_DATA(rights), passed.size() * sizeof(int));
    client.streams.clear();
    for (const int fd : passed) client.streams.emplace_back(fd);
  }
  if (count <= 0 || client.unread.append(bytes.data(), count).size() > kLargestDelegation) {
    if (client.child) ::kill(-client.child->pid(), SIGKILL);
    return client.socket.reset();
  }
  if (!client.child && client.unread.size() >= sizeof(uint64_t)) {
    const auto size = wire::decode<uint64_t>(client.unread);
    if (client.unread.size() - sizeof size < size) return;
    try {
      start(client, wire::decode<Delegation>(std::string_view(client.unread).substr(sizeof size, size)));
      client.unread.erase(0, sizeof size + size);
    } catch (const Error& error) {
      const std::string refusal = wire::encode(W_EXITCODE(kCannotRun, 0)) + error.what();
      ::send(client.socket.get(), refusal.data(), refusal.size(), MSG_NOSIGNAL);
      return finish(client, 0);
    }
  }
  if (!client.child) return;
  for (const char number : std::exchange(client.unread, {})) {
    if (::kill(-client.child->pid(), number) < 0) ::kill(client.child->pid(), number);
  }
}

void Delegates::start(Client& client, Delegation request) {
  const std::vector<Fd> streams = std::move(client.streams);
  if (streams.size() < 3) throw Error("the request came without its streams");
  if (request.account && !setup_.root.writable)
    throw Error("this sandbox has no root. Start it with --writable-root");
  if (!request.binds.empty() && !setup_.root.builds) throw Error("only a build has mounts of its own");
  for (const auto& [target, source] : request.binds) {
    check(::mount(source.c_str(), target.c_str(), nullptr, MS_BIND, nullptr), "mount", target);
    client.mounted.insert(client.mounted.begin(), target);
  }
  request.start.terminal = {};
  Child::Plan plan{.uid = setup_.command_uid,
                   .lineage_mark = request.lineage_mark,
                   .filter = filter_for(request.account ? Role::kRoot : Role::kCallTracer, setup_),
                   .approved = approved_,
                   .request = std::move(request.start),
                   .stdio = {streams[0].get(), streams[1].get(), streams[2].get()},
                   .dev_tty = streams.size() > 3 ? streams[3].get() : -1};
  if (request.account) {
    plan.uid = 0;
    plan.approved->uids = plan.approved->gids = {};
    plan.approved->capabilities = plan.approved->bounding_set = setup_.root.capabilities;
    plan.root = {setup_.root.capabilities, *request.account, [this](pid_t process) { map_ids(process); }};
  }
  client.child = std::make_unique<Child>(std::move(plan));
}

void Delegates::map_ids(pid_t process) const {
  const std::string map = id_map_for(setup_.root.is_the_user ? setup_.command_uid : 0, setup_.init_uid);
  std::vector<Fd> files;
  {
    // The files of a process that cannot be traced are uid 0's, until its namespace has a root.
    const ActingAs owner(setup_, 0);
    for (const char* name : {"/uid_map", "/gid_map"}) {
      const std::string path = "/proc/" + std::to_string(process) + name;
      files.emplace_back(check(::open(path.c_str(), O_WRONLY | O_CLOEXEC), "open", path));
    }
  }
  for (const Fd& file : files) check(::write(file.get(), map.data(), map.size()), "give root its ids");
}

void Delegates::finish(Client& client, int wait_status) {
  for (const std::string& target : std::exchange(client.mounted, {})) ::umount2(target.c_str(), MNT_DETACH);
  const std::string answer = wire::encode(wait_status);
  if (client.child) ::send(client.socket.get(), answer.data(), answer.size(), MSG_NOSIGNAL);
  client.socket.reset();
  client.child.reset();
}

void Delegates::on_exit(pid_t pid, int wait_status) {
  for (Client& client : clients_) {
    if (client.child && client.child->pid() == pid) finish(client, wait_status);
  }
}

void Delegates::forget_all() {
  for (Client& client : clients_) finish(client, SIGKILL);
}

}  // namespace ironctl::guest
