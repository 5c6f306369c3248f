#include "agents/settings_edit.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "workspace/package_cache.hpp"

namespace ironctl::agents {
namespace {

using clients::Document;

clients::KeyPath first_keys(const clients::KeyPath& path, size_t count) {
  return {path.begin(), path.begin() + static_cast<ptrdiff_t>(count)};
}

clients::KeyPath one_below(clients::KeyPath path, const std::string& key) {
  path.push_back(key);
  return path;
}

const clients::Node* find_equal(const clients::Node& list, const clients::Node& value) {
  const auto found =
      std::ranges::find_if(list.items, [&](const clients::Node& item) { return same_value(item, value); });
  return found == list.items.end() ? nullptr : &*found;
}

// A TOML table cannot be written over in one piece.
void replace_value(Document& document, const clients::KeyPath& path, const clients::Node& value) {
  if (value.is_null() || (document.at(path).is_map() && !document.at(path).bracketed)) document.remove(path);
  if (!value.is_null()) document.set(path, value);
}

std::vector<std::string> texts_of(const clients::Node& list) {
  std::vector<std::string> texts;
  std::ranges::transform(list.items, std::back_inserter(texts), &clients::Node::text);
  return texts;
}

SetupRecord parse_record(const std::string& text) {
  const clients::Node root = clients::kJson.read(text);
  SetupRecord record{.agent = root["agent"].text,
                     .project = root["project"].text,
                     .created = texts_of(root["created"]),
                     .own_files = texts_of(root["own_files"])};
  for (const clients::Node& item : root["changes"].items) {
    const SettingsChange& change = record.changes.emplace_back(
        SettingsChange{item["file"].text, texts_of(item["path"]), item["appended"].text == "true",
                       item["value"], item["old"], to_integer(item["existing"].text).value_or(0)});
    if (change.path.empty()) throw Error("a change has no path");
  }
  return record;
}

}  // namespace

SettingsChange SettingsChange::make(Document& document, SettingsChange change) {
  const clients::KeyPath& path = change.path;
  for (; change.existing < path.size() && !document.at(first_keys(path, change.existing + 1)).is_null();
       ++change.existing) {
    const clients::Node& node = document.at(first_keys(path, change.existing + 1));
    const bool is_last = change.existing + 1 == path.size();
    if (is_last ? change.appended && !node.is_list() : !node.is_map()) {
      throw Error(fmt::format("{} should be a {}, and is not. Correct or remove it",
                              quote(join(first_keys(path, change.existing + 1), ".")),
                              is_last ? "list" : "map"));
    }
  }
  if (!change.appended) {
    change.old = document.at(path);
    replace_value(document, path, change.value);
  } else if (change.holds_in(document)) {
    change.old = change.value;
  } else if (document.at(path).is_list()) {
    document.set(one_below(path, std::to_string(document.at(path).items.size())), change.value);
  } else {
    clients::Node list{.kind = clients::Node::Kind::kList};
    list.append(change.value);
    document.set(path, list);
  }
  return change;
}

bool SettingsChange::holds_in(const Document& document) const {
  const clients::Node& now = document.at(path);
  if (appended) return find_equal(now, value) != nullptr;
  // An agent adds keys of its own to a server's entry.
  return value.is_map() ? same_value(now["command"], value["command"]) && now.is_map()
                        : same_value(now, value);
}

void SettingsChange::take_back(Document& document) const {
  if (!holds_in(document) || same_value(old, value)) return;
  appended ? document.remove(one_below(path, find_equal(document.at(path), value)->key))
           : replace_value(document, path, old);
  for (size_t depth = path.size(); depth > existing; --depth) {
    const clients::Node& made = document.at(first_keys(path, depth));
    if ((made.is_map() || made.is_list()) && made.items.empty()) document.remove(first_keys(path, depth));
  }
}

std::vector<SetupRecord> SetupRecord::all(const Locations& locations) {
  std::vector<SetupRecord> records;
  for (const std::string& name : list_dir_if_exists(locations.config + "/setup")) {
    const std::string path = fmt::format("{}/setup/{}", locations.config, name);
    try {
      if (name.starts_with("v1-") && name.ends_with(".json"))
        records.push_back(parse_record(read_file(path)));
    } catch (const Error& error) {
      throw error.within(path +
                         " is damaged. Remove it, and take ironctl out of that agent's settings yourself");
    }
  }
  return records;
}

std::string SetupRecord::path(const Locations& locations) const {
  return fmt::format("{}/setup/v1-{}{}.json", locations.config, agent,
                     project.empty() ? "" : fmt::format("-{:016x}", stable_hash(HostPath(project))));
}

void SetupRecord::save(const Locations& locations) const {
  using clients::Node;
  Node list{.kind = Node::Kind::kList};
  for (const SettingsChange& change : changes) {
    list.append(Node::map({{"file", Node::of(change.file)},
                           {"path", Node::of(change.path)},
                           {"appended", Node::literal(change.appended ? "true" : "false")},
                           {"value", change.value},
                           {"old", change.old},
                           {"existing", Node::literal(std::to_string(change.existing))}}));
  }
  const std::string text = on_one_line(Node::map({{"agent", Node::of(agent)},
                                                  {"project", Node::of(project)},
                                                  {"changes", list},
                                                  {"created", Node::of(created)},
                                                  {"own_files", Node::of(own_files)}}));
  // TOML has values that JSON has not.
  std::ignore = parse_record(text);
  make_dirs(locations.config + "/setup");
  replace_file(path(locations), text + "\n");
}

void SetupRecord::take_back(const std::string& file, Document& document) const {
  for (auto change = changes.rbegin(); change != changes.rend(); ++change) {
    if (change->file == file) change->take_back(document);
  }
}

}  // namespace ironctl::agents
