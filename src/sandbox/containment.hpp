#pragma once

#include "base/error.hpp"
#include "sandbox/plan.hpp"

namespace ironctl {

// A sandbox is less than its policy asks.
class ContainmentError : public Error {
 public:
  enum class Check { kKernel, kUser, kCapabilities, kSeccomp, kRoot, kProcesses, kNetwork, kInit };
  using Failures = std::vector<std::pair<Check, std::string>>;

  ContainmentError(const std::string& message, Failures failures)
      : Error(message), failures_(std::move(failures)) {}

  [[nodiscard]] const Failures& failures() const { return failures_; }

 private:
  Failures failures_;
};

// The containment line for what the guest saw. Throws a ContainmentError, which names each failed check, if
// that is less than the plan asks. `limits` describes those that the host enforces.
std::string check_containment(const SandboxPlan& plan, const wire::Report& report, std::string_view limits);

// That line, once `ironctl allow` has given a host to a sandbox that started with none.
std::string with_open_network(std::string containment);

}  // namespace ironctl
