#include "session/supervisor.hpp"

#include <csignal>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "fake_guest.hpp"

namespace ironctl {
namespace {

namespace protocol = session_protocol;

// A client that says only what the test tells it to.
struct ScriptedClient {
  explicit ScriptedClient(const std::string& directory)
      : link(protocol::connect_in(directory), [this](const wire::Frame& frame) {
          heard.push_back(frame.type);
          if (frame.type == protocol::kReply) reply = wire::decode<protocol::Reply>(frame.payload);
        }) {}

  void claim(const std::string& fingerprint) {
    link.send(protocol::kClaim, 0, wire::encode(protocol::Claim{fingerprint}));
  }
  void request(const std::string& script) {
    link.send(protocol::kRequest, protocol::kCommand, wire::encode(protocol::Request{.script = script}));
  }

  std::vector<wire::Type> heard;
  protocol::Reply reply;
  wire::Link link;
};

class SupervisorTest : public testing::Test {
 protected:
  SupervisorTest() { make_dirs(state); }

  std::unique_ptr<Session> open_session(Lifetime lifetime) {
    return std::make_unique<Session>(guest.boot(lifetime, [this] { return now; }),
                                     Session::Options{.state = state});
  }

  void start(Supervisor::Options options) {
    options.listener = protocol::listen_in(open_dir(state));
    options.now = [this] { return now; };
    supervisor.emplace(std::move(options));
  }

  void watch_others(Poller& poller) {
    guest.watch(poller);
    for (ScriptedClient& client : clients) client.link.watch(poller);
  }

  void pass(Clock::duration time = {}) {
    now += time;
    settle([this](Poller& poller) {
      watch_others(poller);
      supervisor->watch(poller);
    });
  }

  ScriptedClient& running_client(const std::string& script) {
    ScriptedClient& client = clients.emplace_back(state);
    client.request(script);
    pass();
    return client;
  }

  // "COMMAND OUTCOME NOTES" for each line.
  [[nodiscard]] std::vector<std::string> audited() const {
    std::vector<std::string> lines = split(try_read_file(state + "/audit.jsonl").value_or(""), '\n');
    for (std::string& line : lines) {
      const Json entry = parse_json(line);
      line = text_member(entry, "command") + " " + text_member(entry, "outcome") + " " +
             member(entry, "notes").dump();
    }
    return lines;
  }

