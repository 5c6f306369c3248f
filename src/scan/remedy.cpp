#include "scan/remedy.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"

namespace ironctl::scan {
namespace {

// Settings are lines of the source's syntax. For Kubernetes and bundles, each is under a parent.
struct Setting {
  std::string text;
  std::string_view parent;
  bool operator==(const Setting&) const = default;
};
using Settings = std::vector<Setting>;

bool privilege_matters(const Posture& posture, Axis axis) {
  return posture.privileged.value != Answer::kNo &&
         (axis == kCapabilities || axis == kSeccomp || axis == kNamespaces);
}

bool may_be(const Fact<Answer>& fact) {
  return fact.value != Answer::kNo;
}

Settings compose_settings(const Posture& posture, Axis axis) {
  Settings out;
  const auto set = [&](bool needed, std::string text) {
    if (needed) out.push_back({std::move(text)});
  };
  set(privilege_matters(posture, axis), "privileged: false");
  set(axis == kUser, "user: \"65532:65532\"");
  set(axis == kCapabilities, "cap_drop: !override [ALL]");
  set(axis == kCapabilities && !posture.named_capabilities.empty(), "cap_add: !reset []");
  set(axis == kSeccomp && posture.seccomp.value != Answer::kYes,
      "security_opt: !override [\"no-new-privileges:true\"]");
  set(axis == kNetwork || (axis == kNamespaces && may_be(posture.host_network)), "network_mode: none");
  set(axis == kNetwork, "networks: !reset []");
  set(axis == kNetwork, "ports: !reset []");
  set(axis == kRootfs, "read_only: true");
  if (axis == kSocket) {
    set(true, "volumes: !override [" + join(posture.origin.kept_mounts, ", ") + "]");
    set(posture.origin.borrows_mounts, "volumes_from: !reset []");
    set(posture.origin.uses_api_socket, "use_api_socket: false");
    for (const std::string& line : posture.origin.file_overrides) set(true, line);
  }
  set(axis == kNamespaces && may_be(posture.host_pid), "pid: !reset null");
  set(axis == kNamespaces && may_be(posture.host_ipc), "ipc: !reset null");
  return out;
}

Settings kubernetes_settings(const Posture& posture, Axis axis) {
  Settings out;
  const auto set = [&](bool needed, std::string_view parent, std::string text) {
    if (needed) out.push_back({std::move(text), parent});
  };
  set(privilege_matters(posture, axis), "securityContext", "privileged: false");
  set(privilege_matters(posture, axis) && posture.origin.pod.host_process, "securityContext",
      "windowsOptions: {hostProcess: false}");
  set(axis == kUser, "securityContext", "runAsUser: 65532");
  set(axis == kUser, "securityContext", "runAsNonRoot: true");
  set(axis == kCapabilities, "securityContext", "capabilities: {drop: [ALL], add: []}");
  set(axis == kSeccomp && posture.seccomp.value != Answer::kYes, "securityContext",
      "seccompProfile: {type: RuntimeDefault}");
  set(axis == kRootfs, "securityContext", "readOnlyRootFilesystem: true");
  for (const std::string& target : posture.origin.bad_mounts)
    set(axis == kSocket, "volumeMounts",
        fmt::format("- {{mountPath: {}, $patch: delete}}", flow_string(target)));
  set(axis == kNamespaces || (axis == kNetwork && may_be(posture.host_network)), "spec",
      "hostNetwork: false");
  set(axis == kNamespaces, "spec", "hostPID: false");
  set(axis == kNamespaces, "spec", "hostIPC: false");
  return out;
}

Settings engine_settings(const Posture& posture, Axis axis) {
  Settings out;
  const auto set = [&](bool needed, std::string_view verb, std::string text) {
    if (needed) out.push_back({std::move(text), verb});
  };
  set(privilege_matters(posture, axis), "remove", "--privileged");
  set(axis == kUser, "add", "--user 65532:65532");
  set(axis == kCapabilities, "add", "--cap-drop ALL");
  set(axis == kCapabilities && !posture.named_capabilities.empty(), "remove", "any --cap-add");
  set(axis == kSeccomp && posture.seccomp.value != Answer::kYes, "remove", "--security-opt seccomp=...");
  set(axis == kNetwork || (axis == kNamespaces && may_be(posture.host_network)), "add", "--network none");
  set(axis == kNetwork, "remove", "any other --network, and any --publish");
  set(axis == kRootfs, "add", "--read-only");
  for (const std::string& target :
       std::set(posture.origin.bad_mounts.begin(), posture.origin.bad_mounts.end()))
    set(axis == kSocket, "remove", "the mount at " + quote(target));
  set(axis == kNamespaces && may_be(posture.host_pid), "remove", "--pid");
  set(axis == kNamespaces && may_be(posture.host_ipc), "remove", "--ipc");
  return out;
}

Settings sandbox_settings(const Posture& posture, Axis axis) {
  if (axis == kUser) return {{"--user 65532", "add"}};
  if (axis == kSeccomp) return {{"--seccomp", "remove"}};
  if (axis == kNetwork)
    return {{"--network deny", "add"}, {"any other --network, --allow-host and --publish", "remove"}};
  return axis == kSocket ? engine_settings(posture, axis) : Settings();
}

Setting own_namespaces(const Node& config) {
  std::vector<std::string> entries{R"({"type": "pid"})", R"({"type": "ipc"})", R"({"type": "network"})"};
  for (const NodePtr& entry : config["linux"]["namespaces"].list()) {
    const std::string& type = entry->peek("type").value;
    if (type != "pid" && type != "ipc" && type != "network") entries.push_back(entry->flow());
  }
  return {"\"namespaces\": [" + join(entries, ", ") + "]", "linux"};
}

Settings bundle_settings(const Posture& posture, Axis axis) {
  const Node& config = *posture.origin.config;
  switch (axis) {
    case kUser:
      return {{R"("user": {"uid": 65532, "gid": 65532})", "process"}};
    case kCapabilities:
      return {
          {R"("capabilities": {"bounding": [], "effective": [], "inheritable": [], "permitted": [], "ambient": []})",
           "process"}};
    case kSeccomp:
      // A deny list, since the calls that the workload needs are not known.
      return {
          {R"("seccomp": {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"action": "SCMP_ACT_ERRNO", "names": )"
           R"(["add_key", "bpf", "delete_module", "finit_module", "init_module", "io_uring_setup", "kexec_load", )"
           R"("keyctl", "mount", "open_by_handle_at", "perf_event_open", "ptrace", "setns", "unshare", "userfaultfd"]}]})",
           "linux"}};
    case kNetwork: {
      Settings out{own_namespaces(config)};
      if (config["hooks"]) out.push_back({R"("hooks": null)"});
      if (config["linux"]["netDevices"]) out.push_back({R"("netDevices": null)", "linux"});
      return out;
    }
    case kRootfs:
      return {{R"("readonly": true)", "root"}};
    case kSocket:
      return {{"\"mounts\": [" + join(posture.origin.kept_mounts, ", ") + "]"}};
    default:
      return {own_namespaces(config)};
  }
}

Settings advised_settings(const Posture& posture, Axis axis) {
  const Advice* advice = posture.origin.advice;
  if (advice == nullptr) return {{"scan the workload's own definition"}};
  if (privilege_matters(posture, axis) && posture.subject == Subject::kContainer)
    return {{"set privileged to false"}, {std::string((*advice)[axis])}};
  return {{std::string((*advice)[axis])}};
}

Settings settings_for(const Posture& posture, Axis axis) {
  constexpr std::array kBySyntax{compose_settings, kubernetes_settings, engine_settings,
                                 bundle_settings,  sandbox_settings,    advised_settings};
  return kBySyntax.at(static_cast<size_t>(posture.origin.syntax))(posture, axis);
}

Settings all_settings(const Posture& posture) {
  const Report report = grade(posture);
  Settings all;
  std::set<std::string> seen;
  for (size_t axis = 0; axis < kAxes; ++axis) {
    if (report.marks[axis].verdict == Verdict::kPass) continue;
    for (Setting& setting : settings_for(posture, static_cast<Axis>(axis))) {
      if (seen.insert(setting.text).second) all.push_back(std::move(setting));
    }
  }
  return all;
}

std::vector<std::string> under(const Settings& settings, std::string_view parent) {
  std::vector<std::string> texts;
  for (const Setting& setting : settings) {
    if (setting.parent == parent) texts.push_back(setting.text);
  }
  return texts;
}

std::string lines(const std::vector<std::string>& texts, const std::string& prefix) {
  return texts.empty() ? "" : prefix + join(texts, "\n" + prefix) + "\n";
}

std::string compose_snippet(std::span<const Posture> postures) {
  std::string text;
  for (const Posture& posture : postures) {
    const std::string body = lines(under(all_settings(posture), {}), "    ");
    if (!body.empty()) text += fmt::format("  {}:\n{}", flow_string(posture.origin.name), body);
  }
  return text.empty() ? "" : "services:\n" + text;
}

std::string pod_patch(std::span<const Posture> containers) {
  const PodAddress& pod = containers[0].origin.pod;
  std::string head = "---\n" + pod.head;
  std::string indent;
  for (const std::string& key : split(pod.spec_path, '.')) {
    head += indent + key + ":\n";
    indent += "  ";
  }
  std::set<std::string> pod_fields;
  std::string body;
  std::string_view list;
  for (const Posture& container : containers) {
    const Settings settings = all_settings(container);
    for (const std::string& field : under(settings, "spec")) pod_fields.insert(field);
    std::string own;
    for (const char* parent : {"securityContext", "volumeMounts"}) {
      const std::string block = lines(under(settings, parent), indent + "      ");
      if (!block.empty()) own += fmt::format("{}    {}:\n{}", indent, parent, block);
    }
    if (own.empty()) continue;
    if (list != container.origin.pod.list) body += fmt::format("{}{}:\n", indent, container.origin.pod.list);
    list = container.origin.pod.list;
    body += fmt::format("{}  - name: {}\n{}", indent, flow_string(container.origin.name), own);
  }
  body.insert(0, lines({pod_fields.begin(), pod_fields.end()}, indent));
  return body.empty() ? "" : head + body;
}

std::string kubernetes_snippet(std::span<const Posture> postures) {
  std::string text;
  while (!postures.empty()) {
    size_t count = 1;
    while (count < postures.size() && postures[count].joins_previous) ++count;
    text += pod_patch(postures.first(count));
    postures = postures.subspan(count);
  }
  return text;
}

std::string bundle_snippet(const Settings& settings) {
  std::vector<std::string> members = under(settings, {});
  for (const char* parent : {"process", "root", "linux"}) {
    const std::vector<std::string> inner = under(settings, parent);
    if (!inner.empty())
      members.push_back(fmt::format("\"{}\": {{\n    {}\n  }}", parent, join(inner, ",\n    ")));
  }
  return members.empty() ? "" : "{\n  " + join(members, ",\n  ") + "\n}\n";
}

std::string flags_snippet(const Settings& settings) {
  const std::vector<std::string> added = under(settings, "add");
  return lines(under(settings, "remove"), "# remove ") + (added.empty() ? "" : join(added, " ") + "\n");
}

}  // namespace

std::vector<Change> changes_for(const Report& report) {
  std::vector<Change> changes;
  for (size_t i = 0; i < kAxes; ++i) {
    if (!is_finding(report.marks[i])) continue;
    const auto axis = static_cast<Axis>(i);
    std::vector<std::string> texts;
    for (const Setting& setting : settings_for(*report.posture, axis)) {
      if (!setting.text.empty())
        texts.push_back((setting.parent == "remove" ? "remove " : "") + setting.text);
    }
    changes.push_back({axis, texts.empty() ? "no setting of this source changes it" : join(texts, "; ")});
  }
  return changes;
}

std::string fix_snippet(std::span<const Posture> postures) {
  switch (postures[0].origin.syntax) {
    case Syntax::kCompose:
      return compose_snippet(postures);
    case Syntax::kKubernetes:
      return kubernetes_snippet(postures);
    case Syntax::kBundle:
      return bundle_snippet(all_settings(postures[0]));
    case Syntax::kAdvised:
      return {};
    default:
      return flags_snippet(all_settings(postures[0]));
  }
}

std::string_view how_to_apply(Syntax syntax) {
  return std::array{"Append this to the Compose file after a line of ---, or make the same edits in place",
                    "Apply these strategic merge patches, or make the same edits in place",
                    "Create the container again with these changes to its flags",
                    "Apply this JSON merge patch to config.json",
                    "Start the sandbox again with these changes to its policy"}
      .at(static_cast<size_t>(syntax));
}

}  // namespace ironctl::scan
