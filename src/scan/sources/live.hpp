#pragma once

#include "scan/posture.hpp"

// Readers for what exists on a machine, and is not defined in a project. Each throws with the cause.
namespace ironctl::scan {

// A bundle's directory, or its config.json.
Posture read_bundle(const std::string& path);

struct Engine {
  std::string name;  // docker, podman or nerdctl
  std::string program;
};
Posture read_container(const Engine& engine, const std::string& name);
Posture read_engine_image(const Engine& engine, const std::string& name);
// `config` is the object of an image's configuration that has `User`.
Posture read_image_config(const Node& config, const std::string& source, const std::string& name);

}  // namespace ironctl::scan
