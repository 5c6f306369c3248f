#pragma once

#include "policy/resolve.hpp"

namespace ironctl::clients {

// How to start a server that has the same policy in any directory, given only HOME and PATH.
struct Launch {
  std::string program;
  std::vector<std::string> arguments;
  // Every variable that moves ironctl's files. One that is unset has an empty value.
  std::map<std::string, std::string> locations;
  // Variables that sandboxes take from the server's environment. Their values are never recorded.
  std::vector<std::string> passed_on;
  // Variables whose values are among the arguments.
  std::vector<std::string> spelled_out;
  Policy policy;
  std::vector<std::string> notes;
};

// Throws where the server would refuse the policy.
Launch plan_launch(const PolicyRequest& request);

}  // namespace ironctl::clients
