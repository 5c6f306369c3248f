#include <sys/socket.h>

#include <array>
#include <csignal>

#include "support.hpp"
#include "wire/link.hpp"

namespace ironctl::wire {
namespace {

class LinkTest : public testing::Test {
 protected:
  LinkTest() { std::signal(SIGPIPE, SIG_IGN); }

  void pump() {
    for (int round = 0; round < 200; ++round) {
      Poller poller;
      sender_.watch(poller);
      receiver_.watch(poller);
      poller.at(Clock::now(), [] {});
      poller.wait();
    }
  }

  void inject(Type type, uint32_t id, uint32_t size) {
    const std::array<uint32_t, 3> header{static_cast<uint32_t>(type), id, size};
    write_all(raw_.get(), {reinterpret_cast<const char*>(header.data()), sizeof header}, "a frame");
  }

  std::pair<Fd, Fd> ends_ = make_socket_pair();
  Fd raw_ = duplicate(ends_.first.get());
  Link sender_{std::move(ends_.first), [](const Frame& /*frame*/) {}};
  Link receiver_{std::move(ends_.second), [](const Frame& /*frame*/) {}};
};

TEST_F(LinkTest, AStalledStreamHoldsUpNoOther) {
  Pipe unread = make_pipe();
  receiver_.import_stream(1, std::move(unread.write));
  std::string received;
  receiver_.import_stream(2, [&](std::string_view bytes) { received += bytes; });
  const std::string data(3 * kWindow, 'x');
  sender_.export_bytes(1, data);
  sender_.export_bytes(2, data);
  pump();
  EXPECT_EQ(received.size(), data.size());
  EXPECT_FALSE(receiver_.active(2));
  EXPECT_TRUE(sender_.active(1));

  unread.read.reset();
  pump();
  EXPECT_FALSE(sender_.active(1));
  EXPECT_TRUE(receiver_.connected());
}

TEST_F(LinkTest, WindingDownEndsAStreamThatIsStillOpen) {
  Pipe pipe = make_pipe();
  std::string received;
  receiver_.import_stream(1, [&](std::string_view bytes) { received += bytes; });
  sender_.export_stream(1, std::move(pipe.read));
  write_all(pipe.write.get(), "last words", "a pipe");
  sender_.wind_down(1, false);
  pump();
  EXPECT_EQ(received, "last words");
  EXPECT_FALSE(receiver_.active(1));
}

TEST_F(LinkTest, CutsOffAPeerThatAnnouncesAHugeFrame) {
  inject(Type::kReport, 0, 0xffffffff);
  pump();
  EXPECT_FALSE(receiver_.connected());
  EXPECT_THAT(receiver_.fault(), HasSubstr("too large"));
}

TEST_F(LinkTest, CutsOffAPeerThatIgnoresTheWindow) {
  Pipe unread = make_pipe();
  receiver_.import_stream(1, std::move(unread.write));
  for (int i = 0; i < 3; ++i) sender_.send(Type::kData, 1, std::string(kWindow, 'x'));
  pump();
  EXPECT_THAT(receiver_.fault(), HasSubstr("overran its window"));
}

TEST(Messages, SurviveTheTripAndRefuseEveryCut) {
  const std::string bytes =
      encode(Start{.program = "sh", .argv = {"a", ""}, .directory = "/tmp", .merge_output = true});
  EXPECT_THAT(decode<Start>(bytes).argv, ElementsAre("a", ""));
  EXPECT_TRUE(decode<Start>(bytes).merge_output);
  for (size_t size = 0; size < bytes.size(); ++size)
    EXPECT_THROW(decode<Start>(bytes.substr(0, size)), Error);
}

}  // namespace
}  // namespace ironctl::wire
