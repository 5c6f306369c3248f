// The commands for what sandboxes made at protected paths.

#include "workspace/quarantine.hpp"

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/locations.hpp"
#include "base/text.hpp"
#include "cli/output.hpp"
#include "cli/subcommands.hpp"

namespace ironctl::cli {
namespace {

Quarantine open_quarantine() {
  return Quarantine(Locations::from_environment().state);
}

std::string format_item_time(const Quarantine::Item& item, bool in_utc) {
  const std::time_t seconds = item.time / 1'000'000'000;
  std::tm parts{};
  std::array<char, 32> text{};
  in_utc ? std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%SZ", ::gmtime_r(&seconds, &parts))
         : std::strftime(text.data(), text.size(), "%Y-%m-%d %H:%M", ::localtime_r(&seconds, &parts));
  return text.data();
}

// All of them first, so that a slip in one changes nothing.
std::vector<Quarantine::Item> items_named(const Arguments& arguments) {
  std::vector<Quarantine::Item> items;
  for (const std::string& id : arguments.values("ID")) items.push_back(open_quarantine().find(id));
  return items;
}

int run_quarantine_ls(const Arguments& arguments) {
  Json list = Json::array();
  std::vector<std::vector<std::string>> rows{{"ID", "TIME", "CHANGE", "PATH", "KEPT AT"}};
  for (const Quarantine::Item& item : open_quarantine().list()) {
    const char* change = item.place.empty() ? "deleted" : item.replaces.empty() ? "added" : "modified";
    const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
    list.push_back({{"id", item.id},
                    {"time", format_item_time(item, true)},
                    {"status", change},
                    {"path", or_null(item.path)},
                    {"kept_at", or_null(item.place)}});
    rows.push_back({item.id, format_item_time(item, false), change, item.path.empty() ? "unknown" : item.path,
                    item.place});
  }
  arguments.has("--json") ? print_json(list) : print(format_table(rows));
  return 0;
}

int run_quarantine_restore(const Arguments& arguments) {
  const std::vector<Quarantine::Item> items = items_named(arguments);
  const std::optional<std::string> to = arguments.value("--to");
  if (to && (items.size() > 1 || items[0].place.empty() || to->empty()))
    throw Error("--to takes one path, for one item that is no removal");
  for (const Quarantine::Item& item : items) {
    if (!to && item.path.empty())
      throw Error(
          fmt::format("an earlier ironctl kept {} with no record of its path. Name that with --to", item.id));
    // Links in a path that the user has typed are the user's own.
    const HostPath typed(to ? typed_path(*to) : item.path);
    const HostPath path = to ? HostPath(real_path_so_far(typed.parent())) / RelPath(typed.name()) : typed;
    open_quarantine().restore(item, path, arguments.has("--force"));
    print(fmt::format("{} {}\n", item.place.empty() ? "removed" : "restored", printable(path.str())));
  }
  return 0;
}

int run_quarantine_rm(const Arguments& arguments) {
  for (const Quarantine::Item& item : items_named(arguments)) open_quarantine().remove(item);
  return 0;
}

}  // namespace

Subcommand quarantine_ls_command() {
  return {"quarantine ls",
          "List what commands made at protected paths",
          {{"--json", "", "Print JSON"}},
          run_quarantine_ls};
}

Subcommand quarantine_restore_command() {
  return {"quarantine restore",
          "Put that into the project, once you have looked at it",
          {{"ID", "", "Items of the quarantine", true, true},
           {"--to", "PATH", "Put it here instead"},
           {"--force", "", "Overwrite a file that has changed since"}},
          run_quarantine_restore};
}

Subcommand quarantine_rm_command() {
  return {"quarantine rm", "Drop it", {{"ID", "", "Items of the quarantine", true, true}}, run_quarantine_rm};
}

}  // namespace ironctl::cli
