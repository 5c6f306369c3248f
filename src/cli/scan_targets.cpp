#include "cli/scan_targets.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "base/files.hpp"
#include "base/locations.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "cli/output.hpp"
#include "cli/scan_confined.hpp"
#include "image/catalog.hpp"
#include "scan/discover.hpp"
#include "scan/input/documents.hpp"
#include "scan/sources/helpers.hpp"
#include "scan/sources/live.hpp"
#include "state/run_record.hpp"

namespace ironctl::cli {
namespace {

// HELM for helm.
std::optional<std::string> program_variable(std::string name) {
  for (char& c : name) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return environment_variable(name.c_str());
}

scan::Request scan_request(const Arguments& arguments) {
  scan::Request request{.service = arguments.value("--service"),
                        .all = arguments.has("--all"),
                        .values_files = arguments.values("--values"),
                        .excluded = arguments.values("--exclude"),
                        .run_confined = run_confined};
  for (const std::string name : scan::kHelperNames) {
    const std::string flag = "--" + name + "-bin";
    if (const auto path = arguments.has(flag) ? arguments.value(flag) : program_variable(name))
      request.programs[name] = *path;
  }
  return request;
}

std::optional<scan::Engine> find_engine(const Arguments& arguments) {
  std::string wanted = chosen_runtime(arguments);
  // To say where an engine is, is to choose it.
  for (const std::string name : kEngines) {
    if (wanted == "auto" && arguments.has("--" + name + "-bin")) wanted = name;
  }
  for (const std::string name : kEngines) {
    if (wanted != "auto" && wanted != name) continue;
    // Makefiles set DOCKER to things like "sudo docker", which is no program's name.
    const std::string usual = find_program(program_variable(name).value_or(name)).value_or(name);
    const std::string program = arguments.value("--" + name + "-bin").value_or(usual);
    if (const auto path = find_program(program)) return scan::Engine{name, *path};
    if (wanted == name)
      throw Error(
          fmt::format("cannot find {}. Install it, or give its path in --{}-bin", quote(program), name));
  }
  return std::nullopt;
}

std::optional<scan::Posture> read_live_sandbox(const std::string& name) {
  for (const RunRecord& run : list_runs(Locations::from_environment().state)) {
    if (name.empty() || (run.name != name && run.session != name)) continue;
    scan::Posture posture = scan::read_bundle(run.bundle);
    posture.source = "ironctl";
    posture.target = name;
    posture.runtime = "runsc";
    posture.origin.syntax = scan::Syntax::kSandbox;
    if (run.command_uid) {
      // config.json describes ironctl's own init. The grade is for the commands, which are checked to have
      // this.
      posture.user = {*run.command_uid == 0 ? scan::User::kRoot : scan::User::kNonRoot,
                      fmt::format("commands run as uid {}", *run.command_uid)};
      posture.named_capabilities.clear();
    }
    // These cross the guest's socket, so config.json does not show them.
    if (posture.network.value == scan::Reach::kNone && run.network != Network::kDeny) {
      posture.network = {scan::Reach::kOther, run.network == Network::kAllow
                                                  ? "ironctl's proxy reaches any public host"
                                                  : "ironctl's proxy reaches the allowed hosts"};
    } else if (posture.network.value == scan::Reach::kNone && run.published_ports > 0) {
      posture.network = {scan::Reach::kOther, "a port is published on the host"};
    }
    return posture;
  }
  return std::nullopt;
}

scan::Posture read_named_image(const Arguments& arguments, const std::string& name) {
  // To open the store would create it.
  if (const std::string path = Locations::from_environment().store;
      chosen_runtime(arguments) == "auto" && exists(path)) {
    const Store store(path);
    if (const auto record = find_image(store, name)) {
      const std::string blob = store.blobs_path() + "/" + record->config.hex();
      return scan::read_image_config((*scan::read_json(scan::read_regular_file(blob), blob))["config"],
                                     "ironctl", name);
    }
  }
  if (const auto engine = find_engine(arguments)) return scan::read_engine_image(*engine, name);
  throw Error(fmt::format(
      "the store has no image {}, and there is no docker, podman or nerdctl on PATH to ask", quote(name)));
}

scan::Posture read_named_container(const Arguments& arguments, const std::string& name) {
  if (chosen_runtime(arguments) == "auto") {
    if (auto sandbox = read_live_sandbox(name)) return *sandbox;
    if (name.starts_with("ic-sbx-"))
      throw Error(fmt::format("no live sandbox is named {}. It may have ended", quote(name)));
  }
  if (const auto engine = find_engine(arguments)) return scan::read_container(*engine, name);
  throw Error(fmt::format(
      "no live sandbox is named {}, and there is no docker, podman or nerdctl on PATH to ask", quote(name)));
}

bool looks_like_path(std::string_view target) {
  return contains(target, "/") ||
         ((target.ends_with(".yaml") || target.ends_with(".yml") || target.ends_with(".json")) &&
          exists(std::string(target)));
}

scan::Posture read_named(const Arguments& arguments, const std::string& name) {
  if (name.starts_with('/') || name.starts_with("./") || name.starts_with("../") ||
      (looks_like_path(name) && exists(name))) {
    if (!exists(name)) throw os_error(ENOENT, "open", name);
    throw Error(
        fmt::format("{} is a file. Put its format before it, such as --compose, --k8s or --dockerfile, or "
                    "scan its folder",
                    quote(name)));
  }
  try {
    return read_named_container(arguments, name);
  } catch (const Error& as_container) {
    if (exists(name) && is_directory(name))
      throw Error(fmt::format("{}. For the folder, write ./{}", as_container.what(), name));
    try {
      return read_named_image(arguments, name);
    } catch (const Error& as_image) {
      // No container has a slash in its name.
      if (contains(name, "/"))
        throw as_image.within(fmt::format("{} is no file or folder, and no image", quote(name)));
      log(LogLevel::kInfo, "it is no image either", as_image);
    }
    if (exists(name))
      throw Error(fmt::format("{}. For the file, put its format before it, such as --dockerfile",
                              as_container.what()));
    throw;
  }
}

// By its content.
std::string kind_of_path(const std::string& path) {
  if (is_directory(path)) return "bundle";
  std::string kind = "k8s";
  scan::read_documents(scan::read_regular_file(path), path, [&](const scan::NodePtr& document) {
    if (document->peek("services") || document->peek("include")) kind = "compose";
    if (document->peek("ociVersion")) kind = "bundle";
  });
  return kind;
}

// A name, or [SOURCE:]PATH[#SERVICE].
scan::Postures read_compared(const Arguments& arguments, const std::string& target) {
  std::string kind = target.substr(0, target.find(':'));
  const auto& sources = scan::all_sources();
  const bool prefixed =
      kind != target && std::any_of(sources.begin(), sources.end(),
                                    [&](const scan::Source& source) { return source.name == kind; });
  std::string path = prefixed ? target.substr(kind.size() + 1) : target;
  scan::Request request = scan_request(arguments);
  if (const size_t mark = path.rfind('#'); mark != std::string::npos && !exists(path)) {
    request.service = path.substr(mark + 1);
    path.resize(mark);
  }
  if (!prefixed && !request.service && !looks_like_path(path))
    return {read_named_container(arguments, target)};
  if (!prefixed) kind = kind_of_path(path);
  if (request.service && kind != "compose")
    throw Error(fmt::format("{} names a service, which only a Compose file has", quote(target)));
  return scan::read_source(scan::source_named(kind), path, request);
}

scan::Postures read_repository(const Arguments& arguments, const std::string& root) {
  constexpr size_t kShownFaults = 20;
  scan::Discovery found = scan::discover(root, scan_request(arguments));
  for (size_t i = 0; i < std::min(found.faults.size(), kShownFaults); ++i) remark(found.faults[i]);
  if (!found.faults.empty()) {
    throw Error(
        fmt::format("{} of the files in {} could not be graded. Mend each, or leave it out with --exclude",
                    found.faults.size(), quote(root)));
  }
  if (found.postures.empty())
    throw Error(
        fmt::format("no workload is defined in {}. `ironctl scan --help` lists the formats", quote(root)));
  return std::move(found.postures);
}

scan::Postures read_flagged(const Arguments& arguments, const scan::Source& source) {
  scan::Postures all;
  for (const std::string& path : arguments.values(source.value_name.empty() ? "TARGET" : flag_of(source))) {
    scan::Postures more = scan::read_source(source, path, scan_request(arguments));
    if (all.empty()) all.swap(more);
    std::move(more.begin(), more.end(), std::back_inserter(all));
    // Any other flag can be repeated only with the same value.
    if (!source.value_name.empty()) break;
  }
  return all;
}

}  // namespace

std::string flag_of(const scan::Source& source) {
  return fmt::format("--{}", source.name);
}

std::vector<const scan::Source*> sources_in(const Arguments& arguments) {
  std::vector<const scan::Source*> given;
  for (const scan::Source& source : scan::all_sources()) {
    if (arguments.has(flag_of(source))) given.push_back(&source);
  }
  return given;
}

std::string chosen_runtime(const Arguments& arguments) {
  std::string runtime =
      arguments.value("--runtime").value_or(environment_variable("IRONCTL_SCAN_RUNTIME").value_or("auto"));
  if (runtime != "auto" && std::find(kEngines.begin(), kEngines.end(), runtime) == kEngines.end()) {
    throw Error(fmt::format("{} is auto, docker, podman or nerdctl, not {}",
                            arguments.has("--runtime") ? "--runtime" : "IRONCTL_SCAN_RUNTIME",
                            quote(runtime)));
  }
  return runtime;
}

bool names_repository(const Arguments& arguments) {
  const std::vector<std::string> operands = arguments.values("TARGET");
  return operands.size() == 1 && sources_in(arguments).empty() &&
         (contains(operands[0], "/") || operands[0] == "." || operands[0] == "..") && exists(operands[0]) &&
         is_directory(operands[0]);
}

std::vector<scan::Postures> read_targets(const Arguments& arguments) {
  std::vector<scan::Postures> targets;
  if (const auto sources = sources_in(arguments); !sources.empty()) {
    targets.push_back(read_flagged(arguments, *sources[0]));
  } else if (const auto image = arguments.value("--image")) {
    targets.push_back({read_named_image(arguments, *image)});
  } else {
    for (const std::string& name : arguments.values("TARGET")) {
      targets.push_back(arguments.has("--compare")    ? read_compared(arguments, name)
                        : names_repository(arguments) ? read_repository(arguments, name)
                                                      : scan::Postures{read_named(arguments, name)});
    }
  }
  return targets;
}

}  // namespace ironctl::cli
