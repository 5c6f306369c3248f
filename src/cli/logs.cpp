#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/state_dir.hpp"
#include "base/text.hpp"
#include "cli/output.hpp"
#include "cli/subcommands.hpp"
#include "state/rotating_log.hpp"
#include "state/session_dir.hpp"

namespace ironctl::cli {
namespace {

// Takes the whole lines out of `text`. One that a full disk has cut is skipped.
Json take_entries(std::string& text, const std::optional<std::string>& name) {
  Json entries = Json::array();
  const size_t whole = text.rfind('\n') + 1;
  for (const std::string& line : split(std::string_view(text).substr(0, whole), '\n')) {
    Json entry = Json::parse(line, nullptr, false);
    if (entry.is_object() && (!name || text_member(entry, "name") == name))
      entries.push_back(std::move(entry));
  }
  text.erase(0, whole);
  return entries;
}

std::string describe(const Json& entry) {
  std::string line =
      fmt::format("{}  {}  {}  {} {}  {}", text_member(entry, "time"), text_member(entry, "name"),
                  text_member(entry, "image"), text_member(entry, "outcome"),
                  member(entry, "exit_code").dump(), text_member(entry, "command"));
  if (entry.contains("client")) line += "  client " + text_member(entry, "client");
  for (const char* kind : {"reached", "refused"}) {
    if (const Json& hosts = member(entry, std::string("hosts_") + kind); !hosts.empty())
      line += fmt::format("  {} {}", kind, hosts.dump());
  }
  if (const Json& checkpoint = member(entry, "checkpoint"); !checkpoint.is_null())
    line += "  checkpoint " + checkpoint.dump();
  return printable(line) + "\n";
}

// Most often first.
std::string sum_up_refusals(const Json& entries) {
  std::map<std::string, size_t> commands;
  for (const Json& entry : entries) {
    for (const Json& host : member(entry, "hosts_refused"))
      ++commands[host.is_string() ? host.get<std::string>() : host.dump()];
  }
  if (commands.empty()) return {};
  std::vector<std::pair<std::string, size_t>> ranked(commands.begin(), commands.end());
  std::ranges::stable_sort(ranked, std::greater(), &std::pair<std::string, size_t>::second);
  std::string text = "--- refused; `ironctl allow HOST` allows a host ---\n";
  for (const auto& [host, count] : ranked)
    text += fmt::format("{}  by {} command{}\n", printable(host), count, count == 1 ? "" : "s");
  return text;
}

// Returns once the time has passed, with false if nobody is reading any more.
bool wait_for_more() {
  pollfd reader{STDOUT_FILENO, 0, 0};
  return ::poll(&reader, 1, 200) == 0;
}

int run_logs(const Arguments& arguments) {
  const std::string state = Locations::from_environment().state;
  const std::optional<std::string> name = arguments.value("NAME");
  const bool follow = arguments.has("-f");
  const bool json = arguments.has("--json");
  LogReader audit(StateDir(state).audit_log());
  std::string unread = audit.read_new();
  Json entries = take_entries(unread, name);
  std::optional<LogReader> output;
  // A removed session's commands are still in the audit log.
  if (name && !name->starts_with("ic-sbx-"))
    output.emplace(
        (entries.empty() ? SessionDir::existing(state, *name) : SessionDir(state, *name)).output_path());
  if (json && !follow) return print_json(entries), 0;
  for (bool announced = false;; entries = take_entries(unread += audit.read_new(), name)) {
    std::string text;
    for (const Json& entry : entries) text += json ? dump_json(entry) + "\n" : describe(entry);
    if (!follow) text += sum_up_refusals(entries);
    if (const std::string recent = output && !json ? output->read_new() : ""; !recent.empty()) {
      text += (std::exchange(announced, true) ? "" : "--- recent output ---\n") + printable(recent, "\n\t");
    }
    print(text);
    if (!follow || !wait_for_more()) return 0;
  }
}

}  // namespace

Subcommand logs_command() {
  return {"logs",
          "Show the audit log, and a session's recent output",
          {{"NAME", "", "Only this session's"},
           {"-f", "", "Keep showing what is added"},
           {"--json", "", "Print JSON"}},
          run_logs};
}

}  // namespace ironctl::cli
