// ironctl run: a whole agent in a sandbox, and the review of what it has done.

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "agents/catalog.hpp"
#include "agents/installation.hpp"
#include "agents/preparation.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/foreground.hpp"
#include "cli/output.hpp"
#include "cli/policy_flags.hpp"
#include "cli/resume.hpp"
#include "cli/run_review.hpp"
#include "cli/subcommands.hpp"
#include "policy/saved_hosts.hpp"
#include "session/client.hpp"
#include "session/launcher.hpp"
#include "session/saved_root.hpp"

namespace ironctl::cli {
namespace {

constexpr std::array kDecisionFlags{std::pair{"--apply", Decision::kApply},
                                    std::pair{"--keep", Decision::kKeep},
                                    std::pair{"--discard", Decision::kDiscard}};

// What is to run: a known agent, one of the policy file's, or any program.
struct Program {
  std::string name;
  std::string as_typed;
  const agents::Agent* agent = nullptr;
  PolicyFile::AgentPreset preset;
  std::vector<std::string> arguments;
};

Program program_to_run(const Arguments& arguments, const PolicyFile& file) {
  const std::optional<std::string> named = arguments.value("AGENT");
  if (!named && arguments.rest.empty())
    throw Error("name an agent, as in `ironctl run claude`, or any program after --");
  if (!named) {
    const std::string& program = arguments.rest[0];
    return {.name = program.substr(program.rfind('/') + 1),
            .as_typed = "-- " + program,
            .preset = {.command = {program}},
            .arguments = {arguments.rest.begin() + 1, arguments.rest.end()}};
  }
  Program program{.name = to_lower(*named),
                  .as_typed = *named,
                  .agent = agents::find_agent(*named),
                  .arguments = arguments.rest};
  if (program.agent != nullptr && program.agent->prepare == nullptr) program.agent = nullptr;
  if (program.agent != nullptr) program.name = program.agent->name;
  if (file.agents.contains(program.name)) {
    program.preset = file.agents.at(program.name);
  } else if (program.agent == nullptr) {
    std::vector<std::string> names;
    for (const agents::Agent& agent : agents::all_agents()) {
      if (agent.prepare != nullptr) names.emplace_back(agent.name);
    }
    for (const auto& preset : file.agents) names.push_back(preset.first);
    throw Error(fmt::format("{} is not one of the agents: {}.{} For any other program, put -- before it",
                            quote(*named), join(names, ", "), suggestion(*named, names)));
  }
  if (program.preset.command.empty()) program.preset.command = {program.name};
  return program;
}

// The policy's flags alone, as a session's record keeps them.
Arguments policy_arguments(Arguments arguments) {
  for (const char* own : {"AGENT", "--name", "--apply", "--keep", "--discard"}) arguments.given.erase(own);
  if (arguments.has("--shared"))
    throw Error("an agent that is run has a sandbox of its own. Leave out --shared");
  return arguments;
}

class Run {
 public:
  explicit Run(const Arguments& given) : given_(given), arguments_(policy_arguments(given)) {}

  int to_its_end() {
    std::optional<SessionRecord> old;
    if (const auto name = given_.value("--name")) {
      const SessionDir& dir = dir_.emplace(locations_.state, *name);
      if (dir.is_running())
        throw Error(fmt::format("the session {} is running. Choose another name, or stop it", *name));
      if (dir.has_record() || dir.has_copy()) {
        const std::string here = current_dir();
        arguments_ = resumed_arguments(arguments_, old.emplace(dir.record()), dir.has_copy());
        // The agent finds its history by the directory.
        if (is_within(here, old->workspace) && !old->workspace.empty()) std::ignore = ::chdir(here.c_str());
      }
    }
    PolicyRequest request = for_an_agent(policy_request_from(arguments_), locations_);
    program_ = program_to_run(given_, read_policy_file(request, locations_));
    std::string stem = percent_encoded(program_.name).substr(0, 40);
    std::erase_if(stem, [](unsigned char letter) { return std::isalnum(letter) == 0; });
    if (!dir_)
      dir_.emplace(locations_.state, fmt::format("{}-{}", stem.empty() ? "run" : stem, random_hex(2)));
    Policy policy = policy_for(std::move(request));
    const Decision decision = decide(policy);

    agents::Home home(locations_, policy.workspace, program_.name, dir_->name());
    const std::vector<std::string> argv = prepare(policy, home);
    SessionRecord record = record_for_start(policy, arguments_, *dir_, old);
    record.flags.insert({{"--profile", {policy.profile}}, {"--workspace", {policy.workspace}}});
    if (policy.is_copy_mode()) record.flags.insert({"--workspace-mode", {"copy"}});
    if (policy.writable_root) record.flags.insert({"--writable-root", {"true"}});
    const int code = execute(policy, record, argv);

    const bool named = given_.has("--name");
    if (dir_->has_copy())
      return review_run(*dir_, program_.as_typed, decision, named) || code != 0 ? code : 1;
    if (const Fd lock = named ? Fd() : dir_->try_lock()) dir_->remove();
    return code;
  }

