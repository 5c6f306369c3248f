#pragma once

#include <vector>

#include "policy/host_rule.hpp"

namespace ironctl {

struct Assignment;
struct Policy;

// A token that commands can use at some hosts, and cannot read.
struct Secret {
  std::string name;  // of the variable that holds its placeholder in the sandbox
  std::vector<HostRule> hosts;

  // Where the value comes from: a command's output if there is one, else a file, else a variable of the host.
  std::vector<std::string> command;
  std::string file;
  std::string variable;
  // That variable's, when the policy was read. Empty if it was not set.
  std::string value;

  // NAME@HOST[,HOST...], with no value and no source.
  [[nodiscard]] std::string text() const;
  void visit(auto& field) { field(name, hosts, command, file, variable, value); }
};

// From that form, or from a JSON object of the policy file. Entries with one name add up.
void add_secret(Policy& policy, const Assignment& given);
// Throws if a command in the sandbox could read a value, or choose where one comes from.
void refuse_exposed_secrets(const Policy& policy);

}  // namespace ironctl
