#pragma once

#include "scan/readings.hpp"

namespace ironctl::scan {

// Bounds the work that references between services and files can multiply.
class Budget {
 public:
  // Pays for handling the node and all below it.
  void spend(const Node& node);

 private:
  size_t spent_ = 0;
};

// A Compose file's services, networks, volumes, secrets and configs, with variables, documents, `extends` and
// `include` applied. A service keeps only the fields that a scan reads, and its `networks` is always a
// mapping. Each further file merges over those before it.
NodePtr load_compose_project(const std::vector<std::string>& paths);

// An entry of a service's `volumes`, in the short or the long form.
HostMount read_volume(const Node& entry);

}  // namespace ironctl::scan
