#pragma once

#include "builder/recipe.hpp"

namespace ironctl::builder {

// Builds what a project's devcontainer.json describes. The file is the project's, so nothing in it reaches
// the host or widens a sandbox: such keys are named, and left out. `arguments` and `target` win over the
// file's.
Draft build_devcontainer(Workshop& workshop, const std::string& project, Variables arguments,
                         const std::string& target);

}  // namespace ironctl::builder
