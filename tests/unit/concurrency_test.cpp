// The parts that have threads, each kept busy enough for ThreadSanitizer to check it.
#include <fmt/core.h>
#include <pthread.h>

#include <csignal>
#include <future>
#include <latch>
#include <nlohmann/json.hpp>

#include "base/loopback.hpp"
#include "base/relay.hpp"
#include "base/text.hpp"
#include "base/work_thread.hpp"
#include "copy/make_copy.hpp"
#include "copy/private_copy.hpp"
#include "egress/gateway.hpp"
#include "image/unpack/read_ahead.hpp"
#include "mcp/connection.hpp"
#include "support.hpp"

namespace ironctl {
namespace {

constexpr int kThreads = 4;
constexpr int kRounds = 100;

void on_many_threads(const std::function<void(int)>& work) {
  std::array<std::future<void>, kThreads> threads;
  for (int i = 0; i < kThreads; ++i) threads.at(i) = std::async(std::launch::async, work, i);
  for (auto& thread : threads) thread.get();
}

TEST(Concurrency, AWorkThreadKeepsEachCallersOrderAndFinishesAll) {
  std::array<int, kThreads> next{};
  {
    WorkThread worker;
    on_many_threads([&](int caller) {
      EXPECT_EQ(failure_of([&] { worker.call([] { throw Error("passed on"); }); }), "passed on");
      for (int i = 0; i < kRounds; ++i) worker.post([&next, caller, i] { EXPECT_EQ(next.at(caller)++, i); });
    });
  }
  EXPECT_THAT(next, testing::Each(kRounds));
}

TEST(Concurrency, AQueueRunsAndHoldsNoMoreThanItsBounds) {
  std::latch started(2);
  std::latch released(1);
  std::atomic<int> late = 0;
  mcp::CallQueue queue(2, 3);
  for (int i = 0; i < 2; ++i) queue.submit(nullptr, [&] { started.count_down(), released.wait(); });
  started.wait();
  std::atomic<int> taken = 0;
  on_many_threads([&](int /*thread*/) { taken += queue.submit(&late, [&] { ++late; }) ? 1 : 0; });
  EXPECT_EQ(taken, 3);
  EXPECT_TRUE(queue.withdraw(&late));
  EXPECT_EQ(late, 0);
  released.count_down();
}

TEST(Concurrency, AJobIsEitherRunOrWithdrawn) {
  std::array<std::atomic<int>, size_t{kThreads} * kRounds> fates{};
  {
    mcp::CallQueue queue(3, 8);
    on_many_threads([&](int thread) {
      for (int i = 0; i < kRounds; ++i) {
        std::atomic<int>& fate = fates.at(thread * kRounds + i);
        if (!queue.submit(&fate, [&fate] { ++fate; }) || (i % 2 == 0 && queue.withdraw(&fate))) ++fate;
      }
    });
  }
  for (const auto& fate : fates) ASSERT_EQ(fate, 1);
}

// "echo" answers with its arguments, and "wait" does so once it is stopped.
class EchoTools final : public mcp::Tools {
 public:
  [[nodiscard]] Json list(mcp::Revision /*revision*/) const override { return Json::array(); }
  mcp::PreparedCall prepare(std::string_view tool, const Json& arguments) override {
    return [waits = tool == "wait", text = text_member(arguments, "text")](const mcp::CallContext& context) {
      if (waits) is_readable(context.stop.fd(), -1);
      context.answer({.text = text});
    };
  }
};

std::string call_of(std::string_view tool, int id) {
  return fmt::format(
      R"({{"jsonrpc":"2.0","id":{1},"method":"tools/call","params":{{"name":"{0}","arguments":{{"text":"<{1}>"}}}}}})",
      tool, id);
}

TEST(Concurrency, EachCallIsAnsweredOnceAndWithItsOwnResult) {
  constexpr int kCalls = kThreads * kRounds;
  // The last ones are still running or waiting when the connection ends.
  std::vector<std::vector<std::string>> replies(kCalls + 5);
  const auto outlet = [&](int id) {
    return mcp::Outlet{[&replies, id](const mcp::Reply& reply) { replies[id].push_back(reply.text); }};
  };
  EchoTools tools;
  mcp::CallQueue queue(3, replies.size());
  {
    mcp::Connection connection(tools, queue);
    on_many_threads([&](int thread) {
      for (int id = thread; id < kCalls; id += kThreads) {
        connection.receive(call_of(id % 3 == 0 ? "wait" : "echo", id), outlet(id));
        if (id % 3 != 0) continue;
        connection.receive(
            fmt::format(
                R"({{"jsonrpc":"2.0","method":"notifications/cancelled","params":{{"requestId":{}}}}})", id),
            {[](const mcp::Reply& reply) { EXPECT_EQ(reply.text, ""); }});
      }
    });
    EXPECT_TRUE(connection.wait_until_idle(Clock::now() + std::chrono::minutes(1)));
    for (int id = kCalls; id < std::ssize(replies); ++id) connection.receive(call_of("wait", id), outlet(id));
  }
  for (int id = 0; id < std::ssize(replies); ++id) {
    ASSERT_EQ(replies[id].size(), 1) << id;
    const std::string own = fmt::format(id < kCalls ? fmt::runtime("<{}>") : fmt::runtime("\"id\":{},"), id);
    EXPECT_TRUE(id < kCalls && id % 3 == 0 ? replies[id][0].empty() : contains(replies[id][0], own))
        << id << ": " << replies[id][0];
  }
}

// The reply to a call, when it comes.
std::future<mcp::Reply> send_call(mcp::Connection& connection, std::string_view tool, int id) {
  const auto promise = std::make_shared<std::promise<mcp::Reply>>();
  std::future<mcp::Reply> reply = promise->get_future();
  connection.receive(call_of(tool, id), {[promise](const mcp::Reply& given) { promise->set_value(given); }});
  return reply;
}

TEST(Concurrency, AStopPassesAFullQueue) {
  EchoTools tools;
  mcp::CallQueue queue(1, 1);
  mcp::Connection connection(tools, queue);
  for (const int id : {1, 2}) send_call(connection, "wait", id);
  EXPECT_EQ(send_call(connection, "sandbox_changes", 3).get().kind, mcp::Reply::Kind::kBusy);
  std::future<mcp::Reply> stop = send_call(connection, "sandbox_stop", 4);
  ASSERT_EQ(stop.wait_for(std::chrono::minutes(1)), std::future_status::ready);
  EXPECT_THAT(stop.get().text, HasSubstr("<4>"));
}

TEST(Concurrency, StopsHaveTheirOwnBounds) {
  constexpr auto kStop = mcp::CallQueue::Lane::kStop;
  std::latch started(mcp::kMaxRunningStops);
  std::latch released(1);
  mcp::CallQueue queue(1, 1);
  for (size_t i = 0; i < mcp::kMaxRunningStops; ++i)
    queue.submit(
        nullptr, [&] { started.count_down(), released.wait(); }, kStop);
  started.wait();
  for (size_t i = 0; i < mcp::kMaxWaitingStops; ++i)
    EXPECT_TRUE(queue.submit(
        &queue, [] {}, kStop));
  EXPECT_FALSE(queue.submit(
      &queue, [] {}, kStop));
  EXPECT_THAT(queue.busy_message(kStop), HasSubstr("8 stops are running and 32 are waiting"));
  EXPECT_EQ(queue.load().running, mcp::kMaxRunningStops);
  EXPECT_TRUE(queue.withdraw(&queue));
  EXPECT_EQ(queue.load().waiting, 0);
  EXPECT_TRUE(queue.submit(nullptr, [] {}));
  released.count_down();
}

// While it lives no thread can start, since no stack of the default size can be mapped.
class NoNewThreads {
 public:
  NoNewThreads() {
    pthread_attr_t huge;
    ::pthread_getattr_default_np(&usual_);
    ::pthread_attr_init(&huge);
    ::pthread_attr_setstacksize(&huge, size_t{1} << 60);
    ::pthread_setattr_default_np(&huge);
    ::pthread_attr_destroy(&huge);
  }
  NoNewThreads(const NoNewThreads&) = delete;
  NoNewThreads& operator=(const NoNewThreads&) = delete;
  ~NoNewThreads() {
    ::pthread_setattr_default_np(&usual_);
    ::pthread_attr_destroy(&usual_);
  }

