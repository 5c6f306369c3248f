#include "scan/sources/compose_project.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <list>

#include "base/files.hpp"
#include "base/text.hpp"
#include "scan/input/documents.hpp"
#include "scan/input/tree_builder.hpp"
#include "scan/input/walk.hpp"
#include "scan/sources/compose_variables.hpp"

namespace ironctl::scan {
namespace {

using Kind = Node::Kind;
using Tag = Node::Tag;

constexpr size_t kMaxSteps = 5'000'000;
constexpr size_t kMaxFiles = 1000;
constexpr size_t kMaxChain = 200;

constexpr std::array kServiceFields{
    "cap_add",        "cap_drop",   "cgroup",      "cpu_quota",  "cpus",
    "deploy",         "devices",    "extends",     "ipc",        "mem_limit",
    "network_mode",   "networks",   "pid",         "pids_limit", "post_start",
    "pre_stop",       "privileged", "read_only",   "runtime",    "security_opt",
    "use_api_socket", "user",       "userns_mode", "uts",        "volumes",
    "volumes_from",   "secrets",    "configs"};

NodePtr member_of(const Node& node, std::string_view key) {
  const auto found = node.map().find(key);
  return found == node.members.end() ? std::make_shared<Node>() : found->second;
}

// As a mapping, so that merging unites them.
NodePtr network_set(const Node& networks) {
  if (networks.tag == Tag::kReset || !networks) return std::make_shared<Node>(networks);
  auto set = std::make_shared<Node>(Node{.kind = Kind::kMap, .tag = networks.tag, .place = networks.place});
  const auto attached = std::make_shared<Node>(Node{.kind = Kind::kMap});
  for (const NodePtr& item : networks.items) set->members[item->text()] = attached;
  if (networks.kind == Kind::kList) return set;
  for (const auto& [name, options] : networks.map())
    set->members[name] = options->tag == Tag::kReset ? options : attached;
  return set;
}

class Loader {
 public:
  NodePtr load(const std::vector<std::string>& paths) {
    Variables& variables = scopes_.emplace_back();
    if (paths[0] != "-" && is_dot_env(directory_of(paths[0]) + ".env"))
      define(variables, directory_of(paths[0]) + ".env");
    NodePtr merged = std::make_shared<Node>();
    for (const std::string& path : paths) {
      const std::string bytes = read_input(path);
      merged = merge(merged, project(parse(path, bytes, {identity(path), &variables})));
    }
    return merged;
  }

 private:
  // One file reads differently under other variables.
  using Key = std::pair<std::string, Variables*>;
  struct File {
    std::string path;
    Key key;
    NodePtr content;                          // its documents, merged
    std::map<std::string, NodePtr> services;  // with `extends` applied; null while that is under way
    NodePtr project;
  };

  // A directory of that name is somebody's Python environment.
  static bool is_dot_env(const std::string& path) { return exists(path) && !is_directory(path); }

  void count_file(size_t bytes) {
    bytes_ += bytes;
    if (files_.size() + scopes_.size() > kMaxFiles || bytes_ > kMaxInputBytes)
      throw Error(fmt::format("a project may have at most {} files and {} bytes", kMaxFiles, kMaxInputBytes));
  }

  void define(Variables& variables, const std::string& path) {
    const std::string bytes = read_regular_file(path);
    count_file(bytes.size());
    variables.define(bytes, path);
  }

  // Paths in a file start from the directory that it was named in, even if it is a symlink.
  static std::string identity(const std::string& path) {
    const std::string directory = directory_of(path);
    return real_path(directory + ".") + "/" + path.substr(directory.size());
  }

  static NodePtr prepare_service(const Node& service, Variables& variables) {
    if (!service || service.tag == Tag::kReset) return variables.expand(service);
    auto kept = std::make_shared<Node>(Node{.kind = Kind::kMap, .tag = service.tag, .place = service.place});
    for (const auto& [key, field] : service.map()) {
      if (std::find(kServiceFields.begin(), kServiceFields.end(), key) == kServiceFields.end()) continue;
      const NodePtr expanded = variables.expand(*field);
      // Now, since a later document could replace a value of the wrong type.
      if (expanded->tag != Tag::kReset &&
          contains(" cap_add cap_drop configs secrets security_opt volumes volumes_from ",
                   fmt::format(" {} ", key))) {
        std::ignore = expanded->list();
      }
      kept->members[key] = key == "networks" ? network_set(*expanded) : expanded;
    }
    return kept;
  }

