#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

namespace ironctl {

// What a sandbox's network has seen, for results and the audit log.
struct Traffic {
  std::set<std::string> reached;
  // Hosts or requests, with the flags that would allow each.
  std::map<std::string, std::string> refused;
  std::vector<std::string> notes;

  // Keeps no more than a command could make anybody read.
  void add(const Traffic& more);
};

}  // namespace ironctl
