#include "clients/entry.hpp"

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "clients/syntax/document.hpp"

namespace ironctl::clients {
namespace {

using Kind = Node::Kind;

std::vector<std::string> command_line(const Launch& launch) {
  std::vector<std::string> words{launch.program};
  words.insert(words.end(), launch.arguments.begin(), launch.arguments.end());
  return words;
}

std::string position_in(const Node& list) {
  for (const Node& item : list.items) {
    if (item["name"].text == kServerName) return item.key;
  }
  return std::to_string(list.items.size());
}

class Registration {
 public:
  Registration(const Client& client, const Syntax& syntax, std::string_view bytes, const Launch& launch)
      : client_(client),
        shape_(client.shape),
        launch_(launch),
        // Continue's YAML has a list of named servers, where its JSON has a map.
        listed_(client.name == "continue" && &syntax == &kYaml),
        document_(syntax, bytes) {}

  Registered run() {
    const KeyPath servers = below({}, shape_.servers);
    require(servers, listed_ ? Kind::kList : Kind::kMap);
    path_ = below(servers, listed_ ? position_in(document_.at(servers)) : std::string(kServerName));
    require(path_, Kind::kMap);
    require(below(path_, shape_.environment), Kind::kMap);
    const Node entry = make_entry();
    if (listed_ && document_.at(servers).kind == Kind::kNull) {
      Node list{.kind = Kind::kList};
      list.append(entry);
      document_.set(servers, list);
    } else if (document_.at(path_).kind == Kind::kNull) {
      document_.set(path_, entry);
    } else {
      update(entry);
    }
    return {document_.bytes(), notes_};
  }

 private:
  [[nodiscard]] KeyPath below(KeyPath path, std::string_view key) const {
    for (const Node& item : document_.at(path).items) {
      if (shape_.ignores_case && to_lower(item.key) == to_lower(key)) key = item.key;
    }
    path.emplace_back(key);
    return path;
  }
  [[nodiscard]] const Node& existing(std::string_view key) const { return document_.at(below(path_, key)); }

  void require(const KeyPath& path, Kind kind) const {
    const Node& node = document_.at(path);
    // An alias is refused by the edit, in better words.
    if (node.kind == kind || node.kind == Kind::kNull || node.shared) return;
    throw Error(fmt::format("{} should be a {}, and is not. Correct or remove it", quote(join(path, ".")),
                            kind == Kind::kList ? "list" : "map"));
  }

  Node make_entry() {
    Node entry{.kind = Kind::kMap};
    const auto add = [&](std::string_view key, Node value) { entry.add(std::string(key), std::move(value)); };
    if (listed_) add("name", Node::of(std::string(kServerName)));
    if (!shape_.type_key.empty()) add(shape_.type_key, Node::of(std::string(shape_.type)));
    add(shape_.command,
        shape_.arguments.empty() ? Node::of(command_line(launch_)) : Node::of(launch_.program));
    if (!shape_.arguments.empty()) add(shape_.arguments, Node::of(launch_.arguments));
    if (Node variables = make_environment(); !variables.items.empty())
      add(shape_.environment, std::move(variables));
    if (!shape_.passed_on.empty() && !launch_.passed_on.empty()) add(shape_.passed_on, make_passed_on());
    for (const Node& item : kJson.read(client_.defaults).items) {
      if (existing(item.key).is_null()) add(item.key, item);
    }
    return entry;
  }

  Node make_environment() {
    const Node& old = existing(shape_.environment);
    Node variables{.kind = Kind::kMap};
    for (const auto& [name, value] : launch_.locations) {
      // A place from an earlier time would lead to another policy. To ironctl, empty is unset.
      if (!value.empty() || !old[name].text.empty()) variables.add(name, Node::of(value));
      if (!old[name].text.empty() && old[name].text != value)
        notes_.push_back(fmt::format("the entry had {}={}", name, old[name].text));
    }
    if (client_.passes_environment || !shape_.passed_on.empty()) return variables;
    for (const std::string& name : launch_.passed_on) {
      if (old.find(name) != nullptr || variables.find(name) != nullptr) continue;
      if (!client_.reference.empty() && is_identifier(name) && !launch_.locations.contains(name)) {
        variables.add(name, Node::of(fmt::format("{}{}}}", client_.reference, name)));
      } else {
        notes_.push_back(fmt::format("{} may not pass {} on to the server. Add it to the entry's {}",
                                     client_.name, name, quote(shape_.environment)));
      }
    }
    return variables;
  }

