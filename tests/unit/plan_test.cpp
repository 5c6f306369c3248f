#include "sandbox/plan.hpp"

#include <linux/seccomp.h>
#include <sys/syscall.h>

#include <nlohmann/json.hpp>

#include "fake_guest.hpp"
#include "sandbox/containment.hpp"
#include "sandbox/spec.hpp"

namespace ironctl {
namespace {

SandboxPlan plan_with_profile(const std::string& profile) {
  return plan_sandbox({.seccomp = load_seccomp_profile(profile)}, Lifetime::kOneCommand);
}

TEST(Plan, DecidesBothTheSpecAndTheCheck) {
  SandboxPlan plan = plan_with_profile("default");
  wire::Report report = sound_report(plan);
  EXPECT_EQ(parse_json(make_spec(plan))["root"]["readonly"], true);
  EXPECT_THAT(check_containment(plan, report, "limits"), HasSubstr("rootfs=read-only, limits, pids=256"));

  report.root_read_only = false;
  EXPECT_THAT(failure_of([&] { return check_containment(plan, report, ""); }),
              HasSubstr("the root is writable"));
  plan.root_read_only = false;
  EXPECT_EQ(parse_json(make_spec(plan))["root"]["readonly"], false);
  EXPECT_THAT(check_containment(plan, report, ""), HasSubstr("rootfs=writable"));
}

TEST(Plan, GivesTheInitOnlyWhatItsJobsNeed) {
  const SandboxPlan plan = plan_with_profile("default");
  EXPECT_THAT(capability_names(plan.init.capabilities),
              ElementsAre("CAP_KILL", "CAP_SETGID", "CAP_SETUID", "CAP_SYS_RESOURCE"));
  EXPECT_EQ(plan.command.capabilities, 0U);
  EXPECT_NE(plan.init.uid, plan.command.uid);
}

TEST(Plan, DeniesCommandsWhatOnlyTheInitMayCall) {
  EXPECT_TRUE(plan_with_profile("default").guest_setup().denied_to_commands.empty());
  const SandboxPlan strict = plan_with_profile("marketplace");
  EXPECT_EQ(seccomp_action(strict.policy.seccomp, "setresuid", {}), "SCMP_ACT_ALLOW");
  std::vector<uint32_t> calls;
  for (const wire::CallRule& rule : strict.guest_setup().denied_to_commands) {
    calls.push_back(rule.number);
    EXPECT_EQ(rule.action, SECCOMP_RET_ERRNO | EPERM);
  }
  EXPECT_THAT(calls, ElementsAre(SYS_capset, SYS_setresgid, SYS_setresuid));
}

TEST(Containment, EachShortfallFailsItsOwnCheck) {
  using enum ContainmentError::Check;
  const SandboxPlan plan = plan_with_profile("default");
  const std::vector<std::pair<ContainmentError::Check, void (*)(wire::Report&)>> faults{
      {kKernel, [](wire::Report& report) { report.gvisor = false; }},
      {kNetwork, [](wire::Report& report) { report.interfaces.emplace_back("eth0"); }},
      {kUser, [](wire::Report& report) { report.command.uids[2] = kInitUid; }},
      {kUser, [](wire::Report& report) { report.command.gids[1] = 0; }},
      {kCapabilities, [](wire::Report& report) { report.command.capabilities = report.init.capabilities; }},
      {kCapabilities, [](wire::Report& report) { report.command.bounding_set = 1; }},
      {kCapabilities, [](wire::Report& report) { report.command.no_new_privileges = false; }},
      {kSeccomp, [](wire::Report& report) { report.command.seccomp = false; }},
      {kProcesses, [](wire::Report& report) { ++report.command.process_limit; }},
      {kInit, [](wire::Report& report) { report.init.uids[0] = kGuestId; }},
      {kInit, [](wire::Report& report) { report.init.capabilities |= 1; }},
  };
  for (const auto& [expected, weaken] : faults) {
    wire::Report report = sound_report(plan);
    weaken(report);
    try {
      ADD_FAILURE() << check_containment(plan, report, "");
    } catch (const ContainmentError& error) {
      EXPECT_THAT(error.failures(), ElementsAre(testing::Key(expected))) << error.what();
    }
  }
}

}  // namespace
}  // namespace ironctl
