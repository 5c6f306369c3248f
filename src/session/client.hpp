#pragma once

#include "session/protocol.hpp"
#include "session/runner.hpp"
#include "session/session_dir.hpp"

namespace ironctl {

// Runs one command in a session. If this process ends first, so does the command.
class SessionClient final : public Runner {
 public:
  // Throws, with the reason, if the session is not running.
  SessionClient(const std::string& state, const std::string& name);

  Result run(Command command, const Watcher& also) override;
  void signal(int number) override;
  void resize(const wire::TerminalSize& size) override;
  void cancel(const std::string& reason) override;

 private:
  void handle(const wire::Frame& frame);
  void expect_reply_within(Clock::duration time);

  std::string name_;
  std::optional<wire::Link> link_;
  std::optional<session_protocol::Greeting> greeting_;
  std::optional<session_protocol::Reply> reply_;
  std::optional<Clock::time_point> reply_due_;
  bool signalled_ = false;
};

}  // namespace ironctl
