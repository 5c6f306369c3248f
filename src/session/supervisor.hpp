#pragma once

#include <future>
#include <list>

#include "session/protocol.hpp"
#include "session/session.hpp"

namespace ironctl {

// The server of the session protocol. It runs each client's one command, either in one lasting session or in
// a fresh session for each. All but the opening of a fresh session happens in the rounds of a Poller.
class Supervisor {
 public:
  enum class State {
    kServing,
    kDraining,  // it takes no more clients, and those that it has get a moment to take their results
    kDone,
  };
  struct Options {
    Fd listener;
    // Every client gets this one, and the supervisor ends with it.
    std::shared_ptr<Session> lasting;
    // Otherwise this makes one for each, on a thread of its own. The watcher throws if that is in vain.
    std::function<std::unique_ptr<Session>(const Watcher&)> open_fresh;
    // If set, a client must claim it, or ask for a lasting session by its name.
    std::string fingerprint;
    std::vector<std::string> first_notes;  // see session_protocol::Match
    uint64_t max_output = 0;
    std::optional<std::chrono::milliseconds> timeout;  // the default, and the most that a client may ask
    std::optional<Clock::duration> idle_limit;
    TimeSource now = Clock::now;
  };

  explicit Supervisor(Options options);
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  ~Supervisor();

  [[nodiscard]] State state() const { return state_; }
  // Why it is not serving any more.
  [[nodiscard]] const Ending& ending() const { return ending_; }
  // Whether that was a stop or the idle limit, and no failure.
  [[nodiscard]] bool ended_on_request() const { return ended_on_request_; }

  void watch(Poller& poller);
  // Ends every sandbox. Running commands are told the reason.
  void stop(const std::string& reason);
  // Polls until kDone. A failure of its own ends it, and becomes the reason that clients are told.
  void serve(const Watcher& watcher);

 private:
  struct Client {
    enum class Phase {
      kUnclaimed,
      kOpening,  // its fresh session is being opened
      kGreeted,
      kRunning,
      kAnswered,  // it is kept until it has read the answer, and hangs up
      kDismissed,
    };
    Phase phase = Phase::kUnclaimed;
    Clock::time_point message_due;
    Clock::time_point busy_due;
    std::optional<wire::Link> link;
    std::shared_ptr<Session> session;
    Session::Id command = 0;
    // For kOpening. The future is last, as its thread uses the events.
    Event opened;
    Event abandoned;
    std::future<std::unique_ptr<Session>> opening;
  };
  using Phase = Client::Phase;

  void accept_client();
  void handle(Client& client, const wire::Frame& frame);
  void claim(Client& client, const session_protocol::Claim& claim);
  void admit_to_lasting(Client& client, const session_protocol::Claim& claim);
  void greet(Client& client, std::shared_ptr<Session> session);
  void start(Client& client, const wire::Frame& request);
  void advance();
  void advance(Client& client);
  void advance_command(Client& client, bool gone);
  void drain(const Ending& why);

  Options options_;
  State state_ = State::kServing;
  Ending ending_;
  bool ended_on_request_ = false;
  bool unused_ = true;
  Clock::time_point idle_since_;
  std::optional<Clock::time_point> leave_at_;
  std::list<Client> clients_;
};

}  // namespace ironctl
