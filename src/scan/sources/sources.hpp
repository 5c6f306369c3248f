#pragma once

#include "scan/posture.hpp"

// Each gives at least one Posture, or throws with the file, the line and the cause.
namespace ironctl::scan {

// With no name, every service if `all` is set, or else the only one.
std::vector<Posture> read_compose(const std::string& path, const std::optional<std::string>& service,
                                  bool all);

// Every container of every workload, in the order of the input.
std::vector<Posture> read_kubernetes(const std::string& path);

// A bundle's directory, or its config.json.
Posture read_bundle(const std::string& path);

// A live sandbox of ours, by its name or its session's.
std::optional<Posture> read_sandbox(const std::string& name, const std::string& state);

struct Engine {
  std::string name;  // docker, podman or nerdctl
  std::string program;
};
Posture read_container(const Engine& engine, const std::string& name);

}  // namespace ironctl::scan
