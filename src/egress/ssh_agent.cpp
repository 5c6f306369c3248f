#include "egress/ssh_agent.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/locations.hpp"
#include "base/text.hpp"

namespace ironctl {
namespace {

using namespace std::string_view_literals;

// With its length in front. Empty until it is whole.
std::string_view next_agent_message(const wire::ByteQueue& input) {
  if (input.size() < 4) return {};
  size_t size = 0;
  for (const char byte : input.view().substr(0, 4)) size = size << 8 | static_cast<uint8_t>(byte);
  if (size == 0 || size + 4 > Side::kLimit)
    throw Error("a message to or from the SSH agent is larger than 128 KiB");
  return input.size() < size + 4 ? std::string_view() : input.view().substr(0, size + 4);
}

// draft-ietf-sshm-ssh-agent. By the extension, the agent learns which host a signature is for.
bool is_harmless_to_agent(std::string_view request) {
  constexpr char kListKeys = 11;
  constexpr char kSign = 13;
  return request[0] == kListKeys || request[0] == kSign ||
         request.starts_with("\x1b\0\0\0\x18session-bind@openssh.com"sv);
}

bool is_permitted_ssh_host(const EgressRules& rules, std::string name) {
  if (name.starts_with('[')) name = name.substr(1, name.find(']') - 1);
  return name.starts_with('|') || rules.permits_name({.host = to_lower(name)});
}

}  // namespace

Fd connect_to_ssh_agent(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty())
    throw Error("--ssh-agent: SSH_AUTH_SOCK is not set. Start ssh-agent, and add a key with ssh-add");
  if (path.size() >= sizeof address.sun_path) throw os_error(ENAMETOOLONG, "reach the SSH agent at", path);
  path.copy(address.sun_path, path.size());
  Fd socket(check(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "create a socket"));
  check(::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
        "reach the SSH agent at", path);
  return socket;
}

void SshAgentFilter::operator()(Side& client, Side& agent) {
  while (client.has_room()) {
    Side& speaker = awaits_answer_ ? agent : client;
    const std::string_view message = next_agent_message(speaker.in);
    if (message.empty()) {
      client.out_ended = agent.out_ended = speaker.in_ended || agent.in_ended;
      if (client.out_ended) client.in.consume(client.in.size());
      return;
    }
    if (awaits_answer_ || is_harmless_to_agent(message.substr(4))) {
      (awaits_answer_ ? client : agent).out.append(message);
      awaits_answer_ = !awaits_answer_;
    } else {
      client.out.append("\0\0\0\1\5"sv);
    }
    speaker.in.consume(message.size());
  }
}

std::string known_hosts_for(const EgressRules& rules) {
  constexpr size_t kMostBytes = 512 * kKiB;
  std::string kept;
  for (const std::string& path :
       {std::string("/etc/ssh/ssh_known_hosts"), user_home() + "/.ssh/known_hosts"}) {
    for (const std::string& line : split(decode_text_file(try_read_file(path).value_or("")), '\n')) {
      const std::vector<std::string> names = split(line.substr(0, line.find_first_of(" \t")), ',');
      const auto is_wanted = [&](const std::string& name) { return is_permitted_ssh_host(rules, name); };
      // A marker names an authority, or revokes a key.
      if (kept.size() < kMostBytes && !line.starts_with('#') &&
          (line.starts_with('@') || std::ranges::any_of(names, is_wanted)))
        kept.append(trim(line)).append("\n");
    }
  }
  return kept;
}

}  // namespace ironctl
