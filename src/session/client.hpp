#pragma once

#include "session/protocol.hpp"
#include "session/runner.hpp"
#include "state/session_dir.hpp"

namespace ironctl {

// Runs one command in a sandbox that a supervisor owns. If this process ends first, so does the command.
class SupervisorClient final : public Runner {
 public:
  // `supervisor` names it in a note.
  SupervisorClient(Fd socket, std::string supervisor);

  // The version that it speaks. Nothing if it does not answer, or if `interrupt_fd` becomes readable.
  std::optional<uint32_t> await_greeting(Clock::duration patience, int interrupt_fd = -1);

  Result run(Command command, const Watcher& watcher) override;
  void signal(int number) override;
  void resize(const wire::TerminalSize& size) override;
  void cancel(const std::string& reason) override;

 private:
  void handle(const wire::Frame& frame);
  void expect_reply_within(Clock::duration time);

  std::string supervisor_;
  Clock::time_point greeting_due_;
  std::optional<wire::Link> link_;
  std::optional<session_protocol::Greeting> greeting_;
  std::optional<session_protocol::Reply> reply_;
  std::optional<Clock::time_point> reply_due_;
  bool signalled_ = false;
};

// Throws, with the reason, if the session is not running.
std::unique_ptr<Runner> connect_to_session(const std::string& state, const std::string& name);

}  // namespace ironctl
