#include <random>

#include "support.hpp"
#include "workspace/cover_plan.hpp"
#include "workspace/deny_walk.hpp"
#include "workspace/git_config.hpp"
#include "workspace/host_locks.hpp"
#include "workspace/protected_paths.hpp"
#include "workspace/touches.hpp"

namespace ironctl {
namespace {

std::vector<std::string> describe_covers(const ShownMounts& shown, const CoverWishes& wishes) {
  std::vector<std::string> lines;
  for (const wire::Cover& cover : plan_covers(shown, wishes))
    lines.push_back(
        cover.path + " " +
        std::array<std::string, 3>{"pin", "mask", cover.source}.at(static_cast<size_t>(cover.kind)));
  return lines;
}

TEST(CoverPlan, HidesByEveryNameAndProtectsOnlyWhatIsWritable) {
  ShownMounts shown;
  shown.add(Mount::in_place(HostPath("/w"), true));
  shown.add({HostPath("/w"), GuestPath("/again")});
  const CoverWishes wishes{.hidden = {HostPath("/w/a/b/key"), HostPath("/w/a/b/key/below"),
                                      HostPath("/w/.vscode/key"), HostPath("/w/.git/hooks/key")},
                           .read_only = {HostPath("/w/.git/hooks"), HostPath("/w/.git/hooks/one")},
                           .own_versions = {{HostPath("/w/.vscode"), "1"}}};
  EXPECT_THAT(
      describe_covers(shown, wishes),
      testing::ElementsAre("/again/.git/hooks/key mask", "/again/.vscode/key mask", "/again/a/b/key mask",
                           "/w/.git pin", "/w/.git/hooks /dev/.ironctl/read-only-0/.git/hooks",
                           "/w/.git/hooks/key mask", "/w/.vscode /dev/.ironctl/own/1", "/w/a pin",
                           "/w/a/b pin", "/w/a/b/key mask"));
}

TEST(CoverPlan, HasALimit) {
  ShownMounts shown;
  shown.add(Mount::in_place(HostPath("/w")));
  CoverWishes wishes;
  for (size_t i = 0; i < kMostCovers; ++i) wishes.hidden.emplace(fmt::format("/w/{}", i));
  EXPECT_EQ(plan_covers(shown, wishes).size(), kMostCovers);
  wishes.hidden.emplace("/w/last");
  EXPECT_THAT(failure_of([&] { plan_covers(shown, wishes); }), testing::HasSubstr("Hide whole directories"));
}

TEST(Touches, ACreatedDirectoryAccountsForAllThatIsInIt) {
  const Touches touches{{{HostPath("/w/new"), wire::kCreated},
                         {HostPath("/w/old/f"), wire::kModified},
                         {HostPath("/w/old-2/f"), wire::kOpened}}};
  EXPECT_TRUE(touches.wrote(HostPath("/w/new/a/b")));
  EXPECT_TRUE(touches.wrote_below(HostPath("/w/old")));
  EXPECT_FALSE(touches.wrote(HostPath("/w/old/g")));
  EXPECT_FALSE(touches.wrote(HostPath("/w/old-2/f")) || touches.wrote_below(HostPath("/w/old-2")));
}

TEST(GitConfig, OnlyHarmlessChangesPass) {
  const Scratch scratch;
  make_dirs(scratch / "w/inside");
  make_dirs(scratch / "outside");
  const Policy policy{.workspace = HostPath(real_path(scratch / "w"))};
  const GitSettings settings{{"remote.origin.url", {"https://example.com/a"}}};
  const auto passes = [&](const std::string& key, const std::vector<std::string>& values) {
    return is_harmless_change(policy, settings, key, values);
  };
  for (const char* url :
       {"https://example.com/b", "git@example.com:b.git", "ssh://example.com/b", "../outside"})
    EXPECT_TRUE(passes("remote.new.url", {url})) << url;
  for (const char* url :
       {"inside", "../w/inside", "ext::sh -c evil", "-oProxyCommand=x:y", "ssh://-oProxyCommand=x", "~/w",
        "/proc/self/cwd/inside", "evil://x", "../missing", ""})
    EXPECT_FALSE(passes("remote.new.url", {url}) || passes("submodule.a.url", {url})) << url;
  EXPECT_TRUE(passes("branch.a.b/c.remote", {"origin"}) && passes("branch.a.remote", {}) &&
              passes("user.name", {"A"}));
  EXPECT_FALSE(passes("remote.origin.url", {"https://example.com/b"}) || passes("remote.origin.url", {}));
  EXPECT_FALSE(passes("branch.a.remote", {"inside"}) ||
               passes("remote.origin.fetch", {"+refs/heads/*:refs/heads/*"}));
  for (const char* key : {"core.fsmonitor", "core.hookspath", "include.path", "alias.x", "submodule.a.update",
                          "remote.origin.uploadpack", "user.a.name"})
    EXPECT_FALSE(passes(key, {"x"}) || passes(key, {})) << key;
}

TEST(HostLocks, TheTableWithoutLeasesAndWaiters) {
  EXPECT_THAT(
      parse_lock_table(
          "1: POSIX  ADVISORY  WRITE 41 08:01:1234 0 EOF\n1: -> POSIX  ADVISORY  WRITE 42 08:01:1234 0 EOF\n"
          "2: OFDLCK ADVISORY  READ -1 00:1a:7 0 0\n3: LEASE  ACTIVE    READ 5 08:01:9 0 EOF\nshort\n"),
      testing::ElementsAre(HostLock{41, 1234}, HostLock{-1, 7}));
}

TEST(DenyWalk, EntersEachDirectoryOnceForAllPatterns) {
  const Scratch scratch;
  make_dirs(scratch / "w/a/b");
  const std::string top = real_path(scratch / "w");
  std::map<std::string, int> visits;
  DirectoryWatch watch;
  DenyWalk({top + "/**/*.pem", top + "/**/.env", top + "/**/id_*"}, scratch / "cache", watch,
           {[&](const std::string& directory) { return ++visits[directory] > 0; }, {}, {}})
      .scan();
  EXPECT_EQ(visits[top + "/a/b"], 1);
}

// Against a plain matcher, on a tree that keeps changing, by events and by a later walk with the cache.
TEST(DenyWalk, FindsWhatThePatternsMatch) {
  std::mt19937 random(1);
  const auto pick = [&](std::vector<std::string> words, size_t most) {
    std::string path;
    for (size_t count = 1 + random() % most; count > 0; --count) path += "/" + words[random() % words.size()];
    return path;
  };
  for (int round = 0; round < 20; ++round) {
    const Scratch scratch;
    make_dirs(scratch / "w");
    const std::string top = real_path(scratch / "w");
    const std::vector<std::string> parts{"a", "b", "*", "**", "[ab]"};
    const std::vector<std::string> patterns{top + pick(parts, 3) + "/*.key", top + pick(parts, 2) + "/x.pem"};
    std::set<std::string> expected;
    std::set<std::string> found;
    const DenyWalk::Callbacks callbacks{
        [](const std::string&) { return true; }, [&](const std::string& path) { found.insert(path); }, {}};
    DirectoryWatch watch;
    DenyWalk walk(patterns, scratch / "cache", watch, callbacks);
    walk.scan();
    for (int file = 0; file < 25; ++file) {
      const std::string directory = top + pick({"a", "b", "c"}, 4);
      const std::string path = directory + pick({"x.key", "x.pem", "plain"}, 1);
      make_dirs(directory);
      write_file(path, "");
      for (const std::string& pattern : patterns) {
        for (const std::string& tail : patterns_below(pattern, path)) {
          if (tail.empty()) expected.insert(path);
        }
      }
    }
    watch.drain();
    EXPECT_EQ(std::exchange(found, {}), expected) << patterns[0] << " " << patterns[1];
    DenyWalk(patterns, scratch / "cache", watch, callbacks).scan();
    EXPECT_EQ(found, expected) << patterns[0] << " " << patterns[1];
  }
}

}  // namespace
}  // namespace ironctl
