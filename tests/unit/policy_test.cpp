#include "policy/resolve.hpp"
#include "support.hpp"

namespace ironctl {
namespace {

std::string refusal_of_rule(const std::string& rule) {
  return failure_of([&] {
    validate_seccomp_profile(R"({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [)" + rule + "]}");
  });
}

Policy make_policy(const std::vector<Assignment>& flags) {
  return resolve_policy({.flags = flags}, {.config = "/nonexistent"});
}

TEST(Seccomp, BundledProfilesPassLibseccomp) {
  const std::string directory = SOURCE_ROOT "/profiles/seccomp/";
  const std::vector<std::string> names = list_dir(open_dir(directory).get());
  ASSERT_FALSE(names.empty());
  for (const std::string& name : names)
    EXPECT_NO_THROW(validate_seccomp_profile(read_file(directory + name))) << name;
}

TEST(Seccomp, RefusesWhatRunscWouldNotEnforceAsWritten) {
  EXPECT_THAT(refusal_of_rule(R"({"names": ["mkdri"], "action": "SCMP_ACT_ERRNO"})"),
              HasSubstr("'mkdri' is not a system call"));
  EXPECT_THAT(refusal_of_rule(R"({"names": ["mkdir"], "action": "SCMP_ACT_LOG"})"),
              HasSubstr("gVisor has only"));
  EXPECT_THAT(
      refusal_of_rule(R"({"names": ["mount"], "action": "SCMP_ACT_ALLOW", "includes": {"caps": ["X"]}})"),
      HasSubstr("container engine"));
  EXPECT_THAT(
      refusal_of_rule(
          R"({"names": ["mkdir"], "action": "SCMP_ACT_ERRNO", "args": [{"index": 6, "op": "SCMP_CMP_EQ"}]})"),
      HasSubstr("0 to 5"));
  EXPECT_THAT(refusal_of_rule(R"({"names": ["execve"], "action": "SCMP_ACT_ERRNO"})"),
              HasSubstr("allow them: execve"));
  EXPECT_THAT(refusal_of_rule(""), HasSubstr("denies nothing"));
}

TEST(Policy, LaterAssignmentsWin) {
  const Policy policy =
      make_policy({{"memory", "1g"}, {"memory", "2g"}, {"env", "A=b=c"}, {"timeout", "1.5"}});
  EXPECT_EQ(policy.memory, 2 * kGiB);
  EXPECT_EQ(policy.env.at("A"), "b=c");
  EXPECT_EQ(policy.timeout, std::chrono::milliseconds(1500));
}

TEST(Policy, ErrorsNameTheOrigin) {
  EXPECT_THAT(failure_of([] {
                make_policy({{"memory", "banana", "--memory"}});
              }),
              HasSubstr("--memory: 'banana' is not a size"));
}

}  // namespace
}  // namespace ironctl
