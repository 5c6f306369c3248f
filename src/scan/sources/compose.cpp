#include <fmt/core.h>

#include <algorithm>

#include "base/files.hpp"
#include "base/text.hpp"
#include "scan/input/documents.hpp"
#include "scan/sources/compose_project.hpp"
#include "scan/sources/sources.hpp"

namespace ironctl::scan {
namespace {

void note_defaults(const Node& node, Posture& posture) {
  if (node.defaulted) {
    posture.notes.push_back(fmt::format("{} in {} is graded by its default; the environment can change it.",
                                        quote(node.written), node.name));
  }
  for (const NodePtr& item : node.items) note_defaults(*item, posture);
  for (const auto& [key, member] : node.members) note_defaults(*member, posture);
}

void note_unscored(const Node& service, Posture& posture) {
  note_capabilities(posture);
  note_devices(posture, service["devices"]);
  for (const char* key : {"uts", "cgroup", "userns_mode"}) {
    if (service[key].value == "host")
      posture.notes.push_back(service[key].describe() + ", which is not scored.");
  }
  for (const char* key : {"post_start", "pre_stop"}) {
    for (const NodePtr& hook : service[key].items) {
      if (to_lower(hook->peek("privileged").value) == "true")
        posture.notes.push_back(fmt::format("A {} hook is privileged, which is not scored.", key));
    }
  }
  const Node& limits = service.peek("deploy.resources.limits");
  note_missing_limits(posture, service["mem_limit"] || limits.peek("memory"),
                      service["cpus"] || service["cpu_quota"] || limits.peek("cpus"),
                      service["pids_limit"] || limits.peek("pids"));
  note_unseen_runsc_flags(posture);
  note_defaults(service, posture);
}

class ServiceReader {
 public:
  explicit ServiceReader(const Node& project) : project_(project), services_(project["services"]) {}

  Posture read(const std::string& name) {
    const Node& service = services_[name];
    budget_.spend(service);
    Posture posture{.target = name, .place = service.place};
    posture.origin = {.syntax = Syntax::kCompose, .name = name};
    posture.user = read_user(service["user"]);
    posture.privileged = read_switch(service["privileged"]);
    read_capabilities(service["cap_drop"], service["cap_add"], posture);
    posture.seccomp = read_security_options(service["security_opt"]);
    set_network(posture, network(service, posture));
    posture.read_only = read_flag(service["read_only"], "read_only");
    read_mounts(service, posture);
    for (const char* kind : {"secrets", "configs"}) read_files(service[kind], kind, posture);
    posture.host_pid = shares_host(service, "pid");
    posture.host_ipc = shares_host(service, "ipc");
    if (!is_unresolved(service["runtime"].value)) posture.runtime = service["runtime"].value;
    note_unscored(service, posture);
    return posture;
  }

 private:
  // The service whose own value decides the field, or null if that cannot be known.
  const Node* owner(const Node& service, std::string_view field) {
    std::set<const Node*> seen;
    for (const Node* at = &service; *at && seen.insert(at).second;) {
      budget_.spend((*at)[field]);
      const std::string& mode = (*at)[field].text();
      if (is_unresolved(mode) || mode.starts_with("container:")) break;
      if (!mode.starts_with("service:")) return at;
      at = &services_[mode.substr(8)];
    }
    return nullptr;
  }

  static std::string describe_mode(const Node& mode, const Node* decider) {
    if (decider == nullptr)
      return mode.describe() + (is_unresolved(mode.value) ? "" : ", which cannot be seen");
    return mode ? mode.describe() : "";
  }

  Fact<Answer> shares_host(const Node& service, std::string_view field) {
    const Node* decider = owner(service, field);
    return {decider == nullptr ? Answer::kUnknown : answer((*decider)[field].value == "host"),
            describe_mode(service[field], decider), service[field].place};
  }

