#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "base/files.hpp"
#include "base/locations.hpp"
#include "base/text.hpp"
#include "cli/output.hpp"
#include "cli/scan_targets.hpp"
#include "cli/subcommands.hpp"
#include "scan/remedy.hpp"
#include "scan/render/render.hpp"
#include "scan/sources/admission.hpp"
#include "scan/sources/helpers.hpp"

namespace ironctl::cli {
namespace {

using Layout = scan::Outcome::Layout;
using Flags = std::initializer_list<const char*>;

// In the order of scan::PolicyEngine.
constexpr std::array<std::string_view, 3> kPolicyEngines{"kyverno", "gatekeeper", "vap"};

void refuse_usage(bool wrong, const std::string& message) {
  if (wrong) throw Error(message + ". See `ironctl scan --help`");
}

void refuse_beside(const Arguments& arguments, bool given, std::string_view what, Flags others) {
  for (const char* other : others)
    refuse_usage(given && arguments.has(other), fmt::format("{} does not go with {}", other, what));
}

void check_targets(const Arguments& arguments) {
  const std::vector<const scan::Source*> sources = sources_in(arguments);
  const size_t operands = arguments.values("TARGET").size();
  const size_t flags = sources.size() + size_t{arguments.has("--image")};
  if (arguments.has("--compare")) {
    refuse_usage(operands != 2 || flags != 0,
                 "--compare takes two targets, such as web compose:compose.yaml#web");
  } else if (arguments.has("--dockerfile")) {
    refuse_usage(operands == 0 || flags != 1, "--dockerfile takes one or more files, and no other target");
  } else {
    refuse_usage(operands + flags != 1,
                 "name exactly one target: a container, a folder such as ./, or a file after its format, "
                 "such as --compose");
  }
  const bool defined = !sources.empty() || names_repository(arguments);
  refuse_usage(arguments.has("--service") && !arguments.has("--compose"), "--service needs --compose");
  refuse_usage(arguments.has("--values") && !arguments.has("--helm"), "--values needs --helm");
  for (const std::string flag : {"--all", "--exclude"})
    refuse_usage(arguments.has(flag) && !defined, flag + " needs a folder, or a format such as --compose");
  for (const std::string flag : {"--check", "--emit-policy"}) {
    refuse_usage(arguments.has(flag) && (sources.empty() || !sources[0]->has_pods),
                 flag + " needs --k8s, --helm, --kustomize, --openshift or --k8s-admission");
  }
  refuse_usage(arguments.has("--admission-response") && !arguments.has("--k8s-admission"),
               "--admission-response needs --k8s-admission");
}

void check_outputs(const Arguments& arguments) {
  const auto exclusive = [&](const char* flag, Flags others) {
    refuse_beside(arguments, arguments.has(flag), flag, others);
  };
  exclusive("--compare", {"--fix", "--remediate"});
  exclusive("--service", {"--all"});
  exclusive("--json", {"--md"});
  exclusive("--check", {"--fix", "--remediate"});
  exclusive("--emit-policy", {"--check", "--admission-response", "--json", "--md", "--fix", "--remediate"});
  exclusive("--admission-response", {"--json", "--md", "--fix", "--remediate", "--all"});
  refuse_beside(arguments, names_repository(arguments), "a folder. Name one file and its format",
                {"--fix", "--remediate"});
  const std::string engine = arguments.value("--emit-policy").value_or("vap");
  refuse_usage(std::find(kPolicyEngines.begin(), kPolicyEngines.end(), engine) == kPolicyEngines.end(),
               fmt::format("--emit-policy is kyverno, gatekeeper or vap, not {}", quote(engine)));
  std::ignore = chosen_runtime(arguments);
}

int least_score(const Arguments& arguments) {
  return static_cast<int>(arguments.integer("--min-score", 0, 0, 100));
}

scan::Style style_for(const Arguments& arguments) {
  if (arguments.has("--md")) return scan::Style::kMarkdown;
  const bool colour = ::isatty(STDOUT_FILENO) != 0 && !environment_variable("NO_COLOR") &&
                      environment_variable("TERM") != "dumb";
  return colour ? scan::Style::kColour : scan::Style::kPlain;
}

// One run's grades. It points into the postures that it was made of.
struct Judgement {
  scan::Outcome outcome;
  std::vector<scan::Violation> violations;
  std::optional<std::string> refusal;  // why a gate failed
};

// One patch has one syntax, so where a source mixes them it is that of the weakest.
std::string snippet_for(scan::Postures postures, const scan::Report& weakest) {
  std::erase_if(postures, [&](const scan::Posture& each) {
    return each.origin.syntax != weakest.posture->origin.syntax;
  });
  return scan::fix_snippet(postures);
}

Judgement judge_targets(const Arguments& arguments, const std::vector<scan::Postures>& targets) {
  Judgement judgement;
  scan::Outcome& outcome = judgement.outcome;
  const bool each = arguments.has("--all") || (arguments.has("--dockerfile") && targets[0].size() > 1);
  outcome.layout = names_repository(arguments)  ? Layout::kRepository
                   : arguments.has("--compare") ? Layout::kCompare
                   : each                       ? Layout::kAll
                                                : Layout::kOne;
  for (const scan::Postures& postures : targets) {
    std::vector<scan::Report> reports = scan::grade_each(postures);
    outcome.workloads = reports.size();
    if (outcome.layout == Layout::kAll || outcome.layout == Layout::kRepository) {
      outcome.reports = std::move(reports);
    } else {
      outcome.reports.push_back(scan::weakest(reports));
    }
  }
  const scan::Report& worst = scan::weakest(outcome.reports);
  refuse_beside(
      arguments, !worst.is_scored(),
      fmt::format("the image {}, which gets no score", quote(worst.posture->target)),
      {"--min-score", "--fix", "--remediate", "--sarif", "--md", "--badge", "--badge-json", "--badge-md"});
  refuse_usage(targets.front()[0].subject != targets.back()[0].subject,
               "a Dockerfile can be compared only with another");
  if (arguments.has("--fix") || arguments.has("--remediate"))
    outcome.snippet = snippet_for(targets[0], worst);
  if (arguments.has("--check")) judgement.violations = scan::check_rules(targets[0]);
  if (worst.score < least_score(arguments)) {
    judgement.refusal =
        fmt::format("the score of {} is below --min-score {}", worst.score, least_score(arguments));
  } else if (!judgement.violations.empty()) {
    const scan::Rule& rule = *judgement.violations[0].rule;
    judgement.refusal = fmt::format("the policy check failed: {} requires that {}",
                                    scan::kDimensions[rule.axis].key, rule.requirement);
  }
  return judgement;
}

void write_scan_files(const Arguments& arguments, const std::vector<scan::Postures>& targets, int score) {
  if (const auto path = arguments.value("--badge")) write_file(*path, scan::render_badge(score), 0666);
  if (const auto path = arguments.value("--badge-json"))
    write_file(*path, scan::render_badge_json(score), 0666);
  if (const auto path = arguments.value("--badge-md"))
    write_file(*path, scan::render_badge_markdown(score, arguments.value("--badge")), 0666);
  if (const auto path = arguments.value("--sarif")) {
    // Every container's findings, and not only the weakest one's.
    scan::Outcome each;
    for (const scan::Postures& postures : targets) {
      for (const scan::Posture& posture : postures) each.reports.push_back(scan::grade(posture));
    }
    write_file(*path, scan::render_sarif(each), 0666);
  }
}

std::string policy_for(const Arguments& arguments, const std::string& engine,
                       const scan::Postures& postures) {
  std::set<const scan::Rule*> rules;
  for (const scan::Violation& violation : scan::check_rules(postures)) rules.insert(violation.rule);
  for (const scan::Rule& rule : scan::pod_rules()) {
    if (arguments.has("--all")) rules.insert(&rule);
  }
  const auto index = std::find(kPolicyEngines.begin(), kPolicyEngines.end(), engine) - kPolicyEngines.begin();
  return scan::render_policy(static_cast<scan::PolicyEngine>(index), std::vector(rules.begin(), rules.end()));
}

std::string scan_output(const Arguments& arguments, const Judgement& judgement,
                        const scan::Postures& postures) {
  const bool indented = ::isatty(STDOUT_FILENO) != 0;
  if (const auto engine = arguments.value("--emit-policy")) return policy_for(arguments, *engine, postures);
  if (arguments.has("--check")) {
    return arguments.has("--json")
               ? scan::render_violations_json(judgement.violations, judgement.outcome.workloads, indented)
               : scan::render_violations(judgement.violations, judgement.outcome.workloads,
                                         style_for(arguments));
  }
  return arguments.has("--json") ? scan::render_json(judgement.outcome, indented)
                                 : scan::render_text(judgement.outcome, style_for(arguments));
}

// `uid` is set if the report is the answer to an AdmissionReview.
int conclude_scan(const Arguments& arguments, const std::vector<scan::Postures>& targets,
                  const std::optional<std::string>& uid) {
  const Judgement judgement = judge_targets(arguments, targets);
  // Files first: a run that fails prints no score.
  write_scan_files(arguments, targets, scan::weakest(judgement.outcome.reports).score);
  print(uid ? scan::render_admission(*uid, judgement.refusal, judgement.outcome.reports)
            : scan_output(arguments, judgement, targets[0]));
  if (judgement.refusal) remark(*judgement.refusal);
  return judgement.refusal ? 1 : 0;
}

// What cannot be graded is denied in so many words, for a webhook that passes on whatever is printed.
int answer_review(const Arguments& arguments) {
  std::string uid;
  try {
    const scan::NodePtr review = scan::read_review(arguments.values("--k8s-admission")[0]);
    uid = (*review)["request"]["uid"].text();
    return conclude_scan(arguments, {scan::postures_under_review(*review)}, uid);
  } catch (const Error& error) {
    print(scan::render_admission(uid, error.what(), {}));
    throw;
  }
}

int run_scan(const Arguments& arguments) {
  check_targets(arguments);
  check_outputs(arguments);
  std::ignore = least_score(arguments);
  return arguments.has("--admission-response")
             ? answer_review(arguments)
             : conclude_scan(arguments, read_targets(arguments), std::nullopt);
}

std::vector<Option> scan_options() {
  std::vector<Option> options{
      {"TARGET", "PATH",
       "A folder to search, such as ./; or the name of a container, a live sandbox or an image", true}};
  for (const scan::Source& source : scan::all_sources())
    options.push_back({flag_of(source), std::string(source.value_name), std::string(source.help)});
  options.insert(
      options.end(),
      {{"--image", "NAME", "Judge the user of an image, from ironctl's store or an engine"},
       {"--service", "NAME", "The Compose service to grade, if there are several"},
       {"--values", "FILE", "A values file for --helm; may be repeated", true},
       {"--exclude", "GLOB", "Leave out these files or folders of a folder; may be repeated", true},
       {"--all", "", "List every service or workload; the weakest counts"},
       {"--compare", "", "Set two targets side by side: names, or [FORMAT:]PATH[#SERVICE]"},
       {"--min-score", "N", "Exit with 1 if the score is below N"},
       {"--check", "", "Apply the seven admission rules to pods, and exit with 1 if one is broken"},
       {"--emit-policy", "kyverno|gatekeeper|vap",
        "Print a policy with the rules that the pods break, or with --all each rule"},
       {"--admission-response", "", "Answer --k8s-admission with an AdmissionReview"},
       {"--fix", "", "Print the changes that mend the findings"},
       {"--remediate", "", "The same as --fix"},
       {"--json", "", "Print JSON"},
       {"--md", "", "Print Markdown"},
       {"--badge", "FILE", "Write an SVG badge"},
       {"--badge-json", "FILE", "Write a badge as a shields endpoint"},
       {"--badge-md", "FILE", "Write a line of Markdown that shows the badge"},
       {"--sarif", "FILE", "Write the findings as SARIF 2.1.0"},
       {"--runtime", "auto|docker|podman|nerdctl", "The engine to ask (auto)"}});
  const auto add_program = [&](const std::string& name) {
    options.push_back({"--" + name + "-bin", "PATH", "The " + name + " program"});
  };
  std::for_each(kEngines.begin(), kEngines.end(), add_program);
  std::for_each(scan::kHelperNames.begin(), scan::kHelperNames.end(), add_program);
  return options;
}

}  // namespace

Subcommand scan_command() {
  return {.name = "scan",
          .summary = "Grade the containment of a container, a manifest or a whole repository, from 0 to 100",
          .options = scan_options(),
          .run = run_scan,
          .failure_code = 2};
}

}  // namespace ironctl::cli
