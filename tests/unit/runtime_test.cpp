#include "runtime/diagnosis.hpp"
#include "runtime/process_tree.hpp"
#include "runtime/root_layout.hpp"
#include "sandbox/capture.hpp"
#include "sandbox/demand.hpp"
#include "support.hpp"

namespace ironctl {
namespace {

TEST(Capture, KeepsHeadAndTailWhateverThePieces) {
  const std::string data = "0123456789abcdefghijklmnopqrstuvwxyz";
  for (size_t piece = 1; piece <= data.size(); ++piece) {
    Capture capture(8);
    for (size_t at = 0; at < data.size(); at += piece) capture.append(data.substr(at, piece));
    EXPECT_EQ(capture.finish().text, "0123\n[... 28 bytes omitted ...]\nwxyz") << piece;
  }
}

TEST(Capture, CutsBetweenCharacters) {
  Capture cut(8);
  cut.append("€€€€€");
  EXPECT_EQ(cut.finish().text, "€\n[... 9 bytes omitted ...]\n€");
  Capture whole(9);
  whole.append("€€€");
  EXPECT_EQ(whole.finish().text, "€€€");
}

TEST(Cores, AreChosenFromThoseAllowed) {
  cpu_set_t allowed;
  CPU_ZERO(&allowed);
  for (const int core : {2, 5, 9}) CPU_SET(core, &allowed);
  const cpu_set_t chosen = choose_cores(allowed, 2, 2);
  EXPECT_EQ(CPU_COUNT(&chosen), 2);
  EXPECT_TRUE(CPU_ISSET(9, &chosen) && CPU_ISSET(2, &chosen));
}

Mount mount_of(const std::string& source, std::string_view destination, bool writable = false,
               bool immutable = false) {
  return {HostPath(source), GuestPath(destination), writable, immutable};
}

TEST(RootLayout, MakesMountPointsWithoutTouchingTheImage) {
  const Scratch tree;
  for (const char* file : {"image/usr/bin/sh", "image/var/lib/a/file", "image/var/note", "project/file"})
    tree.put(file, "x");
  ASSERT_EQ(::symlink("var/lib", (tree / "image/home").c_str()), 0);
  const Image image{.rootfs = tree / "image"};
  EXPECT_EQ(plan_root(image, {mount_of(tree / "project", "/var/lib/a")}).path, image.rootfs);

  const RootLayout layout = plan_root(image, {mount_of(tree / "project", "/home/me/project", true)});
  EXPECT_THAT(layout.mounts, ElementsAre(mount_of(tree / "project", "/var/lib/me/project", true)));
  EXPECT_THAT(layout.grafts,
              ElementsAre(std::pair(GuestPath("/usr"), HostPath(tree / "image/usr")),
                          std::pair(GuestPath("/var/lib/a"), HostPath(tree / "image/var/lib/a"))));
  make_dirs(tree / "bundle");
  build_skeleton(layout, tree / "bundle");
  EXPECT_TRUE(exists(tree / "bundle/rootfs/home/me/project"));
  EXPECT_EQ(read_file(tree / "bundle/rootfs/var/note"), "x");
  EXPECT_FALSE(exists(tree / "image/var/lib/me"));

  EXPECT_THAT(failure_of([&] {
                plan_root(image, {mount_of(tree / "project", "/p"), mount_of(tree / "image", "/p/new")});
              }),
              HasSubstr("which has no such folder"));
}

TEST(Diagnosis, NamesWhatBlocksUserNamespaces) {
  EXPECT_THAT(explain_blocked_namespaces({.unprivileged_clone_off = true}, "").cure,
              HasSubstr("unprivileged_userns_clone=1"));
  EXPECT_THAT(explain_blocked_namespaces({.in_container = true}, "").cure, HasSubstr("--security-opt"));
}

TEST(Runsc, GetsOnlyTheFlagsThatItHas) {
  const std::string flag = "--gofer-network-namespace=new";
  EXPECT_THAT(Runsc("runsc", {"gofer-network-namespace"}).run_command({"/b", "x"}), testing::Contains(flag));
  EXPECT_THAT(Runsc("runsc", {}).run_command({"/b", "x"}), testing::Not(testing::Contains(flag)));
}

std::vector<std::string> places_after(size_t size, const std::vector<std::string>& calls) {
  Demand demand({size, size}, "usual");
  for (const std::string& image : calls) demand.note_call(image, {});
  return demand.places({});
}

TEST(Demand, SharesThePlacesAmongImagesInRepeatedUse) {
  EXPECT_THAT(places_after(2, {"once"}), ElementsAre("usual", "usual"));
  EXPECT_THAT(places_after(3, {"a", "a", "once"}), ElementsAre("a", "usual", "a"));
  EXPECT_THAT(places_after(1, {"a", "a", "usual"}), ElementsAre("usual"));
}

TEST(Demand, FollowsBurstsWithinItsBoundsAndForgetsThem) {
  const auto at = [](int second) { return Clock::time_point(std::chrono::seconds(second)); };
  Demand demand({2, 8}, "usual");
  const auto places_after_burst = [&](int calls, int second) {
    for (int call = 0; call < calls; ++call) demand.note_call("usual", at(second));
    return demand.places(at(second)).size();
  };
  for (int second = 1; second < 10; ++second) EXPECT_EQ(places_after_burst(1, second), 2);
  EXPECT_EQ(places_after_burst(5, 10), 5);
  EXPECT_EQ(places_after_burst(3, 69), 5);
  EXPECT_EQ(places_after_burst(0, 70), 2);
  EXPECT_EQ(places_after_burst(50, 80), 8);
}

}  // namespace
}  // namespace ironctl
