#include "scan/sources/ecs.hpp"

#include <fmt/core.h>

#include "scan/input/documents.hpp"
#include "scan/input/expressions.hpp"
#include "scan/readings.hpp"
#include "scan/sources/sources.hpp"

namespace ironctl::scan {
namespace {

constexpr Advice kEcsAdvice{R"("user": "65532:65532")",
                            R"("linuxParameters": {"capabilities": {"drop": ["ALL"]}}, with none added)",
                            "remove seccomp from dockerSecurityOptions",
                            R"("networkMode": "none")",
                            R"("readonlyRootFilesystem": true)",
                            "remove the volume with that host path",
                            "use host for none of pidMode, ipcMode and networkMode"};

// Terraform has a block as a list of one.
const Node& only_block(const Node& node) {
  return node.kind != Node::Kind::kList ? node : node.items.empty() ? node.peek("") : *node.items[0];
}

// Any container of the task can be given the volume, so it counts whether or not it is mounted.
Fact<Answer> read_task_volumes(const Node& task) {
  Posture all{.socket_exposed = {Answer::kNo}};
  for (const NodePtr& volume :
       (task.loose("volumes") ? task.loose("volumes") : task.loose("volume")).list()) {
    const Node& driver = only_block(volume->loose("dockerVolumeConfiguration")).loose("driverOpts");
    for (const Node* path :
         {&volume->loose("host").loose("sourcePath"), &volume->loose("hostPath"), &driver["device"]})
      add_exposure(all, {exposes_socket({path->text()}), "a volume's " + path->describe(), path->place});
  }
  return all.socket_exposed;
}

void read_task_container(const Node& container, Posture& posture) {
  posture.user = read_stated_user(container.loose("user"));
  posture.privileged = read_switch(container.loose("privileged"));
  const Node& parameters = container.loose("linuxParameters");
  read_capabilities(parameters.loose("capabilities").loose("drop"),
                    parameters.loose("capabilities").loose("add"), posture);
  posture.seccomp = read_security_options(container.loose("dockerSecurityOptions"));
  posture.read_only = read_flag(container.loose("readonlyRootFilesystem"), "readonlyRootFilesystem");
  note_capabilities(posture);
  if (!parameters.loose("devices").items.empty() && !parameters.opaque)
    posture.notes.emplace_back("Host devices are passed in, which is not scored.");
}

// Terraform and Pulumi have the list as JSON in a string.
NodePtr parse_definitions(const Node& definitions) {
  try {
    return read_json(definitions.value, definitions.name);
  } catch (const Error& error) {
    throw definitions.place.error(error.what());
  }
}

const Node& task_in(const Node& document) {
  return document.loose("taskDefinition").kind == Node::Kind::kMap ? document.loose("taskDefinition")
                                                                   : document;
}

bool is_task_document(const Node& document) {
  return document.kind == Node::Kind::kMap && task_in(document).loose("containerDefinitions");
}

void read_ecs_document(const Node& document, Workloads& found) {
  for (const NodePtr& item : document.items) read_ecs_document(*item, found);
  if (!is_task_document(document)) return;
  const NodePtr task = hide_expressions(task_in(document), placeholder_in);
  read_task_definition(*task, "task " + short_name(task->loose("family")), found);
}

}  // namespace

void read_task_definition(const Node& task, const std::string& name, Workloads& found) {
  const Node& written = task.loose("containerDefinitions");
  if (written.opaque) return found.add_unseen(name, written.place, written.describe());
  const NodePtr parsed = written.kind == Node::Kind::kText ? parse_definitions(written) : nullptr;
  const std::vector<NodePtr>& containers = (parsed ? *parsed : written).list();
  if (containers.empty()) throw task.place.error(fmt::format("{} has no container definitions", name));
  const Fact<Answer> exposed = read_task_volumes(task);
  const Fact<Reach> network = read_network_mode(task.loose("networkMode"));
  const Fact<Answer> host_pid = read_host_mode(task.loose("pidMode"));
  const Fact<Answer> host_ipc = read_host_mode(task.loose("ipcMode"));
  for (const NodePtr& container : containers) {
    Posture posture{.target = fmt::format("{}, container {}", name, short_name(container->loose("name"))),
                    .place = container->place,
                    .joins_previous = &container != containers.data(),
                    .origin = {.syntax = Syntax::kAdvised, .advice = &kEcsAdvice}};
    read_task_container(*container, posture);
    if (parsed) relocate(posture, written.place);
    set_network(posture, network);
    posture.host_pid = host_pid;
    posture.host_ipc = host_ipc;
    posture.socket_exposed = exposed;
    found.add(std::move(posture));
  }
}

Source ecs_source() {
  return {.name = "ecs",
          .value_name = "PATH",
          .help = "Grade ECS task definitions, in a file or a folder",
          .wanted = "ECS task definition",
          .read = read_ecs_document,
          .markers = {"ontainerDefinitions"},
          .owns_document = is_task_document};
}

}  // namespace ironctl::scan
