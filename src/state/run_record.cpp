#include "state/run_record.hpp"

#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/json.hpp"
#include "base/locations.hpp"
#include "base/log.hpp"
#include "base/state_dir.hpp"
#include "base/text.hpp"
#include "policy/saved_hosts.hpp"
#include "runtime/process_tree.hpp"

namespace ironctl {
namespace {

void make_mark(const std::string& path) {
  const Fd made(::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
}

}  // namespace

void RunRecord::save() const {
  replace_file(bundle + "/record.json", dump_json({{"version", 1},
                                                   {"session", session},
                                                   {"image", image},
                                                   {"profile", profile},
                                                   {"command_uid", command_uid ? Json(*command_uid) : Json()},
                                                   {"workspace", workspace},
                                                   {"grants", grants},
                                                   {"saved_hosts_file", saved_hosts_file},
                                                   {"network", static_cast<int>(network)},
                                                   {"published_ports", published_ports},
                                                   {"memory", memory},
                                                   {"cpus", cpus},
                                                   {"started", started},
                                                   {"owner", owner},
                                                   {"runsc", runsc},
                                                   {"runsc_birth", runsc_birth}}));
}

// Only `ps` and `stats` depend on it, so a full disk must not end the sandbox.
void publish_status(const std::string& bundle, std::optional<uint32_t> processes) {
  const Fd file(::open((bundle + "/status").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  const std::string text = fmt::format("{:<10}", processes ? std::to_string(*processes) : "silent");
  std::ignore = ::write(file.get(), text.data(), text.size());
}

void publish_readiness(const std::string& bundle) {
  make_mark(bundle + "/ready");
}

bool has_run_record(const std::string& bundle) {
  return exists(bundle + "/record.json");
}

void ask_to_stop(const std::string& bundle) {
  make_mark(bundle + "/stop");
}

bool was_asked_to_stop(const std::string& bundle) {
  return exists(bundle + "/stop");
}

std::vector<RunRecord> list_runs(const std::string& state) {
  std::vector<RunRecord> runs;
  for (const std::string& name : list_dir_if_exists(StateDir(state).runs())) {
    try {
      const std::string bundle = absolute_path(name, StateDir(state).runs());
      if (lock_file(open_dir(bundle), LOCK_SH | LOCK_NB)) continue;
      const Json json = parse_json(read_file(bundle + "/record.json"));
      if (json.at("version") != 1) continue;
      const auto status = try_read_file(bundle + "/status");
      const Json& uid = member(json, "command_uid");
      runs.push_back({.name = name,
                      .bundle = bundle,
                      .session = json.at("session"),
                      .image = json.at("image"),
                      .profile = json.at("profile"),
                      .command_uid = uid.is_null() ? std::nullopt : std::optional(uid.get<uint32_t>()),
                      .workspace = text_member(json, "workspace"),
                      .grants = text_member(json, "grants"),
                      .saved_hosts_file = text_member(json, "saved_hosts_file"),
                      .network = static_cast<Network>(std::clamp(json.at("network").get<int>(), 0, 2)),
                      .published_ports = json.at("published_ports"),
                      .memory = json.at("memory"),
                      .cpus = json.at("cpus"),
                      .started = json.at("started"),
                      .owner = json.at("owner"),
                      .runsc = json.at("runsc"),
                      .runsc_birth = json.at("runsc_birth"),
                      .busy = status.has_value(),
                      .ready = status || exists(bundle + "/ready"),
                      .processes = to_integer(trim(status.value_or("1")))});
      RunRecord& run = runs.back();
      const auto is_granted = [&] {
        return exists(StateDir(state).grants_of(run.grants)) ||
               !read_saved_hosts(run.saved_hosts_file, HostPath(run.workspace)).empty();
      };
      if (run.network == Network::kDeny && is_granted()) run.network = Network::kRestricted;
    } catch (const std::exception& error) {
      log(LogLevel::kDebug, name + " is left out, as it is starting, ending or damaged", error);
    }
  }
  return runs;
}

uint64_t start_time_of(pid_t process) {
  const ProcessStatus status = status_of_process(process);
  return status.state == 'Z' ? 0 : status.birth;
}

}  // namespace ironctl
