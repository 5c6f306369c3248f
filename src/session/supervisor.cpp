#include "session/supervisor.hpp"

#include <sys/socket.h>

#include <algorithm>

#include "base/log.hpp"

namespace ironctl {
namespace {

namespace protocol = session_protocol;

// Further ones wait in the socket's queue.
constexpr size_t kMaxClients = 64;
// Further ones are turned away, and boot for themselves.
constexpr size_t kMaxFreshSessions = 16;
// For a client that has connected and says nothing.
constexpr std::chrono::seconds kMessageTime{30};
// For clients to take their last output.
constexpr std::chrono::milliseconds kDrainTime{500};

}  // namespace

Supervisor::Supervisor(Options options) : options_(std::move(options)), idle_since_(options_.now()) {}

Supervisor::~Supervisor() {
  for (const Client& client : clients_) client.abandoned.raise();
}

void Supervisor::serve(const Watcher& watcher) {
  while (state_ != State::kDone) {
    try {
      Poller poller;
      if (state_ == State::kServing) watcher(poller);
      watch(poller);
      poller.wait();
    } catch (const std::exception& error) {
      log(LogLevel::kError, "the supervisor failed", error);
      if (state_ != State::kServing) return;
      drain({.reason = std::string("the supervisor failed: ") + error.what()});
    }
  }
}

void Supervisor::stop(const std::string& reason) {
  if (state_ != State::kServing) return;
  drain({.reason = reason});
  ended_on_request_ = true;
}

void Supervisor::drain(const Ending& why) {
  state_ = State::kDraining;
  ending_ = why;
  options_.listener.reset();
  if (options_.lasting) options_.lasting->stop(why);
  for (const Client& client : clients_) {
    client.abandoned.raise();
    if (client.session) client.session->stop(why);
  }
}

void Supervisor::watch(Poller& poller) {
  if (options_.listener && clients_.size() < kMaxClients)
    poller.on_readable(options_.listener.get(), [this] { accept_client(); });
  if (state_ == State::kServing && options_.idle_limit && clients_.empty())
    poller.wake_at(idle_since_ + *options_.idle_limit);
  if (state_ == State::kDraining) poller.wake_at(options_.now() + kDrainTime / 10);
  for (Client& client : clients_) {
    if (client.phase == Phase::kUnclaimed || client.phase == Phase::kGreeted)
      poller.wake_at(client.message_due);
    if (client.phase == Phase::kOpening) poller.wake_on(client.opened.fd());
    if (client.phase == Phase::kRunning && client.session->is_at_checkpoint(client.command))
      poller.wake_at(client.busy_due);
    client.link->watch(poller);
    if (client.session && !options_.lasting) client.session->watch(poller);
  }
  if (options_.lasting) options_.lasting->watch(poller);
  poller.on_round_end([this] { advance(); });
}

void Supervisor::advance() {
  for (Client& client : clients_) advance(client);
  clients_.remove_if([](const Client& client) { return client.phase == Phase::kDismissed; });

  const Sandbox* lasting = options_.lasting ? &options_.lasting->sandbox() : nullptr;
  if (state_ == State::kServing && lasting != nullptr && lasting->ending()) {
    drain(*lasting->ending());
    ended_on_request_ = ending_.reason == kStoppedOnRequest || ending_.reason == kStoppedByEstop;
  }
  if (options_.idle_limit && clients_.empty() && options_.now() >= idle_since_ + *options_.idle_limit)
    stop("the session expired, as it was idle");
  if (state_ != State::kDraining) return;

  const auto is_ending = [](const Client& client) {
    return client.session && client.session->sandbox().state() != Sandbox::State::kEnded;
  };
  if (!leave_at_ && std::ranges::none_of(clients_, is_ending)) leave_at_ = options_.now() + kDrainTime;
  if (clients_.empty() || (leave_at_ && options_.now() >= *leave_at_)) state_ = State::kDone;
}

void Supervisor::advance(Client& client) {
  const bool gone = !client.link->connected();
  if (client.phase != Phase::kUnclaimed && client.phase != Phase::kDismissed) idle_since_ = options_.now();
  switch (client.phase) {
    case Phase::kUnclaimed:
    case Phase::kGreeted:
      if (gone || options_.now() >= client.message_due) client.phase = Phase::kDismissed;
      break;
    case Phase::kOpening:
      if (gone) client.abandoned.raise();
      if (!client.opened.raised()) break;
      try {
        greet(client, client.opening.get());
      } catch (const std::exception& error) {
        // The client then boots for itself, meets the same, and has somebody to tell.
        log(gone ? LogLevel::kDebug : LogLevel::kWarning, "a client got no sandbox", error);
        client.phase = Phase::kDismissed;
      }
      break;
    case Phase::kRunning:
      advance_command(client, gone);
      break;
    case Phase::kAnswered:
      if (gone) client.phase = Phase::kDismissed;
      break;
    case Phase::kDismissed:
      break;
  }
}

void Supervisor::advance_command(Client& client, bool gone) {
  if (gone) client.session->cancel(client.command, {.reason = "its caller went away"});
  if (client.session->take_stop(client.command)) client.link->send(protocol::kStopped, protocol::kCommand);
  try {
    const std::optional<Result> result = client.session->take_result(client.command);
    if (!result && options_.now() >= client.busy_due) {
      client.busy_due = options_.now() + protocol::kBusyInterval;
      if (client.session->is_at_checkpoint(client.command))
        client.link->send(protocol::kBusy, protocol::kCommand);
    }
    if (!result) return;
    protocol::send_result(*client.link, *result);
  } catch (const Session::NotRun& error) {
    protocol::send_refusal(*client.link, error.what());
  }
  client.phase = gone ? Phase::kDismissed : Phase::kAnswered;
}

void Supervisor::accept_client() {
  if (!options_.listener) return;
  Fd socket(::accept4(options_.listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!socket && (errno == EAGAIN || errno == ECONNABORTED || errno == EINTR)) return;
  check(socket.get(), "accept a client");
  Client& client = clients_.emplace_back();
  client.message_due = options_.now() + kMessageTime;
  client.link.emplace(std::move(socket),
                      [this, &client](const wire::Frame& frame) { handle(client, frame); });
  if (options_.fingerprint.empty()) greet(client, options_.lasting);
}

void Supervisor::handle(Client& client, const wire::Frame& frame) {
  if (client.phase == Phase::kUnclaimed && frame.type == protocol::kClaim)
    return claim(client, wire::decode<protocol::Claim>(frame.payload));
  if (client.phase == Phase::kGreeted && frame.type == protocol::kRequest) return start(client, frame);
  if (client.phase != Phase::kRunning) return;
  Session& session = *client.session;
  if (frame.type == protocol::kResize)
    session.resize(client.command, wire::decode<wire::TerminalSize>(frame.payload));
  if (frame.type == protocol::kCancel) session.cancel(client.command, {.reason = frame.payload});
  if (frame.type == protocol::kSignal) {
    session.signal(client.command, static_cast<int>(wire::decode<wire::Number>(frame.payload).value));
    client.link->send(protocol::kSignalled, protocol::kCommand);
  }
}

void Supervisor::claim(Client& client, const protocol::Claim& claim) {
  const bool matches =
      claim.fingerprint == options_.fingerprint || (claim.fingerprint.empty() && options_.lasting);
  client.phase = Phase::kDismissed;
  if (matches && options_.lasting) return admit_to_lasting(client, claim);
  client.link->send(matches ? protocol::kMatch : protocol::kMismatch, 0, wire::encode(protocol::Match()));
  client.link->flush();
  if (!matches || claim.only_asking || state_ != State::kServing) return;
  const auto has_session = [](const Client& other) {
    return other.session || other.phase == Phase::kOpening;
  };
  if (static_cast<size_t>(std::ranges::count_if(clients_, has_session)) >= kMaxFreshSessions) return;
  std::packaged_task<std::unique_ptr<Session>()> open([this, &client] {
    return options_.open_fresh([&client](Poller& poller) {
      poller.on_readable(client.abandoned.fd(), [] { throw Error("its caller went away"); });
    });
  });
  client.opening = std::async(std::launch::async, [open = std::move(open), &client]() mutable {
    open();
    client.opened.raise();
    return open.get_future().get();
  });
  client.phase = Phase::kOpening;
}

// A client that is turned away here can still go to another sandbox, as nothing has run.
void Supervisor::admit_to_lasting(Client& client, const protocol::Claim& claim) {
  Sandbox& sandbox = options_.lasting->sandbox();
  protocol::Match match{sandbox.container().name(), unused_, options_.first_notes};
  if (!sandbox.verify()) return;
  const auto is_at_work = [](const Client& other) {
    return other.phase == Phase::kGreeted || other.phase == Phase::kRunning;
  };
  // Whoever names a session wants that very one. Any other caller wants what a boot of its own would give.
  std::optional<std::string> replaced;
  if (!claim.fingerprint.empty()) replaced = sandbox.container().find_replaced_mount();
  if (!claim.image.empty() && claim.image != sandbox.plan().image.identity())
    replaced = "the image " + sandbox.plan().image.name;
  if (replaced && std::ranges::none_of(clients_, is_at_work))
    return stop(*replaced + " was replaced on the host");
  if (replaced) {
    match.notes.push_back(*replaced +
                          " was replaced on the host, and this sandbox still has the old one. It starts anew "
                          "at the first call that finds no other command running");
  }
  client.link->send(protocol::kMatch, 0, wire::encode(match));
  greet(client, options_.lasting);
}

void Supervisor::greet(Client& client, std::shared_ptr<Session> session) {
  if (state_ != State::kServing) throw Error(ending_.reason);
  client.session = std::move(session);
  client.phase = Phase::kGreeted;
  client.message_due = options_.now() + kMessageTime;
  client.link->send(protocol::kGreeting, 0,
                    wire::encode(protocol::Greeting{.max_output = options_.max_output}));
}

void Supervisor::start(Client& client, const wire::Frame& request) {
  try {
    client.command = client.session->start(protocol::accept_command(*client.link, request, options_.timeout));
    client.phase = Phase::kRunning;
    client.busy_due = options_.now() + protocol::kBusyInterval;
    unused_ = false;
  } catch (const Error& error) {
    client.phase = Phase::kAnswered;
    protocol::send_refusal(*client.link, error.what());
  }
}

}  // namespace ironctl
