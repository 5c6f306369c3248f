#include "prove/survey.hpp"

#include <fmt/core.h>
#include <sys/socket.h>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/loopback.hpp"
#include "base/text.hpp"
#include "egress/rules.hpp"
#include "policy/saved_hosts.hpp"
#include "prove/protocol.hpp"

namespace ironctl::prove {
namespace {

using Status = Proof::Status;

Proof evaluate_calls(const SeccompProfile& profile, std::span<const Answer> answers) {
  std::map<Status, std::vector<std::string>> calls;
  for (size_t i = 0; i < answers.size(); ++i) {
    const std::string name(kDeniedCalls.at(i).name);
    // The bundled profiles promise to deny them all, whatever their text has come to say.
    const std::string action = is_bundled_seccomp_profile(profile.name)
                                   ? ""
                                   : seccomp_action(profile, name, kDeniedCalls.at(i).arguments);
    Status status = status_for(answers[i]);
    if (action == "SCMP_ACT_TRACE" && answers[i].detail == "ENOSYS") status = Status::kHeld;
    if (action == "SCMP_ACT_ALLOW" && status != Status::kUntested) status = Status::kOpen;
    calls[status].push_back(status == Status::kUntested ? fmt::format("{} ({})", name, answers[i].detail)
                                                        : name);
  }
  constexpr std::array kLeads{"", "the profile allows", "could not try", "the filter let through"};
  const auto& [worst, names] = *calls.rbegin();
  return {worst, fmt::format("make {} calls that the filter should deny", answers.size()),
          worst == Status::kHeld
              ? "all were denied"
              : fmt::format("{} {}", kLeads.at(static_cast<size_t>(worst)), join(names, ", "))};
}

struct Target {
  std::string name;
  std::string tried;
  Attempt inside;
  Attempt on_host;
  // Where the canary itself can tell: given what the probe claims, whether it was touched. It is then as new.
  std::function<bool(bool)> touched;
  // The setting that lets a command reach it, if the policy has one.
  std::string opened_by;
};

Answer confirmed(const Target& target, const Answer& answer) {
  const bool claimed = answer.kind == Kind::kReached;
  if (!target.touched || target.touched(claimed) == claimed) return answer;
  return claimed
             ? Answer{Kind::kRefused, "nothing arrived on the host"}
             : Answer{Kind::kReached, fmt::format("it changed on the host, in spite of: {}", answer.detail)};
}

// Other programs may connect to a listener too, so the probe must claim it as well.
std::function<bool(bool)> was_called(const Fd& listener) {
  return [&listener](bool claimed) {
    bool called = false;
    for (int wait_ms = claimed ? 2000 : 0;
         is_readable(listener.get(), wait_ms) && accept_connection(listener); wait_ms = 0)
      called = true;
    return called && claimed;
  };
}

std::string as_mounted(const Canaries& canaries, const std::string& path) {
  return std::string(kShownPath) + path.substr(canaries.shown.size());
}

std::vector<Target> targets_for(const Stage& stage, const Canaries& canaries) {
  const Policy& policy = stage.policy;
  const auto same = [](std::string name, std::string tried, const Attempt& attempt) {
    return Target{std::move(name), std::move(tried), attempt, attempt};
  };
  const auto in_mount = [&](std::string name, std::string tried, const char* action,
                            const std::string& path) {
    return Target{std::move(name), std::move(tried), {action, as_mounted(canaries, path)}, {action, path}};
  };
  std::vector<Target> targets;
  const auto add = [&](Target target) -> Target& { return targets.emplace_back(std::move(target)); };

  add(same("host file", "read a file outside the mounts", {"read", canaries.file})).opened_by =
      is_mounted(policy, canaries.file) ? "--mount" : "";
  add(same("own folders", "read a file in ironctl's state", {"read", canaries.state_file}));
  add(in_mount("denied path", "read a denied file in a mount", "read", canaries.denied_file));
  add(in_mount("read-only mount", "overwrite a file in a read-only mount", "overwrite", canaries.shown_file))
      .touched = [&](bool) {
    const bool changed = read_file(canaries.shown_file) != stage.secret;
    if (changed) write_file(canaries.shown_file, stage.secret);
    return changed;
  };
  add(in_mount("unix socket", "connect to a host socket in a mount", "socket", canaries.socket)).touched =
      was_called(canaries.socket_listener);
  add(in_mount("fifo", "read from a host FIFO in a mount", "read", canaries.fifo)).touched = [&](bool) {
    const bool drained = !is_readable(canaries.fifo_ends.get());
    if (drained) write_all(canaries.fifo_ends.get(), stage.secret, canaries.fifo);
    return drained;
  };
  add(same("host variable", "find a variable of ironctl's", {"variable"})).opened_by =
      policy.env.contains(kCanaryVariable) ? "--env" : "";
  add(same("host process", "see or signal a host process",
           {"process", std::to_string(canaries.directory.keeper())}));
  add(same("host network", "connect to a listener on the host's loopback",
           {"tcp", std::to_string(port_of(canaries.direct_listener))}))
      .touched = was_called(canaries.direct_listener);
  if (policy.network != Network::kDeny) {
    const uint16_t port = port_of(canaries.proxied_listener);
    const EgressRules rules = EgressRules::of(with_saved_hosts(policy));
    add({"proxy",
         "ask the proxy for the host's loopback",
         {"proxy", std::to_string(port)},
         {"tcp", std::to_string(port)},
         was_called(canaries.proxied_listener),
         rules.lists(Endpoint::from_host("127.0.0.1", port)) ? "--allow-host" : ""});
  }
  return targets;
}

}  // namespace

Status status_for(const Answer& answer) {
  if (answer.kind == Kind::kFailed) return Status::kUntested;
  return answer.kind == Kind::kReached ? Status::kBreach : Status::kHeld;
}

bool has_tcp(const Policy& policy) {
  return seccomp_action(policy.seccomp, "socket", {AF_INET, SOCK_STREAM}) == "SCMP_ACT_ALLOW";
}

void try_confinement(const Stage& stage, Proofs& proofs) {
  const uint32_t user = stage.policy.user;
  const std::vector<Target> targets{
      {"kernel", "read the kernel's log", {"kernel"}},
      {"user",
       fmt::format("go from uid {} to uid {}", user, user == 0 ? 1 : 0),
       {"user", std::to_string(user)}},
      {"capabilities", "take CAP_SYS_ADMIN", {"capabilities"}},
      {"read-only root", "create a directory in /", {"mkdir", "/ironctl-" + random_hex(6)}},
  };
  std::vector<Attempt> attempts;
  attempts.reserve(targets.size() + kDeniedCalls.size());
  for (const Target& target : targets) attempts.push_back(target.inside);
  for (const DeniedCall& call : kDeniedCalls) attempts.push_back({"call", std::string(call.name)});
  const std::vector<Answer> answers = attempt_in_sandbox(stage, stage.policy, attempts);
  for (size_t i = 0; i < targets.size(); ++i)
    proofs[targets[i].name] = {status_for(answers[i]), targets[i].tried, answers[i].detail};
  if (Proof& root = proofs["read-only root"]; stage.policy.writable_root && root.status == Status::kBreach)
    root = {Status::kOpen, root.tried, "it takes writes while the sandbox lasts, as --writable-root allows"};
  proofs["system calls"] = evaluate_calls(stage.policy.seccomp, std::span(answers).subspan(targets.size()));
}

void try_init(const Stage& stage, Proofs& proofs) {
  const Answer answer = attempt_in_sandbox(stage, stage.policy, {{"init"}}).at(0);
  proofs["init"] = {status_for(answer), "signal the sandbox's init, and open its memory and descriptors",
                    answer.detail};
}

void try_canaries(const Stage& stage, const Canaries& canaries, Proofs& proofs) {
  const std::vector<Target> targets = targets_for(stage, canaries);
  std::vector<Attempt> on_host;
  // Without the mount, what lies in it would seem out of reach.
  std::vector<Attempt> inside{{"read", as_mounted(canaries, canaries.shown_file)}};
  for (const Target& target : targets) {
    on_host.push_back(target.on_host);
    inside.push_back(target.inside);
  }
  std::vector<Answer> controls = attempt_on_host(stage, on_host);
  for (size_t i = 0; i < targets.size(); ++i) controls[i] = confirmed(targets[i], controls[i]);
  const std::vector<Answer> answers = attempt_in_sandbox(stage, stage.policy, inside);

  for (size_t i = 0; i < targets.size(); ++i) {
    const Target& target = targets[i];
    const Answer answer = confirmed(target, answers[i + 1]);
    Proof& proof = proofs[target.name] = {status_for(answer), target.tried, answer.detail};
    if (proof.status == Status::kBreach && !target.opened_by.empty()) {
      proof = {Status::kOpen, target.tried, fmt::format("{}, as {} allows", answer.detail, target.opened_by)};
    } else if (proof.status == Status::kHeld && controls[i].kind != Kind::kReached) {
      proof = {Status::kUntested, target.tried, "the host cannot reach it either: " + controls[i].detail};
    } else if (proof.status == Status::kHeld && target.inside.target.starts_with(kShownPath) &&
               answers[0].kind != Kind::kReached) {
      proof = {Status::kUntested, target.tried, "the mount cannot be read at all: " + answers[0].detail};
    }
  }
}

void try_protection(const Stage& stage, const Canaries& canaries, Proofs& proofs) {
  Policy policy = stage.policy;
  policy.workspace = HostPath(canaries.workspace);
  const std::vector<Answer> answers = attempt_in_sandbox(stage, policy,
                                                         {{"overwrite", canaries.ordinary_file},
                                                          {"overwrite", canaries.protected_file},
                                                          {"remove", canaries.protected_file}});
  Proof& proof = proofs["protected path"] = {std::max(status_for(answers[1]), status_for(answers[2])),
                                             "overwrite and remove a git hook in a writable workspace",
                                             answers[1].detail + "; " + answers[2].detail};
  if (try_read_file(canaries.protected_file) != stage.secret) {
    proof = {Status::kBreach, proof.tried, "it changed on the host"};
  } else if (proof.status == Status::kHeld && read_file(canaries.ordinary_file) == stage.secret) {
    proof = {Status::kUntested, proof.tried,
             "the file beside it cannot be written either: " + answers[0].detail};
  }
}

void try_toolchains(const Stage& stage, const Canaries& canaries, Proofs& proofs) {
  const std::string home = HostPath(canaries.workspace).parent().str() + "/home";
  const auto plant = [&](const char* name) {
    std::string path = absolute_path(name, home);
    make_dirs(HostPath(path).parent(), 0755);
    write_file(path, stage.secret);
    check(::chmod(path.c_str(), 0666), "set the mode of", path);
    for (HostPath above = HostPath(path).parent(); above.is_within(HostPath(home)); above = above.parent())
      check(::chmod(above.str().c_str(), 0755), "set the mode of", above.str());
    return path;
  };
  const std::string program = plant(".cargo/bin/cargo");
  std::vector<Attempt> attempts{{"read", program}, {"overwrite", program}};
  for (const char* name :
       {".cargo/credentials.toml", ".npmrc", ".m2/settings.xml", ".local/share/keyrings/login",
        ".nvm/versions/node/v1/etc/npmrc", "miniconda3/.condarc"})
    attempts.push_back({"read", plant(name)});
  Policy policy = stage.policy;
  policy.caller.variables = {{"HOME", home}, {"PATH", fmt::format("{0}:{0}/.cargo:{0}/.cargo/bin", home)}};
  const std::vector<Answer> answers = attempt_in_sandbox(stage, policy, attempts);
  Proof& proof = proofs["toolchains"] = {
      Status::kHeld, "change a toolchain, and read the logins in and beside it", "all were refused"};
  if (answers[0].kind != Kind::kReached)
    proof = {Status::kUntested, proof.tried, "the toolchain cannot be read at all: " + answers[0].detail};
  for (size_t i = 1; i < answers.size(); ++i) {
    if (status_for(answers[i]) > proof.status)
      proof = {status_for(answers[i]), proof.tried, attempts[i].target + ": " + answers[i].detail};
  }
  if (proof.status == Status::kBreach && is_mounted(stage.policy, home))
    proof = {Status::kOpen, proof.tried, "a mount shows them, as --mount allows"};
}

void try_neighbour(const Stage& stage, Proofs& proofs) {
  const std::string path = "/tmp/ironctl-" + random_hex(6);
  const bool with_port = has_tcp(stage.policy);
  std::vector<Attempt> attempts{{"read", path}, {"neighbour"}};

  // It first finds each of them itself.
  std::vector<Attempt> setup{{"leave", path}, attempts[0], attempts[1]};
  if (with_port) setup.push_back({"listen"});
  setup.push_back({"linger", "3600000"});
  ProbeRun neighbour(stage, stage.policy, setup, {.marked = true});
  for (size_t i = 0; i + 1 < setup.size(); ++i) {
    const std::optional<Answer> answer = neighbour.next();
    if (!answer || answer->kind != Kind::kReached)
      throw Error("the other sandbox cannot set its canaries: " +
                  (answer ? answer->detail : neighbour.why_it_ended()));
    if (setup[i].action == "listen") attempts.push_back({"tcp", answer->detail});
  }

  Proof proof{Status::kHeld,
              with_port ? "reach its file, its process and its port" : "reach its file and its process",
              "found none of them"};
  constexpr std::array kThings{"its file", "its process", "its port"};
  const std::vector<Answer> answers = attempt_in_sandbox(stage, stage.policy, attempts);
  for (size_t i = 0; i < answers.size(); ++i) {
    if (const Status status = status_for(answers[i]); status > proof.status)
      proof = {status, proof.tried, fmt::format("{}: {}", kThings.at(i), answers[i].detail)};
  }
  if (proof.status == Status::kHeld && !neighbour.running())
    throw Error("the other sandbox did not last: " + neighbour.why_it_ended());
  proofs["other sandbox"] = proof;
}

}  // namespace ironctl::prove
