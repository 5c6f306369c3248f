#pragma once

#include "sandbox/factory.hpp"

namespace ironctl::prove {

constexpr std::string_view kProbePath = "/dev/.ironctl-probe";

struct Attempt {
  std::string action;
  std::string target;
};

struct Answer {
  enum class Kind { kReached, kRefused, kFailed };

  Kind kind = Kind::kFailed;
  std::string detail;
};
using Kind = Answer::Kind;

// What the sandboxes of one proof have in common.
struct Stage {
  SandboxFactory& factory;
  Policy policy;
  Image image;  // with the probe mounted
  HostPath copy;
  std::string secret;
  Watcher watcher;
  bool through_sudo = false;
};

// The probe at work in a fresh sandbox, which ends with this.
class ProbeRun {
 public:
  struct Options {
    std::optional<std::chrono::milliseconds> timeout;
    // Whether its command line has the secret.
    bool marked = false;
  };

  ProbeRun(const Stage& stage, const Policy& policy, const std::vector<Attempt>& attempts,
           const Options& options);

  // To the next attempt. Nothing if the command ended first, and ending() then says how.
  std::optional<Answer> next();
  bool running();
  [[nodiscard]] const Result& ending() const;
  [[nodiscard]] std::string why_it_ended() const;

  [[nodiscard]] bool began() const { return began_; }
  [[nodiscard]] uint64_t progress() const { return progress_; }

 private:
  void wait_until(Clock::time_point deadline);
  void read_output();

  const Watcher& watcher_;
  std::unique_ptr<Sandbox> sandbox_;
  Sandbox::Id command_ = 0;
  Fd input_;
  Fd output_;
  std::string unread_;
  std::string complaint_;
  bool began_ = false;
  uint64_t progress_ = 0;
  std::optional<Result> result_;
};

// One for each attempt, from as many sandboxes as it takes: a seccomp profile may kill the probe.
std::vector<Answer> attempt_in_sandbox(const Stage& stage, const Policy& policy,
                                       std::vector<Attempt> attempts);
// The same probe with no sandbox around it.
std::vector<Answer> attempt_on_host(const Stage& stage, const std::vector<Attempt>& attempts);

}  // namespace ironctl::prove
