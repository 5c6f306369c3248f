#include "scan/sources/compose_project.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/files.hpp"
#include "base/text.hpp"
#include "scan/input/documents.hpp"
#include "scan/input/tree_builder.hpp"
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
    "volumes_from"};

std::string directory_of(const std::string& path) {
  return path.substr(0, path.rfind('/') + 1);
}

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
  explicit Loader(const std::string& path) {
    const std::string dot_env = directory_of(path) + ".env";
    // A directory of that name is somebody's Python environment.
    if (path != "-" && exists(dot_env) && !is_directory(dot_env))
      variables_ = Variables(read_regular_file(dot_env));
  }

  NodePtr load(const std::string& path) {
    const std::string bytes = read_input(path);
    return project(parse(path, bytes, identity(path)));
  }

 private:
  struct File {
    std::string path;
    NodePtr content;                          // its documents, merged
    std::map<std::string, NodePtr> services;  // with `extends` applied; null while that is under way
    NodePtr project;
    bool including = false;
  };

  // Paths in a file start from the directory that it was named in, even if it is a symlink.
  static std::string identity(const std::string& path) {
    const std::string directory = directory_of(path);
    return real_path(directory + ".") + "/" + path.substr(directory.size());
  }

  NodePtr prepare_service(const Node& service) {
    if (!service || service.tag == Tag::kReset) return variables_.expand(service);
    auto kept = std::make_shared<Node>(Node{.kind = Kind::kMap, .tag = service.tag, .place = service.place});
    for (const auto& [key, field] : service.map()) {
      if (std::find(kServiceFields.begin(), kServiceFields.end(), key) == kServiceFields.end()) continue;
      const NodePtr expanded = variables_.expand(*field);
      // Now, since a later document could replace a value of the wrong type.
      if (expanded->tag != Tag::kReset &&
          contains(" cap_add cap_drop security_opt volumes volumes_from ", fmt::format(" {} ", key))) {
        std::ignore = expanded->list();
      }
      kept->members[key] = key == "networks" ? network_set(*expanded) : expanded;
    }
    return kept;
  }

  NodePtr prepare(const Node& document) {
    auto kept = std::make_shared<Node>(Node{.kind = Kind::kMap, .place = document.place});
    for (const char* key : {"include", "networks", "volumes"})
      kept->members[key] = variables_.expand(document[key]);
    auto services = std::make_shared<Node>(document["services"]);
    if (services->tag == Tag::kReset) *services = {.tag = Tag::kReset};
    for (const auto& [name, service] : services->map()) services->members[name] = prepare_service(*service);
    kept->members["services"] = services;
    return kept;
  }

  File& parse(const std::string& path, std::string_view bytes, const std::string& id) {
    bytes_ += bytes.size();
    if (files_.size() >= kMaxFiles || bytes_ > kMaxInputBytes)
      throw Error(fmt::format("a project may have at most {} files and {} bytes", kMaxFiles, kMaxInputBytes));
    NodePtr content = std::make_shared<Node>();
    read_documents(bytes, input_name(path),
                   [&](const NodePtr& document) { content = merge(content, prepare(*document)); });
    return files_[id] = {path, content};
  }

  File& open(const File& from, const Node& reference) {
    const std::string& name = reference.text();
    if (name.empty()) throw reference.place.error("the path of a file is missing");
    if (is_unresolved(name)) throw reference.place.error(reference.describe() + ". Set it in .env");
    if (contains(name, "://") || name.starts_with("git@"))
      throw reference.place.error(
          fmt::format("{} is remote, and a scan fetches nothing. Name a local copy", quote(name)));
    const std::string path =
        name.starts_with('/') ? name : directory_of(from.path) + name.substr(name.starts_with("./") ? 2 : 0);
    try {
      const std::string id = identity(path);
      const auto found = files_.find(id);
      return found != files_.end() ? found->second : parse(path, read_regular_file(path), id);
    } catch (const Error& error) {
      throw reference.place.error(error.what());
    }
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
    const Node& base_name = extends.kind == Kind::kText ? extends : extends["service"];
    if (is_unresolved(base_name.text())) throw extends.place.error(base_name.describe() + ". Set it in .env");
    File& home = extends.peek("file") ? open(file, extends["file"]) : file;
    auto base = std::make_shared<Node>(*service(home, base_name.value, extends.place, depth + 1));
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

  NodePtr include(File& from, const Node& reference, size_t depth) {
    File& file = open(from, reference);
    if (file.including)
      throw reference.place.error(fmt::format("{} includes itself, through a cycle", quote(file.path)));
    if (depth > kMaxChain)
      throw reference.place.error(fmt::format("include goes past the limit of {} steps", kMaxChain));
    return project(file, depth + 1);
  }

  NodePtr project(File& file, size_t depth = 0) {
    if (file.project) return file.project;
    if (!*file.content) return file.content;
    file.including = true;
    NodePtr base = std::make_shared<Node>();
    for (const NodePtr& entry : (*file.content)["include"].list()) {
      const Node& paths = entry->kind == Kind::kText ? *entry : (*entry)["path"];
      if (!paths) throw entry->place.error("an entry of 'include' has no path");
      if (paths.kind != Kind::kList) base = merge(base, include(file, paths, depth));
      for (const NodePtr& path : paths.items) base = merge(base, include(file, *path, depth));
    }
    file.including = false;
    auto services = std::make_shared<Node>((*file.content)["services"]);
    for (auto& [name, member] : services->members) {
      if (*member) member = service(file, name, member->place, 0);
    }
    auto own = std::make_shared<Node>(*file.content);
    own->members["services"] = services;
    own->members.erase("include");
    return file.project = merge(base, own);
  }

  Variables variables_;
  Budget budget_;
  std::map<std::string, File> files_;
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

NodePtr load_compose_project(const std::string& path) {
  return Loader(path).load(path);
}

}  // namespace ironctl::scan
