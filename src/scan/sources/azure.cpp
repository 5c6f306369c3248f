#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "scan/input/expressions.hpp"
#include "scan/input/walk.hpp"
#include "scan/readings.hpp"
#include "scan/sources/helpers.hpp"

namespace ironctl::scan {
namespace {

constexpr Advice kAzureAdvice{"securityContext.runAsUser: 65532",
                              "securityContext.capabilities: {drop: [ALL]}, with none added"};

std::string arm_expression_in(const Node& node) {
  const std::string_view text = trim(node.value);
  return text.starts_with('[') && text.ends_with(']') && !text.starts_with("[[") ? node.value : "";
}

// A template nests each object's fields under `properties`, and the CLI's output does not.
const Node& arm_properties(const Node& object) {
  return object.loose("properties") ? object.loose("properties") : object;
}

// The member, or an opaque node if a `copy` loop makes it.
NodePtr arm_member(const Node& object, std::string_view key) {
  for (const NodePtr& loop : object.loose("copy").items) {
    const Node& name = loop->loose("name");
    if (!object.opaque && (name.opaque || to_lower(name.value) == to_lower(key)))
      return make_opaque(std::string(key), loop->place, "a copy loop");
  }
  return std::make_shared<Node>(object.loose(key));
}

void read_azure_container(const Node& container, Posture& posture) {
  const Node& context = arm_properties(container).loose("securityContext");
  const Node& uid = context.loose("runAsUser");
  posture.user = uid ? read_user_id(uid) : read_stated_user(uid);
  posture.privileged = read_switch(context.loose("privileged"));
  const Node& capabilities = context.loose("capabilities");
  read_capabilities(*arm_member(capabilities, "drop"), *arm_member(capabilities, "add"), posture);
  posture.read_only = {Answer::kNo, "Container Instances has no such setting"};
  apply_managed_platform(posture, "Container Instances");
  note_capabilities(posture);
}

void read_container_group(const Node& group, Workloads& found) {
  const std::string name = "group " + short_name(group.loose("name"));
  const size_t first = found.size();
  for (const char* list : {"containers", "initContainers"}) {
    const NodePtr containers = arm_member(arm_properties(group), list);
    if (containers->opaque) return found.add_unseen(name, containers->place, containers->describe());
    for (const NodePtr& container : containers->list()) {
      Posture posture{.target = fmt::format("{}, container {}", name, short_name(container->loose("name"))),
                      .place = container->place,
                      .joins_previous = found.size() > first,
                      .origin = {.syntax = Syntax::kAdvised, .advice = &kAzureAdvice}};
      read_azure_container(*container, posture);
      found.add(std::move(posture));
    }
  }
  if (found.size() == first) throw group.place.error(fmt::format("{} has no containers", quote(name)));
}

bool is_container_group(const Node& node) {
  return std::any_of(node.members.begin(), node.members.end(), [](const auto& member) {
    return to_lower(member.first) == "type" &&
           to_lower(member.second->value) == "microsoft.containerinstance/containergroups";
  });
}

bool holds_container_group(const Node& node) {
  return is_container_group(node) ||
         std::any_of(node.items.begin(), node.items.end(),
                     [](const NodePtr& item) { return holds_container_group(*item); }) ||
         std::any_of(node.members.begin(), node.members.end(),
                     [](const auto& each) { return holds_container_group(*each.second); });
}

// At any depth, as a module is a template inside a resource.
void read_arm(const Node& node, Workloads& found) {
  if (is_container_group(node)) {
    if (node.loose("existing").value != "true")
      read_container_group(*hide_expressions(node, arm_expression_in), found);
    return;
  }
  if (node.peek("templateLink"))
    found.note("The template links to another, which is graded only where that is scanned.");
  for (const NodePtr& item : node.items) read_arm(*item, found);
  for (const auto& [key, member] : node.members) read_arm(*member, found);
}

bool is_bicep_name(std::string_view name) {
  return name.ends_with(".bicep");
}

void load_bicep(const std::string& path, const Request& request, Workloads& found) {
  for (const std::string& file : files_at(path, is_bicep_name, request)) {
    const std::string argument = as_argument(file);
    const Helper helper =
        find_helper(request, {"bicep", "az"}, "give the output of `bicep build` to --azure");
    const std::string output = helper.name == "az"
                                   ? run_helper(helper, {"bicep", "build", "--file", argument, "--stdout"})
                                   : run_helper(helper, {"build", argument, "--stdout"});
    read_generated(read_arm, output, file, found);
  }
}

}  // namespace

Source azure_source() {
  return {
      .name = "azure",
      .value_name = "PATH",
      .help =
          "Grade Azure container groups, in an ARM template, the JSON of `az container show`, or a folder",
      .wanted = "resource of the type Microsoft.ContainerInstance/containerGroups",
      .read = read_arm,
      .markers = {"/containerGroups", "/containergroups"},
      .owns_document = holds_container_group};
}

Source bicep_source() {
  return {.name = "bicep",
          .value_name = "PATH",
          .help = "Grade Azure container groups, in a Bicep file or a folder",
          .wanted = azure_source().wanted,
          .load = load_bicep,
          .owns_name = is_bicep_name};
}

}  // namespace ironctl::scan
