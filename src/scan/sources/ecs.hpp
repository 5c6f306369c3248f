#pragma once

#include "scan/sources/workloads.hpp"

namespace ironctl::scan {

// Every container of an ECS task definition, as the API, CloudFormation, Terraform or Pulumi spells it.
void read_task_definition(const Node& task, const std::string& name, Workloads& found);

}  // namespace ironctl::scan
