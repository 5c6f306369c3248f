#pragma once

#include "wire/messages.hpp"

// How a command has the init start a program that it could not start itself. On the socket it sends the size
// and bytes of a Delegation, with its streams attached, and then a byte for each signal. The answer is a wait
// status.
namespace ironctl::guest {

constexpr const char* kDelegationSocket = "/dev/.ironctl-run";
// The real strace, where the init has taken its place.
constexpr const char* kRealTracer = "/dev/.ironctl-strace";
// In a build, what lies here is in no layer.

struct Account {
  uint32_t uid = 0;
  uint32_t gid = 0;
  std::vector<uint32_t> groups;

  void visit(auto& field) { field(uid, gid, groups); }
};

struct Delegation {
  // One of the ids of the guest's root. With none, it is a tracer of system calls, under the command's own.
  std::optional<Account> account;
  wire::Start start;
  uint64_t lineage_mark = 0;
  // In a build: directories to bind while it runs, by their targets.
  std::map<std::string, std::string> binds;

  void visit(auto& field) { field(account, start, lineage_mark, binds); }
};

}  // namespace ironctl::guest
