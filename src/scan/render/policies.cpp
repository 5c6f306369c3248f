#include <fmt/core.h>

#include "base/text.hpp"
#include "scan/render/render.hpp"

// Nothing of the scanned input goes into a policy. Pods are judged when they are made and when an ephemeral
// container is added, so that those which run already can still be labelled and deleted.
namespace ironctl::scan {
namespace {

using ChosenRules = std::span<const Rule* const>;

// The two keys that all three engines take, with the names that Kyverno or the others give the second.
std::string cel_block(ChosenRules rules, std::string_view list, size_t depth) {
  const std::string indent(depth, ' ');
  std::string text = fmt::format("{0}variables:\n{0}  - name: containers\n{0}    expression: {1}\n{0}{2}:\n",
                                 indent, flow_string(kAllContainersExpression), list);
  for (const Rule* rule : rules) {
    text += fmt::format(
        "{0}  - expression: {1}\n{0}    message: {2}\n", indent, flow_string(rule->expression),
        flow_string(fmt::format("{} requires that {}", kDimensions[rule->axis].key, rule->requirement)));
  }
  return text;
}

std::string validating_policy(ChosenRules rules) {
  return fmt::format(R"(apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: ironctl-containment
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}}
      - {{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/ephemeralcontainers]}}
{}---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: ironctl-containment
spec:
  policyName: ironctl-containment
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions:
        - {{key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}}
)",
                     cel_block(rules, "validations", 2));
}

std::string kyverno_policy(ChosenRules rules) {
  std::string text = R"(apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: ironctl-containment
  annotations:
    pod-policies.kyverno.io/autogen-controllers: none
spec:
  validationFailureAction: Enforce
  rules:
)";
  for (const Rule* const& rule : rules) {
    text += fmt::format(R"(    - name: {}
      match:
        any:
          - resources: {{kinds: [Pod], operations: [CREATE]}}
          - resources: {{kinds: [Pod/ephemeralcontainers], operations: [UPDATE]}}
      exclude:
        any:
          - resources: {{namespaces: [kube-system]}}
      validate:
        cel:
{})",
                        rule->name, cel_block({&rule, 1}, "expressions", 10));
  }
  return text;
}

// The templates come first, as a constraint's kind exists only once its template does.
std::string gatekeeper_policy(ChosenRules rules) {
  std::vector<std::string> templates;
  std::vector<std::string> constraints;
  for (const Rule* const& rule : rules) {
    std::string kind = "Ironctl";
    for (const std::string& word : split(rule->name, '-'))
      kind += static_cast<char>(word[0] - 'a' + 'A') + word.substr(1);
    templates.push_back(fmt::format(R"(apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata:
  name: {}
spec:
  crd:
    spec:
      names: {{kind: {}}}
  targets:
    - target: admission.k8s.gatekeeper.sh
      code:
        - engine: K8sNativeValidation
          source:
{})",
                                    to_lower(kind), kind, cel_block({&rule, 1}, "validations", 12)));
    constraints.push_back(fmt::format(R"(apiVersion: constraints.gatekeeper.sh/v1beta1
kind: {}
metadata:
  name: ironctl-{}
spec:
  enforcementAction: deny
  match:
    kinds:
      - {{apiGroups: [""], kinds: [Pod]}}
    excludedNamespaces: [kube-system]
)",
                                      kind, rule->name));
  }
  return join(templates, "---\n") + "---\n" + join(constraints, "---\n");
}

}  // namespace

std::string render_policy(PolicyEngine engine, std::span<const Rule* const> rules) {
  if (rules.empty()) return "# No rule is broken. With --all, the policy has all seven.\n";
  return std::array{kyverno_policy, gatekeeper_policy, validating_policy}.at(static_cast<size_t>(engine))(
      rules);
}

}  // namespace ironctl::scan
