#include "state/run_record.hpp"

#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/json.hpp"
#include "base/locations.hpp"
#include "base/text.hpp"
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

void ask_to_stop(const std::string& bundle) {
  make_mark(bundle + "/stop");
}

bool was_asked_to_stop(const std::string& bundle) {
  return exists(bundle + "/stop");
}

std::vector<RunRecord> list_runs(const std::string& state) {
  std::vector<RunRecord> runs;
  for (const std::string& name : list_dir_if_exists(state + "/run")) {
    try {
      const std::string bundle = absolute_path(name, state + "/run");
      if (lock_file(open_dir(bundle), LOCK_SH | LOCK_NB)) continue;
      const Json json = parse_json(read_file(bundle + "/record.json"));
      if (json.at("version") != 1) continue;
      const auto status = try_read_file(bundle + "/status");
      runs.push_back({name, bundle, json.at("session"), json.at("image"), json.at("profile"),
                      static_cast<Network>(std::clamp(json.at("network").get<int>(), 0, 2)),
                      json.at("published_ports"), json.at("memory"), json.at("cpus"), json.at("started"),
                      json.at("owner"), json.at("runsc"), json.at("runsc_birth"), status.has_value(),
                      status || exists(bundle + "/ready"), to_integer(trim(status.value_or("1")))});
    } catch (const std::exception&) {
      // It is just starting or ending, or is damaged.
      continue;
    }
  }
  return runs;
}

uint64_t start_time_of(pid_t process) {
  const ProcessStatus status = status_of_process(process);
  return status.state == 'Z' ? 0 : status.birth;
}

}  // namespace ironctl
