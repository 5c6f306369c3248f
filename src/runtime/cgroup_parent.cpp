#include "runtime/cgroup_parent.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <thread>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/locations.hpp"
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

bool enter_systemd_scope() {
  const bool system = ::geteuid() == 0;
  const std::string bus =
      system ? "/run/dbus/system_bus_socket" : fmt::format("/run/user/{}/bus", ::geteuid());
  const auto busctl = find_system_program("busctl");
  if (!busctl || !exists(bus)) return false;
  const std::string scope = fmt::format("ironctl-{}.scope", random_hex(6));
  std::vector<std::string> argv =
      split(fmt::format(
                "--address=unix:path={} call org.freedesktop.systemd1 /org/freedesktop/systemd1 "
                "org.freedesktop.systemd1.Manager StartTransientUnit ssa(sv)a(sa(sv)) {} fail 3 PIDs au 1 {} "
                "Delegate b true OOMPolicy s continue 0",
                bus, scope, ::getpid()),
            ' ');
  argv.insert(argv.begin(), *busctl);
  if (run_program({.argv = argv, .timeout = std::chrono::seconds(5)}).exit_code != 0) return false;
  // systemd answers first, and moves the process afterwards.
  for (const auto deadline = Clock::now() + std::chrono::seconds(5); Clock::now() < deadline;) {
    if (contains(read_value("/proc/self/cgroup"), scope)) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return false;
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
    if (!offered || ::access(directory.c_str(), W_OK) != 0) directory.clear();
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

CgroupClaim::CgroupClaim() {
  const CgroupParent own = own_cgroups();
  parent_ = keep_usable(own);
  if (own.version == 1 || own.memory.empty() || !parent_.memory.empty()) return;
  try {
    // The root cgroup, which alone has no type, may have both processes and controllers.
    if (!exists(own.memory + "/cgroup.type") && ::access(own.memory.c_str(), W_OK) == 0) {
      enable_controllers(own.memory);
      parent_ = keep_usable(own);
    } else if (!vacate(own.memory) && !has_outer_limits(own.memory) && enter_systemd_scope()) {
      vacate(own_cgroups().memory);
    }
  } catch (const Error&) {
    // The watchdog takes over, and every result says so.
    move_back();
    parent_ = {};
  }
}

CgroupClaim::~CgroupClaim() {
  move_back();
}

bool CgroupClaim::vacate(const std::string& cgroup) {
  if (read_value(cgroup + "/cgroup.procs") != std::to_string(::getpid()) ||
      ::access(cgroup.c_str(), W_OK) != 0 ||
      !lists(read_value(cgroup + "/cgroup.controllers"), ' ', "memory")) {
    return false;
  }
  vacated_ = cgroup;
  make_dirs(cgroup + std::string(kLeaf), 0755);
  write_control_file(cgroup + std::string(kLeaf) + "/cgroup.procs", "0");
  enable_controllers(cgroup);
  parent_ = keep_usable({2, cgroup, cgroup, cgroup});
  return true;
}

// Leaves the cgroup able to take processes again. systemd removes a scope by itself.
void CgroupClaim::move_back() {
  if (vacated_.empty() || vacated_.ends_with(".scope")) return;
  try {
    // Any other child would lose its limits.
    if (!read_value(vacated_ + "/cgroup.stat").starts_with("nr_descendants 1\n")) return;
    for (const std::string& name : split(read_value(vacated_ + "/cgroup.subtree_control"), ' ')) {
      write_control_file(vacated_ + "/cgroup.subtree_control", "-" + name);
    }
    write_control_file(vacated_ + "/cgroup.procs", "0");
    ::rmdir((vacated_ + std::string(kLeaf)).c_str());
  } catch (const Error&) {
    vacated_.clear();
  }
}

}  // namespace ironctl
