#pragma once

#include <span>

#include "scan/posture.hpp"

// Seven rules for pods, one for each dimension. Each is written twice: as a test of a posture, for --check,
// and in CEL for a cluster to enforce. The two must agree.
namespace ironctl::scan {

struct Rule {
  Axis axis;
  std::string_view name;
  std::string_view requirement;
  Fact<Answer> (*holds)(const Posture&);
  std::string expression;  // of `object`, a Pod, and `variables.containers`
};
const std::array<Rule, kAxes>& pod_rules();

// The CEL of `variables.containers`: ordinary, init and ephemeral.
constexpr std::string_view kAllContainersExpression =
    "object.spec.containers + object.spec.?initContainers.orValue([]) + "
    "object.spec.?ephemeralContainers.orValue([])";

struct Violation {
  const Posture* posture;
  const Rule* rule;
  Fact<Answer> fact;  // unknown or no; its place is never empty where the posture has one
};
// A rule that cannot be seen to hold is broken.
std::vector<Violation> check_rules(std::span<const Posture> postures);

}  // namespace ironctl::scan
