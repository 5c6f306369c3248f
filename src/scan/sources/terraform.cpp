#include "scan/sources/terraform.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "base/files.hpp"
#include "base/text.hpp"
#include "scan/input/documents.hpp"
#include "scan/input/expressions.hpp"
#include "scan/input/walk.hpp"
#include "scan/sources/app_runner.hpp"
#include "scan/sources/ecs.hpp"
#include "scan/sources/helpers.hpp"
#include "scan/sources/pod.hpp"

namespace ironctl::scan {
namespace {

constexpr Advice kTerraformPodAdvice{
    "security_context { run_as_user = 65532 }",
    R"(security_context { capabilities { drop = ["ALL"] } }, with none added)",
    R"(security_context { seccomp_profile { type = "RuntimeDefault" } })",
    "host_network = false; a pod always has a network",
    "security_context { read_only_root_filesystem = true }",
    "remove that volume_mount",
    "host_network, host_pid and host_ipc = false"};

// As a manifest spells it. Those that end in "s" here are lists, and any other block is one object.
std::string manifest_key(const std::string& key) {
  if (key == "host_pid" || key == "host_ipc") return key == "host_pid" ? "hostPID" : "hostIPC";
  std::string camel;
  for (size_t i = 0; i < key.size(); ++i) {
    if (key[i] == '_') continue;
    camel += i > 0 && key[i - 1] == '_' ? static_cast<char>(std::toupper(static_cast<unsigned char>(key[i])))
                                        : key[i];
  }
  return key == "container" || key == "init_container" || key == "volume" || key == "volume_mount"
             ? camel + "s"
             : camel;
}

NodePtr as_manifest(const NodePtr& node, bool is_list = false) {
  // The provider writes what is not set as an empty string, or as a list of no blocks.
  if ((node->kind == Node::Kind::kText && node->value.empty()) ||
      (node->kind == Node::Kind::kList && node->items.empty()))
    return std::make_shared<Node>();
  if (node->kind == Node::Kind::kText) return node;
  if (!is_list && node->items.size() == 1 && node->items[0]->kind != Node::Kind::kText)
    return as_manifest(node->items[0]);
  auto copy = std::make_shared<Node>(Node{.kind = node->kind, .place = node->place, .name = node->name});
  for (const NodePtr& item : node->items) copy->items.push_back(as_manifest(item));
  for (const auto& [key, member] : node->members) {
    const std::string renamed = manifest_key(key);
    copy->members[renamed] = as_manifest(member, renamed.ends_with('s') && !key.ends_with('s'));
  }
  return copy;
}

struct TerraformResource {
  std::string type;
  std::string address;
  NodePtr values;
};

void read_terraform_pod(const TerraformResource& resource, Workloads& found) {
  const NodePtr object = as_manifest(resource.values);
  for (const char* path : {"spec", "spec.template.spec", "spec.jobTemplate.spec.template.spec"}) {
    const Node& pod = object->peek(path);
    if (pod.opaque) return found.add_unseen(resource.address, pod.place, pod.describe());
    if (pod.peek("containers"))
      return read_pod(pod, resource.address, {.syntax = Syntax::kAdvised, .advice = &kTerraformPodAdvice},
                      found);
  }
  throw resource.values->place.error(fmt::format("{} has no containers", quote(resource.address)));
}

void read_terraform_manifest(const TerraformResource& resource, Workloads& found) {
  // A state file keeps the type beside the value.
  const Node& manifest = (*resource.values)["manifest"];
  const size_t first = found.size();
  read_manifest(manifest.peek("kind") ? manifest : manifest.peek("value"), found);
  for (Posture& posture : found.since(first)) posture.target.insert(0, resource.address + ", ");
}

void read_terraform_yaml(const TerraformResource& resource, Workloads& found) {
  const Node& body = (*resource.values)["yaml_body"];
  if (body.opaque) return found.add_unseen(resource.address, body.place, body.describe());
  const size_t first = found.size();
  read_generated(read_manifest, body.text(), *body.place.file, found);
  for (Posture& posture : found.since(first)) posture.target.insert(0, resource.address + ", ");
}

void read_terraform_task(const TerraformResource& resource, Workloads& found) {
  read_task_definition(*resource.values, resource.address, found);
}

void read_terraform_app_runner(const TerraformResource& resource, Workloads& found) {
  add_app_runner_service(resource.address, resource.values->place, found);
}

void read_terraform_unseen(const TerraformResource& resource, Workloads& found) {
  found.add_unseen(resource.address, resource.values->place,
                   fmt::format("resources of the type {} are not read", resource.type));
}

using TerraformReader = void (*)(const TerraformResource&, Workloads&);

// Null for a type that runs no containers.
TerraformReader terraform_reader(std::string_view type) {
  for (const std::string_view version : {"_v1", "_v1beta1"}) {
    if (type.ends_with(version)) type.remove_suffix(version.size());
  }
  const auto among = [&](std::string_view types) { return contains(types, fmt::format(" {} ", type)); };
  if (among(" kubernetes_pod kubernetes_deployment kubernetes_stateful_set kubernetes_daemon_set "
            "kubernetes_daemonset "
            "kubernetes_replication_controller kubernetes_job kubernetes_cron_job "))
    return read_terraform_pod;
  if (type == "kubernetes_manifest") return read_terraform_manifest;
  if (type == "kubectl_manifest") return read_terraform_yaml;
  if (type == "aws_ecs_task_definition") return read_terraform_task;
  if (type == "aws_apprunner_service") return read_terraform_app_runner;
  if (among(
          " helm_release docker_container docker_service nomad_job google_cloud_run_service "
          "google_cloud_run_v2_service "
          "google_cloud_run_v2_job azurerm_container_group azurerm_container_app aws_batch_job_definition "))
    return read_terraform_unseen;
  return nullptr;
}

// A plan leaves out what is known only after the apply, and marks it with `true` in a tree of the same shape.
NodePtr with_unknowns(const NodePtr& values, const Node& marks, const Place& place) {
  if (marks.value == "true") return make_opaque(marks.name, place, "(known after apply)");
  if (marks.items.empty() && marks.members.empty()) return values;
  auto copy = std::make_shared<Node>(*values ? *values
                                             : Node{.kind = marks.kind, .place = place, .name = marks.name});
  if (copy->kind != marks.kind)
    throw marks.place.error("after_unknown differs in shape from the planned value");
  copy->items.resize(std::max(copy->items.size(), marks.items.size()), std::make_shared<Node>());
  for (size_t i = 0; i < marks.items.size(); ++i)
    copy->items[i] = with_unknowns(copy->items[i], *marks.items[i], copy->place);
  for (const auto& [key, mark] : marks.members) {
    NodePtr& member = copy->members.try_emplace(key, std::make_shared<Node>()).first->second;
    member = with_unknowns(member, *mark, copy->place);
  }
  return copy;
}

using UnknownsByAddress = std::map<std::string_view, const Node*>;

void read_terraform_module(const Node& module, const UnknownsByAddress& unknowns, Workloads& found) {
  for (const NodePtr& entry : module["resources"].list()) {
    const Node& resource = *entry;
    const TerraformReader read = terraform_reader(resource["type"].text());
    if (read == nullptr || resource["mode"].text() == "data") continue;
    NodePtr values = std::make_shared<Node>(resource["values"]);
    if (const auto marks = unknowns.find(resource["address"].text()); marks != unknowns.end())
      values = with_unknowns(values, *marks->second, resource.place);
    read({resource["type"].value, short_name(resource["address"]), values}, found);
  }
  for (const NodePtr& child : module["child_modules"].list()) read_terraform_module(*child, unknowns, found);
}

void read_state_file(const Node& state, Workloads& found) {
  for (const NodePtr& entry : state["resources"].list()) {
    const Node& resource = *entry;
    const TerraformReader read = terraform_reader(resource["type"].text());
    if (read == nullptr || resource["mode"].text() == "data") continue;
    const std::string address =
        fmt::format("{}{}{}.{}", short_name(resource["module"]), resource["module"] ? "." : "",
                    resource["type"].value, short_name(resource["name"]));
    for (const NodePtr& instance : resource["instances"].list()) {
      const Node& index = (*instance)["index_key"];
      read({resource["type"].value, index ? fmt::format("{}[{}]", address, short_name(index)) : address,
            std::make_shared<Node>((*instance)["attributes"])},
           found);
    }
  }
}

void read_terraform(const Node& document, Workloads& found) {
  if (document.peek("errored").value == "true")
    throw document.place.error("planning failed, so the plan is incomplete. Plan again");
  if (!document.peek("planned_values"))
    found.note("A state shows what was last applied. To grade the files as they are now, scan a plan.");
  if (document.peek("lineage")) return read_state_file(document, found);
  UnknownsByAddress unknowns;
  for (const NodePtr& change : document.peek("resource_changes").items) {
    if (!change->peek("deposed"))
      unknowns[change->peek("address").value] = &change->peek("change.after_unknown");
  }
  read_terraform_module(
      document.peek(document.peek("planned_values") ? "planned_values.root_module" : "values.root_module"),
      unknowns, found);
}

bool is_terraform_name(std::string_view name) {
  return name.ends_with(".tfstate") || name.ends_with(".tfplan") || name == "tfplan";
}

// To show a plan is to run the providers in the project's .terraform.
void show_binary_plan(const std::string& file, const Request& request, Workloads& found) {
  constexpr std::string_view kInstead = "give the output of `terraform show -json PLAN` to --terraform";
  if (file == "-")
    throw Error(fmt::format("a binary plan cannot come from stdin. Name its file, or {}", kInstead));
  const std::string folder = real_path(directory_of(file) + ".");
  const bool by_tofu = exists(folder + "/.terraform/providers/registry.opentofu.org");
  const Helper helper = find_helper(
      request,
      by_tofu ? std::vector<std::string>{"tofu", "terraform"} : std::vector<std::string>{"terraform", "tofu"},
      kInstead);
  const ConfinedRun run{folder,
                        helper.program,
                        R"(CHECKPOINT_DISABLE=1 exec "$0" show -no-color -json "./$1")",
                        {std::string(base_name(file))}};
  read_generated(read_terraform, run_helper_confined(helper, run, request, kInstead), file, found);
}

void load_terraform(const std::string& path, const Request& request, Workloads& found) {
  const auto wanted = [](std::string_view name) {
    return name.ends_with(".json") || is_terraform_name(name);
  };
  // The format is read by nothing here, and the cure comes with the error for an input without workloads.
  if (path.ends_with(".tf") || path.ends_with(".tofu")) return;
  for (const std::string& file : files_at(path, wanted, request)) {
    const std::string bytes = read_input(file);
    if (bytes.starts_with("PK\x03\x04")) {
      show_binary_plan(file, request, found);
    } else {
      read_documents(bytes, input_name(file),
                     [&](const NodePtr& document) { read_terraform(*document, found); });
    }
  }
}

}  // namespace

std::vector<std::string> declared_terraform_workloads(std::string_view text, const std::string& file) {
  std::vector<std::string> declared;
  const auto declare = [&](const std::string& type, const std::string& name) {
    if (terraform_reader(type) != nullptr && (!type.ends_with("_manifest") || contains(text, "containers")))
      declared.push_back(type.ends_with("_manifest") ? type : type + "." + name);
  };
  if (file.ends_with(".json")) {
    const NodePtr document = read_json(text, file);
    for (const auto& [type, resources] : document->peek("resource").members) {
      for (const auto& resource : resources->members) declare(type, resource.first);
    }
    return declared;
  }
  for (const std::string& line : split(text, '\n')) {
    const std::vector<std::string> parts = split(line, '"');
    if (parts.size() >= 4 && trim(parts[0]) == "resource") declare(parts[1], parts[3]);
  }
  return declared;
}

std::string terraform_address_of(std::string_view target) {
  std::string bare;
  bool in_index = false;
  for (const char c : target) {
    if (!in_index && c == ',') break;
    in_index = c == '[' || (in_index && c != ']');
    if (!in_index && c != ']') bare += c;
  }
  return bare;
}

std::string terraform_declaration_of(const std::string& address) {
  const std::vector<std::string> parts = split(address, '.');
  if (parts.size() < 2) return address;
  const std::string& type = parts[parts.size() - 2];
  return type.ends_with("_manifest") ? type : type + "." + parts.back();
}

Source terraform_source() {
  return {
      .name = "terraform",
      .value_name = "PATH",
      .help = "Grade a plan or state of Terraform or OpenTofu, or a folder with one",
      .wanted = "plan or state with a Kubernetes or ECS workload. Make one with `terraform plan -out=tfplan`",
      .read = read_terraform,
      .load = load_terraform,
      .owns_name = is_terraform_name,
      .markers = {"\"terraform_version\""},
      .owns_document = [](const Node& document) { return bool(document.peek("terraform_version")); }};
}

}  // namespace ironctl::scan