 private:
  Policy policy_for(PolicyRequest request) {
    request.agent = program_.name;
    request.defaults = {{"workspace", project_around(HostPath(current_dir())), "ironctl run"},
                        {"workspace_mode", "copy", "ironctl run"}};
    const Policy plain = resolve_policy(request, locations_);
    prefer_writable_root(request, plain);
    // In another image, the program is that image's.
    if (plain.image != kHostImage) return resolve_policy(request, locations_);
    installation_ = agents::find_installation(plain, program_.preset.command[0]);
    for (const std::string& path : installation_.mounts) {
      const auto shows_it = [&](const Mount& mount) {
        return mount.is_in_place() && is_within(path, mount.source.str());
      };
      if (std::ranges::none_of(plain.mounts, shows_it))
        request.flags.push_back({"mounts", path, "the installation of " + program_.name});
    }
    return resolve_policy(request, locations_);
  }

  [[nodiscard]] Decision decide(const Policy& policy) const {
    std::optional<Decision> decision;
    for (const auto& [flag, meaning] : kDecisionFlags) {
      if (!given_.has(flag)) continue;
      if (decision) throw Error("give only one of --apply, --keep and --discard");
      if (!policy.is_copy_mode())
        throw Error(fmt::format("{} is for a private copy. Leave it out, or --workspace-mode", flag));
      decision = meaning;
    }
    return decision.value_or(::isatty(STDIN_FILENO) != 0 && ::isatty(STDERR_FILENO) != 0 ? Decision::kAsk
                                                                                         : Decision::kKeep);
  }

  // Returns the command line.
  std::vector<std::string> prepare(Policy& policy, agents::Home& home) const {
    policy.home = home.path();
    // A time limit of the policy file is meant for single commands.
    if (!arguments_.has("--timeout")) policy.timeout.reset();
    agents::Preparation preparation(policy, home, locations_);
    const size_t own_rules = policy.allow_hosts.size() + policy.forwarded.size() + policy.secrets.size();
    if (program_.agent != nullptr) program_.agent->prepare(preparation);
    for (const std::string& path : program_.preset.settings) {
      const std::string source = typed_path(path, user_home());
      if (!is_within(source, user_home()) || source == user_home())
        throw Error(fmt::format("the settings of {} must lie in your home directory, and {} does not",
                                program_.name, quote(path)));
      preparation.copy(source, HostPath(source).relative_to(HostPath(user_home())).str());
    }
    home.save();
    preparation.look_for_keys_in_project();
    if (own_rules < policy.allow_hosts.size() + policy.forwarded.size() + policy.secrets.size() &&
        policy.network == Network::kDeny) {
      if (arguments_.has("--network"))
        throw Error(fmt::format("{} needs the hosts of its model. Leave out --network deny", program_.name));
      policy.network = Network::kRestricted;
    }
    refuse_exposed_secrets(policy);
    preparation.pass_variables("COLORTERM NO_COLOR FORCE_COLOR TERM_PROGRAM");
    preparation.set("SHELL", policy.image == kHostImage && exists("/bin/bash") ? "/bin/bash" : "/bin/sh");
    if (!installation_.directories.empty() && policy.toolchains)
      policy.caller.variables["PATH"] =
          join(installation_.directories, ":") + ":" + policy.caller.get("PATH");
    else if (!installation_.directories.empty())
      preparation.set("PATH", join(installation_.directories, ":") +
                                  ":/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");

    announce(policy, program_.agent != nullptr ? preparation.credentials : "");
    for (const std::string& note : preparation.remarks) remark(note);
    if (home.is_spare())
      remark(fmt::format("{} is already running in this project, so this one has a history of its own",
                         program_.name));
    std::vector<std::string> argv = program_.preset.command;
    if (!installation_.program.empty()) argv[0] = installation_.program;
    argv.insert(argv.end(), preparation.arguments.begin(), preparation.arguments.end());
    argv.insert(argv.end(), program_.arguments.begin(), program_.arguments.end());
    return argv;
  }