  [[nodiscard]] Node make_passed_on() const {
    require(below(path_, shape_.passed_on), Kind::kList);
    Node names{Kind::kList, "", existing(shape_.passed_on).items};
    for (const std::string& name : launch_.passed_on) {
      const auto has_name = [&](const Node& item) { return item.text == name || item["name"].text == name; };
      if (std::none_of(names.items.begin(), names.items.end(), has_name)) names.append(Node::of(name));
    }
    return names;
  }

  [[nodiscard]] std::string what_it_runs() const {
    std::vector<std::string> words;
    for (const Node* part : {&existing(shape_.command), &existing(shape_.arguments)}) {
      if (part->kind == Kind::kText) words.push_back(part->text);
      for (const Node& item : part->items) words.push_back(item.text);
    }
    return join(words, " ");
  }

  // The entry may have come with a cloned project.
  void check_kept_variables() {
    for (const Node& variable : existing(shape_.environment).items) {
      if (variable.key.starts_with("LD_") ||
          (variable.key == "IRONCLAW_CONTROLPLANE_URL" && !variable.text.empty())) {
        throw Error(fmt::format("its entry {} sets {}, so the policy might not hold. Remove that variable",
                                quote(kServerName), quote(variable.key)));
      }
      if (variable.key == "HOME" || variable.key == "PATH")
        notes_.push_back(fmt::format("the entry keeps {}={}, which may lead to another policy or runsc",
                                     variable.key, variable.text));
    }
    if (existing("envFile").kind != Kind::kNull)
      notes_.push_back(fmt::format("the entry keeps its envFile {}, whose variables may change the policy",
                                   existing("envFile").text));
  }

  void update(const Node& entry) {
    // Clients would go on using these, and not the command.
    for (const char* key : {"url", "serverUrl", "httpUrl", "transport"}) {
      if (existing(key).kind != Kind::kNull && to_lower(existing(key).text) != "stdio")
        throw Error(fmt::format("its entry {} reaches a server through {}. Remove or rename that entry",
                                quote(kServerName), quote(key)));
    }
    check_kept_variables();
    if (existing("disabled").text == "true" || existing("enabled").text == "false")
      notes_.emplace_back("the entry is switched off, and stays so until you switch it on");
    const std::string before = what_it_runs();
    for (const Node& item : entry.items) {
      const KeyPath path = below(path_, item.key);
      if (!item.is_map() || document_.at(path).kind == Kind::kNull) {
        document_.set(path, item);
        continue;
      }
      for (const Node& variable : item.items) document_.set(below(path, variable.key), variable);
    }
    if (!before.empty() && before != what_it_runs()) notes_.push_back("the entry used to run: " + before);
  }

  const Client& client_;
  const Shape& shape_;
  const Launch& launch_;
  bool listed_;
  Document document_;
  KeyPath path_;
  std::vector<std::string> notes_;
};

}  // namespace

void check_launch(const Client& client, const Launch& launch) {
  std::vector<std::string> values = command_line(launch);
  for (const auto& location : launch.locations) values.push_back(location.second);
  for (const std::string& value : values) {
    if (printable(value, "\t\n") != value)
      throw Error(
          fmt::format("{} is not plain UTF-8 text, as a settings file needs. Change it", quote(value)));
    for (const std::string& placeholder : split(client.placeholders, ' ')) {
      if (!contains(value, placeholder)) continue;
      throw Error(
          fmt::format("{} would take the {} in {} for a variable. Rename it, or put it in the policy file",
                      client.name, quote(placeholder), quote(value)));
    }
  }
}

KeyPath entry_path(const Client& client, const Document& document) {
  KeyPath path;
  for (std::string key : {std::string(client.shape.servers), std::string(kServerName)}) {
    const Node& parent = document.at(path);
    for (const Node& item : parent.items) {
      if (client.shape.ignores_case && to_lower(item.key) == to_lower(key)) key = item.key;
    }
    path.push_back(parent.is_list() ? position_in(parent) : key);
  }
  return path;
}

Registered with_entry(const Client& client, const Syntax& syntax, std::string_view bytes,
                      const Launch& launch) {
  return Registration(client, syntax, bytes, launch).run();
}

}  // namespace ironctl::clients