  Fact<Reach> network(const Node& service, Posture& posture) {
    const Node& mode = service["network_mode"];
    const Node* decider = owner(service, "network_mode");
    const std::string evidence = describe_mode(mode, decider);
    if (decider == nullptr) return {Reach::kUnknown, evidence, mode.place};
    if (const std::string& decided = (*decider)["network_mode"].value; !decided.empty())
      return {reach_of(decided), evidence, mode.place};
    budget_.spend((*decider)["networks"]);
    std::vector<std::string> attached;
    for (const auto& [name, entry] : (*decider)["networks"].members) {
      if (*entry) attached.push_back(name);
    }
    if (attached.empty()) attached.emplace_back("default");
    for (const std::string& name : attached) {
      const Node& definition = project_["networks"][name];
      const Node& real = definition["name"] ? definition["name"] : definition.peek("external.name");
      // An external network with no name goes by its key.
      if (real.text() == "host" ||
          (!real && name == "host" && definition["external"].kind == Node::Kind::kText &&
           definition["external"].boolean().value_or(true)))
        return {Reach::kHost, fmt::format("the network {} is named 'host'", quote(name)), definition.place};
      if (is_unresolved(real.value) || is_unresolved(name))
        posture.notes.emplace_back("A network's name is unresolved. If it is 'host', the score is too high.");
      if (to_lower(definition["internal"].value) == "true")
        posture.notes.push_back(
            fmt::format("The network {} is internal, but still reaches its other members.", quote(name)));
    }
    return {Reach::kOther, mode ? evidence : "network_mode is not 'none'", mode.place};
  }

  void read_mounts(const Node& service, Posture& posture) {
    posture.socket_exposed = {Answer::kNo};
    add_exposure(posture, read_switch(service["use_api_socket"]));
    posture.origin.uses_api_socket = posture.socket_exposed.value != Answer::kNo;
    posture.origin.borrows_mounts = !service["volumes_from"].list().empty();
    std::set<const Node*> seen{&service};
    std::vector<const Node*> pending{&service};
    while (!pending.empty()) {
      const Node& holder = *pending.back();
      pending.pop_back();
      budget_.spend(holder["volumes"]);
      budget_.spend(holder["volumes_from"]);
      for (const NodePtr& entry : holder["volumes"].list()) {
        HostMount mount = read_volume(*entry);
        if (const Node& device = project_["volumes"][mount.source]["driver_opts"]["device"]) {
          budget_.spend(device);
          mount.source = device.text();
        }
        if (add_mount(posture, mount) && &holder == &service)
          posture.origin.kept_mounts.push_back(entry->flow());
      }
      for (const NodePtr& entry : holder["volumes_from"].list()) {
        const std::string& text = entry->text();
        const Node& lender = services_[text.substr(0, text.find(':'))];
        if (!lender || text.starts_with("container:") || is_unresolved(text)) {
          add_exposure(posture, {Answer::kUnknown, describe_mode(*entry, nullptr), entry->place});
        } else if (seen.insert(&lender).second) {
          pending.push_back(&lender);
        }
      }
    }
  }

  // Compose binds the file of a secret or a config into the container, whatever kind of file it is.
  void read_files(const Node& granted, std::string_view kind, Posture& posture) {
    std::vector<std::string> kept;
    for (const NodePtr& entry : granted.list()) {
      const Node& name = entry->kind == Node::Kind::kMap ? (*entry)["source"] : *entry;
      const Node& file = is_unresolved(name.text()) ? name : project_[kind][name.value]["file"];
      budget_.spend(file);
      const Answer exposed = exposes_socket({file.text(), entry->peek("target").value});
      add_exposure(posture,
                   {exposed, fmt::format("{} of {} in {}", file.describe(), quote(name.as_written()), kind),
                    file.place});
      if (exposed == Answer::kNo) kept.push_back(entry->flow());
    }
    if (kept.size() < granted.items.size())
      posture.origin.file_overrides.push_back(fmt::format("{}: !override [{}]", kind, join(kept, ", ")));
  }

