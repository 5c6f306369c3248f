#include "base/path.hpp"

#include <random>

#include "policy/mount.hpp"
#include "support.hpp"

namespace ironctl {
namespace {

static_assert(std::is_convertible_v<HostPath, const std::string&>);
static_assert(!std::is_convertible_v<GuestPath, const std::string&>);
static_assert(!std::is_convertible_v<std::string, HostPath> && !std::is_convertible_v<GuestPath, HostPath>);

TEST(Paths, AreCleanOrRefused) {
  EXPECT_EQ(HostPath("//a/./b/../c/").str(), "/a/c");
  EXPECT_EQ(RelPath("./a//b/..").str(), "a");
  EXPECT_EQ(HostPath("/a").parent().parent(), HostPath("/"));
  EXPECT_THAT(failure_of([] { return HostPath("a"); }), HasSubstr("not an absolute path"));
  for (const char* text : {"/a", "..", "a/../../a"})
    EXPECT_THAT(failure_of([&] { return RelPath(text); }), HasSubstr("not a path below")) << text;
}

TEST(Paths, LieWithinWholeNamesOnly) {
  EXPECT_TRUE(HostPath("/a/b").is_within(HostPath("/a")));
  EXPECT_TRUE(HostPath("/a").is_within(HostPath("/")));
  EXPECT_FALSE(HostPath("/ab").is_within(HostPath("/a")));
  EXPECT_FALSE(RelPath("ab").is_within(RelPath("a")));
  EXPECT_TRUE((RelPath("a") / "b").parent().is_within(RelPath("a")));
  EXPECT_FALSE(HostPath("/a").is_within(HostPath()));
  EXPECT_FALSE(HostPath().is_within(HostPath("/")));
}

TEST(Paths, CrossAMountAndComeBackUnchanged) {
  std::mt19937 random(1);
  const auto some_names = [&] {
    constexpr std::array kNames{"a", "ab", "a b", ".a", "...", "\xff", "*"};
    std::string text = "/";
    for (size_t count = random() % 4; count > 0; --count)
      text.append(kNames.at(random() % kNames.size())) += "/";
    return text;
  };
  for (int round = 0; round < 2000; ++round) {
    const Mount mount{HostPath(some_names()), GuestPath(some_names())};
    const HostPath path(some_names());
    if (!path.is_within(mount.source)) {
      EXPECT_THAT(failure_of([&] { return mount.to_guest(path); }), HasSubstr("is not within"));
      continue;
    }
    EXPECT_TRUE(mount.to_guest(path).is_within(mount.destination));
    EXPECT_EQ(mount.to_host(mount.to_guest(path)), path);
  }
}

}  // namespace
}  // namespace ironctl
