#include <fmt/core.h>

#include <algorithm>

#include "base/files.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "scan/input/documents.hpp"
#include "scan/readings.hpp"
#include "scan/sources/live.hpp"
#include "scan/sources/sources.hpp"

namespace ironctl::scan {
namespace {

uint64_t read_id(const Node& id) {
  const std::optional<uint64_t> value = id ? to_integer(id.text()) : 0;
  if (!value || *value >= UINT32_MAX)
    throw id.place.error(fmt::format("{}, which is no user id", id.describe()));
  return *value;
}

const Node* find_namespace(const Node& platform, std::string_view type) {
  for (const NodePtr& entry : platform["namespaces"].list()) {
    if ((*entry)["type"].text() == type) return entry.get();
  }
  return nullptr;
}

Fact<Answer> shares_host(const Node& platform, std::string_view type) {
  const Node* entry = find_namespace(platform, type);
  if (entry == nullptr)
    return {Answer::kYes, fmt::format("there is no {} namespace", type), platform["namespaces"].place};
  const std::string& path = (*entry)["path"].text();
  if (path.empty()) return {Answer::kNo, "", entry->place};
  return {Answer::kUnknown, fmt::format("joins the {} namespace at {}", type, quote(path)), entry->place};
}

Fact<User> read_uid(const Node& config) {
  const Node& uid = config["process"]["user"]["uid"];
  if (!config["process"]) return {User::kUnknown, "there is no process"};
  if (read_id(uid) != 0) return {User::kNonRoot, uid.describe(), uid.place};
  const std::vector<NodePtr>& maps = config["linux"]["uidMappings"].list();
  const bool remapped = find_namespace(config["linux"], "user") != nullptr &&
                        std::any_of(maps.begin(), maps.end(), [](const NodePtr& map) {
                          return read_id((*map)["containerID"]) == 0 && read_id((*map)["hostID"]) != 0;
                        });
  return {remapped ? User::kRemappedRoot : User::kRoot, "uid is 0", uid.place};
}

Fact<Reach> read_network(const Node& config) {
  const Fact<Answer> shared = shares_host(config["linux"], "network");
  if (shared.value != Answer::kNo)
    return {shared.value == Answer::kYes ? Reach::kHost : Reach::kUnknown, shared.evidence, shared.place};
  for (const auto& [stage, hooks] : config["hooks"].map()) {
    if (!hooks->list().empty()) return {Reach::kOther, "a hook may connect the namespace", hooks->place};
  }
  const Node& devices = config["linux"]["netDevices"];
  if (!devices.map().empty()) return {Reach::kOther, "netDevices moves an interface in", devices.place};
  return {Reach::kNone, "a new, empty namespace", shared.place};
}

bool is_limit(const Node& limit) {
  return to_integer(limit.value).value_or(0) > 0;
}

}  // namespace

Posture read_bundle(const std::string& path) {
  const std::string file =
      is_directory(path) ? path + (path.ends_with('/') ? "" : "/") + "config.json" : path;
  const NodePtr root = read_json(decode_text_file(file == path ? read_input(file) : read_regular_file(file)),
                                 input_name(file));
  const Node& config = *root;
  if (!config["ociVersion"] && !config["process"])
    throw config.place.error("this is no OCI config.json: it has neither ociVersion nor process");
  const Node& platform = config["linux"];
  Posture posture{.source = "oci", .target = input_name(path), .place = config.place};
  posture.origin = {.syntax = Syntax::kBundle, .config = root};
  posture.user = read_uid(config);
  posture.privileged = {Answer::kNo};
  const Node& sets = config["process"]["capabilities"];
  posture.capabilities = {sets ? Baseline::kExact : Baseline::kUnknown,
                          sets ? "" : "process.capabilities is not set", sets.place};
  for (const auto& [name, set] : sets.map()) posture.named_capabilities.merge(capability_names(*set));
  const Node& profile = platform["seccomp"];
  const bool filters = profile_filters(profile);
  posture.seccomp = {answer(filters),
                     filters   ? "linux.seccomp"
                     : profile ? "linux.seccomp denies nothing"
                               : "linux.seccomp is not set",
                     profile.place};
  set_network(posture, read_network(config));
  posture.read_only = read_flag(config["root"]["readonly"], "root.readonly");
  posture.socket_exposed = {Answer::kNo};
  for (const NodePtr& mount : config["mounts"].list()) {
    if (add_mount(posture, {(*mount)["source"].text(), (*mount)["destination"].text(), mount->place}))
      posture.origin.kept_mounts.push_back(mount->flow());
  }
  posture.host_pid = shares_host(platform, "pid");
  posture.host_ipc = shares_host(platform, "ipc");
  note_capabilities(posture);
  note_devices(posture, platform["devices"]);
  note_missing_limits(posture, is_limit(platform.peek("resources.memory.limit")),
                      is_limit(platform.peek("resources.cpu.quota")),
                      is_limit(platform.peek("resources.pids.limit")));
  return posture;
}

Source bundle_source() {
  return {.name = "bundle",
          .value_name = "DIR",
          .help = "Grade an OCI bundle's config.json",
          .load = [](const std::string& path, const Request& /*request*/,
                     Workloads& found) { found.add(read_bundle(path)); },
          .markers = {"\"ociVersion\""},
          .owns_document =
              [](const Node& document) { return document.peek("ociVersion") && document.peek("process"); }};
}

}  // namespace ironctl::scan