  const Node& project_;
  const Node& services_;
  Budget budget_;
};

std::string list_names(const std::vector<std::string>& names) {
  constexpr size_t kShown = 50;
  std::vector<std::string> shown;
  for (size_t i = 0; i < std::min(names.size(), kShown); ++i) shown.push_back(quote(names[i]));
  return join(shown, ", ") + (names.size() > kShown ? ", ..." : "");
}

// The file that Compose would merge over this one by itself, if there is one.
std::string override_beside(const std::string& path) {
  const std::string stem = path.substr(0, path.rfind('.'));
  for (const std::string& name : {stem, path.substr(0, path.rfind('/') + 1) + "compose"}) {
    for (const char* ending : {".override.yaml", ".override.yml"}) {
      if (path != "-" && name + ending != path && exists(name + ending)) return name + ending;
    }
  }
  return {};
}

bool is_compose_name(std::string_view name) {
  return (name.starts_with("compose.") || name.starts_with("compose-") ||
          name.starts_with("docker-compose")) &&
         (name.ends_with(".yaml") || name.ends_with(".yml"));
}

// A chart's values often have an image too, as a map.
bool is_whole_service(const Node& service) {
  return service.peek("image").kind == Node::Kind::kText || service.peek("build") || service.peek("extends");
}

constexpr std::array<std::string_view, 7> kWeakeningKeys{"privileged", "cap_add",      "network_mode",  "pid",
                                                         "ipc",        "security_opt", "use_api_socket"};

bool is_compose_document(const Node& document) {
  return !document.peek("kind") &&
         std::ranges::any_of(document.peek("services").members, [](const auto& each) {
           return is_whole_service(*each.second) ||
                  std::ranges::any_of(kWeakeningKeys,
                                      [&](std::string_view key) { return bool(each.second->peek(key)); });
         });
}

// The compose.yaml that a file such as compose.prod.yaml only amends, if it does.
std::optional<std::string> amended_by(const std::string& path, std::set<std::string>& amended_services) {
  const std::string folder = path.substr(0, path.rfind('/') + 1);
  std::vector<std::string> bases;
  for (const char* name : {"compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml"}) {
    if (folder + name == path) return std::nullopt;
    if (exists(folder + name)) bases.push_back(folder + name);
  }
  if (bases.empty()) return std::nullopt;
  bool partial = contains(path.substr(folder.size()), ".override.");
  read_documents(read_input(path), path, [&](const NodePtr& document) {
    for (const auto& [service, definition] : (*document)["services"].map()) {
      amended_services.insert(service);
      partial = partial || !is_whole_service(*definition);
    }
  });
  // Where both are there, docker-compose.prod.yml belongs to docker-compose.yml.
  const bool by_docker = path.compare(folder.size(), 7, "docker-") == 0;
  return partial ? std::optional(by_docker ? bases.back() : bases.front()) : std::nullopt;
}

void choose_services(std::vector<std::string>& names, const std::string& file, const Request& request) {
  if (request.service) {
    if (std::find(names.begin(), names.end(), *request.service) == names.end()) {
      throw Error(fmt::format("{} has no service {}.{} It has: {}", file, quote(*request.service),
                              suggestion(*request.service, names), list_names(names)));
    }
    names = {*request.service};
  } else if (!request.all && names.size() > 1) {
    throw Error(fmt::format("{} has {} services. Use --all, or --service with one of: {}", file, names.size(),
                            list_names(names)));
  }
}

void load_compose(const std::string& path, const Request& request, Workloads& found) {
  std::set<std::string> amended;
  const std::optional<std::string> base = request.discovered ? amended_by(path, amended) : std::nullopt;
  const NodePtr project = load_compose_project(base ? std::vector{*base, path} : std::vector{path});
  std::vector<std::string> names;
  for (const auto& [name, definition] : (*project)["services"].map()) {
    if (*definition && (!base || amended.contains(name))) names.push_back(name);
  }
  if (names.empty()) return;
  choose_services(names, input_name(path), request);
  ServiceReader reader(*project);
  for (const std::string& name : names) found.add(reader.read(name));
  if (const std::string unread = request.discovered ? "" : override_beside(path); !unread.empty())
    found.note(fmt::format("{} was not read, though Compose may merge it in.", quote(unread)));
}

}  // namespace

Source compose_source() {
  std::vector<std::string_view> keys{"image", "build", "extends"};
  keys.insert(keys.end(), kWeakeningKeys.begin(), kWeakeningKeys.end());
  return {.name = "compose",
          .value_name = "FILE",
          .help = "Grade a Compose file; - is stdin",
          .wanted = "services. For a Kubernetes manifest, use --k8s",
          .load = load_compose,
          .owns_name = is_compose_name,
          .markers = {"services:", "\"services\""},
          .owns_document = is_compose_document,
          .second_markers = std::move(keys)};
}

}  // namespace ironctl::scan
