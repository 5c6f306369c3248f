#pragma once

#include "egress/carry.hpp"
#include "egress/rules.hpp"

namespace ironctl {

// Throws unless an agent answers there.
Fd connect_to_ssh_agent(const std::string& path);

// A Filter for that connection. It lets a client list keys and sign, and answers all else with a failure:
// other requests add or remove keys, lock the agent, or make it load a library.
class SshAgentFilter {
 public:
  void operator()(Side& client, Side& agent);

 private:
  bool awaits_answer_ = false;
};

// The lines of the user's known_hosts files that are hashed or name a host that the rules permit. Without
// them, ssh would ask about every host's key.
std::string known_hosts_for(const EgressRules& rules);

}  // namespace ironctl
