#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ironctl::scan {

// "TYPE.NAME" for each resource in the text of a .tf or .tf.json file that runs containers. Only a plan says
// how. A manifest has no name here, as only some of them are workloads.
std::vector<std::string> declared_terraform_workloads(std::string_view text, const std::string& file);
// For the target of a posture that came from a plan or a state: its address with no index, and that as above.
std::string terraform_address_of(std::string_view target);
std::string terraform_declaration_of(const std::string& address);

}  // namespace ironctl::scan