  static NodePtr prepare(const Node& document, Variables& variables) {
    auto kept = std::make_shared<Node>(Node{.kind = Kind::kMap, .place = document.place});
    for (const char* key : {"include", "networks", "volumes", "secrets", "configs"})
      kept->members[key] = variables.expand(document[key]);
    auto services = std::make_shared<Node>(document["services"]);
    if (services->tag == Tag::kReset) *services = {.tag = Tag::kReset};
    for (const auto& [name, service] : services->map())
      services->members[name] = prepare_service(*service, variables);
    kept->members["services"] = services;
    return kept;
  }

  File& parse(const std::string& path, std::string_view bytes, const Key& key) {
    count_file(bytes.size());
    NodePtr content = std::make_shared<Node>();
    read_documents(bytes, input_name(path), [&](const NodePtr& document) {
      content = merge(content, prepare(*document, *key.second));
    });
    return files_[key] = {path, key, content};
  }

  static std::string path_in(const File& from, const Node& reference) {
    const std::string& name = reference.text();
    if (name.empty()) throw reference.place.error("the path of a file is missing");
    if (is_unresolved(name)) throw reference.place.error(reference.describe() + ". Set it in .env");
    if (contains(name, "://") || name.starts_with("git@"))
      throw reference.place.error(
          fmt::format("{} is remote, and a scan fetches nothing. Name a local copy", quote(name)));
    return name.starts_with('/') ? name
                                 : directory_of(from.path) + name.substr(name.starts_with("./") ? 2 : 0);
  }

  File& open(const File& from, const Node& reference, Variables* variables) {
    const std::string path = path_in(from, reference);
    try {
      const Key key{identity(path), variables};
      const auto found = files_.find(key);
      return found != files_.end() ? found->second : parse(path, read_regular_file(path), key);
    } catch (const Error& error) {
      throw reference.place.error(error.what());
    }
  }

  static std::vector<const Node*> one_or_many(const Node& node) {
    std::vector<const Node*> each;
    if (node && node.kind != Kind::kList) each.push_back(&node);
    for (const NodePtr& item : node.items) each.push_back(item.get());
    return each;
  }

  // An included project has the `env_file` of its entry, or else the .env in its own directory.
  Variables* variables_of(const File& from, const Node& entry, const Node& first_path) {
    std::vector<std::string> paths;
    for (const Node* file : one_or_many(entry.peek("env_file"))) paths.push_back(path_in(from, *file));
    const Node& directory = entry.peek("project_directory");
    const std::string own =
        (directory ? path_in(from, directory) + "/" : directory_of(path_in(from, first_path))) + ".env";
    if (paths.empty() && is_dot_env(own) && identity(own) != identity(directory_of(from.path) + ".env"))
      paths.push_back(own);
    if (paths.empty()) return from.key.second;
    Variables& variables = scopes_.emplace_back(from.key.second);
    try {
      for (const std::string& path : paths) define(variables, path);
    } catch (const Error& error) {
      throw entry.place.error(error.what());
    }
    return &variables;
  }

  // A tag outlives the merge, as it also applies to what the result is merged over later.
  NodePtr merge(const NodePtr& base, const NodePtr& over, std::string_view key = {}) {
    if (over->tag != Tag::kNone) return over;
    if (!*over) return base;
    if (!*base && base->tag == Tag::kNone) return over;
    budget_.spend(*over);
    auto merged = std::make_shared<Node>(*over);
    if (base->tag != Tag::kNone) merged->tag = Tag::kOverride;
    if (base->kind != over->kind) return merged;
    budget_.spend(*base);
    for (const auto& [name, member] : base->members) {
      const auto [found, fresh] = merged->members.emplace(name, member);
      if (!fresh) found->second = merge(member, found->second, name);
    }
    std::set<std::string> replaced;
    for (const NodePtr& item : over->items) {
      if (key != "volumes") break;
      const std::string target = read_volume(*item).target;
      if (!target.empty() && !is_unresolved(target)) replaced.insert(target);
    }
    merged->items.clear();
    for (const NodePtr& item : base->items) {
      if (replaced.empty() || !replaced.contains(read_volume(*item).target)) merged->items.push_back(item);
    }
    merged->items.insert(merged->items.end(), over->items.begin(), over->items.end());
    return merged;
  }

