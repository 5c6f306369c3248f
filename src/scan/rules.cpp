#include "scan/rules.hpp"

#include <fmt/core.h>

#include "scan/readings.hpp"

namespace ironctl::scan {
namespace {

template <typename T>
Fact<Answer> holds_if(const Fact<T>& fact, T wanted) {
  return {fact.value == T::kUnknown ? Answer::kUnknown : answer(fact.value == wanted), fact.evidence,
          fact.place};
}

Fact<Answer> drops_all(const Posture& posture) {
  if (posture.privileged.value != Answer::kNo) return holds_if(posture.privileged, Answer::kNo);
  if (posture.named_capabilities.contains("ALL"))
    return {Answer::kNo, "ALL is added", posture.capabilities.place};
  return holds_if(posture.capabilities, Baseline::kAllDropped);
}

Fact<Answer> has_own_processes(const Posture& posture) {
  // Kubernetes reads an absent field as false, and so does a policy.
  if (posture.origin.pod.host_fields_absent) return {Answer::kYes};
  return holds_if(posture.host_pid.value == Answer::kNo ? posture.host_ipc : posture.host_pid, Answer::kNo);
}

// The container's own setting, or else the pod's.
std::string inherited(std::string_view field) {
  return fmt::format("c.?securityContext.?{0}.or(object.spec.?securityContext.?{0})", field);
}

std::string for_each_container(const std::string& test) {
  return fmt::format("variables.containers.all(c, {})", test);
}

}  // namespace

const std::array<Rule, kAxes>& pod_rules() {
  static const std::array<Rule, kAxes> kRules{{
      {kUser, "non-root", "each container sets runAsNonRoot, or a runAsUser other than 0",
       [](const Posture& posture) { return holds_if(posture.user, User::kNonRoot); },
       for_each_container(fmt::format("{0}.hasValue() ? {0}.value() != 0 : {1}.orValue(false)",
                                      inherited("runAsUser"), inherited("runAsNonRoot")))},
      {kCapabilities, "drop-capabilities", "each container drops ALL capabilities and is not privileged",
       drops_all,
       for_each_container(fmt::format(
           "!c.?securityContext.?privileged.orValue(false) && !{}.orValue(false) && "
           "c.?securityContext.?capabilities.?drop.orValue([]).exists(n, n.upperAscii() == 'ALL') && "
           "!c.?securityContext.?capabilities.?add.orValue([]).exists(n, n.trim().upperAscii() in ['ALL', "
           "'CAP_ALL'])",
           inherited("windowsOptions.?hostProcess")))},
      {kSeccomp, "seccomp", "each container has the seccomp profile RuntimeDefault or Localhost",
       [](const Posture& posture) { return holds_if(posture.seccomp, Answer::kYes); },
       for_each_container(inherited("seccompProfile.?type") +
                          ".orValue('') in ['RuntimeDefault', 'Localhost']")},
      {kNetwork, "no-host-network", "the pod does not set hostNetwork",
       [](const Posture& posture) { return holds_if(posture.host_network, Answer::kNo); },
       "!object.spec.?hostNetwork.orValue(false)"},
      {kRootfs, "read-only-root", "each container sets readOnlyRootFilesystem",
       [](const Posture& posture) { return holds_if(posture.read_only, Answer::kYes); },
       for_each_container("c.?securityContext.?readOnlyRootFilesystem.orValue(false)")},
      {kSocket, "no-engine-socket", "no container mounts a hostPath that holds an engine's socket",
       [](const Posture& posture) { return holds_if(posture.socket_exposed, Answer::kNo); },
       fmt::format("object.spec.?volumes.orValue([]).filter(v, has(v.hostPath)).all(v, {})",
                   for_each_container(fmt::format(
                       "c.?volumeMounts.orValue([]).all(m, m.name != v.name || [v.hostPath.path + '/' + "
                       "m.?subPath.orValue('')]"
                       ".all(p, !(p + ' ' + m.mountPath).lowerAscii().matches('{}') && !p.matches('{}')))",
                       socket_name_pattern(), socket_directory_pattern())))},
      {kNamespaces, "no-host-namespaces", "the pod sets neither hostPID nor hostIPC", has_own_processes,
       "!object.spec.?hostPID.orValue(false) && !object.spec.?hostIPC.orValue(false)"},
  }};
  return kRules;
}

std::vector<Violation> check_rules(std::span<const Posture> postures) {
  std::vector<Violation> violations;
  for (const Posture& posture : postures) {
    for (const Rule& rule : pod_rules()) {
      Fact<Answer> fact = rule.holds(posture);
      if (fact.value == Answer::kYes) continue;
      if (!fact.place.file) fact.place = posture.place;
      violations.push_back({&posture, &rule, std::move(fact)});
    }
  }
  return violations;
}

}  // namespace ironctl::scan
