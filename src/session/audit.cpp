#include "session/audit.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/locations.hpp"
#include "base/log.hpp"
#include "base/state_dir.hpp"
#include "base/text.hpp"
#include "policy/settings.hpp"
#include "state/rotating_log.hpp"

namespace ironctl {
namespace {

constexpr uint64_t kLogLimit = 16 * kMiB;
constexpr std::string_view kDraftPrefix = "audit-";

std::string now_in_utc() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%SZ", ::gmtime_r(&now, &parts));
  return text.data();
}

// What differs from the defaults. Of variables, a setting shows only the names.
Json policy_summary(const Policy& policy) {
  Json summary{{"profile", policy.profile}};
  for (const Setting& setting : all_settings()) {
    const std::vector<std::string> values =
        policy.origins.contains(std::string(setting.key)) ? setting.show(policy) : std::vector<std::string>();
    if (!values.empty())
      summary[std::string(setting.key)] =
          setting.kind == Setting::Kind::kList ? Json(values) : Json(values[0]);
  }
  return summary;
}

}  // namespace

AuditEntry::AuditEntry(std::string state, const Sandbox& sandbox, const std::string& name,
                       const Command& command)
    : state_(std::move(state)),
      draft_path_(fmt::format("{}/{}{}", sandbox.container().bundle(), kDraftPrefix, random_hex(4))) {
  Json entry{{"version", 1},
             {"time", now_in_utc()},
             {"name", name},
             {"command", command.argv.empty() ? command.script : join(command.argv, " ")}};
  if (!command.client.empty()) entry["client"] = command.client;
  if (!command.argv.empty()) entry["argv"] = command.argv;
  if (command.timeout) entry["timeout_seconds"] = std::chrono::duration<double>(*command.timeout).count();
  entry.update({{"image", sandbox.plan().image.name},
                {"policy", policy_summary(sandbox.plan().policy)},
                {"outcome", "killed"},
                {"exit_code", kExitKilled}});
  draft_ = dump_json(entry);
  write_file(draft_path_, draft_ + "\n");
}

AuditEntry::~AuditEntry() {
  try {
    if (!finished_) append(draft_);
  } catch (const std::exception& error) {
    log(LogLevel::kError, "a command is missing from the audit log", error);
  }
}

void AuditEntry::append(const std::string& line) {
  // Somebody may have removed it while the command ran.
  make_private_dir(state_);
  append_to_log(StateDir(state_).audit_log(), line + "\n", kLogLimit);
  finished_ = true;
  ::unlink(draft_path_.c_str());
}

void AuditEntry::finish(Result& result) {
  Json entry = Json::parse(draft_);
  std::vector<std::string> refused;
  for (const auto& refusal : result.traffic.refused) refused.push_back(refusal.first);
  entry.update({{"outcome", outcome_name(result.outcome)},
                {"exit_code", result.exit_code},
                {"duration_ms", result.duration.count()},
                {"hosts_reached", result.traffic.reached},
                {"hosts_refused", refused},
                {"notes", result.notes}});
  result.changes.add_to(entry);
  // So that the destructor's try, if this one fails, has it all.
  draft_ = dump_json(entry);
  try {
    append(draft_);
  } catch (const Error& error) {
    result.notes.push_back(fmt::format("the command is missing from the audit log: {}", error.what()));
  }
}

void salvage_audit_drafts(const std::string& state, const std::string& bundle) {
  for (const std::string& name : list_dir(open_dir(bundle).get())) {
    const std::string path = absolute_path(name, bundle);
    const std::string line = name.starts_with(kDraftPrefix) ? read_file(path, kLogLimit) : "";
    if (!line.ends_with('\n')) continue;
    append_to_log(StateDir(state).audit_log(), line, kLogLimit);
    ::unlink(path.c_str());
  }
}

}  // namespace ironctl
