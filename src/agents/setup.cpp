#include "agents/setup.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "clients/entry.hpp"
#include "policy/resolve.hpp"
#include "workspace/package_cache.hpp"

namespace ironctl::agents {
namespace {

// A project's file that sets the same key otherwise.
std::optional<std::string> find_override(const Agent& agent, const SettingsChange& change) {
  const HostPath project = project_around(HostPath(current_dir()));
  const std::vector<std::string> names = split(agent.project_files, ' ');
  // Of two, the later one wins.
  for (auto name = names.rbegin(); name != names.rend() && !change.appended && change.path[0] != "statusLine";
       ++name) {
    const std::string file = absolute_path(*name, project.str());
    if (file == change.file) break;
    const clients::Syntax& syntax = clients::syntax_of(file);
    const clients::Document document(syntax, exists(file) ? read_file(file, syntax.max_bytes) : "");
    if (!document.at(change.path).is_null() && !change.holds_in(document))
      return fmt::format("{} overrides {}", file, join(change.path, "."));
  }
  return std::nullopt;
}

// The first thing that is no longer as the record has it.
std::optional<std::string> find_lapse(const Agent& agent, const SetupRecord& record) {
  for (const std::string& file : record.own_files) {
    if (!exists(file)) return file + " is missing";
  }
  for (const SettingsChange& change : record.changes) {
    const clients::Syntax& syntax = clients::syntax_of(change.file);
    try {
      const clients::Document document(syntax, read_file(change.file, syntax.max_bytes));
      if (!change.holds_in(document) || !same_value(document.at(change.path)["args"], change.value["args"]))
        return fmt::format("{} in {} has changed", join(change.path, "."), change.file);
      if (auto overridden = find_override(agent, change)) return overridden;
    } catch (const Error& error) {
      return error.within(change.file).what();
    }
  }
  return std::nullopt;
}

bool is_installed(const Agent& agent) {
  if (!agent.program.empty()) return find_program(std::string(agent.program)).has_value();
  const auto file = clients::find_client(agent.client).user_file();
  return file && exists(absolute_path("..", *file));
}

}  // namespace

std::string shell_quoted(std::string_view text) {
  std::string quoted = "'";
  for (const char letter : text) letter == '\'' ? quoted += "'\\''" : quoted += letter;
  return quoted + "'";
}

Setup::Setup(const Agent& agent, Project project, Locations locations)
    : agent_(agent),
      project_(std::move(project)),
      locations_(std::move(locations)),
      record_{.agent = std::string(agent.name), .project = project_.value_or("")} {
  for (SetupRecord& record : SetupRecord::all(locations_)) {
    if (record.agent == record_.agent && record.project == record_.project) earlier_ = std::move(record);
  }
  if (!earlier_) return;
  for (const SettingsChange& change : earlier_->changes) open(change.file);
}

Setup::Edited& Setup::open(const std::string& file) {
  if (const auto found = edited_.find(file); found != edited_.end()) return found->second;
  try {
    const clients::Syntax& syntax = clients::syntax_of(file);
    const bool in_project = project_ && is_within(file, *project_);
    const clients::SettingsFile settings(file, in_project ? project_ : std::nullopt, syntax.max_bytes);
    clients::Document document(syntax, settings.bytes().value_or(""));
    if (earlier_) earlier_->take_back(file, document);
    if (!settings.bytes() || (earlier_ && std::ranges::count(earlier_->created, file) > 0))
      record_.created.push_back(file);
    return edited_.emplace(file, Edited{settings, std::move(document)}).first->second;
  } catch (const Error& error) {
    throw error.within(file);
  }
}

void Setup::plan(clients::Launch launch) {
  launch_ = std::move(launch);
  agent_.contain(*this);
}

std::string Setup::place(const std::string& users, std::string_view in_project) const {
  if (project_ && in_project.empty())
    throw Error(fmt::format("{} has no such settings for one project. Leave out --project", agent_.name));
  return project_ ? absolute_path(in_project, *project_) : users;
}

const clients::Node& Setup::current(const std::string& file, const clients::KeyPath& path) {
  return open(file).document.at(path);
}

void Setup::change(SettingsChange change) {
  const std::string file = change.file;
  clients::Document& document = open(file).document;
  try {
    record_.changes.push_back(SettingsChange::make(document, std::move(change)));
  } catch (const Error& error) {
    throw error.within(file);
  }
}

void Setup::set(const std::string& file, const clients::KeyPath& path, const clients::Node& value) {
  change({.file = file, .path = path, .value = value});
}

void Setup::append(const std::string& file, const clients::KeyPath& list, const clients::Node& value) {
  change({.file = file, .path = list, .appended = true, .value = value});
}

void Setup::write(const std::string& file, const std::string& text) {
  if (exists(file) && (!earlier_ || std::ranges::count(earlier_->own_files, file) == 0) &&
      try_read_file(file) != text)
    throw Error(fmt::format("{} is there already, and is not ironctl's. Move it away", file));
  record_.own_files.push_back(file);
  own_files_[file] = text;
}

void Setup::register_server() {
  const clients::Client& client = clients::find_client(agent_.client);
  clients::check_launch(client, launch_);
  const std::optional<std::string> file = clients::settings_path(client, project_);
  if (!file) throw Error(fmt::format("{} has no servers for one project. Leave out --project", agent_.name));
  const clients::Syntax& syntax = clients::syntax_of(*file);
  const clients::Registered alone = clients::with_entry(client, syntax, "", launch_);
  const clients::Document sample(syntax, alone.bytes);
  set(*file, clients::entry_path(client, sample), sample.at(clients::entry_path(client, sample)));
  remarks.insert(remarks.end(), alone.notes.begin(), alone.notes.end());
  for (const std::string_view advice : {client.advice, project_ ? client.project_advice : ""}) {
    if (!advice.empty()) remarks.emplace_back(advice);
  }
}

std::string Setup::write_shell(const std::string& directory) {
  std::string script = fmt::format(
      "#!/bin/sh\n# Written by `ironctl setup {}`. Run that with --remove to take it back.\n", agent_.name);
  for (const auto& [name, value] : launch_.locations)
    script += value.empty() ? "" : fmt::format("export {}={}\n", name, shell_quoted(value));
  script += fmt::format("exec {} agent-shell {}", shell_quoted(launch_.program), agent_.name);
  // Those after "mcp serve".
  for (size_t i = 2; i < launch_.arguments.size(); ++i) script += " " + shell_quoted(launch_.arguments[i]);
  std::string path = fmt::format("{}/ironctl-shell{}", directory,
                                 project_ ? fmt::format("-{:016x}", stable_hash(HostPath(*project_))) : "");
  write(path, script + " -- \"$@\"\n");
  return path;
}

std::map<std::string, std::optional<std::string>> Setup::outcome() const {
  std::map<std::string, std::optional<std::string>> files;
  for (const std::string& file : earlier_ ? earlier_->own_files : std::vector<std::string>())
    files[file] = std::nullopt;
  for (const auto& [file, text] : own_files_) files[file] = text;
  for (const auto& [file, edited] : edited_) {
    const std::string bytes = edited.document.bytes();
    const bool is_needless =
        std::ranges::count(record_.created, file) > 0 && (trim(bytes).empty() || trim(bytes) == "{}");
    if (const auto text = is_needless ? std::nullopt : std::optional(bytes); text != edited.file.bytes())
      files[file] = text;
  }
  return files;
}

void Setup::commit() const {
  const bool removes = record_.changes.empty() && record_.own_files.empty();
  // The record first, and our own files before the settings that name them, so that a failure can be mended.
  if (!removes) record_.save(locations_);
  for (const auto& [file, text] : own_files_) {
    clients::SettingsFile(file, project_ && is_within(file, *project_) ? project_ : std::nullopt, kMiB)
        .replace(text);
    if (text.starts_with("#!")) check(::chmod(file.c_str(), 0700), "set the mode of", file);
  }
  const auto files = outcome();
  for (const auto& [file, text] : files) {
    try {
      if (text && edited_.contains(file)) edited_.at(file).file.replace(*text);
    } catch (const Error& error) {
      throw error.within(file);
    }
  }
  for (const auto& [file, text] : files) {
    if (!text) ::unlink(file.c_str());
  }
  if (removes) ::unlink(record_.path(locations_).c_str());
}

std::vector<Standing> survey_agents(const Locations& locations) {
  const std::vector<SetupRecord> records = SetupRecord::all(locations);
  std::vector<Standing> standings;
  for (const Agent& agent : all_agents()) {
    const std::string name(agent.name);
    const SetupRecord* chosen = nullptr;
    for (const SetupRecord& record : records) {
      const bool applies =
          record.project.empty() ? chosen == nullptr : is_within(current_dir(), record.project);
      if (record.agent == name && applies) chosen = &record;
    }
    const std::string cure =
        fmt::format("Run `ironctl setup {}`{}", name,
                    agent.program.empty() ? "" : fmt::format(", or start it with `ironctl run {}`", name));
    if (chosen == nullptr) {
      if (is_installed(agent)) standings.push_back({name, "its commands run on the host", cure});
    } else if (const auto lapse = find_lapse(agent, *chosen)) {
      standings.push_back({name, "its commands may run on the host, as " + *lapse, cure});
    } else {
      standings.push_back(
          {name, fmt::format("its commands are contained{}{}",
                             chosen->project.empty() ? "" : " in " + chosen->project,
                             !agent.tested ? ", if it follows its docs"
                             : !chosen->project.empty() && (name == "codex" || name == "gemini")
                                 ? ", but only if you have trusted this project in it"
                                 : "")});
    }
  }
  return standings;
}

}  // namespace ironctl::agents
