#include "runtime/cgroup.hpp"
#include "runtime/diagnosis.hpp"
#include "runtime/process_tree.hpp"
#include "runtime/root_layout.hpp"
#include "sandbox/capture.hpp"
#include "sandbox/containment.hpp"
#include "sandbox/demand.hpp"
#include "sandbox/shell_trust.hpp"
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

TEST(Containment, AKernelThatIsNotGvisorOrAnInterfaceFails) {
  const std::vector<uint64_t> ids(3, kGuestId);
  wire::Report report{.gvisor = true,
                      .uids = ids,
                      .gids = ids,
                      .no_new_privileges = true,
                      .seccomp = true,
                      .root_read_only = true,
                      .interfaces = {"lo"},
                      .process_limit = 256};
  EXPECT_THAT(check_containment({}, report, ""), HasSubstr("runtime=runsc (gVisor), network=none"));
  report.gvisor = false;
  report.interfaces.emplace_back("eth0");
  EXPECT_THAT(failure_of([&] { check_containment({}, report, ""); }),
              HasSubstr("the kernel is not gVisor; it has the network interface 'eth0'"));
}

TEST(Cgroups, AreFoundInEachKindOfHierarchy) {
  const CgroupParent hybrid = locate_own_cgroups(
      "1 0 0:1 / /cg/unified rw - cgroup2 cgroup2 rw\n"
      "2 0 0:2 /docker/x /cg/my\\040memory rw shared:1 - cgroup cgroup rw,memory\n"
      "3 0 0:3 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n"
      "4 0 0:4 / /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n",
      "4:memory:/docker/x/job\n3:cpuset:/\n2:cpu,cpuacct:/a\n0::/b\n");
  EXPECT_EQ(hybrid.version, 1);
  EXPECT_EQ(hybrid.memory, "/cg/my memory/job");
  EXPECT_EQ(hybrid.cpu, "/cg/cpu,cpuacct/a");
  EXPECT_EQ(hybrid.pids, "");
  const CgroupParent unified =
      locate_own_cgroups("1 0 0:1 / /cg rw - cgroup2 cgroup2 rw\n", "0::/user.slice/a:b.scope\n");
  EXPECT_EQ(unified.version, 2);
  EXPECT_EQ(unified.memory, "/cg/user.slice/a:b.scope");
}

TEST(Cgroups, V2UsesOnlyDelegatedControllersAndItsOwnFiles) {
  const Scratch tree;
  tree.put("own/cgroup.subtree_control", "cpuset memory pids\n");
  const CgroupParent parent = keep_usable({2, tree / "own", tree / "own", tree / "own"});
  EXPECT_EQ(parent.cpu, "");
  for (const char* file : {"memory.max", "memory.swap.max", "memory.oom.group", "pids.max"})
    tree.put(std::string("own/box/") + file);
  tree.put("own/box/memory.events", "oom 5\noom_kill 2\noom_group_kill 1\n");
  const Cgroup cgroup(parent, "box");
  EXPECT_TRUE(cgroup.create({}).directory);
  EXPECT_EQ(read_file(tree / "own/box/memory.max"), "536870912");
  EXPECT_EQ(read_file(tree / "own/box/memory.swap.max"), "0");
  EXPECT_EQ(read_file(tree / "own/box/pids.max"), "4096");
  EXPECT_EQ(cgroup.oom_kills(), 2U);
}

TEST(Cgroups, ALimitedServiceIsNotLeftForAScope) {
  const Scratch tree;
  tree.put("slice/cgroup.procs");
  tree.put("slice/unit/cgroup.procs");
  tree.put("slice/unit/cpu.max", "max 100000\n");
  EXPECT_FALSE(has_outer_limits(tree / "slice/unit"));
  tree.put("slice/memory.max", "1073741824\n");
  EXPECT_TRUE(has_outer_limits(tree / "slice/unit"));
}

TEST(Cores, AreChosenFromThoseAllowed) {
  cpu_set_t allowed;
  CPU_ZERO(&allowed);
  for (const int core : {2, 5, 9}) CPU_SET(core, &allowed);
  const cpu_set_t chosen = choose_cores(allowed, 2, 2);
  EXPECT_EQ(CPU_COUNT(&chosen), 2);
  EXPECT_TRUE(CPU_ISSET(9, &chosen) && CPU_ISSET(2, &chosen));
}

TEST(RootLayout, MakesMountPointsWithoutTouchingTheImage) {
  const Scratch tree;
  for (const char* file : {"image/usr/bin/sh", "image/var/lib/a/file", "image/var/note", "project/file"})
    tree.put(file, "x");
  ASSERT_EQ(::symlink("var/lib", (tree / "image/home").c_str()), 0);
  const Image image{.rootfs = tree / "image"};
  EXPECT_EQ(plan_root(image, {{tree / "project", "/var/lib/a"}}).path, image.rootfs);

  const RootLayout layout = plan_root(image, {{tree / "project", "/home/me/project", true}});
  EXPECT_THAT(layout.mounts, ElementsAre(Mount{tree / "image/usr", "/usr", false, true},
                                         Mount{tree / "image/var/lib/a", "/var/lib/a", false, true},
                                         Mount{tree / "project", "/var/lib/me/project", true}));
  make_dirs(tree / "bundle");
  build_skeleton(layout, tree / "bundle");
  EXPECT_TRUE(exists(tree / "bundle/rootfs/home/me/project"));
  EXPECT_EQ(read_file(tree / "bundle/rootfs/var/note"), "x");
  EXPECT_FALSE(exists(tree / "image/var/lib/me"));

  EXPECT_THAT(failure_of([&] {
                plan_root(image, {{tree / "project", "/p"}, {tree / "image", "/p/new"}});
              }),
              HasSubstr("which has no such folder"));
}

TEST(ShellTrust, EndsWhereAMountCouldSupplyTheShell) {
  const Scratch tree;
  tree.put("image/usr/bin/sh", "x");
  tree.put("tools/sh", "x");
  ASSERT_EQ(::symlink("usr/bin", (tree / "image/programs").c_str()), 0);
  const Image builtin{.name = std::string(kBuiltinImage), .rootfs = tree / "image"};
  const auto trusted_with = [&](const std::string& place) {
    return has_trusted_shells({}, builtin, plan_root(builtin, {{tree / "tools", place}}));
  };
  for (const char* place : {"/tools", "/library", "/home/usr"}) EXPECT_TRUE(trusted_with(place)) << place;
  for (const char* place : {"/programs", "/usr", "/etc", "/lib64"})
    EXPECT_FALSE(trusted_with(place)) << place;

  Image host{.name = std::string(kHostImage), .shell = "/bin/sh"};
  EXPECT_TRUE(has_trusted_shells({}, host, {}));
  ASSERT_EQ(::symlink("/bin/sh", (tree / "bash").c_str()), 0);
  for (const std::string& bash : {tree / "tools/sh", tree / "bash", "/usr/.." + tree / "bash"}) {
    host.bash = bash;
    EXPECT_FALSE(has_trusted_shells({}, host, {})) << bash;
  }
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
