#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "base/log.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "scan/input/documents.hpp"
#include "scan/readings.hpp"
#include "scan/sources/live.hpp"

namespace ironctl::scan {
namespace {

constexpr int kMaxJoins = 8;

NodePtr ask(const Engine& engine, std::vector<std::string> words) {
  const std::string command = engine.name + " " + words[0];
  words.insert(words.begin(), engine.program);
  const ProgramOutput output = run_program({.argv = words, .timeout = std::chrono::seconds(30)});
  if (output.exit_code != 0)
    throw Error(
        fmt::format("{} ended with code {}: {}", engine.name, output.exit_code, quote(trim(output.err))));
  return read_json(output.out, fmt::format("the output of `{}`", command));
}

// Null if the engine does not answer.
NodePtr ask_info(const Engine& engine, const std::string& field) {
  try {
    return ask(engine, {"info", "--format", "{{json " + field + "}}"});
  } catch (const Error& error) {
    log(LogLevel::kInfo, "the engine's " + field + " is unknown", error);
    return std::make_shared<Node>();
  }
}

NodePtr ask_about(const Engine& engine, const std::string& kind, const std::string& name) {
  // The engine would take it for an option.
  if (name.empty() || name.starts_with('-'))
    throw Error(fmt::format("{} is no {}'s name", quote(name), kind));
  return ask(engine, {kind, "inspect", name});
}

NodePtr inspect(const Engine& engine, const std::string& name) {
  const NodePtr found = ask_about(engine, "container", name);
  if (found->list().empty() || !(*found->items[0])["HostConfig"])
    throw Error(
        fmt::format("{} gave no HostConfig for {}, so it cannot be graded", engine.name, quote(name)));
  return found->items[0];
}

// By the data too, as `docker` may be a link to it.
bool is_nerdctl(const Engine& engine, const Node& container) {
  return engine.name == "nerdctl" || container.peek("Config.Labels").members.contains("nerdctl/state-dir");
}

// The mode, with `container:X` followed to its end. Nothing if that cannot be seen.
std::optional<std::string> final_mode(const Engine& engine, const Node& mode, std::string_view field) {
  std::string text = mode.text();
  for (int joins = 0; text.starts_with("container:"); ++joins) {
    if (joins == kMaxJoins) return std::nullopt;
    try {
      const NodePtr joined = inspect(engine, text.substr(10));
      const Node& mode_there = (*joined)["HostConfig"][field];
      if (!mode_there || (mode_there.text().empty() && is_nerdctl(engine, *joined))) return std::nullopt;
      text = mode_there.text();
    } catch (const Error& error) {
      log(LogLevel::kInfo, "the namespace of " + text + " is unknown", error);
      return std::nullopt;
    }
  }
  // Podman's way to join a namespace by its path, which may be the host's.
  if (text.starts_with("ns:")) return std::nullopt;
  return text;
}

Fact<Answer> shares_host(const Engine& engine, const Node& host, std::string_view field) {
  const std::optional<std::string> mode = final_mode(engine, host[field], field);
  return {mode ? answer(*mode == "host") : Answer::kUnknown, host[field].describe()};
}

Fact<Reach> read_network(const Engine& engine, const Node& written) {
  if (written.text().empty()) return {Reach::kUnknown, "NetworkMode is empty"};
  const std::string mode = final_mode(engine, written, "NetworkMode").value_or("");
  return {mode.empty() ? Reach::kUnknown : reach_of(mode), written.describe()};
}

bool root_is_remapped(const Engine& engine, const Node& host) {
  for (const NodePtr& map : host["IDMappings"]["UidMap"].list()) {
    const std::vector<std::string> parts = split(map->text(), ':');
    if (parts.size() == 3 && parts[0] == "0" && to_integer(parts[1]).value_or(0) != 0) return true;
  }
  return ask_info(engine, ".Host.Security.Rootless")->value == "true";
}

void read_podman(const Engine& engine, const Node& container, Posture& posture) {
  const Node& host = container["HostConfig"];
  posture.runtime = container["OCIRuntime"].text();
  if (posture.user.value == User::kRoot && root_is_remapped(engine, host))
    posture.user.value = User::kRemappedRoot;
  // Not the effective set, which is empty for any user but root.
  if (const Node& bounding = container["BoundingCaps"]; bounding.kind == Node::Kind::kList) {
    posture.capabilities = {Baseline::kExact};
    posture.named_capabilities = capability_names(bounding);
  } else if (has_podman_defaults(capability_names(host["CapDrop"]))) {
    posture.capabilities = {Baseline::kAllDropped};
  }
}

// Podman 4.3 reports IpcMode "shareable" for --ipc host, and may leave IDMappings out. The config.json
// that it ran has the truth. Before the first start there is none, and the command line must do.
void correct_podman(const Node& container, Posture& posture) {
  const std::string& config = container["OCIConfigPath"].text();
  if (config.starts_with('/') && ::access(config.c_str(), R_OK) == 0) {
    const Posture ran = read_bundle(config);
    if (ran.host_ipc.value == Answer::kYes) posture.host_ipc = {Answer::kYes, ran.host_ipc.evidence};
    // The container that it joined may call the host's IPC "shareable" too.
    if (ran.host_ipc.value == Answer::kUnknown && posture.host_ipc.value == Answer::kNo)
      posture.host_ipc = {Answer::kUnknown, ran.host_ipc.evidence};
    if (posture.user.value == User::kRoot && ran.user.value == User::kRemappedRoot)
      posture.user.value = User::kRemappedRoot;
    return;
  }
  std::string_view previous;
  for (const NodePtr& word : container.peek("Config.CreateCommand").items) {
    if (word->value == "--ipc=host" || (previous == "--ipc" && word->value == "host"))
      posture.host_ipc = {Answer::kYes, "it was created with --ipc host"};
    previous = word->value;
  }
}

void read_mounts(const Node& container, Posture& posture) {
  posture.socket_exposed = container.members.contains("Mounts")
                               ? Fact<Answer>{Answer::kNo}
                               : Fact<Answer>{Answer::kUnknown, "the engine lists no Mounts"};
  for (const NodePtr& mount : container["Mounts"].list())
    add_mount(posture, {(*mount)["Source"].text(), (*mount)["Destination"].text()});
  for (const NodePtr& bind : container["HostConfig"]["Binds"].list()) add_mount(posture, split_mount(*bind));
}

void note_runsc_flags(const Engine& engine, Posture& posture) {
  if (hardened_runtime(posture.runtime) != "gVisor" || posture.seccomp.value != Answer::kYes) return;
  const NodePtr runtimes =
      posture.source == "docker" ? ask_info(engine, ".Runtimes") : std::make_shared<Node>();
  const auto found = runtimes->members.find(posture.runtime);
  // A shim takes its flags from a file of its own.
  if (found == runtimes->members.end() || !found->second->peek("path"))
    return note_unseen_runsc_flags(posture);
  const std::vector<NodePtr>& flags = found->second->peek("runtimeArgs").items;
  const auto enables = [](const NodePtr& flag) {
    return flag->value.ends_with("-oci-seccomp") || flag->value.ends_with("-oci-seccomp=true");
  };
  if (std::none_of(flags.begin(), flags.end(), enables)) {
    posture.notes.push_back(
        fmt::format("runsc ignores the seccomp profile, because the runtime {} lacks --oci-seccomp. Add it "
                    "to runtimeArgs in daemon.json.",
                    quote(posture.runtime)));
  }
}

// Null is how an engine says "none". A key that it leaves out says nothing at all.
void forget_what_is_absent(const Node& host, Posture& posture) {
  const auto forget = [&](auto& fact, std::string_view key) {
    if (!host.members.contains(key)) fact = {{}, fmt::format("the engine reports no {}", key)};
  };
  forget(posture.privileged, "Privileged");
  forget(posture.capabilities, "CapAdd");
  forget(posture.capabilities, "CapDrop");
  forget(posture.seccomp, "SecurityOpt");
  forget(posture.host_pid, "PidMode");
  forget(posture.host_ipc, "IpcMode");
}

void correct_nerdctl(const Node& host, Posture& posture) {
  // It tells how the set differs from the defaults, and never says ALL.
  if (posture.capabilities.value == Baseline::kDefaults) {
    std::set<std::string> kept = docker_defaults();
    for (const std::string& name : capability_names(host["CapDrop"])) kept.erase(name);
    posture.named_capabilities.merge(kept);
    posture.capabilities = {Baseline::kExact};
  }
  if (host["PidMode"].text().empty())
    posture.host_pid = {Answer::kUnknown, "nerdctl does not report --pid host"};
}

}  // namespace

Posture read_container(const Engine& engine, const std::string& name) {
  const NodePtr root = inspect(engine, name);
  const Node& container = *root;
  const Node& host = container["HostConfig"];
  // By the data, as `docker` is often a link to podman.
  const bool podman = engine.name == "podman" || container["OCIRuntime"];
  Posture posture{.source = podman ? "podman" : engine.name, .target = name};
  posture.origin = {.syntax = Syntax::kEngine, .name = container.peek("Config.Image").value};
  posture.user = read_user(container["Config"]["User"]);
  posture.privileged = read_switch(host["Privileged"]);
  read_capabilities(host["CapDrop"], host["CapAdd"], posture);
  posture.seccomp = read_security_options(host["SecurityOpt"]);
  set_network(posture, read_network(engine, host["NetworkMode"]));
  posture.read_only = read_flag(host["ReadonlyRootfs"], "ReadonlyRootfs");
  read_mounts(container, posture);
  posture.host_pid = shares_host(engine, host, "PidMode");
  posture.host_ipc = shares_host(engine, host, "IpcMode");
  posture.runtime = host["Runtime"].text();
  forget_what_is_absent(host, posture);
  if (podman) {
    read_podman(engine, container, posture);
    correct_podman(container, posture);
  } else if (is_nerdctl(engine, container)) {
    posture.source = "nerdctl";
    correct_nerdctl(host, posture);
  }
  relocate(posture, {});

  const auto limited = [&](std::string_view key) { return to_integer(host[key].value).value_or(0) > 0; };
  note_capabilities(posture);
  note_devices(posture, host["Devices"]);
  note_missing_limits(posture, limited("Memory"), limited("NanoCpus") || limited("CpuQuota"),
                      limited("PidsLimit"));
  note_runsc_flags(engine, posture);
  // Mounts and Binds tell of the same mounts.
  std::set<std::string> said;
  std::erase_if(posture.notes, [&](const std::string& note) { return !said.insert(note).second; });
  return posture;
}

Posture read_image_config(const Node& config, const std::string& source, const std::string& name) {
  Posture posture{.source = source, .target = name, .subject = Subject::kImage};
  posture.user = read_user(config["User"]);
  relocate(posture, {});
  return posture;
}

Posture read_engine_image(const Engine& engine, const std::string& name) {
  const NodePtr found = ask_about(engine, "image", name);
  if (found->list().empty() || !(*found->items[0])["Config"])
    throw Error(fmt::format("{} gave no Config for the image {}", engine.name, quote(name)));
  return read_image_config((*found->items[0])["Config"], engine.name, name);
}

}  // namespace ironctl::scan