 private:
  pthread_attr_t usual_{};
};

TEST(Concurrency, ACallWithNoWorkerIsRefusedAndNotQueued) {
  EchoTools tools;
  mcp::CallQueue queue(1, 1);
  mcp::Connection connection(tools, queue);
  {
    const NoNewThreads limit;
    EXPECT_THAT(send_call(connection, "echo", 1).get().text, HasSubstr("did not run: cannot start a thread"));
  }
  EXPECT_EQ(queue.load().waiting, 0);
  EXPECT_FALSE(connection.has_calls());
  EXPECT_THAT(send_call(connection, "echo", 1).get().text, HasSubstr("<1>"));
}

TEST(Concurrency, AJobWaitsForABusyWorkerIfNoOtherCanStart) {
  std::latch released(1);
  int runs = 0;
  {
    mcp::CallQueue queue(2, 1);
    queue.submit(nullptr, [&] { released.wait(); });
    const NoNewThreads limit;
    EXPECT_NO_THROW(queue.submit(nullptr, [&] { ++runs; }));
    released.count_down();
  }
  EXPECT_EQ(runs, 1);
}

TEST(Concurrency, ABatchIsAnsweredAsOne) {
  EchoTools tools;
  mcp::CallQueue queue(kThreads, kRounds);
  mcp::Connection connection(tools, queue);
  connection.receive(
      R"({"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-03-26"}})",
      {[](const mcp::Reply& /*reply*/) {}});
  std::vector<std::string> calls(kRounds);
  for (int id = 0; id < kRounds; ++id) calls[id] = call_of("echo", id);
  std::vector<std::string> replies;
  connection.receive("[" + join(calls, ",") + "]",
                     {[&](const mcp::Reply& reply) { replies.push_back(reply.text); }});
  ASSERT_TRUE(connection.wait_until_idle(Clock::now() + std::chrono::minutes(1)));
  ASSERT_EQ(replies.size(), 1);
  for (int id = 0; id < kRounds; ++id) EXPECT_THAT(replies[0], HasSubstr(fmt::format("<{}>", id)));
}

// Counts up, and then fails.
class Counter final : public Source {
 public:
  explicit Counter(int end) : end_(end) {}
  std::string_view next() override {
    if (count_ == end_) throw Error("the end");
    return piece_ = std::to_string(count_++);
  }

