#include "runtime/diagnosis.hpp"

#include <sys/resource.h>

#include "base/units.hpp"
#include "support.hpp"

namespace ironctl {
namespace {

TEST(RunscAge, IsReadFromEachSpellingOfAVersion) {
  for (const char* version :
       {"0.0~20230807.0", "0.0~20230807.0-4ubuntu0.24.04.2", "release-20230807.0",
        "release-20230807.0-12-g20991231abcd-dirty", "20230807", "v0.0.0-20230807101500-0123abcd"})
    EXPECT_EQ(release_date(version), 20230807U) << version;
  for (const char* version : {"VERSION_MISSING", "", "0.0.0", "20991231abcd", "12345678"})
    EXPECT_EQ(release_date(version), std::nullopt) << version;
}

TEST(RunscAge, IsAWarningBeforeTheOldestTestedRelease) {
  const Runsc runsc("runsc", {"directfs"});
  const Finding older = check_runsc_age(runsc, "release-20240722.0");
  EXPECT_EQ(older.status, Finding::Status::kWarning);
  EXPECT_THAT(older.detail, HasSubstr("untested"));
  EXPECT_THAT(older.cure, HasSubstr("20240729 or later"));
  EXPECT_EQ(check_runsc_age(runsc, "0.0~20240729.0").status, Finding::Status::kOk);
  EXPECT_EQ(check_runsc_age(runsc, "release-20260817.0").status, Finding::Status::kOk);
}

TEST(RunscAge, OfAnUnstampedBuildIsToldFromItsFlags) {
  const auto examine = [](std::set<std::string> flags) {
    return check_runsc_age(Runsc("runsc", std::move(flags)), "VERSION_MISSING");
  };
  EXPECT_THAT(examine({}).detail, HasSubstr("`ls -l`"));
  EXPECT_EQ(examine({"directfs"}).status, Finding::Status::kWarning);
  EXPECT_THAT(examine({"directfs"}).detail, HasSubstr("untested"));
  EXPECT_EQ(examine({"directfs", "gofer-network-namespace"}).status, Finding::Status::kOk);
}

TEST(MemoryRlimits, TheOneThatStopsABootIsNamed) {
  const auto verdict = [](uint64_t address_space, uint64_t data) -> std::string {
    const auto limit = tightest_memory_rlimit(address_space, data);
    if (!limit) return "none";
    return (limit->too_low_to_boot ? "fatal: " : "risky: ") + limit->cure;
  };
  using testing::MatchesRegex;
  EXPECT_EQ(verdict(RLIM_INFINITY, RLIM_INFINITY), "none");
  EXPECT_THAT(verdict(2 * kGiB, RLIM_INFINITY), MatchesRegex("fatal.*ulimit -v.*LimitAS.*"));
  EXPECT_THAT(verdict(16 * kGiB, RLIM_INFINITY), MatchesRegex("risky.*ulimit -v.*"));
  EXPECT_THAT(verdict(16 * kGiB, 32 * kMiB), MatchesRegex("fatal.*ulimit -d.*LimitDATA.*"));
  EXPECT_THAT(verdict(RLIM_INFINITY, kGiB), MatchesRegex("risky.*ulimit -d.*"));
}

TEST(Findings, OnlyTheWarningThatAFailureNamesBecomesOne) {
  std::vector<Finding> findings{{"a", Finding::Status::kWarning, "a is missing"},
                                {"b", Finding::Status::kWarning, "b is low"},
                                {"c", Finding::Status::kOk, "runsc"}};
  mark_causes(findings, "the sandbox did not start: b is low; runsc ended");
  EXPECT_EQ(findings[0].status, Finding::Status::kWarning);
  EXPECT_EQ(findings[1].status, Finding::Status::kFailure);
  EXPECT_EQ(findings[2].status, Finding::Status::kOk);
}

}  // namespace
}  // namespace ironctl
