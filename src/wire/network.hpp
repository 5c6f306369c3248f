#pragma once

#include "wire/codec.hpp"

// The messages about a sandbox's network. The init listens on the sandbox's loopback, and hands what arrives
// to the host, which decides everything.
namespace ironctl::wire {

constexpr uint16_t kProxyPort = 61080;
// The host answers each allowed name with an address of 127.77.0.0/16. Connections to any port of those are
// redirected to this one.
constexpr uint16_t kRedirectPort = 61081;
constexpr uint32_t kNamedAddresses = 0x7f4d0000;
constexpr uint32_t kNamedMask = 0xffff0000;

// Past this, new connections wait.
constexpr size_t kMaxConnections = 512;

constexpr std::string_view kNetworkDirectory = "/dev/.ironctl-net";
constexpr std::string_view kTrustBundlePath = "/dev/.ironctl-net/roots.pem";
constexpr std::string_view kSshAgentPath = "/dev/.ironctl-net/ssh-agent";

struct NetworkSetup {
  bool proxy = false;
  bool answers_names = false;
  bool redirects = false;
  // Ports of the sandbox's loopback that lead out.
  std::vector<uint16_t> entrances;
  bool ssh_agent = false;
  std::string known_hosts;
  // By their paths, in the directory above. The trust bundle also takes the place of the system's.
  std::map<std::string, std::string> files;

  void visit(auto& field) {
    field(proxy, answers_names, redirects, entrances, ssh_agent, known_hosts, files);
  }
};

// Where a program has connected to.
struct Arrival {
  enum class Kind { kProxy, kNamed, kEntrance, kSshAgent };

  Kind kind = Kind::kProxy;
  uint32_t address = 0;
  uint16_t port = 0;

  void visit(auto& field) { field(kind, address, port); }
};

// A DNS message, with the address and port of the program that asks.
struct Datagram {
  uint32_t address = 0;
  uint16_t port = 0;
  std::string bytes;
  bool needs_redirect = false;

  void visit(auto& field) { field(address, port, bytes, needs_redirect); }
};

// Asks for a connection to a port of the guest's loopback. If it succeeds, the stream starts with one byte
// that says so.
struct Dial {
  uint16_t port = 0;

  void visit(auto& field) { field(port); }
};

}  // namespace ironctl::wire
