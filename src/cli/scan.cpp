#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "base/files.hpp"
#include "base/locations.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "cli/output.hpp"
#include "cli/subcommands.hpp"
#include "scan/input/documents.hpp"
#include "scan/remedy.hpp"
#include "scan/render/render.hpp"
#include "scan/sources/sources.hpp"

namespace ironctl::cli {
namespace {

using Postures = std::vector<scan::Posture>;
using Layout = scan::Outcome::Layout;

constexpr std::array kEngines{"docker", "podman", "nerdctl"};

void check_usage(const Arguments& arguments) {
  const auto refuse = [](bool wrong, const std::string& message) {
    if (wrong) throw Error(message + ". See `ironctl scan --help`");
  };
  const size_t operands = arguments.values("TARGET").size();
  const size_t files =
      size_t{arguments.has("--compose")} + arguments.has("--k8s") + arguments.has("--bundle");
  if (arguments.has("--compare")) {
    refuse(operands != 2 || files != 0, "--compare takes two targets, such as web compose:compose.yaml#web");
    refuse(arguments.has("--all") || arguments.has("--fix"), "--compare goes with neither --all nor --fix");
  } else {
    refuse(operands + files != 1,
           "name exactly one target: a container, a sandbox, --compose, --k8s or --bundle");
  }
  refuse(arguments.has("--service") && !arguments.has("--compose"), "--service needs --compose");
  refuse(arguments.has("--service") && arguments.has("--all"), "give --service or --all, not both");
  refuse(arguments.has("--all") && !arguments.has("--compose") && !arguments.has("--k8s"),
         "--all needs --compose or --k8s");
  refuse(arguments.has("--json") && arguments.has("--md"), "give --json or --md, not both");
  const std::string runtime = arguments.value("--runtime").value_or("auto");
  refuse(runtime != "auto" && std::find(kEngines.begin(), kEngines.end(), runtime) == kEngines.end(),
         fmt::format("--runtime is auto, docker, podman or nerdctl, not {}", quote(runtime)));
}

scan::Engine find_engine(const Arguments& arguments, const std::string& target) {
  std::string wanted = arguments.value("--runtime").value_or("auto");
  // To say where an engine is, is to choose it.
  for (const std::string name : kEngines) {
    if (wanted == "auto" && arguments.has("--" + name + "-bin")) wanted = name;
  }
  for (const std::string name : kEngines) {
    if (wanted != "auto" && wanted != name) continue;
    const std::string program = arguments.value("--" + name + "-bin").value_or(name);
    if (const auto path = find_program(program)) return {name, *path};
    if (wanted == name)
      throw Error(
          fmt::format("cannot find {}. Install it, or give its path in --{}-bin", quote(program), name));
  }
  throw Error(
      fmt::format("no live sandbox is named {}, and there is no docker, podman or nerdctl on PATH to ask",
                  quote(target)));
}

bool looks_like_path(std::string_view target) {
  return contains(target, "/") ||
         ((target.ends_with(".yaml") || target.ends_with(".yml") || target.ends_with(".json")) &&
          exists(std::string(target)));
}

scan::Posture read_named(const Arguments& arguments, const std::string& name) {
  if (looks_like_path(name))
    throw Error(fmt::format("{} is a path. Put --compose, --k8s or --bundle before it", quote(name)));
  if (arguments.value("--runtime").value_or("auto") == "auto") {
    if (auto sandbox = scan::read_sandbox(name, Locations::from_environment().state)) return *sandbox;
    if (name.starts_with("ic-sbx-"))
      throw Error(fmt::format("no live sandbox is named {}. It may have ended", quote(name)));
  }
  return scan::read_container(find_engine(arguments, name), name);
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

// A name, or [KIND:]PATH[#SERVICE].
Postures read_compared(const Arguments& arguments, const std::string& target) {
  std::string kind = target.substr(0, target.find(':'));
  const bool prefixed = kind != target && (kind == "compose" || kind == "k8s" || kind == "bundle");
  std::string path = prefixed ? target.substr(kind.size() + 1) : target;
  std::optional<std::string> service;
  if (const size_t mark = path.rfind('#'); mark != std::string::npos && !exists(path)) {
    service = path.substr(mark + 1);
    path.resize(mark);
  }
  if (!prefixed && !service && !looks_like_path(path)) return {read_named(arguments, target)};
  if (!prefixed) kind = kind_of_path(path);
  if (kind == "compose") return scan::read_compose(path, service, false);
  if (service) throw Error(fmt::format("{} names a service, which only a Compose file has", quote(target)));
  return kind == "k8s" ? scan::read_kubernetes(path) : Postures{scan::read_bundle(path)};
}

std::vector<Postures> read_targets(const Arguments& arguments) {
  std::vector<Postures> targets;
  if (const auto path = arguments.value("--compose"))
    targets.push_back(scan::read_compose(*path, arguments.value("--service"), arguments.has("--all")));
  if (const auto path = arguments.value("--k8s")) targets.push_back(scan::read_kubernetes(*path));
  if (const auto path = arguments.value("--bundle")) targets.push_back({scan::read_bundle(*path)});
  for (const std::string& name : arguments.values("TARGET"))
    targets.push_back(arguments.has("--compare") ? read_compared(arguments, name)
                                                 : Postures{read_named(arguments, name)});
  return targets;
}

scan::Style style_for(const Arguments& arguments) {
  if (arguments.has("--md")) return scan::Style::kMarkdown;
  const bool colour = ::isatty(STDOUT_FILENO) != 0 && !environment_variable("NO_COLOR") &&
                      environment_variable("TERM") != "dumb";
  return colour ? scan::Style::kColour : scan::Style::kPlain;
}

int run_scan(const Arguments& arguments) {
  check_usage(arguments);
  const auto least = static_cast<int>(arguments.integer("--min-score", 0, 0, 100));
  const std::vector<Postures> targets = read_targets(arguments);
  scan::Outcome outcome{arguments.has("--all")       ? Layout::kAll
                        : arguments.has("--compare") ? Layout::kCompare
                                                     : Layout::kOne};
  for (const Postures& postures : targets) {
    std::vector<scan::Report> reports = scan::grade_each(postures);
    if (outcome.layout == Layout::kAll) {
      outcome.reports = std::move(reports);
    } else {
      outcome.reports.push_back(scan::weakest(reports));
    }
  }
  if (arguments.has("--fix")) outcome.snippet = scan::fix_snippet(targets[0]);
  const int score = scan::weakest(outcome.reports).score;

  // Files first: a run that fails prints no score.
  if (const auto path = arguments.value("--badge")) write_file(*path, scan::render_badge(score), 0666);
  if (const auto path = arguments.value("--badge-json"))
    write_file(*path, scan::render_badge_json(score), 0666);
  if (const auto path = arguments.value("--sarif")) {
    // Every container's findings, and not only the weakest one's.
    scan::Outcome each;
    for (const Postures& postures : targets) {
      for (const scan::Posture& posture : postures) each.reports.push_back(scan::grade(posture));
    }
    write_file(*path, scan::render_sarif(each), 0666);
  }
  print(arguments.has("--json") ? scan::render_json(outcome, ::isatty(STDOUT_FILENO) != 0)
                                : scan::render_text(outcome, style_for(arguments)));
  if (score >= least) return 0;
  remark(fmt::format("the score of {} is below --min-score {}", score, least));
  return 1;
}

}  // namespace

Subcommand scan_command() {
  return {.name = "scan",
          .summary = "Grade the containment of a container, a sandbox or a manifest, from 0 to 100",
          .options = {{"TARGET", "NAME", "A container or a live sandbox", true},
                      {"--compose", "FILE", "Grade a Compose file; - is stdin"},
                      {"--service", "NAME", "The service to grade, if there are several"},
                      {"--k8s", "FILE", "Grade Kubernetes manifests; - is stdin"},
                      {"--bundle", "DIR", "Grade an OCI bundle's config.json"},
                      {"--all", "", "List every service or workload; the weakest counts"},
                      {"--compare", "",
                       "Set two targets side by side: names, or [compose:|k8s:|bundle:]PATH[#SERVICE]"},
                      {"--min-score", "N", "Exit with 1 if the score is below N"},
                      {"--fix", "", "Print the changes that mend the findings"},
                      {"--json", "", "Print JSON"},
                      {"--md", "", "Print Markdown"},
                      {"--badge", "FILE", "Write an SVG badge"},
                      {"--badge-json", "FILE", "Write a badge as a shields endpoint"},
                      {"--sarif", "FILE", "Write the findings as SARIF 2.1.0"},
                      {"--runtime", "auto|docker|podman|nerdctl", "The engine to ask (auto)"},
                      {"--docker-bin", "PATH", "The docker program"},
                      {"--podman-bin", "PATH", "The podman program"},
                      {"--nerdctl-bin", "PATH", "The nerdctl program"}},
          .run = run_scan,
          .failure_code = 2};
}

}  // namespace ironctl::cli
