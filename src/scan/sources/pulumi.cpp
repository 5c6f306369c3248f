#include <fmt/core.h>

#include <algorithm>

#include "scan/input/expressions.hpp"
#include "scan/sources/app_runner.hpp"
#include "scan/sources/ecs.hpp"
#include "scan/sources/pod.hpp"
#include "scan/sources/sources.hpp"

namespace ironctl::scan {
namespace {

// Pulumi's own signatures.
constexpr std::string_view kComputedValue = "04da6b54-80e4-46f7-96ec-b56ff0331ba9";
constexpr std::string_view kSpecialValueKey = "4dabf18193072939515e22adb298388d";

// These run containers, in a form that is not read.
constexpr std::array<std::string_view, 7> kUnreadPulumiTypes{"kubernetes:helm.sh/v3:Release",
                                                             "docker:index/container:Container",
                                                             "gcp:cloudrun/service:Service",
                                                             "gcp:cloudrunv2/service:Service",
                                                             "gcp:cloudrunv2/job:Job",
                                                             "azure:containerservice/group:Group",
                                                             "azure-native:containerinstance:ContainerGroup"};

std::string pulumi_unknown_in(const Node& node) {
  if (node.value == kComputedValue || node.value == "[unknown]") return "an output";
  return node.value == "[secret]" || node.members.contains(kSpecialValueKey) ? "a secret" : "";
}

void read_pulumi_resource(const Node& resource, Workloads& found) {
  const std::string& type = resource.peek("type").value;
  const std::string& urn = resource.peek("urn").value;
  const std::string name = urn.substr(urn.rfind(':') + 1, 256);
  // The old half of a replacement.
  if (resource.peek("delete").value == "true") return;
  const Node& values =
      resource.peek("inputs").members.empty() ? resource.peek("outputs") : resource["inputs"];
  if (std::find(kUnreadPulumiTypes.begin(), kUnreadPulumiTypes.end(), type) != kUnreadPulumiTypes.end()) {
    found.add_unseen(name, resource.place, fmt::format("resources of the type {} are not read", type));
  } else if (type.starts_with("kubernetes:") && values) {
    Node object = *hide_expressions(values, pulumi_unknown_in);
    // A program may leave these to the provider.
    const auto text = [](const std::string& value) {
      return std::make_shared<Node>(Node{.kind = Node::Kind::kText, .value = value});
    };
    object.members.emplace("kind", text(type.substr(type.rfind(':') + 1)));
    Node metadata = object.peek("metadata").kind == Node::Kind::kMap ? object["metadata"]
                                                                     : Node{.kind = Node::Kind::kMap};
    metadata.members.emplace("name", text(name));
    object.members["metadata"] = std::make_shared<Node>(std::move(metadata));
    read_manifest(object, found);
  } else if (type == "aws:ecs/taskDefinition:TaskDefinition" || type == "aws-native:ecs:TaskDefinition") {
    read_task_definition(*hide_expressions(values ? values : resource, pulumi_unknown_in), name, found);
  } else if (type == "aws:apprunner/service:Service" || type == "aws-native:apprunner:Service") {
    add_app_runner_service(name, resource.place, found);
  }
}

std::vector<const Node*> pulumi_resources(const Node& document) {
  std::vector<const Node*> resources;
  for (const char* path : {"deployment.resources", "checkpoint.latest.resources", "resources"}) {
    for (const NodePtr& resource : document.peek(path).items) resources.push_back(resource.get());
  }
  // A replacement takes several steps.
  std::set<std::string_view> seen;
  for (const NodePtr& step : document.peek("steps").items) {
    const Node& state = step->peek("newState");
    if (state && (!state.peek("urn") || seen.insert(state["urn"].text()).second)) resources.push_back(&state);
  }
  return resources;
}

}  // namespace

Source pulumi_source() {
  return {
      .name = "pulumi",
      .value_name = "PATH",
      .help = "Grade the JSON of `pulumi stack export` or `pulumi preview --json`, or a folder with it",
      .wanted =
          "Kubernetes or ECS workload. Give it the JSON of `pulumi stack export` or `pulumi preview --json`",
      .read =
          [](const Node& document, Workloads& found) {
            for (const Node* resource : pulumi_resources(document)) read_pulumi_resource(*resource, found);
          },
      .markers = {"urn:pulumi:"},
      .owns_document =
          [](const Node& document) {
            const std::vector<const Node*> resources = pulumi_resources(document);
            return !resources.empty() && resources[0]->peek("urn");
          }};
}

}  // namespace ironctl::scan