  void announce(const Policy& policy, const std::string& credentials) const {
    constexpr size_t kMostNamed = 5;
    std::vector<std::string> hosts;
    const auto add = [&](std::string host) {
      if (host.ends_with(":443")) host.resize(host.size() - 4);
      if (std::ranges::count(hosts, host) == 0) hosts.push_back(std::move(host));
    };
    for (const HostRule& rule : EgressRules::of(with_saved_hosts(policy)).hosts) {
      if (!names_loopback(rule.endpoint) ||
          std::ranges::count(policy.forwarded, rule.endpoint.port, &PortPair::host) == 0)
        add(rule.text());
    }
    for (const PortPair& port : policy.forwarded) add(fmt::format("localhost:{}", port.host));
    if (const size_t count = hosts.size(); count > kMostNamed) {
      hosts.resize(kMostNamed - 1);
      hosts.push_back(fmt::format("{} more", count - hosts.size()));
    }
    const std::string files = policy.is_copy_mode()         ? "a private copy of"
                              : policy.has_live_workspace() ? "the live files of"
                                                            : "a read-only view of";
    remark(fmt::format("{} runs in gVisor as {}, on {} {}; it can reach {}{}{}", program_.name, dir_->name(),
                       files, policy.workspace,
                       policy.network == Network::kAllow ? "any public host"
                       : hosts.empty()                   ? "no host"
                                                         : join(hosts, ", "),
                       credentials.empty() ? "" : "; ", credentials));
  }

  // In a supervisor, so that this process can stop with the agent at Ctrl-Z while the limits stay in force.
  [[nodiscard]] int execute(const Policy& policy, const SessionRecord& record,
                            const std::vector<std::string>& argv) const {
    Fd lock = dir_->try_lock();
    if (!lock)
      throw Error(fmt::format("the session {} has just been started by somebody else", dir_->name()));
    SandboxFactory factory(policy, locations_);
    SupervisorHandle supervisor(factory, policy, {.session = dir_->name(), .record = record, .owned = true},
                                std::move(lock));
    const bool typed = ::isatty(STDIN_FILENO) != 0;
    const bool terminal = typed && ::isatty(STDOUT_FILENO) != 0;
    const auto report_changes = [&](const Result& result) {
      if (policy.has_live_workspace() && result.changes.checkpoint != 0) {
        remark(fmt::format(
            "{} changed {} files. `ironctl checkpoints` lists them, and `ironctl undo` takes them back",
            program_.name, result.changes.files.size() + result.changes.omitted));
      }
    };
    bool ready = false;
    const int code = run_in_foreground(
        [&](const Watcher& watcher) {
          supervisor.await_ready(watcher);
          ready = true;
          return connect_to_session(locations_.state, dir_->name(), watcher);
        },
        {.argv = argv, .timeout = policy.timeout},
        // An agent that finds a pipe there waits for its end.
        {.terminal = terminal, .without_input = typed && !terminal, .on_result = report_changes});
    if (!ready) throw Error("interrupted before the agent had started");
    if (policy.is_copy_mode() || given_.has("--name")) {
      if (const auto failure = save_root_before_stop(locations_.state, *dir_)) remark(*failure);
    }
    supervisor.ask_to_stop();
    if (const std::string& note = supervisor.await_end().note; !note.empty()) remark(note);
    return code;
  }

  const Arguments& given_;
  Arguments arguments_;
  const Locations locations_ = Locations::from_environment();
  std::optional<SessionDir> dir_;
  Program program_;
  agents::Installation installation_;
};

}  // namespace

Subcommand run_command() {
  return {.name = "run",
          .summary =
              "Run a whole agent in a sandbox, and review its work: AGENT [ARG...], or -- PROGRAM [ARG...]",
          .options = with_policy_options(
              {{"AGENT", "", "claude, codex, gemini, opencode, copilot, or one of the policy file's"},
               {"--name", "NAME", "Keep the session under this name, or take it up again"},
               {"--apply", "", "Apply its changes at the end, without asking"},
               {"--keep", "", "Keep them for later, without asking"},
               {"--discard", "", "Drop them, without asking"}}),
          .run = [](const Arguments& arguments) { return Run(arguments).to_its_end(); },
          .takes_rest = true,
          .rest_follows_operand = true};
}

}  // namespace ironctl::cli
