// What decides whether two callers meet in one sandbox, and what they share if they do not.
#include "policy/settings.hpp"
#include "session/identity.hpp"
#include "state/workspace_use.hpp"
#include "support.hpp"
#include "workspace/package_cache.hpp"

namespace ironctl {
namespace {

SupervisorKey shared_key(const std::vector<Assignment>& assignments) {
  Policy policy;
  for (const Assignment& assignment : assignments) assign(policy, assignment);
  return SupervisorKey::for_shared_sandbox(policy, {});
}

TEST(SharedKey, EverySettingSeparatesSandboxesUnlessItIsForOneCall) {
  const std::map<std::string_view, std::string> other_values{{"image", "host"},
                                                             {"memory", "1g"},
                                                             {"cpus", "2"},
                                                             {"pids", "9"},
                                                             {"tmp_size", "1m"},
                                                             {"writable_root", "true"},
                                                             {"root_size", "1g"},
                                                             {"env", "A=b"},
                                                             {"user", "0"},
                                                             {"workspace", "/nowhere"},
                                                             {"mounts", "/a"},
                                                             {"workspace_mode", "rw"},
                                                             {"deny_paths", "a"},
                                                             {"network", "allow"},
                                                             {"publish", "80"},
                                                             {"allow_hosts", "a.test"},
                                                             {"allow_presets", "npm"},
                                                             {"allow_urls", "GET https://a.test/"},
                                                             {"secrets", "A@a.test"},
                                                             {"forward", "80"},
                                                             {"ssh_agent", "true"},
                                                             {"runsc", "/a"},
                                                             {"require_cgroups", "true"},
                                                             {"checkpoints", "5"},
                                                             {"ptrace", "debug"},
                                                             {"toolchains", "true"},
                                                             {"checkpoint_interval", "5"},
                                                             {"package_cache", "true"}};
  const std::map<std::string_view, std::string> for_one_call{
      {"timeout", "5"},   {"max_output", "1k"}, {"pull", "missing"}, {"plain_http", "true"},
      {"shared", "true"}, {"shared_idle", "5"}, {"shell", "bash"}};
  for (const Setting& setting : all_settings()) {
    if (setting.key == "seccomp") continue;
    const bool separates = !for_one_call.contains(setting.key);
    const SupervisorKey key =
        shared_key({{std::string(setting.key), (separates ? other_values : for_one_call).at(setting.key)}});
    EXPECT_EQ(key.fingerprint != shared_key({}).fingerprint, separates) << setting.key;
  }
  const auto with_profile = [](const char* name) {
    return SupervisorKey::for_shared_sandbox({.seccomp = load_seccomp_profile(name)}, {}).fingerprint;
  };
  EXPECT_NE(with_profile("default"), with_profile("marketplace"));
}

TEST(SharedKey, TheOrderAndOriginOfEntriesDoNotMatter) {
  EXPECT_EQ(
      shared_key({{"deny_paths", "a", "--deny-path"}, {"deny_paths", "b"}, {"memory", "512m"}}).fingerprint,
      shared_key({{"deny_paths", "b"}, {"deny_paths", "a", "a file"}, {"deny_paths", "b"}}).fingerprint);
}

TEST(SharedKey, AVariablesValueIsInTheFingerprintAndNotInTheLabel) {
  const Policy one{.env = {{"TOKEN", "one"}}};
  const Policy two{.env = {{"TOKEN", "two"}}};
  for (const auto& [a, b] :
       {std::pair(SupervisorKey::for_shared_sandbox(one, {}), SupervisorKey::for_shared_sandbox(two, {})),
        std::pair(SupervisorKey::for_standby(one), SupervisorKey::for_standby(two))}) {
    EXPECT_EQ(a.label, b.label);
    EXPECT_NE(a.fingerprint, b.fingerprint);
    EXPECT_TRUE(a.matches(a.make_verifier()));
    EXPECT_FALSE(b.matches(a.make_verifier()));
  }
}

TEST(WorkspaceUse, BothSidesOfAnOverlapKnowOfItAndNobodyElse) {
  const Scratch tree;
  const std::string state = tree / "state";
  make_dirs(state);
  const std::map<std::string, bool> overlaps{{"/src/app", true},    {"/src/app/a/b", true}, {"/src", true},
                                             {"/src/other", false}, {"/src/app2", false},   {"/app", false}};
  for (const auto& [other, expected] : overlaps) {
    const WorkspaceUse longer(state, HostPath("/src/app"));
    const WorkspaceUse::Observation start = longer.observe();
    {
      const WorkspaceUse shorter(state, HostPath(other));
      EXPECT_EQ(shorter.overlapped_since(shorter.observe()), expected) << other;
    }
    EXPECT_EQ(longer.overlapped_since(start), expected) << other;
    EXPECT_FALSE(longer.overlapped_since(longer.observe())) << "a later command of the same sandbox";
  }
}

TEST(PackageCache, EachHasOneHolderAndTheFirstFreeOneIsTaken) {
  const Scratch tree;
  tree.put("project/file");
  const Policy policy{.workspace = HostPath(tree / "project"), .package_cache = true};
  const Locations locations{.cache = tree / "cache"};
  const auto acquire = [&](bool lasting) { return PackageCache::acquire(policy, locations, lasting); };
  const HostPath first = acquire(false).path();
  EXPECT_THAT(first.name(), testing::MatchesRegex("project-[0-9a-f]{16}"));

  std::vector<PackageCache> held;
  std::set<HostPath> paths;
  for (int count = 0; count < PackageCache::kMostPerWorkspace; ++count)
    paths.insert(held.emplace_back(acquire(false)).path());
  EXPECT_EQ(paths.size(), held.size());
  EXPECT_EQ(acquire(false).path(), HostPath());
  EXPECT_EQ(PackageCache::predict(policy, locations), first);

  held.clear();
  const PackageCache sessions = acquire(true);
  EXPECT_EQ(sessions.path(), first);
  EXPECT_EQ(PackageCache::predict(policy, locations), acquire(false).path());
}

}  // namespace
}  // namespace ironctl