  NodePtr service(File& file, const std::string& name, const Place& wanted_at, size_t depth) {
    NodePtr own = member_of((*file.content)["services"], name);
    if (!*own)
      throw wanted_at.error(
          fmt::format("there is no service {} in {} to extend", quote(name), input_name(file.path)));
    const Node& extends = (*own)["extends"];
    if (!extends) return own;
    const auto [entry, fresh] = file.services.emplace(name, nullptr);
    if (entry->second) return entry->second;
    if (!fresh) throw extends.place.error(fmt::format("{} extends itself, through a cycle", quote(name)));
    if (depth > kMaxChain)
      throw extends.place.error(fmt::format("extends goes past the limit of {} steps", kMaxChain));
    const Node& extended = extends.kind == Kind::kText ? extends : extends["service"];
    if (is_unresolved(extended.text())) throw extends.place.error(extended.describe() + ". Set it in .env");
    File& home = extends.peek("file") ? open(file, extends["file"], file.key.second) : file;
    auto base = std::make_shared<Node>(*service(home, extended.value, extends.place, depth + 1));
    // The base's tags have done their work there, and must not act on what this service is merged over.
    std::erase_if(base->members, [](const auto& field) { return field.second->tag == Tag::kReset; });
    for (auto& [key, field] : base->members) {
      auto plain = std::make_shared<Node>(*field);
      plain->tag = Tag::kNone;
      field = plain;
    }
    // A tag on either service as a whole is about other files, not about this relation.
    auto over = std::make_shared<Node>(*own);
    base->tag = over->tag = Tag::kNone;
    auto merged = std::make_shared<Node>(*merge(base, over));
    merged->tag = own->tag;
    return entry->second = merged;
  }

  NodePtr include(File& from, const Node& reference, Variables* variables, size_t depth) {
    File& file = open(from, reference, variables);
    if (including_.contains(file.key.first))
      throw reference.place.error(fmt::format("{} includes itself, through a cycle", quote(file.path)));
    if (depth > kMaxChain)
      throw reference.place.error(fmt::format("include goes past the limit of {} steps", kMaxChain));
    return project(file, depth + 1);
  }

  NodePtr project(File& file, size_t depth = 0) {
    if (file.project) return file.project;
    if (!*file.content) return file.content;
    including_.insert(file.key.first);
    NodePtr base = std::make_shared<Node>();
    for (const NodePtr& entry : (*file.content)["include"].list()) {
      const std::vector<const Node*> paths =
          one_or_many(entry->kind == Kind::kText ? *entry : (*entry)["path"]);
      if (paths.empty()) throw entry->place.error("an entry of 'include' has no path");
      Variables* variables = variables_of(file, *entry, *paths[0]);
      for (const Node* path : paths) base = merge(base, include(file, *path, variables, depth));
    }
    including_.erase(file.key.first);
    auto services = std::make_shared<Node>((*file.content)["services"]);
    for (auto& [name, member] : services->members) {
      if (*member) member = service(file, name, member->place, 0);
    }
    auto own = std::make_shared<Node>(*file.content);
    own->members["services"] = services;
    own->members.erase("include");
    return file.project = merge(base, own);
  }

  std::list<Variables> scopes_;
  std::set<std::string> including_;
  Budget budget_;
  std::map<Key, File> files_;
  size_t bytes_ = 0;
};

}  // namespace

void Budget::spend(const Node& node) {
  spent_ += 1 + node.value.size() / 64;
  if (spent_ > kMaxSteps)
    throw node.place.error(
        fmt::format("references between services take more than the limit of {} steps", kMaxSteps));
  for (const NodePtr& item : node.items) spend(*item);
  for (const auto& [key, member] : node.members) spend(*member);
}

HostMount read_volume(const Node& entry) {
  if (entry.kind != Kind::kMap) return split_mount(entry);
  return {entry["source"].text(), entry["target"].text(), entry.place};
}

NodePtr load_compose_project(const std::vector<std::string>& paths) {
  return Loader().load(paths);
}

}  // namespace ironctl::scan
