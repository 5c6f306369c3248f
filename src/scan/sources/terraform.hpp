#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ironctl::scan {

// "TYPE.NAME" for each resource in the text of a .tf file that runs containers. Only a plan says how.
// A kubernetes_manifest has no name here, as only some of them are workloads.
std::vector<std::string> declared_terraform_workloads(std::string_view hcl);
// The same for the target of a posture that came from a plan or a state.
std::string terraform_declaration_of(std::string_view target);

}  // namespace ironctl::scan
