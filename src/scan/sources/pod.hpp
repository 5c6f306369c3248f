#pragma once

#include "scan/sources/workloads.hpp"

// The mapping from a pod to postures, which every source of Kubernetes objects shares.
namespace ironctl::scan {

// Every container of every pod spec in the object, in its `items`, and in an OpenShift Template's `objects`.
void read_manifest(const Node& object, Workloads& found);

// Every container of one pod spec: ordinary, init and ephemeral.
void read_pod(const Node& pod, const std::string& workload, const Origin& origin, Workloads& found);

}  // namespace ironctl::scan
