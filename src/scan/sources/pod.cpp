#include "scan/sources/pod.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "scan/input/expressions.hpp"
#include "scan/readings.hpp"

namespace ironctl::scan {
namespace {

constexpr size_t kMaxPath = 4096;

constexpr std::array<std::string_view, 5> kSpecPaths{"spec", "spec.template.spec",
                                                     "spec.jobTemplate.spec.template.spec", "template.spec",
                                                     "spec.template.spec.template.spec"};
constexpr std::array<std::string_view, 3> kContainerLists{"containers", "initContainers",
                                                          "ephemeralContainers"};

struct HostPaths {
  std::multimap<std::string_view, std::string_view> by_name;
  // A volume that may hold a socket, and one whose name is unresolved besides.
  const Node* risky = nullptr;
  const Node* risky_and_nameless = nullptr;
};

std::string name_at(const Node& node, std::string_view path) {
  return short_name(node.peek(path));
}

Fact<User> read_run_as(const Node& uid, const Node& non_root) {
  const Fact<Answer> promised = read_flag(non_root, "runAsNonRoot");
  if (uid) return read_user_id(uid);
  if (!non_root) return {User::kUnknown, "neither runAsUser nor runAsNonRoot is set"};
  if (non_root.opaque) return {User::kUnknown, promised.evidence, promised.place};
  return {promised.value == Answer::kYes ? User::kNonRoot : User::kRoot, promised.evidence, promised.place};
}

Fact<Answer> read_seccomp(const Node& type) {
  if (!type) return {Answer::kUnknown, "seccompProfile is not set"};
  const bool filtered = type.text() == "RuntimeDefault" || type.value == "Localhost";
  return {filtered || type.value == "Unconfined" ? answer(filtered) : Answer::kUnknown,
          "seccompProfile." + type.describe(), type.place};
}

void read_namespaces(const Node& pod, Posture& posture) {
  posture.host_pid = read_switch(pod["hostPID"]);
  posture.host_ipc = read_switch(pod["hostIPC"]);
  posture.host_network = read_switch(pod["hostNetwork"]);
  const Fact<Answer>& shared = posture.host_network;
  posture.network =
      shared.value == Answer::kNo
          ? Fact<Reach>{Reach::kOther, "every pod has a network, so a manifest scores at most 89", pod.place}
          : Fact<Reach>{shared.value == Answer::kYes ? Reach::kHost : Reach::kUnknown, shared.evidence,
                        shared.place};
  if (!pod["hostPID"] && !pod["hostIPC"] && !pod["hostNetwork"]) {
    posture.origin.pod.host_fields_absent = true;
    posture.host_pid = {Answer::kUnknown,
                        "no host field is set; writing `hostNetwork: false` restores 10 points", pod.place};
  }
}

void read_mounts(const Node& container, const HostPaths& host_paths, Posture& posture) {
  posture.socket_exposed = {Answer::kNo};
  for (const NodePtr& entry : container["volumeMounts"].list()) {
    const Node& name = (*entry)["name"];
    const auto [first, last] = host_paths.by_name.equal_range(name.opaque ? name.written : name.text());
    if (const Node* volume = name.opaque ? host_paths.risky : host_paths.risky_and_nameless) {
      add_exposure(posture, {Answer::kUnknown, "a mount may be of the volume whose " + volume->describe(),
                             entry->place});
    }
    const std::string& below = (*entry)["subPath"].text();
    for (auto path = first; path != last; ++path) {
      add_mount(posture, {std::string(path->second) + (below.empty() ? "" : "/" + below),
                          (*entry)["mountPath"].text(), entry->place});
    }
  }
}

void read_security(const Node& pod, const Node& container, Posture& posture) {
  const Node& own = container["securityContext"];
  const Node& shared = pod["securityContext"];
  const auto either = [&](std::string_view key) -> const Node& { return own[key] ? own[key] : shared[key]; };
  // A wrong value is an error even where the container overrides it.
  read_run_as(shared["runAsUser"], shared["runAsNonRoot"]);
  posture.user = read_run_as(either("runAsUser"), either("runAsNonRoot"));
  posture.privileged = read_switch(own["privileged"]);
  const Node& own_host_process = own["windowsOptions"]["hostProcess"];
  const Fact<Answer> host_process =
      read_switch(own_host_process ? own_host_process : shared["windowsOptions"]["hostProcess"]);
  posture.origin.pod.host_process = host_process.value != Answer::kNo;
  if (posture.origin.pod.host_process && posture.privileged.value != Answer::kYes)
    posture.privileged = host_process;
  posture.capabilities = {Baseline::kUnknown, "capabilities is not set", own.place};
  posture.origin.pod.capabilities_absent = !own["capabilities"];
  if (const Node& capabilities = own["capabilities"])
    read_capabilities(capabilities["drop"], capabilities["add"], posture);
  posture.seccomp = read_seccomp(either("seccompProfile")["type"]);
  posture.read_only = read_flag(own["readOnlyRootFilesystem"], "readOnlyRootFilesystem");
  read_namespaces(pod, posture);
  if (!pod["runtimeClassName"].opaque) posture.runtime = name_at(pod, "runtimeClassName");

  note_capabilities(posture);
  if (to_lower(own["allowPrivilegeEscalation"].value) != "false")
    posture.notes.emplace_back("allowPrivilegeEscalation is not false, so setuid programs still work.");
  // The kubelet limits processes, and a manifest cannot.
  note_missing_limits(posture, bool(container.peek("resources.limits.memory")),
                      bool(container.peek("resources.limits.cpu")), true);
  note_unseen_runsc_flags(posture);
}

HostPaths host_paths_of(const Node& pod) {
  constexpr size_t kMaxNamesakes = 4;
  HostPaths paths;
  for (const NodePtr& volume : pod["volumes"].list()) {
    const Node& path = (*volume)["hostPath"]["path"];
    if (!path) continue;
    if (path.text().size() > kMaxPath)
      throw path.place.error(fmt::format("a path is longer than {} bytes", kMaxPath));
    const Node& label = (*volume)["name"];
    const std::string& name = label.opaque ? label.written : label.text();
    // As for envsubst, or a tool that renders the manifest.
    const std::string_view source =
        placeholder_in(path).empty() ? std::string_view(path.value) : std::string_view(&kUnresolved, 1);
    if (exposes_socket({std::string(source)}) != Answer::kNo) {
      paths.risky = &path;
      if (label.opaque) paths.risky_and_nameless = &path;
    }
    if (paths.by_name.count(name) >= kMaxNamesakes)
      throw volume->place.error(fmt::format("many volumes are named {}. Keep one", quote(name)));
    paths.by_name.emplace(name, source);
  }
  return paths;
}

std::string patch_head(const Node& object) {
  std::string head;
  for (const char* key : {"apiVersion", "kind"}) {
    if (object.peek(key)) head += fmt::format("{}: {}\n", key, flow_string(name_at(object, key)));
  }
  head += "metadata:\n  name: " + flow_string(name_at(object, "metadata.name")) + "\n";
  if (object.peek("metadata.namespace"))
    head += "  namespace: " + flow_string(name_at(object, "metadata.namespace")) + "\n";
  return head;
}

bool is_built_in(const Node& object) {
  return !contains(object.peek("apiVersion").value, ".");
}

// Where the whole spec is an expression, only the kind tells whether it has containers.
bool is_workload_kind(const Node& kind) {
  return kind.opaque || contains(
                            " Pod PodTemplate Deployment DeploymentConfig StatefulSet DaemonSet ReplicaSet "
                            "ReplicationController Job CronJob ",
                            " " + kind.value + " ");
}

std::string workload_name(const Node& object) {
  const std::string space = name_at(object, "metadata.namespace");
  return fmt::format(
      "{}/{}{}", name_at(object, "kind"),
      name_at(object, object.peek("metadata.name") ? "metadata.name" : "metadata.generateName"),
      space.empty() ? "" : " in " + space);
}

// These run containers, and have no pod spec.
bool is_unread_kind(const Node& object) {
  const std::string& group = object.peek("apiVersion").value;
  const std::string& kind = object.peek("kind").value;
  return (group.starts_with("tekton.dev/") && kind.ends_with("Task")) ||
         (group.starts_with("argoproj.io/") && contains(kind, "Workflow")) || kind == "HelmRelease";
}

// A custom resource may keep its pods anywhere. `path` is empty below a list, where no patch can name them.
void read_pods_below(const Node& node, const std::string& path, const Node& object, Workloads& found) {
  const auto is_container = [](const NodePtr& item) { return item->peek("name") && item->peek("image"); };
  if (std::ranges::any_of(node.peek("containers").items, is_container)) {
    if (std::ranges::count(kSpecPaths, path) > 0) return;
    return read_pod(
        node, workload_name(object),
        {.syntax = path.empty() ? Syntax::kAdvised : Syntax::kKubernetes, .pod = {patch_head(object), path}},
        found);
  }
  for (const NodePtr& item : node.items) read_pods_below(*item, "", object, found);
  for (const auto& [key, member] : node.members) {
    if (member->kind == Node::Kind::kText) continue;
    const bool nameable = !path.empty() && percent_encoded(key) == key && !contains(key, ".");
    read_pods_below(*member, nameable ? fmt::format("{}.{}", path, key) : "", object, found);
  }
}

}  // namespace

void read_pod(const Node& pod, const std::string& workload, const Origin& origin, Workloads& found) {
  const HostPaths host_paths = host_paths_of(pod);
  const size_t first = found.size();
  for (const std::string_view list : kContainerLists) {
    for (const NodePtr& container : pod[list].list()) {
      const std::string name = name_at(*container, "name");
      Posture posture{.target = fmt::format("{}, container {}", workload, name),
                      .place = container->place,
                      .joins_previous = found.size() > first,
                      .origin = origin};
      posture.origin.name = name;
      posture.origin.pod.list = list;
      read_security(pod, *container, posture);
      read_mounts(*container, host_paths, posture);
      found.add(std::move(posture));
    }
  }
}

void read_manifest(const Node& object, Workloads& found) {
  if (object.opaque) return found.add_unseen("a manifest", object.place, object.describe());
  // A workload in one of these shapes would otherwise pass unread beside a good one.
  for (const NodePtr& item : object.items) read_manifest(*item, found);
  if (object.kind == Node::Kind::kMap && is_built_in(object)) {
    std::ignore = object["spec"].map();
    std::ignore = object["items"].list();
  }
  const Node& kind = object.peek("kind");
  if (kind.value == "NetworkPolicy")
    found.note("The input has a NetworkPolicy. It earns no points, as enforcing it is up to the cluster.");
  for (const std::string_view path : kSpecPaths) {
    const Node& pod = object.peek(path);
    if (pod.opaque && is_workload_kind(kind))
      return found.add_unseen(workload_name(object), pod.place, pod.describe());
    // A custom resource may mean something else by a `containers` that is no list.
    const Node& containers = pod.peek("containers");
    if (!pod.opaque && (!containers.items.empty() || (containers && (is_built_in(object) || path != "spec") &&
                                                      !containers.list().empty())))
      read_pod(pod, workload_name(object),
               {.syntax = Syntax::kKubernetes, .pod = {patch_head(object), std::string(path)}}, found);
  }
  if (is_unread_kind(object))
    return found.add_unseen(workload_name(object), object.place,
                            fmt::format("the kind {} is not read", quote(kind.value)));
  // A policy holds patterns of pods, and runs none.
  if (!kind.value.ends_with("Policy") && !object.peek("spec").opaque)
    read_pods_below(object.peek("spec"), "spec", object, found);
  for (const NodePtr& item : object.peek("items").items) read_manifest(*item, found);
  if (kind.value != "Template") return;
  // OpenShift's, whose parameters are given when it is processed.
  for (const NodePtr& item : object.peek("objects").items)
    read_manifest(*hide_expressions(*item, placeholder_in), found);
}

}  // namespace ironctl::scan
