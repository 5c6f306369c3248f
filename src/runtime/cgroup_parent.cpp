#include "runtime/cgroup_parent.hpp"

#include <fmt/core.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <thread>
#include <utility>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/locations.hpp"
#include "base/log.hpp"
#include "base/mount_table.hpp"
#include "base/poller.hpp"
#include "base/process.hpp"
#include "base/text.hpp"

namespace ironctl {
namespace {

constexpr std::string_view kLeaf = "/ironctl-owner";

struct Controller {
  std::string_view name;
  std::string CgroupParent::*directory;
};
constexpr std::array kControllers{Controller{"memory", &CgroupParent::memory},
                                  Controller{"cpu", &CgroupParent::cpu},
                                  Controller{"pids", &CgroupParent::pids}};

bool lists(std::string_view list, char separator, std::string_view name) {
  const std::vector<std::string> names = split(trim(list), separator);
  return std::find(names.begin(), names.end(), name) != names.end();
}

std::string read_value(const std::string& path) {
  return std::string(trim(try_read_file(path).value_or("")));
}

// An empty controller means the v2 hierarchy.
std::string own_directory(const std::vector<MountEntry>& mounts, std::string_view membership,
                          std::string_view controller) {
  for (const std::string& line : split(membership, '\n')) {
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    const std::string names = line.substr(first + 1, second - first - 1);
    if (controller.empty() ? !names.empty() : !lists(names, ',', controller)) continue;
    const std::string path = line.substr(second + 1);
    for (const MountEntry& mount : mounts) {
      const bool serves = controller.empty()
                              ? mount.type == "cgroup2"
                              : mount.type == "cgroup" && lists(mount.options, ',', controller);
      if (serves && is_within(path, mount.root) && !path.starts_with("/..")) {
        return absolute_path("./" + path.substr(mount.root.size()), mount.point);
      }
    }
  }
  return {};
}

CgroupParent own_cgroups() {
  return locate_own_cgroups(read_value("/proc/self/mountinfo"), read_value("/proc/self/cgroup"));
}

void enable_controllers(const std::string& cgroup) {
  for (const Controller& controller : kControllers) {
    if (lists(read_value(cgroup + "/cgroup.controllers"), ' ', controller.name)) {
      write_control_file(cgroup + "/cgroup.subtree_control", fmt::format("+{}", controller.name));
    }
  }
}

// Logs why a cgroup is not used. Always false, for the caller to return.
bool reject(std::string_view cgroup, std::string_view reason) {
  log(LogLevel::kDebug, fmt::format("not using {}: {}", cgroup, reason));
  return false;
}

// The root alone has no type, and may have both processes and controllers.
bool is_root(const std::string& cgroup) {
  return !exists(cgroup + "/cgroup.type");
}

bool has_other_processes(const std::string& cgroup) {
  const std::string processes(trim(read_file(cgroup + "/cgroup.procs")));
  return !processes.empty() && processes != std::to_string(::getpid());
}

bool can_take_over(const std::string& cgroup) {
  if (::access(cgroup.c_str(), W_OK) != 0) return reject(cgroup, "this user cannot write to it");
  if (is_root(cgroup)) return true;
  if (has_other_processes(cgroup)) return reject(cgroup, "it has other processes");
  return lists(read_value(cgroup + "/cgroup.controllers"), ' ', "memory") ||
         reject(cgroup, "it has no memory controller");
}

// At a reload, systemd turns off the controllers in a cgroup that it has not delegated, which lifts the
// limits of every child.
bool is_free_of_systemd(const CgroupHost& host, const std::string& cgroup) {
  std::string unit;
  for (std::string above = cgroup; exists(above + "/cgroup.procs"); above = absolute_path("..", above)) {
    // Each systemd, be it the system's, a user's or a container's, runs in this child of the tree it manages.
    if (exists(above + "/init.scope"))
      return (!unit.empty() && host.is_delegated(unit)) || reject(cgroup, "systemd has not delegated it");
    // The outermost: whoever has a delegated unit may use any names within it.
    if (above.ends_with(".service") || above.ends_with(".scope")) unit = above;
  }
  return true;
}

bool is_delegated(const std::string& unit) {
  // systemd's mark saves a call, but not every version sets one, least of all on a user's units.
  for (const char* mark : {"user.delegate", "trusted.delegate"}) {
    char value = 0;
    if (::getxattr(unit.c_str(), mark, &value, 1) == 1 && value == '1') return true;
  }
  // Unlike busctl, it reaches a user's systemd with no D-Bus daemon.
  const auto systemctl = find_system_program("systemctl");
  if (!systemctl) return false;
  std::string name = unit.substr(unit.rfind('/') + 1);
  // systemd escapes a name that could clash with one of the kernel's files.
  if (name.starts_with('_')) name.erase(0, 1);
  const bool users = contains(unit, fmt::format("/user@{}.service/", ::geteuid()));
  const ProgramOutput output =
      run_program({.argv = {*systemctl, users ? "--user" : "--system", "show",
                            "--property=Delegate,ControlGroup", "--", name},
                   .extra_environment = {fmt::format("XDG_RUNTIME_DIR=/run/user/{}", ::geteuid())},
                   .withheld_variables = {"DBUS_SESSION_BUS_ADDRESS"}});
  if (output.exit_code != 0)
    log(LogLevel::kDebug, fmt::format("systemctl cannot show {}: {}", name, trim(output.err)));
  return shows_delegation(output.out, unit);
}

bool enter_systemd_scope() {
  constexpr std::string_view kScope = "a systemd scope";
  const bool system = ::geteuid() == 0;
  const std::string bus =
      system ? "/run/dbus/system_bus_socket" : fmt::format("/run/user/{}/bus", ::geteuid());
  const auto busctl = find_system_program("busctl");
  if (!busctl) return reject(kScope, "busctl is not installed");
  if (!exists(bus)) return reject(kScope, "there is no bus at " + bus);
  const std::string scope = fmt::format("ironctl-{}.scope", random_hex(6));
  std::vector<std::string> argv =
      split(fmt::format(
                "--address=unix:path={} call org.freedesktop.systemd1 /org/freedesktop/systemd1 "
                "org.freedesktop.systemd1.Manager StartTransientUnit ssa(sv)a(sa(sv)) {} fail 3 PIDs au 1 {} "
                "Delegate b true OOMPolicy s continue 0",
                bus, scope, ::getpid()),
            ' ');
  argv.insert(argv.begin(), *busctl);
  const ProgramOutput output = run_program({.argv = argv, .timeout = std::chrono::seconds(5)});
  if (output.exit_code != 0) return reject(kScope, trim(output.err));
  // systemd answers first, and moves the process afterwards.
  for (const auto deadline = Clock::now() + std::chrono::seconds(5); Clock::now() < deadline;) {
    if (contains(read_value("/proc/self/cgroup"), scope)) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return reject(kScope, "systemd did not move this process in time");
}

}  // namespace

CgroupParent locate_own_cgroups(std::string_view mountinfo, std::string_view membership) {
  const std::vector<MountEntry> mounts = parse_mount_table(mountinfo);
  // A hybrid system mounts both, and has the controllers in v1.
  const bool v1 = !own_directory(mounts, membership, "memory").empty();
  CgroupParent parent{.version = v1 ? 1 : 2};
  for (const Controller& controller : kControllers) {
    parent.*controller.directory = own_directory(mounts, membership, v1 ? controller.name : "");
  }
  return parent;
}

CgroupParent keep_usable(CgroupParent parent) {
  for (const Controller& controller : kControllers) {
    std::string& directory = parent.*controller.directory;
    const bool offered = parent.version == 1
                             ? controller.name != "cpu" || exists(directory + "/cpu.cfs_quota_us")
                             : lists(read_value(directory + "/cgroup.subtree_control"), ' ', controller.name);
    if (directory.empty() || (offered && ::access(directory.c_str(), W_OK) == 0)) continue;
    reject(fmt::format("{} for {}", directory, controller.name),
           offered ? "this user cannot write to it" : "it does not offer that limit");
    directory.clear();
  }
  return parent;
}

bool has_outer_limits(std::string cgroup) {
  // A user's scope stays within that user's slice.
  const std::string shared = fmt::format("/user-{}.slice", ::geteuid());
  for (; exists(cgroup + "/cgroup.procs") && (::geteuid() == 0 || !cgroup.ends_with(shared));
       cgroup = absolute_path("..", cgroup)) {
    for (const char* file : {"/memory.max", "/memory.high", "/cpu.max"}) {
      const std::string limit = read_value(cgroup + file);
      if (!limit.empty() && !limit.starts_with("max")) return true;
    }
  }
  return false;
}

bool shows_delegation(std::string_view properties, std::string_view cgroup) {
  constexpr std::string_view kPath = "ControlGroup=/";
  const std::vector<std::string> lines = split(properties, '\n');
  // Another systemd may have a unit of the same name.
  return lists(properties, '\n', "Delegate=yes") &&
         std::any_of(lines.begin(), lines.end(), [&](const std::string& line) {
           return line.starts_with(kPath) && cgroup.ends_with(line.substr(kPath.size() - 1));
         });
}

CgroupHost CgroupHost::real() {
  return {ironctl::own_cgroups, ironctl::is_delegated, enter_systemd_scope};
}

CgroupClaim::CgroupClaim(const CgroupHost& host) {
  try {
    const CgroupParent own = host.own_cgroups();
    if (own.version == 1) {
      parent_ = keep_usable(own);
    } else if (own.memory.empty()) {
      reject("cgroups", "no mounted hierarchy has this process's memory cgroup");
    } else {
      claim_v2(host, own.memory);
    }
  } catch (const Error& error) {
    log(LogLevel::kWarning, "sandboxes get no cgroups, so a watchdog bounds their memory", error);
    move_back();
    parent_ = {};
  }
}

CgroupClaim::~CgroupClaim() {
  move_back();
}

void CgroupClaim::claim_v2(const CgroupHost& host, const std::string& own) {
  if (own.ends_with(kLeaf)) {
    const std::string claimed = own.substr(0, own.size() - kLeaf.size());
    parent_ = keep_usable({2, claimed, claimed, claimed});
  } else if (can_take_over(own) && is_free_of_systemd(host, own)) {
    take_over(own);
  } else if (has_outer_limits(own)) {
    reject("a systemd scope", "it would escape a limit on " + own);
  } else if (host.enter_scope()) {
    const std::string scope = host.own_cgroups().memory;
    if (can_take_over(scope)) take_over(scope);
  }
}

void CgroupClaim::take_over(const std::string& cgroup) {
  if (!is_root(cgroup)) {
    make_dirs(cgroup + std::string(kLeaf), 0755);
    vacated_ = cgroup;
    write_control_file(cgroup + std::string(kLeaf) + "/cgroup.procs", "0");
  }
  // A root that already offers memory is used as it is: the kernel may refuse it another controller.
  if (!is_root(cgroup) || !lists(read_value(cgroup + "/cgroup.subtree_control"), ' ', "memory"))
    enable_controllers(cgroup);
  parent_ = keep_usable({2, cgroup, cgroup, cgroup});
}

// Leaves the cgroup able to take processes again. systemd removes a scope by itself.
void CgroupClaim::move_back() {
  const std::string cgroup = std::exchange(vacated_, {});
  if (cgroup.empty() || cgroup.ends_with(".scope")) return;
  const std::string leaf = cgroup + std::string(kLeaf);
  try {
    // Another process in the leaf shares the claim, and any other child would lose its limits.
    if (has_other_processes(leaf) || !read_value(cgroup + "/cgroup.stat").starts_with("nr_descendants 1\n")) {
      log(LogLevel::kDebug, fmt::format("leaving {} as it is: it is still in use", cgroup));
      return;
    }
    for (const std::string& name : split(read_value(cgroup + "/cgroup.subtree_control"), ' ')) {
      write_control_file(cgroup + "/cgroup.subtree_control", "-" + name);
    }
    write_control_file(cgroup + "/cgroup.procs", "0");
    check(::rmdir(leaf.c_str()), "remove", leaf);
  } catch (const Error& error) {
    log(LogLevel::kWarning, fmt::format("{} is not restored, and may refuse new processes", cgroup), error);
  }
}

}  // namespace ironctl
