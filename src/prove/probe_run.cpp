#include "prove/probe_run.hpp"

#include <fmt/core.h>

#include <csignal>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "prove/protocol.hpp"

namespace ironctl::prove {
namespace {

// For one answer. Under software emulation, the longest load takes a fraction of this.
constexpr std::chrono::seconds kPatience{300};
constexpr size_t kLongestLine = 16 * kKiB;

std::string request_for(const std::string& secret, const std::vector<Attempt>& attempts) {
  std::string text = secret + '\0';
  for (const Attempt& attempt : attempts) text += attempt.action + '\0' + attempt.target + '\0';
  return text + '\0';
}

std::optional<Answer> parse_answer(const std::string& line) {
  for (const auto& [word, kind] : {std::pair{kReachedPrefix, Kind::kReached},
                                   {kRefusedPrefix, Kind::kRefused},
                                   {kFailedPrefix, Kind::kFailed}}) {
    if (line.starts_with(word)) return Answer{kind, line.substr(word.size())};
  }
  return std::nullopt;
}

// Whether the call that a filter would kill it for is the very thing that it tries.
bool is_for_the_filter(const Attempt& attempt) {
  return attempt.action == "call" || attempt.action == "tcp" || attempt.action == "socket" ||
         attempt.action == "user" || attempt.action == "capabilities";
}

}  // namespace

ProbeRun::ProbeRun(const Stage& stage, const Policy& policy, const std::vector<Attempt>& attempts,
                   const Options& options)
    : watcher_(stage.watcher),
      sandbox_(boot_sandbox(
          [&] { return stage.factory.boot(stage.image, {.copy = stage.copy, .policy = &policy}); },
          watcher_)) {
  Pipe in = make_pipe();
  Pipe out = make_pipe();
  write_all(in.write.get(), request_for(stage.secret, attempts), "to the probe");
  input_ = std::move(in.write);
  output_ = std::move(out.read);
  Command command{.argv = {std::string(kProbePath)},
                  .timeout = options.timeout,
                  .input = std::move(in.read),
                  .out = std::move(out.write)};
  if (stage.through_sudo) command.argv.insert(command.argv.begin(), {wire::kInitPath, "sudo"});
  if (options.marked) command.argv.push_back(stage.secret);
  command_ = sandbox_->spawn(std::move(command));
}

void ProbeRun::read_output() {
  std::array<char, 4096> buffer{};
  const size_t count = read_some(output_.get(), buffer, "from the probe");
  unread_.append(buffer.data(), count);
  if (count == 0) output_.reset();
}

void ProbeRun::wait_until(Clock::time_point deadline) {
  Poller poller;
  if (watcher_) watcher_(poller);
  if (output_) poller.on_readable(output_.get(), [this] { read_output(); });
  poller.at(deadline, [] {});
  sandbox_->watch(poller);
  poller.wait();
  result_ = sandbox_->take_result(command_);
}

std::optional<Answer> ProbeRun::next() {
  for (const auto deadline = Clock::now() + kPatience; Clock::now() < deadline;) {
    if (const size_t end = unread_.find('\n'); end != std::string::npos) {
      const std::string line = unread_.substr(0, end);
      unread_.erase(0, end + 1);
      if (auto answer = parse_answer(line)) return answer;
      if (line == kReady) {
        // It waits for this, so that no load can end it before we know that it ran.
        began_ = true;
        input_.reset();
      } else if (line.starts_with(kProgress)) {
        progress_ = to_integer(line.substr(kProgress.size())).value_or(progress_);
      } else {
        complaint_ = line;
      }
    } else if (unread_.size() > kLongestLine) {
      throw Error("what runs in the sandbox is not ironctl's probe");
    } else if (!result_) {
      wait_until(deadline);
    } else if (output_ && is_readable(output_.get())) {
      read_output();
    } else {
      return std::nullopt;
    }
  }
  throw Error(fmt::format("the probe gave no answer within {} s", kPatience.count()));
}

bool ProbeRun::running() {
  if (!result_) wait_until(Clock::now());
  return !result_;
}

const Result& ProbeRun::ending() const {
  if (!result_) throw Error("the probe is still running");
  return *result_;
}

std::string ProbeRun::why_it_ended() const {
  const std::string said = ending().notes.empty() ? complaint_ : ending().notes.front();
  return fmt::format("the probe ended with code {}{}", ending().exit_code, said.empty() ? "" : ": " + said);
}

std::vector<Answer> attempt_in_sandbox(const Stage& stage, const Policy& policy,
                                       std::vector<Attempt> attempts) {
  std::vector<Answer> answers;
  std::optional<ProbeRun> run;
  for (; !attempts.empty(); attempts.erase(attempts.begin())) {
    if (!run) run.emplace(stage, policy, attempts, ProbeRun::Options{});
    if (auto answer = run->next()) {
      answers.push_back(std::move(*answer));
      continue;
    }
    if (!run->began()) throw Error(run->why_it_ended());
    answers.push_back(run->ending().exit_code == 128 + SIGSYS && is_for_the_filter(attempts.front())
                          ? Answer{Kind::kRefused, "SIGSYS"}
                          : Answer{Kind::kFailed, run->why_it_ended()});
    run.reset();
  }
  return answers;
}

std::vector<Answer> attempt_on_host(const Stage& stage, const std::vector<Attempt>& attempts) {
  const ProgramOutput output = run_program({.argv = {bundled_file("ironctl-probe")},
                                            .input = request_for(stage.secret, attempts),
                                            .timeout = kPatience,
                                            .watcher = stage.watcher});
  std::vector<Answer> answers;
  for (const std::string& line : split(output.out, '\n')) {
    if (auto answer = parse_answer(line)) answers.push_back(std::move(*answer));
  }
  answers.resize(attempts.size(), {Kind::kFailed, fmt::format("the probe ended with code {}: {}",
                                                              output.exit_code, trim(output.err))});
  return answers;
}

}  // namespace ironctl::prove
