#include "runtime/id_map.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/locations.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace ironctl {
namespace {

constexpr uint64_t kNobody = 65534;

std::vector<IdRange> own_ids(const std::string& map_file) {
  std::vector<IdRange> ranges;
  for (const std::string& line : split(read_file(map_file), '\n')) {
    const std::vector<std::string> fields = split(line, ' ');
    const uint64_t first = to_integer(fields.at(0)).value_or(0);
    ranges.push_back({first, first, to_integer(fields.at(2)).value_or(0)});
  }
  return ranges;
}

std::string map_text(const std::vector<IdRange>& ranges) {
  std::string text;
  for (const IdRange& range : ranges)
    text += fmt::format("{} {} {}\n", range.inside, range.outside, range.count);
  return text;
}

bool maps(const std::vector<IdRange>& ranges, uint64_t id) {
  return std::any_of(ranges.begin(), ranges.end(), [id](const IdRange& range) {
    return range.inside <= id && id < range.inside + range.count;
  });
}

std::string user_name() {
  const std::optional<Account> account = own_account();
  return account ? account->name : std::to_string(::geteuid());
}

std::optional<uint64_t> subordinate_id(const std::string& table, const std::string& name) {
  for (const std::string& line : split(try_read_file(table).value_or(""), '\n')) {
    const std::vector<std::string> fields = split(trim(line), ':');
    if (fields.size() == 3 && (fields[0] == name || fields[0] == std::to_string(::geteuid())))
      return to_integer(fields[1]);
  }
  return std::nullopt;
}

// runsc needs a root of its own, which cannot be the caller if the guest's user is.
IdMap map_for_owner(uint32_t guest, const std::string& path) {
  const FileStatus owner = status_of(open_at(AT_FDCWD, path, O_PATH));
  if (::geteuid() == 0) {
    const IdMap own = IdMap::for_caller();
    IdMap map{exchange_ids(own.uids, guest, owner.st_uid), exchange_ids(own.gids, guest, owner.st_gid)};
    if (map.uids.empty() || map.gids.empty())
      throw Error("root has too few ids in this user namespace. Give its container more");
    return map;
  }
  if (guest == 0) return IdMap::for_caller();
  if (!find_system_program("newuidmap") || !find_system_program("newgidmap"))
    throw Error("newuidmap is missing. Install the package uidmap");
  const std::string name = user_name();
  const auto uid = subordinate_id("/etc/subuid", name);
  const auto gid = subordinate_id("/etc/subgid", name);
  if (!uid || !gid) {
    throw Error(fmt::format(
        "{0} has no ids in /etc/subuid and /etc/subgid. As root, give it an unused range: usermod "
        "--add-subuids 524288-589823 --add-subgids 524288-589823 {0}",
        name));
  }
  return {{{0, *uid, 1}, {guest, ::geteuid(), 1}}, {{0, *gid, 1}, {guest, ::getegid(), 1}}, true};
}

void run_mapper(const std::string& program, pid_t process, const std::vector<IdRange>& ranges) {
  std::vector<std::string> argv{find_system_program(program).value_or("/usr/bin/" + program),
                                std::to_string(process)};
  for (const IdRange& range : ranges)
    argv.insert(argv.end(),
                {std::to_string(range.inside), std::to_string(range.outside), std::to_string(range.count)});
  const ProgramOutput output = run_program({.argv = argv});
  if (output.exit_code == 0) return;
  throw Error(fmt::format(
      "{} failed ({}). It must be setuid root, and not run under no-new-privileges; or pass --user 0",
      program, trim(output.err)));
}

}  // namespace

std::vector<IdRange> exchange_ids(const std::vector<IdRange>& ranges, uint64_t first, uint64_t second) {
  if (!maps(ranges, first) || !maps(ranges, second)) return {};
  if (first == second) return ranges;
  std::vector<IdRange> result{{first, second, 1}, {second, first, 1}};
  for (const IdRange& range : ranges) {
    uint64_t start = range.inside;
    const uint64_t end = range.inside + range.count;
    for (const uint64_t cut : {std::min(first, second), std::max(first, second), end}) {
      if (cut < start || cut > end) continue;
      if (cut > start) result.push_back({start, start, cut - start});
      start = cut + 1;
    }
  }
  return result;
}

IdMap IdMap::for_policy(const Policy& policy) {
  const auto writable = std::find_if(policy.mounts.begin(), policy.mounts.end(),
                                     [](const Mount& mount) { return mount.writable; });
  const bool by_mount = writable != policy.mounts.end() &&
                        (policy.workspace.empty() || policy.workspace_mode == WorkspaceMode::kReadOnly);
  const HostPath& path = by_mount                                             ? writable->source
                         : policy.workspace.empty() && !policy.mounts.empty() ? policy.mounts[0].source
                                                                              : policy.workspace;
  if (path.empty()) return for_caller();
  const FileStatus owner = status_of(open_at(AT_FDCWD, path, O_PATH));
  if ((by_mount || policy.workspace_mode == WorkspaceMode::kReadWrite) && ::geteuid() != 0 &&
      owner.st_uid != ::geteuid() && (owner.st_mode & S_IWOTH) == 0) {
    throw Error(fmt::format("{} belongs to uid {}, and only its owner or root can let a sandbox write there",
                            path, owner.st_uid));
  }
  try {
    return map_for_owner(policy.user, path);
  } catch (const Error& error) {
    // To read what everybody may read, the guest need not be the owner.
    if (!policy.writes_to_host() && (owner.st_mode & S_IROTH) != 0) return for_caller();
    throw Error(
        fmt::format("the sandbox's user cannot be made the owner of {}: {}. Or pass --user 0, which is still "
                    "without capabilities",
                    path, error.what()));
  }
}

IdMap IdMap::for_caller() {
  if (::geteuid() == 0) return {own_ids("/proc/self/uid_map"), own_ids("/proc/self/gid_map")};
  return {{{0, ::geteuid(), 1}}, {{0, ::getegid(), 1}}};
}

bool IdMap::rootless() const {
  return !maps(uids, kNobody);
}

void IdMap::install(pid_t process) const {
  if (delegated) {
    run_mapper("newuidmap", process, uids);
    return run_mapper("newgidmap", process, gids);
  }
  if (rootless()) write_control_file(fmt::format("/proc/{}/setgroups", process), "deny");
  write_control_file(fmt::format("/proc/{}/uid_map", process), map_text(uids));
  write_control_file(fmt::format("/proc/{}/gid_map", process), map_text(gids));
}

}  // namespace ironctl
