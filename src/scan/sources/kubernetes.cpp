#include <fmt/core.h>

#include <array>

#include "base/text.hpp"
#include "scan/input/documents.hpp"
#include "scan/readings.hpp"
#include "scan/sources/sources.hpp"

namespace ironctl::scan {
namespace {

constexpr size_t kMaxContainers = 100'000;
// Kubernetes allows 253 for a name. Each container of a pod takes a copy.
constexpr size_t kMaxName = 256;
constexpr size_t kMaxPath = 4096;

constexpr std::array<std::string_view, 4> kSpecPaths{"spec", "spec.template.spec",
                                                     "spec.jobTemplate.spec.template.spec", "template.spec"};
constexpr std::array<std::string_view, 3> kContainerLists{"containers", "initContainers",
                                                          "ephemeralContainers"};

using HostPaths = std::multimap<std::string_view, std::string_view>;

std::string name_at(const Node& node, std::string_view path) {
  return node.peek(path).value.substr(0, kMaxName);
}

Fact<User> read_run_as(const Node& uid, const Node& non_root) {
  const Fact<Answer> promised = read_flag(non_root, "runAsNonRoot");
  if (uid) {
    constexpr size_t kMostDigits = 19;
    if (uid.text().empty() || uid.value.size() > kMostDigits ||
        uid.value.find_first_not_of("0123456789") != std::string::npos)
      throw uid.place.error(fmt::format("runAsUser must be a number, not {}", quote(uid.value)));
    return read_user(uid);
  }
  if (!non_root) return {User::kUnknown, "neither runAsUser nor runAsNonRoot is set"};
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
  posture.network =
      posture.host_network.value == Answer::kYes
          ? Fact<Reach>{Reach::kHost, posture.host_network.evidence, posture.host_network.place}
          : Fact<Reach>{Reach::kOther, "every pod has a network, so a manifest scores at most 89", pod.place};
  if (!pod["hostPID"] && !pod["hostIPC"] && !pod["hostNetwork"]) {
    posture.host_pid = {Answer::kUnknown,
                        "no host field is set; writing `hostNetwork: false` restores 10 points", pod.place};
  }
}

void read_mounts(const Node& container, const HostPaths& host_paths, Posture& posture) {
  posture.socket_exposed = {Answer::kNo};
  for (const NodePtr& entry : container["volumeMounts"].list()) {
    const auto [first, last] = host_paths.equal_range((*entry)["name"].text());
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
  posture.origin.pod.host_process = host_process.value == Answer::kYes;
  if (posture.origin.pod.host_process) posture.privileged = host_process;
  posture.capabilities = {Baseline::kUnknown, "capabilities is not set", own.place};
  if (const Node& capabilities = own["capabilities"])
    read_capabilities(capabilities["drop"], capabilities["add"], posture);
  posture.seccomp = read_seccomp(either("seccompProfile")["type"]);
  posture.read_only = read_flag(own["readOnlyRootFilesystem"], "readOnlyRootFilesystem");
  read_namespaces(pod, posture);
  posture.runtime = name_at(pod, "runtimeClassName");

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
    const std::string& name = (*volume)["name"].text();
    if (paths.count(name) >= kMaxNamesakes)
      throw volume->place.error(fmt::format("many volumes are named {}. Keep one", quote(name)));
    paths.emplace(name, path.value);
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

class ManifestReader {
 public:
  void visit(const Node& object) {
    // A workload in one of these shapes would otherwise pass unread beside a good one.
    for (const NodePtr& item : object.items) visit(*item);
    if (object.kind == Node::Kind::kMap && is_built_in(object)) {
      std::ignore = object["spec"].map();
      std::ignore = object["items"].list();
    }
    has_policy_ = has_policy_ || object.peek("kind").value == "NetworkPolicy";
    for (const std::string_view path : kSpecPaths) {
      // A custom resource may mean something else by a `containers` that is no list.
      const Node& containers = object.peek(path).peek("containers");
      if (!containers.items.empty() ||
          (containers && (is_built_in(object) || path != "spec") && !containers.list().empty()))
        read_pod(object, path);
    }
    for (const NodePtr& item : object.peek("items").items) visit(*item);
  }

  std::vector<Posture> finish() {
    for (Posture& posture : postures_) {
      if (has_policy_)
        posture.notes.emplace_back(
            "The input has a NetworkPolicy. It earns no points, as enforcing it is up to the cluster.");
    }
    return std::move(postures_);
  }

 private:
  static bool is_built_in(const Node& object) { return !contains(object.peek("apiVersion").value, "."); }

  void read_pod(const Node& object, std::string_view path) {
    const Node& pod = object.peek(path);
    const HostPaths host_paths = host_paths_of(pod);
    const std::string space = name_at(object, "metadata.namespace");
    const std::string workload =
        fmt::format("{}/{}{}", name_at(object, "kind"), name_at(object, "metadata.name"),
                    space.empty() ? "" : " in " + space);
    const std::string head = patch_head(object);
    ++workloads_;
    for (const std::string_view list : kContainerLists) {
      for (const NodePtr& container : pod[list].list()) {
        if (postures_.size() >= kMaxContainers)
          throw container->place.error(fmt::format("more than the limit of {} containers", kMaxContainers));
        const std::string name = name_at(*container, "name");
        Posture posture{.source = "k8s",
                        .target = fmt::format("{}, container {}", workload, name),
                        .place = container->place};
        posture.origin = {.syntax = Syntax::kKubernetes, .name = name, .pod = {workloads_, head, path, list}};
        read_security(pod, *container, posture);
        read_mounts(*container, host_paths, posture);
        postures_.push_back(std::move(posture));
      }
    }
  }

  std::vector<Posture> postures_;
  size_t workloads_ = 0;
  bool has_policy_ = false;
};

}  // namespace

std::vector<Posture> read_kubernetes(const std::string& path) {
  ManifestReader reader;
  read_documents(read_input(path), input_name(path),
                 [&](const NodePtr& document) { reader.visit(*document); });
  std::vector<Posture> postures = reader.finish();
  if (postures.empty())
    throw Error(fmt::format("{} has no workload with containers. For a Compose file, use --compose",
                            input_name(path)));
  return postures;
}

}  // namespace ironctl::scan
