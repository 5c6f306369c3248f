#include "runtime/cgroup.hpp"

#include <unistd.h>

#include <set>

#include "support.hpp"

namespace ironctl {
namespace {

TEST(CgroupTree, AreFoundInEachKindOfHierarchy) {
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

TEST(CgroupTree, V2UsesOnlyDelegatedControllersAndItsOwnFiles) {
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

TEST(CgroupTree, ALimitedServiceIsNotLeftForAScope) {
  const Scratch tree;
  tree.put("slice/cgroup.procs");
  tree.put("slice/unit/cgroup.procs");
  tree.put("slice/unit/cpu.max", "max 100000\n");
  EXPECT_FALSE(has_outer_limits(tree / "slice/unit"));
  tree.put("slice/memory.max", "1073741824\n");
  EXPECT_TRUE(has_outer_limits(tree / "slice/unit"));
}

TEST(CgroupTree, DelegationIsBelievedOnlyOfTheSameCgroup) {
  const std::string cgroup = "/cg/app.slice/a.service";
  EXPECT_TRUE(shows_delegation("ControlGroup=/app.slice/a.service\nDelegate=yes\n", cgroup));
  EXPECT_FALSE(shows_delegation("ControlGroup=/app.slice/a.service\nDelegate=no\n", cgroup));
  EXPECT_FALSE(shows_delegation("ControlGroup=/system.slice/a.service\nDelegate=yes\n", cgroup));
  EXPECT_FALSE(shows_delegation("ControlGroup=\nDelegate=yes\n", cgroup));
  EXPECT_FALSE(shows_delegation("", cgroup));
}

// A v2 tree of plain files, and a systemd that gives scopes. A write changes only the start of such a file.
class CgroupClaims : public testing::Test {
 protected:
  static constexpr const char* kService = "cg/system.slice/a.service";
  static constexpr const char* kScope = "cg/system.slice/ironctl-1.scope";

  // With this process alone in it.
  void add_cgroup(const std::string& name) const {
    for (std::string above = name; above != "cg"; above.resize(above.rfind('/'))) {
      tree_.put(above + "/cgroup.procs", above == name ? own_pid_ : "");
      tree_.put(above + "/cgroup.type", "domain\n");
    }
    tree_.put("cg/cgroup.procs");
    tree_.put(name + "/cgroup.controllers", "cpu memory pids\n");
    // The padding takes the writes.
    tree_.put(name + "/cgroup.subtree_control", "         cpu memory pids\n");
    tree_.put(name + "/ironctl-owner/cgroup.procs");
  }

  void start_in(const std::string& name) {
    add_cgroup(name);
    own_ = name;
  }

  void run_systemd_in(const std::string& name) const { tree_.put(name + "/init.scope/cgroup.procs"); }

  [[nodiscard]] bool entered_leaf_of(const std::string& name) const {
    return read_file(tree_ / (name + "/ironctl-owner/cgroup.procs")) == "0";
  }

  // Whether a claim on kService moves back, if the leaf and the cgroup have come to hold this.
  bool moves_back(const std::string& processes, int descendants) {
    start_in(kService);
    const std::string service = kService;
    const std::string control = "memory";
    {
      const CgroupClaim claim(host_);
      tree_.put(service + "/cgroup.procs");
      tree_.put(service + "/cgroup.subtree_control", control);
      tree_.put(service + "/cgroup.stat",
                "nr_descendants " + std::to_string(descendants) + "\nnr_dying_descendants 0\n");
      tree_.put(service + "/ironctl-owner/cgroup.procs", processes);
    }
    const bool moved = read_file(tree_ / (service + "/cgroup.procs")) == "0";
    EXPECT_EQ(read_file(tree_ / (service + "/cgroup.subtree_control")), moved ? "-memory" : control);
    return moved;
  }

  Scratch tree_;
  const std::string own_pid_ = std::to_string(::getpid()) + "\n";
  std::string own_;
  std::set<std::string> delegated_;
  bool gives_scope_ = true;
  int systemd_calls_ = 0;
  CgroupHost host_{.own_cgroups =
                       [this] {
                         return CgroupParent{2, tree_ / own_, tree_ / own_, tree_ / own_};
                       },
                   .is_delegated =
                       [this](const std::string& unit) {
                         ++systemd_calls_;
                         return delegated_.contains(unit);
                       },
                   .enter_scope =
                       [this] {
                         ++systemd_calls_;
                         if (gives_scope_) start_in(kScope);
                         return gives_scope_;
                       }};
};

TEST_F(CgroupClaims, TakesADelegatedUnit) {
  run_systemd_in("cg");
  start_in(kService);
  delegated_ = {tree_ / kService};
  EXPECT_EQ(CgroupClaim(host_).parent().memory, tree_ / kService);
  EXPECT_TRUE(entered_leaf_of(kService));
}

TEST_F(CgroupClaims, TakesACgroupWithinADelegatedUnitWhateverItsName) {
  run_systemd_in("cg");
  start_in("cg/a.service/inner.scope");
  delegated_ = {tree_ / "cg/a.service"};
  EXPECT_EQ(CgroupClaim(host_).parent().memory, tree_ / "cg/a.service/inner.scope");
}

TEST_F(CgroupClaims, TakesAnyCgroupWhereNoSystemdRuns) {
  start_in(kService);
  EXPECT_EQ(CgroupClaim(host_).parent().memory, tree_ / kService);
  EXPECT_EQ(systemd_calls_, 0);
}

TEST_F(CgroupClaims, LeavesAnUndelegatedUnitForAScope) {
  run_systemd_in("cg");
  start_in(kService);
  EXPECT_EQ(CgroupClaim(host_).parent().memory, tree_ / kScope);
  EXPECT_FALSE(entered_leaf_of(kService));
}

TEST_F(CgroupClaims, AUsersUnitIsNotDelegatedBecauseTheirSystemdIs) {
  run_systemd_in("cg");
  run_systemd_in("cg/user@1.service");
  start_in("cg/user@1.service/app.slice/a.scope");
  delegated_ = {tree_ / "cg/user@1.service"};
  EXPECT_EQ(CgroupClaim(host_).parent().memory, tree_ / kScope);
}

TEST_F(CgroupClaims, LeavesADelegatedUnitThatHasOtherProcesses) {
  run_systemd_in("cg");
  start_in(kService);
  delegated_ = {tree_ / kService};
  tree_.put(own_ + "/cgroup.procs", own_pid_ + "4194305\n");
  EXPECT_EQ(CgroupClaim(host_).parent().memory, tree_ / kScope);
}

TEST_F(CgroupClaims, GetsNothingInAnUndelegatedUnitWithNoScope) {
  run_systemd_in("cg");
  start_in(kService);
  gives_scope_ = false;
  EXPECT_EQ(CgroupClaim(host_).parent().memory, "");
  EXPECT_FALSE(entered_leaf_of(kService));
}

TEST_F(CgroupClaims, StaysInAnUndelegatedUnitThatHasALimit) {
  run_systemd_in("cg");
  start_in(kService);
  tree_.put(own_ + "/memory.max", "1073741824\n");
  EXPECT_EQ(CgroupClaim(host_).parent().memory, "");
  EXPECT_EQ(own_, kService);
  EXPECT_FALSE(entered_leaf_of(kService));
}

TEST_F(CgroupClaims, UsesTheRootOnlyWhereNoSystemdRuns) {
  start_in("cg");
  EXPECT_EQ(CgroupClaim(host_).parent().memory, tree_ / "cg");
  EXPECT_FALSE(entered_leaf_of("cg"));
  run_systemd_in("cg");
  tree_.put("cg/cgroup.subtree_control", "memory");
  EXPECT_EQ(CgroupClaim(host_).parent().memory, tree_ / kScope);
  EXPECT_EQ(read_file(tree_ / "cg/cgroup.subtree_control"), "memory");
}

TEST_F(CgroupClaims, GetsNothingIfSystemdDoesNotAnswer) {
  run_systemd_in("cg");
  start_in(kService);
  host_.is_delegated = [](const std::string&) -> bool { throw Error("no answer"); };
  EXPECT_EQ(CgroupClaim(host_).parent().memory, "");
}

TEST_F(CgroupClaims, IsSharedByAProcessInTheLeaf) {
  const std::string service = kService;
  run_systemd_in("cg");
  add_cgroup(service);
  own_ = service + "/ironctl-owner";
  tree_.put(own_ + "/cgroup.procs", own_pid_);
  tree_.put(service + "/cgroup.procs");
  tree_.put(service + "/cgroup.stat", "nr_descendants 1\n");
  EXPECT_EQ(CgroupClaim(host_).parent().cpu, tree_ / service);
  EXPECT_EQ(systemd_calls_, 0);
  EXPECT_EQ(read_file(tree_ / (own_ + "/cgroup.procs")), own_pid_);
  EXPECT_EQ(read_file(tree_ / (service + "/cgroup.procs")), "");
}

TEST_F(CgroupClaims, IsUndoneOnlyWhenNothingElseDependsOnIt) {
  EXPECT_TRUE(moves_back(own_pid_, 1));
  EXPECT_FALSE(moves_back(own_pid_ + "4194305\n", 1));
  EXPECT_FALSE(moves_back(own_pid_, 2));
}

}  // namespace
}  // namespace ironctl
