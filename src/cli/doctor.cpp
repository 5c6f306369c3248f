#include <fmt/core.h>

#include <array>
#include <nlohmann/json.hpp>

#include "agents/setup.hpp"
#include "base/error.hpp"
#include "base/signals.hpp"
#include "base/text.hpp"
#include "cli/output.hpp"
#include "cli/policy_flags.hpp"
#include "cli/subcommands.hpp"
#include "prove/canaries.hpp"
#include "prove/prove.hpp"
#include "runtime/diagnosis.hpp"
#include "session/one_shot.hpp"

namespace ironctl::cli {
namespace {

using Status = Finding::Status;

std::string status_name(Status status) {
  return std::array{"ok", "warning", "failure"}.at(static_cast<size_t>(status));
}

bool all_passed(const std::vector<Finding>& findings) {
  return std::none_of(findings.begin(), findings.end(),
                      [](const Finding& finding) { return finding.status == Status::kFailure; });
}

Finding try_sandbox(SandboxFactory& factory) {
  const auto started = Clock::now();
  OneShot sandbox(factory);
  sandbox.prepare(factory.open_image(factory.policy().image));
  const std::string word = random_hex(8);
  const Result result = sandbox.run({.script = "echo " + word, .timeout = std::chrono::seconds(30)}, {});
  if (result.exit_code != 0 || result.out.text != word + "\n") {
    throw Error(fmt::format("a test command ended with code {}: {}", result.exit_code,
                            trim(result.err.text + join(result.notes, "; "))));
  }
  const auto taken = std::chrono::duration_cast<std::chrono::milliseconds>(Clock::now() - started);
  return {"sandbox", Status::kOk,
          fmt::format("ran a command in {} ms: {}", taken.count(), result.containment)};
}

std::vector<Finding> examine(SandboxFactory& factory, bool with_command) {
  std::vector<Finding> findings;
  std::string errors;
  // An Error's message has the cure after the cause.
  const auto add = [&](const std::string& name, const std::function<Finding()>& examination) {
    try {
      findings.push_back(examination());
    } catch (const Error& error) {
      const std::string message = error.what();
      errors += message + "\n";
      const size_t end = message.find(". ");
      findings.push_back({name, Status::kFailure, message.substr(0, end),
                          end == std::string::npos ? "" : message.substr(end + 2)});
    }
  };
  const CgroupParent& cgroups = factory.cgroups();
  std::optional<Runsc> runsc;
  add("runsc", [&] {
    runsc = Runsc::find(factory.policy(), factory.locations().state);
    return check_runsc_age(*runsc, runsc->version());
  });
  if (runsc) add("sidecars", [&] { return check_sidecars(*runsc); });
  add("user namespaces", check_user_namespaces);
  add("cgroups", [&] { return check_cgroups(cgroups); });
  add("store", [&] { return check_disk("store", factory.locations().store); });
  add("state", [&] { return check_disk("state", factory.locations().state); });
  add("guest init", check_guest_program);
  add("open files", check_open_files);
  add("address space", check_memory_rlimits);
  if (with_command && all_passed(findings)) add("sandbox", [&] { return try_sandbox(factory); });
  mark_causes(findings, errors);
  for (const agents::Standing& agent : agents::survey_agents(factory.locations()))
    findings.push_back(
        {agent.name, agent.cure.empty() ? Status::kOk : Status::kWarning, agent.detail, agent.cure});
  return findings;
}

struct Verdict {
  bool ok;
  Json json;
  std::string text;
};

Verdict verdict_of(const std::vector<Finding>& findings) {
  Json checks = Json::array();
  std::vector<std::vector<std::string>> rows;
  for (const Finding& finding : findings) {
    checks.push_back(
        {{"name", finding.name}, {"status", status_name(finding.status)}, {"detail", finding.detail}});
    rows.push_back({status_name(finding.status), finding.name, finding.detail});
    if (finding.cure.empty()) continue;
    checks.back()["cure"] = finding.cure;
    rows.push_back({"", "", "Cure: " + finding.cure});
  }
  return {all_passed(findings), {{"ok", all_passed(findings)}, {"checks", checks}}, format_table(rows)};
}

void add_proofs(const prove::Report& report, Verdict& verdict) {
  constexpr std::array kNames{"held", "open", "untested", "breach"};
  std::array<size_t, kNames.size()> counts{};
  Json proofs = Json::array();
  std::vector<std::vector<std::string>> rows{{"RESULT", "PROMISE", "TRIED", "WHAT HAPPENED"}};
  for (const auto& [name, proof] : report) {
    const auto status = static_cast<size_t>(proof.status);
    ++counts.at(status);
    proofs.push_back({{"name", name},
                      {"status", kNames.at(status)},
                      {"tried", proof.tried},
                      {"happened", proof.happened}});
    rows.push_back({proof.status == prove::Proof::Status::kBreach ? "BREACH" : kNames.at(status), name,
                    proof.tried.empty() ? "-" : proof.tried, proof.happened});
  }
  const auto [held, open, untested, breached] = counts;
  verdict.ok = verdict.ok && untested + breached == 0;
  verdict.json["ok"] = verdict.ok;
  verdict.json["proofs"] = proofs;
  verdict.text +=
      fmt::format("\n{}\n{}: {} held, {} breached, {} untested, {} opened by the policy.\n",
                  format_table(rows), verdict.ok ? "Proved" : "NOT PROVED", held, breached, untested, open);
}

Verdict check_host(const Arguments& arguments) {
  SandboxFactory factory(policy_from(arguments), Locations::from_environment());
  return verdict_of(examine(factory, true));
}

Verdict check_host_and_prove(const Arguments& arguments) {
  const std::string secret = prove::plant_secret();
  const Policy policy = policy_from(arguments);
  // The signal is left pending, and ends the process once the sandboxes and canaries are gone.
  const SignalReader signals{SIGINT, SIGTERM, SIGHUP};
  const Watcher interrupt = [&](Poller& poller) {
    poller.on_readable(signals.fd(), [] { throw Error("the proof was interrupted", EINTR); });
  };
  SandboxFactory factory(policy, Locations::from_environment());
  // The proofs take the place of the test command, which needs a shell.
  std::vector<Finding> findings = examine(factory, false);
  const prove::Report report = all_passed(findings)
                                   ? prove::prove_containment(factory, secret, interrupt)
                                   : prove::nothing_proved(policy, "this host cannot run sandboxes");
  // A boot that fails leaves its message in the rows that it kept from being tried.
  for (const auto& [name, proof] : report) {
    if (proof.status == prove::Proof::Status::kUntested) mark_causes(findings, proof.happened);
  }
  Verdict verdict = verdict_of(findings);
  add_proofs(report, verdict);
  return verdict;
}

int run_doctor(const Arguments& arguments) {
  const Verdict verdict = arguments.has("--prove") ? check_host_and_prove(arguments) : check_host(arguments);
  arguments.has("--json") ? print_json(verdict.json) : print(verdict.text);
  return verdict.ok ? 0 : 1;
}

}  // namespace

Subcommand doctor_command() {
  return {
      "doctor", "Check this host by running a real sandbox, and say how to mend it",
      with_policy_options({{"--prove", "", "Try to break each promise, from inside sandboxes of this policy"},
                           {"--json", "", "Print JSON"}}),
      run_doctor};
}

}  // namespace ironctl::cli
