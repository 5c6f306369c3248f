#include <fmt/core.h>

#include "base/text.hpp"
#include "scan/input/expressions.hpp"
#include "scan/input/walk.hpp"
#include "scan/sources/app_runner.hpp"
#include "scan/sources/ecs.hpp"
#include "scan/sources/sources.hpp"

namespace ironctl::scan {
namespace {

std::string intrinsic_in(const Node& node) {
  if (node.local_tag) return node.value.empty() ? "a function" : node.value;
  if (contains(node.value, "{{resolve:")) return node.value;
  for (const auto& [key, member] : node.members) {
    if (key.starts_with("Fn::") || (key == "Ref" && node.members.size() == 1))
      return key + " " + member->value;
  }
  return {};
}

void read_stack_resources(const Node& resources, Workloads& found) {
  for (const auto& [key, resource] : resources.map()) {
    const std::string name = key.substr(0, 256);
    // Its last item is the resources that it repeats.
    if (key.starts_with("Fn::ForEach") && !resource->list().empty())
      read_stack_resources(*resource->items.back(), found);
    if (key == "Fn::Transform") found.add_unseen(name, resource->place, "a macro adds resources");
    const std::string& type = resource->peek("Type").value;
    if (type == "AWS::ECS::TaskDefinition") {
      const Node& properties = (*resource)["Properties"];
      if (!properties) throw resource->place.error(fmt::format("{} has no Properties", quote(name)));
      read_task_definition(*hide_expressions(properties, intrinsic_in), name, found);
    } else if (type == "AWS::AppRunner::Service") {
      add_app_runner_service(name, resource->place, found);
    } else if (type == "AWS::Batch::JobDefinition") {
      found.add_unseen(name, resource->place, fmt::format("resources of the type {} are not read", type));
    } else if (type == "AWS::CloudFormation::Stack" || type == "AWS::Serverless::Application") {
      found.note("The template has a nested stack, which is graded only where its own template is scanned.");
    }
  }
}

bool is_stack_template(const Node& document) {
  return document.peek("Resources").kind == Node::Kind::kMap;
}

void read_stack_template(const Node& document, Workloads& found) {
  if (is_stack_template(document)) read_stack_resources(document["Resources"], found);
}

void load_stack_templates(const std::string& path, const Request& request, Workloads& found) {
  const auto wanted = [](std::string_view name) {
    return is_document_name(name) || name.ends_with(".template");
  };
  for (const std::string& file : files_at(path, wanted, request))
    read_file_with(read_stack_template, file, found);
}

}  // namespace

Source cloudformation_source() {
  return {.name = "cloudformation",
          .value_name = "PATH",
          .help = "Grade a CloudFormation template, or a folder of them",
          .wanted = "AWS::ECS::TaskDefinition or AWS::AppRunner::Service",
          .read = read_stack_template,
          .load = load_stack_templates,
          .markers = {"AWS::ECS::TaskDefinition", "AWS::AppRunner::Service", "AWS::Batch::JobDefinition"},
          .owns_document = is_stack_template};
}

Source sam_source() {
  Source source = cloudformation_source();
  source.name = "sam";
  source.help = "Grade a SAM template, or a folder of them";
  source.markers = {};
  source.owns_document = [](const Node& document) {
    return is_stack_template(document) && contains(document.peek("Transform").flow(), "AWS::Serverless");
  };
  return source;
}

}  // namespace ironctl::scan
