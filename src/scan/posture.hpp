#pragma once

#include <set>

#include "scan/input/node.hpp"

namespace ironctl::scan {

// In each of these, what nobody has set is unknown.
enum class Answer : uint8_t { kUnknown, kNo, kYes };
enum class User : uint8_t { kUnknown, kRoot, kRemappedRoot, kNonRoot };
enum class Reach : uint8_t { kUnknown, kHost, kNone, kOther };
// What the named capabilities are added to. kExact means that they are the whole set.
enum class Baseline : uint8_t { kUnknown, kDefaults, kAllDropped, kExact };

inline Answer answer(bool yes) {
  return yes ? Answer::kYes : Answer::kNo;
}

template <typename T>
struct Fact {
  T value{};
  std::string evidence;  // what the source says, in its own terms
  Place place;
};

enum class Syntax : uint8_t { kCompose, kKubernetes, kEngine, kBundle, kSandbox };

// Where a container stands in a Kubernetes manifest.
struct PodAddress {
  size_t workload = 0;  // its number in the input
  std::string head;     // the YAML that names the workload in a patch
  std::string_view spec_path;
  std::string_view list;
  bool host_process = false;
};

// What a fix needs to know of the source. It has no part in the score.
struct Origin {
  Syntax syntax{};
  std::string name;  // of the service, the container in a pod, or an engine's image
  // The mounts that may stay, in flow form, for syntaxes that replace the whole list.
  std::vector<std::string> kept_mounts;
  // The targets of those that must go.
  std::vector<std::string> bad_mounts;
  bool borrows_mounts = false;
  bool uses_api_socket = false;
  NodePtr config;  // a bundle's
  PodAddress pod;
};

// How one container is confined, whichever source told of it.
struct Posture {
  std::string source;
  std::string target;
  Place place;

  Fact<User> user;
  Fact<Answer> privileged;
  Fact<Baseline> capabilities;
  std::set<std::string> named_capabilities;
  Fact<Answer> seccomp;
  Fact<Reach> network;
  Fact<Answer> read_only;
  Fact<Answer> socket_exposed;
  Fact<Answer> host_pid;
  Fact<Answer> host_ipc;
  Fact<Answer> host_network;

  std::string runtime;
  std::vector<std::string> notes;
  Origin origin;
};

}  // namespace ironctl::scan
