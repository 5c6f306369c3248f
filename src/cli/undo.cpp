// The commands for checkpoints: checkpoints and undo.

#include "checkpoint/undo.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/edit_output.hpp"
#include "cli/output.hpp"
#include "cli/subcommands.hpp"
#include "state/session_dir.hpp"

namespace ironctl::cli {
namespace {

constexpr std::array<std::string_view, 5> kActionNames{"command", "undo", "apply", "sync", "review"};

// The session's copy or workspace, or else the nearest workspace around the current directory.
TreePlace tree_named(const Arguments& arguments, const Locations& locations) {
  const auto has_store = [&](const std::string& workspace) {
    return exists(CheckpointStore::directory_for(locations.state, workspace));
  };
  constexpr std::string_view kCure =
      "The agent profile takes them, and so does --checkpoints N with a writable workspace";
  if (const auto name = arguments.value("NAME")) {
    const auto sessions = SessionDir::all(locations.state);
    if (exists(*name) && std::ranges::count(sessions, *name, &SessionDir::name) == 0)
      throw Error(fmt::format("there is no session {}. Paths go after --, as in `ironctl undo -- PATH`",
                              quote(*name)));
    const SessionDir dir = SessionDir::existing(locations.state, *name);
    if (dir.has_copy()) return dir.copy().place();
    const std::string workspace = dir.record().live_workspace;
    if (!has_store(workspace))
      throw Error(fmt::format("the session {} has no checkpoints. {}", quote(*name), kCure));
    return TreePlace::of_workspace(workspace, locations);
  }
  for (HostPath directory(current_dir());; directory = directory.parent()) {
    if (has_store(directory)) return TreePlace::of_workspace(directory, locations);
    if (directory.is_root())
      throw Error(fmt::format("no workspace around {} has checkpoints. {}", current_dir(), kCure));
  }
}

std::string format_time(time_t time, bool in_utc) {
  std::tm parts{};
  std::array<char, 32> text{};
  in_utc ? std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%SZ", ::gmtime_r(&time, &parts))
         : std::strftime(text.data(), text.size(), "%Y-%m-%d %H:%M:%S", ::localtime_r(&time, &parts));
  return text.data();
}

std::string shortened(const std::string& text) {
  constexpr size_t kWidth = 60;
  const std::string_view line = trim(text).substr(0, std::min(trim(text).find('\n'), kWidth));
  return valid_utf8(line) + (line.size() < trim(text).size() ? "..." : "");
}

std::string some_of(const std::vector<ChangedFile>& files) {
  constexpr size_t kShown = 3;
  std::vector<std::string> parts;
  for (size_t i = 0; i < std::min(files.size(), kShown); ++i)
    parts.push_back(files[i].status + " " + shortened(files[i].name));
  if (files.size() > kShown) parts.push_back(fmt::format("{} more", files.size() - kShown));
  return join(parts, ", ");
}

// Each of these holds the tree's lock only until it has its text, as commands wait for that lock.
std::string list_not_kept(History& history, bool as_json) {
  Json list = Json::array();
  std::string text;
  walk_tree(history.store(), history.advance().root, [&](const std::string& path, const TreeEntry& entry) {
    if (entry.is_kept()) return;
    const std::string name = entry.is_directory() ? path + "/" : path;
    list.push_back({{"name", name}, {"reason", describe(entry.omission)}});
    text += fmt::format("{} {}\n", printable(name), describe(entry.omission));
  });
  return as_json ? dump_json(list, 2) + "\n" : text;
}

std::string list_checkpoints(History& history, bool as_json) {
  history.catch_up();
  Json list = Json::array();
  std::vector<std::vector<std::string>> rows{{"ID", "TIME", "COMMAND", "CHANGES"}};
  for (const Checkpoint& checkpoint : history.store().checkpoints(history.place().root)) {
    std::vector<TreeChange> changes = compare_trees(history.store(), checkpoint.before, checkpoint.after);
    std::vector<ChangedFile> files = summarize(changes);
    for (const TreeChange& item :
         compare_trees(history.store(), checkpoint.held_before, checkpoint.held_after)) {
      if (item.after.is_leaf()) files.push_back({history.held().path_of(item).str(), "quarantined"});
    }
    const bool interrupted = checkpoint.state != Checkpoint::State::kDone;
    rows.push_back({std::to_string(checkpoint.id), format_time(checkpoint.time, false),
                    shortened(checkpoint.command) + (interrupted ? " (interrupted)" : ""), some_of(files)});
    if (!as_json) continue;
    Json changed = Json::array();
    for (const ChangedFile& file : files) changed.push_back({{"name", file.name}, {"status", file.status}});
    list.push_back({{"id", checkpoint.id},
                    {"time", format_time(checkpoint.time, true)},
                    {"action", kActionNames.at(static_cast<size_t>(checkpoint.action))},
                    {"command", checkpoint.command},
                    {"interrupted", interrupted},
                    {"changes", std::move(changed)}});
  }
  return as_json ? dump_json(list, 2) + "\n" : format_table(rows);
}

int run_checkpoints(const Arguments& arguments) {
  const Locations locations = Locations::from_environment();
  const TreePlace place = tree_named(arguments, locations);
  std::string text;
  {
    CheckpointStore store(locations.state, place.workspace);
    History history(store, place);
    text = (arguments.has("--not-kept") ? list_not_kept : list_checkpoints)(history, arguments.has("--json"));
    for (const std::string& note : history.notes()) remark(note);
  }
  print(text);
  return 0;
}

void tell_the_way_on(const UndoReport& report, const Arguments& arguments) {
  const std::string command =
      "ironctl undo" + (arguments.has("NAME") ? " " + arguments.values("NAME").at(0) : "");
  const Checkpoint& oldest = report.undone.back();
  const std::string what = fmt::format("checkpoint {} ({}){}", oldest.id, shortened(oldest.command),
                                       report.undone.size() == 1 ? ""
                                       : arguments.has("--to")   ? " and all after it"
                                                                 : " and that command's later ones");
  if (report.edit.checkpoint == 0) {
    remark(fmt::format("nothing of {} was taken back", what));
  } else {
    remark(fmt::format("{} {}. To redo: `{}`", report.resumed ? "finished the interrupted" : "took back",
                       what, command));
  }
  if (report.previous)
    remark(fmt::format("to go further back, to before {}: `{} --to {}`",
                       quote(shortened(report.previous->command)), command, report.previous->id));
}

int run_undo(const Arguments& arguments) {
  const Locations locations = Locations::from_environment();
  const TreePlace place = tree_named(arguments, locations);
  const UndoRequest request{checkpoint_named(arguments, "--to"),
                            paths_in_workspace(arguments.rest, place.workspace), arguments.has("--force"),
                            arguments.has("--exact")};
  UndoReport report;
  {
    const Fd editing = lock_for_editing(place.workspace);
    CheckpointStore store(locations.state, place.workspace);
    History history(store, place);
    report = undo(history, request);
  }
  for (const ChangedFile& file : summarize(report.edit.done)) print(change_line(file));
  for (const auto& [path, why] : report.not_kept)
    remark(fmt::format("{} was not taken back, as it {}", path, describe(why)));
  for (const RelPath& path : report.edit.left_alone)
    remark(fmt::format("{} is protected, and was left alone. Name it after -- to take it back", path.str()));
  for (const auto& [path, id] : report.held) {
    remark(id.empty()
               ? fmt::format("the change to {} has left the quarantine, so commands see the host's version",
                             path.str())
               : fmt::format("a change to {} waits in the quarantine again, as {}", path.str(), id));
  }
  for (const RelPath& path : report.spared)
    remark(fmt::format(
        "conflict: {} may be all that is left of something that no checkpoint has, and was left so. "
        "Move it back, or remove it",
        path.str()));
  const bool unseen = std::ranges::any_of(report.undone, [](const Checkpoint& step) {
    return step.action == Checkpoint::Action::kCommand && step.state != Checkpoint::State::kDone;
  });
  int code = conclude(
      report.edit,
      unseen ? "may have been changed by you, as ironctl did not see the command end, and was left so"
             : "has been changed since, and was left so");
  if (!report.spared.empty()) code = 1;
  tell_the_way_on(report, arguments);
  if (code != 0 && !request.force)
    remark(fmt::format("to take those back too: `ironctl undo{} --force --to {}`",
                       arguments.has("NAME") ? " " + arguments.values("NAME").at(0) : "",
                       report.undone.back().id));
  return code;
}

}  // namespace

Subcommand checkpoints_command() {
  return {"checkpoints",
          "List the commands that changed a workspace, and what they changed",
          {{"NAME", "", "A session. Without one, the workspace around the current directory"},
           {"--not-kept", "", "List the paths that checkpoints leave out instead"},
           {"--json", "", "Print JSON, with every changed file"}},
          run_checkpoints};
}

Subcommand undo_command() {
  return {.name = "undo",
          .summary = "Take back the last command that changed a workspace, or only the paths after --",
          .options = {{"NAME", "", "A session. Without one, the workspace around the current directory"},
                      {"--to", "ID", "Take back this checkpoint and all after it"},
                      {"--force", "", "Also where that conflicts with later edits"},
                      {"--exact", "", "Also take back what changed between commands"}},
          .run = run_undo,
          .takes_rest = true};
}

}  // namespace ironctl::cli