  Scratch scratch;
  const std::string state = scratch / "state";
  Clock::time_point now = Clock::now();
  FakeGuest guest;
  std::list<ScriptedClient> clients;
  std::optional<Supervisor> supervisor;
};

TEST_F(SupervisorTest, ItAnswersEachClientWithItsOwnResult) {
  start({.lasting = open_session(Lifetime::kLasting)});
  const ScriptedClient& first = running_client("first");
  const ScriptedClient& second = running_client("second");
  guest.exit(2, W_EXITCODE(2, 0));
  pass();
  EXPECT_THAT(first.heard, ElementsAre(protocol::kGreeting));
  EXPECT_EQ(second.reply.exit_code, 2U);
  EXPECT_THAT(audited(), ElementsAre("second exited []"));
}

TEST_F(SupervisorTest, ItPassesOnEverySortOfSteering) {
  start({.lasting = open_session(Lifetime::kLasting)});
  wire::Link& link = running_client("work").link;
  link.send(protocol::kSignal, 1, wire::encode(wire::Number{SIGINT}));
  link.send(protocol::kResize, 1, wire::encode(wire::TerminalSize{24, 80}));
  link.send(protocol::kCancel, 1, "enough");
  pass();
  for (const wire::Type type : {wire::Type::kSignal, wire::Type::kResize, wire::Type::kCancel})
    EXPECT_EQ(guest.count(type), 1);
}

TEST_F(SupervisorTest, ACallerThatGoesAwayTakesOnlyItsCommandAlong) {
  start({.lasting = open_session(Lifetime::kLasting)});
  running_client("work");
  clients.clear();
  pass();
  guest.exit(1, SIGKILL);
  guest.send(wire::Type::kCancelled, 1);
  pass();
  EXPECT_THAT(audited(), ElementsAre(R"(work killed ["its caller went away"])"));
  EXPECT_EQ(supervisor->state(), Supervisor::State::kServing);
}

TEST_F(SupervisorTest, AnotherFingerprintRunsNothingAndKeepsNothingAlive) {
  start({.lasting = open_session(Lifetime::kLasting), .fingerprint = "mine", .idle_limit = 10s});
  pass(9s);
  ScriptedClient& stranger = clients.emplace_back(state);
  stranger.claim("other");
  stranger.request("work");
  pass();
  EXPECT_THAT(stranger.heard, ElementsAre(protocol::kMismatch));
  EXPECT_EQ(guest.count(wire::Type::kStart), 0);
  pass(1s);
  EXPECT_EQ(supervisor->state(), Supervisor::State::kDone);
}

TEST_F(SupervisorTest, TheIdleTimeStartsWhenTheLastClientLeaves) {
  start({.lasting = open_session(Lifetime::kLasting), .idle_limit = 10s});
  running_client("work");
  pass(60s);
  guest.exit(1, 0);
  pass();
  clients.clear();
  pass();
  pass(9999ms);
  EXPECT_EQ(supervisor->state(), Supervisor::State::kServing);
  pass(1ms);
  EXPECT_EQ(supervisor->state(), Supervisor::State::kDone);
  EXPECT_TRUE(supervisor->ended_on_request());
  EXPECT_TRUE(guest.killed);
}

TEST_F(SupervisorTest, AClientOfASandboxThatMustEndIsTurnedAwayBeforeItsCommand) {
  start({.lasting = open_session(Lifetime::kLasting), .fingerprint = "mine"});
  guest.reason_to_end = "its image is gone";
  ScriptedClient& client = clients.emplace_back(state);
  client.claim("mine");
  pass();
  EXPECT_THAT(client.heard, ElementsAre());
  EXPECT_FALSE(client.link.connected());
  EXPECT_EQ(supervisor->ending().reason, "its image is gone");
  EXPECT_FALSE(supervisor->ended_on_request());
}

TEST_F(SupervisorTest, AReplacedMountEndsItOnlyWhenNoOtherCommandRuns) {
  start({.lasting = open_session(Lifetime::kLasting), .fingerprint = "mine"});
  const auto call = [&]() -> ScriptedClient& {
    ScriptedClient& client = clients.emplace_back(state);
    client.claim("mine");
    client.request("work");
    pass();
    return client;
  };
  call();
  guest.replaced_mount = "/data";
  EXPECT_THAT(call().heard, ElementsAre(protocol::kMatch, protocol::kGreeting));
  for (const uint32_t id : {1, 2}) guest.exit(id, 0);
  pass();
  EXPECT_FALSE(call().link.connected());
  EXPECT_EQ(supervisor->ending().reason, "/data was replaced on the host");
}

TEST_F(SupervisorTest, ItsOwnFailureReachesTheClientAndTheAuditLog) {
  start({.lasting = open_session(Lifetime::kLasting)});
  ScriptedClient& client = running_client("work");
  std::thread failing(
      [this] { supervisor->serve([](Poller& /*poller*/) { throw std::logic_error("a bug"); }); });
  while (client.reply.notes.empty() && client.link.connected()) {
    Poller poller;
    client.link.watch(poller);
    poller.wait();
  }
  EXPECT_THAT(client.reply.notes, ElementsAre("the supervisor failed: a bug"));
  clients.clear();
  failing.join();
  EXPECT_THAT(audited(), ElementsAre(R"(work killed ["the supervisor failed: a bug"])"));
}

TEST_F(SupervisorTest, AStandbyServesSixteenAndTurnsTheNextAway) {
  start({.open_fresh = [](const Watcher& watcher) -> std::unique_ptr<Session> {
           while (true) {
             Poller poller;
             watcher(poller);
             poller.wait();
           }
         },
         .fingerprint = "mine"});
  for (int count = 0; count < 17; ++count) {
    clients.emplace_back(state).claim("mine");
    pass();
    EXPECT_EQ(clients.back().link.connected(), count < 16) << count;
  }
}

TEST_F(SupervisorTest, ACommandIsAuditedThoughNobodyTakesItsResult) {
  open_session(Lifetime::kOneCommand)->start({.script = "work"});
  EXPECT_THAT(audited(), ElementsAre(R"(work killed ["ironctl gave the command up"])"));
  EXPECT_TRUE(guest.killed);
}

// A running supervisor may be of an earlier release.
TEST(SessionProtocol, KeepsItsReleasedNumbersAndLayout) {
  EXPECT_THAT((std::array{protocol::kRequest, protocol::kSignal, protocol::kResize, protocol::kCancel,
                          protocol::kGreeting, protocol::kSignalled, protocol::kReply, wire::Type::kData,
                          wire::Type::kRefuse}),
              ElementsAre(wire::Type{6}, wire::Type{7}, wire::Type{8}, wire::Type{9}, wire::Type{12},
                          wire::Type{13}, wire::Type{17}, wire::Type{1}, wire::Type{4}));
  const auto words = [](const std::vector<std::string>& hex) {
    std::string text;
    for (const std::string& word : hex) text += word.size() == 2 ? word + "00000000000000" : word.substr(1);
    return text;
  };
  // A word with a leading "=" is text, and any other a number.
  EXPECT_EQ(to_hex(wire::encode(protocol::Greeting{.max_output = 9})), words({"01", "09"}));
  const std::string request = wire::encode(protocol::Request{"s", {"a"}, 5, "/", {2, 3}, "t", true});
  const std::string released_request =
      words({"01", "=73", "01", "01", "=61", "05", "01", "=2f", "02", "03", "01", "=74", "01"});
  EXPECT_THAT(to_hex(request), testing::StartsWith(released_request));
  EXPECT_TRUE(wire::decode<protocol::Request>(request.substr(0, released_request.size() / 2)).merge_output);
  const std::string reply = wire::encode(protocol::Reply{"r", 7, 4, 5, "i", "c", {"n"}, true});
  const std::string released_reply =
      words({"01", "=72", "07", "04", "05", "01", "=69", "01", "=63", "01", "01", "=6e", "01"});
  EXPECT_THAT(to_hex(reply), testing::StartsWith(released_reply));
  EXPECT_TRUE(wire::decode<protocol::Reply>(reply.substr(0, released_reply.size() / 2)).interrupted);
}

}  // namespace
}  // namespace ironctl
