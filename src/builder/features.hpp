#pragma once

#include "builder/context.hpp"
#include "builder/stage.hpp"

// The features of a devcontainer.json: directories with an install.sh, from the project or from a registry.
namespace ironctl::builder {

struct Feature {
  std::string reference;
  std::string directory;
  // Its devcontainer-feature.json.
  Json description;
  // As variables, with the defaults.
  std::map<std::string, std::string> options;
};

// With all that they depend on, in the order to install them. `folder` is that of the settings, within
// `project`.
std::vector<Feature> gather_features(Workshop& workshop, const Json& settings, const Context& project,
                                     const std::string& folder);

}  // namespace ironctl::builder
