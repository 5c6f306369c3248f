#include <fmt/core.h>

#include "base/text.hpp"
#include "scan/input/expressions.hpp"
#include "scan/input/walk.hpp"
#include "scan/readings.hpp"
#include "scan/sources/helpers.hpp"

namespace ironctl::scan {
namespace {

constexpr Advice kNomadAdvice{R"(user = "65532:65532")",
                              R"(cap_drop = ["all"], with no cap_add)",
                              "remove seccomp from security_opt",
                              R"(network_mode = "none")",
                              "readonly_rootfs = true",
                              "remove that volume or mount",
                              "use host for none of pid_mode, ipc_mode and the network's mode"};

// What the tasks of a group share, looked up once.
struct NomadGroup {
  std::string name;
  const Node& network_mode;
  const Node& volumes;
};

NomadGroup read_nomad_group(const Node& group) {
  const Node& networks = group.loose("Networks");
  return {short_name(group.loose("Name")),
          networks.list().empty() ? networks.peek("Mode") : networks.list()[0]->loose("Mode"),
          group.loose("Volumes")};
}

void read_nomad_mounts(const NomadGroup& group, const Node& task, Posture& posture) {
  const Node& config = task.loose("Config");
  posture.socket_exposed = {Answer::kNo};
  for (const NodePtr& entry : config["volumes"].list()) add_mount(posture, split_mount(*entry));
  for (const char* key : {"mount", "mounts"}) {
    for (const NodePtr& mount : config[key].list()) {
      if ((*mount)["type"].opaque || (*mount)["type"].text() == "bind")
        add_mount(posture, {(*mount)["source"].text(), (*mount)["target"].text(), mount->place});
    }
  }
  for (const NodePtr& mount : task.loose("VolumeMounts").list()) {
    const Node& name = mount->loose("Volume");
    if (group.volumes[name.text()]["Type"].text() != "csi")
      add_exposure(posture,
                   {Answer::kUnknown, name.describe() + ", whose path only the client knows", name.place});
  }
}

void read_nomad_task(const NomadGroup& group, const Node& task, Posture& posture) {
  const Node& config = task.loose("Config");
  posture.user = read_stated_user(task.loose("User"));
  posture.privileged = read_switch(config["privileged"]);
  read_capabilities(config["cap_drop"], config["cap_add"], posture);
  posture.seccomp = read_security_options(config["security_opt"]);
  const Node& own_mode = config["network_mode"];
  set_network(posture, read_network_mode(own_mode.text().empty() ? group.network_mode : own_mode));
  posture.read_only = read_flag(config["readonly_rootfs"], "readonly_rootfs");
  read_nomad_mounts(group, task, posture);
  posture.host_pid = read_host_mode(config["pid_mode"]);
  posture.host_ipc = read_host_mode(config["ipc_mode"]);
  if (!config["runtime"].opaque) posture.runtime = short_name(config["runtime"]);
  note_capabilities(posture);
  note_unseen_runsc_flags(posture);
}

const Node& nomad_job_in(const Node& document) {
  return document.loose("Job").kind == Node::Kind::kMap ? document.loose("Job") : document;
}

bool is_nomad_document(const Node& document) {
  return document.kind == Node::Kind::kMap && nomad_job_in(document).loose("TaskGroups");
}

void read_nomad_job(const Node& document, Workloads& found) {
  if (!is_nomad_document(document)) return;
  const NodePtr job = hide_expressions(nomad_job_in(document), placeholder_in);
  const std::string job_name = short_name(job->loose("ID") ? job->loose("ID") : job->loose("Name"));
  for (const NodePtr& entry : job->loose("TaskGroups").list()) {
    const NomadGroup group = read_nomad_group(*entry);
    for (const NodePtr& task : entry->loose("Tasks").list()) {
      std::string name = fmt::format("{}/{}/{}", job_name, group.name, short_name(task->loose("Name")));
      if (const Node& driver = task->loose("Driver"); driver.text() != "docker" && driver.value != "podman") {
        found.add_unseen(
            std::move(name), task->place,
            fmt::format("the driver {} is neither docker nor podman", quote(driver.as_written())));
        continue;
      }
      Posture posture{.target = std::move(name),
                      .place = task->place,
                      .origin = {.syntax = Syntax::kAdvised, .advice = &kNomadAdvice}};
      read_nomad_task(group, *task, posture);
      found.add(std::move(posture));
    }
  }
}

bool is_nomad_name(std::string_view name) {
  return name.ends_with(".nomad") || name.ends_with(".nomad.hcl");
}

void load_nomad(const std::string& path, const Request& request, Workloads& found) {
  const auto wanted = [](std::string_view name) { return is_document_name(name) || is_nomad_name(name); };
  for (const std::string& file : files_at(path, wanted, request)) {
    if (!is_nomad_name(file) && !file.ends_with(".hcl")) {
      read_file_with(read_nomad_job, file, found);
      continue;
    }
    const std::string argument = as_argument(file);
    const Helper nomad =
        find_helper(request, {"nomad"}, "give the output of `nomad job run -output` to --nomad");
    read_generated(read_nomad_job, run_helper(nomad, {"job", "run", "-output", argument}), file, found);
  }
}

}  // namespace

Source nomad_source() {
  return {.name = "nomad",
          .value_name = "PATH",
          .help = "Grade a Nomad job, in JSON or HCL, or a folder of them",
          .wanted = "Nomad job with tasks",
          .read = read_nomad_job,
          .load = load_nomad,
          .owns_name = is_nomad_name,
          .markers = {"\"TaskGroups\""},
          .owns_document = is_nomad_document};
}

}  // namespace ironctl::scan
