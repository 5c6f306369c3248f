#pragma once

#include "session/protocol.hpp"
#include "session/runner.hpp"

namespace ironctl {

// Runs one command in a sandbox that a supervisor owns. If this process ends first, so does the command.
// Call claim(), then await_greeting(), and only then what a Runner has.
class SupervisorClient final : public Runner {
 public:
  // A supervisor that takes longer than this is frozen.
  static constexpr std::chrono::seconds kPatience{10};

  enum class Answer {
    kMatch,
    kMismatch,  // it serves other callers
    kHungUp,    // it is ending
    kSilent,
  };
  // What the caller, and not the supervisor, decides about the result.
  struct ResultShape {
    std::optional<uint64_t> max_output;
    std::vector<std::string> notes;
    std::string session;
  };

  // `supervisor` names it in a note.
  SupervisorClient(Fd socket, std::string supervisor);

  Answer claim(const session_protocol::Claim& claim, Clock::duration patience, const Watcher& watcher);
  [[nodiscard]] const session_protocol::Match& match() const { return match_; }
  // Whether it has a sandbox for the command. Throws if it speaks another version of the protocol.
  bool await_greeting(const Watcher& watcher);
  void shape_result(ResultShape shape) { shape_ = std::move(shape); }

  Result run(Command command, const Watcher& watcher) override;
  void signal(int number) override;
  void resize(const wire::TerminalSize& size) override;
  void cancel(const std::string& reason) override;
  bool take_stop() override { return std::exchange(stopped_, false); }

 private:
  void handle(const wire::Frame& frame);
  // Or until the supervisor hangs up.
  void wait_until(const std::function<bool()>& done, Clock::duration patience, const Watcher& watcher);
  void expect_reply_within(Clock::duration time);

  std::string supervisor_;
  std::optional<wire::Link> link_;
  std::optional<bool> matches_;
  session_protocol::Match match_;
  std::optional<session_protocol::Greeting> greeting_;
  ResultShape shape_;
  std::optional<session_protocol::Reply> reply_;
  WorkspaceChanges changes_;
  std::optional<Clock::time_point> reply_due_;
  bool signalled_ = false;
  bool stopped_ = false;
};

// Throws, with the reason, if the session is not running.
std::unique_ptr<Runner> connect_to_session(const std::string& state, const std::string& name,
                                           const Watcher& watcher = {});

}  // namespace ironctl