 private:
  int end_;
  int count_ = 0;
  std::string piece_;
};

TEST(Concurrency, ReadingAheadKeepsTheOrderAndFailsLast) {
  Counter counter(1000);
  ReadAhead ahead(counter);
  for (int i = 0; i < 1000; ++i) ASSERT_EQ(ahead.next(), std::to_string(i));
  EXPECT_EQ(failure_of([&] { ahead.next(); }), "the end");
}

TEST(Concurrency, ReadingAheadCanBeAbandoned) {
  Counter endless(-1);
  EXPECT_EQ(ReadAhead(endless).next(), "0");
  EXPECT_LT(std::stoi(std::string(endless.next())), 100);
}

TEST(Concurrency, RelaysCarryEveryByte) {
  const Scratch scratch;
  std::string text;
  for (int i = 0; i < 300'000; ++i) text += std::to_string(i);
  scratch.put("in", text);
  InputRelay input(open_at(AT_FDCWD, scratch / "in", O_RDONLY).get());
  OutputRelay output(open_at(AT_FDCWD, scratch / "out", O_WRONLY | O_CREAT).get(), "out");
  write_all(output.take_pipe().get(), read_to_end(input.take_pipe().get(), "in"), "out");
  input.check();
  output.finish();
  EXPECT_TRUE(read_file(scratch / "out") == text);
}

TEST(Concurrency, TwoThreadsCopyAndCompareATreeWithoutGapOrOverlap) {
  const Scratch scratch;
  const auto name = [](int i) { return fmt::format("{}/{}/{}", i % 7, i % 3, i); };
  for (int i = 0; i < kRounds; ++i) scratch.put("work/" + name(i), "old");
  const WorkspaceCopy paths{scratch / "work", scratch / "session"};
  const Locations locations{.state = scratch / "state"};
  make_copy(paths, locations, {});
  PrivateCopy copy(paths, locations);
  size_t files = 0;
  walk_tree(copy.store(), copy.baseline().root,
            [&](auto&, const TreeEntry& entry) { files += entry.is_leaf() ? 1 : 0; });
  EXPECT_EQ(files, kRounds);
  for (int i = 0; i < kRounds; i += 2) scratch.put("session/copy/" + name(i), "newer");
  EXPECT_EQ(copy.review().files().size(), kRounds / 2);
}

TEST(Concurrency, EachProxyConnectionGetsItsOwnVerdict) {
  std::signal(SIGPIPE, SIG_IGN);
  const Fd listener = listen_on_loopback(0);
  const auto target = [&](size_t i) {
    return fmt::format("{}:{}", i % 2 == 0 ? "127.0.0.1" : "unlisted.test", port_of(listener));
  };
  const Policy policy{.network = Network::kRestricted, .allow_hosts = {HostRule::parse(target(0))}};
  std::optional<Gateway> gateway;
  auto [ours, theirs] = make_socket_pair();
  wire::Link host(std::move(ours), [&](const wire::Frame& frame) { gateway->handle(frame); });
  wire::Link guest(std::move(theirs), nullptr);
  gateway.emplace(policy, host);

  std::array<std::string, 16> answers;
  for (uint32_t i = 0; i < answers.size(); ++i) {
    const uint32_t id = wire::guests_connection(i);
    guest.send(wire::Type::kArrival, id, wire::encode(wire::Arrival()));
    guest.import_stream(id, [&answer = answers.at(i)](std::string_view bytes) { answer += bytes; });
    guest.send(wire::Type::kData, id, fmt::format("CONNECT {} HTTP/1.1\r\n\r\n", target(i)));
  }
  Traffic traffic;
  for (bool late = false; !late && std::count(answers.begin(), answers.end(), "") > 0;) {
    Poller poller;
    poller.at(Clock::now() + std::chrono::minutes(1), [&] { late = true; });
    gateway->watch(poller);
    guest.watch(poller);
    host.watch(poller);
    poller.wait();
    Traffic news = gateway->take_traffic();
    traffic.reached.merge(news.reached);
    traffic.refused.merge(news.refused);
  }
  for (size_t i = 0; i < answers.size(); ++i)
    EXPECT_THAT(answers.at(i), HasSubstr(i % 2 == 0 ? " 200 " : " 403 "));
  EXPECT_THAT(traffic.reached, ElementsAre(target(0)));
  EXPECT_THAT(traffic.refused, ElementsAre(testing::Key(target(1))));
}

}  // namespace
}  // namespace ironctl
