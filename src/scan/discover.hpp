#pragma once

#include "scan/sources/sources.hpp"

namespace ironctl::scan {

struct Discovery {
  Postures postures;  // in the order of their paths
  // One for each file that defines workloads, or may, and could not be graded.
  std::vector<std::string> faults;
};

// Every workload that is defined below a folder, in any format of the table of sources.
Discovery discover(const std::string& root, Request request);

}  // namespace ironctl::scan
