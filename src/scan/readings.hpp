#pragma once

#include "scan/posture.hpp"

// How to read what several sources write alike.
namespace ironctl::scan {

// A "user[:group]" string. Absent is root.
Fact<User> read_user(const Node& user);
// For a source in which the image decides the user where none is given: absent is unknown.
Fact<User> read_stated_user(const Node& user);
// A runAsUser, which is a number and never a name. It must be present.
Fact<User> read_user_id(const Node& uid);
// Unknown where it is absent or unresolved; `name` is what to call it then.
Fact<Answer> read_flag(const Node& flag, std::string_view name);
// The same, but absent is no.
Fact<Answer> read_switch(const Node& flag);

// "cap_chown" as "CHOWN".
std::set<std::string> capability_names(const Node& list);
void read_capabilities(const Node& dropped, const Node& added, Posture& posture);
bool is_docker_default(const std::string& capability);
std::set<std::string> docker_defaults();
bool has_podman_defaults(const std::set<std::string>& capabilities);

// Whether an OCI seccomp profile denies anything.
bool profile_filters(const Node& profile);
Fact<Answer> read_security_options(const Node& options);

// Sets the network, and whether it is the host's, from "host", "none" or another mode.
void set_network(Posture& posture, const Fact<Reach>& network);
Reach reach_of(std::string_view mode);
// For a mode that cannot be followed further: `container:X` is unknown, and absent is a bridge.
Fact<Reach> read_network_mode(const Node& mode);
Fact<Answer> read_host_mode(const Node& mode);

// What a service that runs containers for its customers decides by itself: it filters system calls, gives
// a network, and shares nothing of its hosts. What the workload is seen to ask against that stays.
void apply_managed_platform(Posture& posture, std::string_view platform);

// For facts that were read from a program's output, whose lines mean nothing to a person.
void relocate(Posture& posture, const Place& place);

struct HostMount {
  std::string source;
  std::string target;
  Place place;
};
// "source:target[:mode]".
HostMount split_mount(const Node& entry);
Answer exposes_socket(const HostMount& mount);
// The same two tests as regular expressions for an admission policy, which sees no ".." in a path: the
// names of sockets, for a source or a target in lower case, and the directories that hold one.
std::string socket_name_pattern();
std::string socket_directory_pattern();
// Keeps the worse: exposed, then unknown, then not.
void add_exposure(Posture& posture, const Fact<Answer>& exposure);
// Takes the mount into the posture, and says whether it may stay.
bool add_mount(Posture& posture, const HostMount& mount);

// "gVisor", "Kata" or "Firecracker", or nothing.
std::string_view hardened_runtime(std::string_view runtime);

// Notes on what the score leaves out.
void note_capabilities(Posture& posture);
void note_missing_limits(Posture& posture, bool memory, bool cpu, bool pids);
void note_devices(Posture& posture, const Node& devices);
// For a source that names a runtime but cannot show its flags.
void note_unseen_runsc_flags(Posture& posture);

}  // namespace ironctl::scan
