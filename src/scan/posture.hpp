#pragma once

#include <array>
#include <set>

#include "scan/input/node.hpp"

namespace ironctl::scan {

// In each of these, what nobody has set is unknown.
enum class Answer : uint8_t { kUnknown, kNo, kYes };
enum class User : uint8_t { kUnknown, kRoot, kRemappedRoot, kNonRoot };
enum class Reach : uint8_t { kUnknown, kHost, kNone, kOther };
// What the named capabilities are added to. kExact means that they are the whole set.
enum class Baseline : uint8_t { kUnknown, kDefaults, kAllDropped, kExact };

// How far a Dockerfile follows one good practice.
enum class Practice : uint8_t { kUnknown, kBroken, kPartial, kFollowed };

// Indexes of a container's dimensions. A Dockerfile has as many others.
enum Axis : size_t { kUser, kCapabilities, kSeccomp, kNetwork, kRootfs, kSocket, kNamespaces, kAxes };

inline Answer answer(bool yes) {
  return yes ? Answer::kYes : Answer::kNo;
}

template <typename T>
struct Fact {
  T value{};
  std::string evidence;  // what the source says, in its own terms
  Place place;
};

enum class Syntax : uint8_t { kCompose, kKubernetes, kEngine, kBundle, kSandbox, kAdvised };

// For each dimension, what to write in a source for which no patch can be made. Empty where nothing helps.
using Advice = std::array<std::string_view, kAxes>;

// Where a container stands in a Kubernetes manifest.
struct PodAddress {
  std::string head;  // the YAML that names the workload in a patch
  std::string spec_path;
  std::string_view list;
  bool host_process = false;
  bool host_fields_absent = false;
  bool capabilities_absent = false;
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
  // Compose's `secrets` and `configs`, each as a line that leaves out those with a socket.
  std::vector<std::string> file_overrides;
  const Advice* advice = nullptr;
  NodePtr config;  // a bundle's
  PodAddress pod;
};

// An image says nothing of how it is run, but for its user.
enum class Subject : uint8_t { kContainer, kImage, kDockerfile };

// How one container is confined, whichever source told of it.
struct Posture {
  std::string source;
  std::string target;
  Place place;
  Subject subject = Subject::kContainer;
  bool joins_previous = false;  // it is in one pod, task or group with the posture before it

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
  std::vector<Fact<Practice>> practices;  // a Dockerfile's, one for each of its dimensions

  std::string runtime;
  std::vector<std::string> notes;
  Origin origin;
};
using Postures = std::vector<Posture>;

}  // namespace ironctl::scan
