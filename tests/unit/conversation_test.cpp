#include <random>

#include "base/text.hpp"
#include "egress/inspection.hpp"
#include "support.hpp"

namespace ironctl {
namespace {

constexpr std::string_view kRealToken = "real/token+0123";
constexpr std::string_view kStandIn = "stand-in-456789";

// A client and a server that a test speaks for, with a secret for a.test.
class Exchange {
 public:
  explicit Exchange(const std::vector<UrlRule>& urls = {})
      : rules_(EgressRules::of({.allow_urls = urls, .secrets = {{.hosts = hosts_}}})) {}

  // Each returns what the other end gets.
  std::string ask(std::string_view bytes, size_t piece = SIZE_MAX) {
    return send(client, bytes, piece, server);
  }
  std::string answer(std::string_view bytes, size_t piece = SIZE_MAX) {
    return send(server, bytes, piece, client);
  }

  Side client;
  Side server;

 private:
  std::string send(Side& from, std::string_view bytes, size_t piece, Side& to) {
    std::string got;
    do {
      from.in.append(bytes.substr(0, piece));
      bytes.remove_prefix(std::min(piece, bytes.size()));
      for (conversation_.advance(client, server); !to.out.empty(); conversation_.advance(client, server)) {
        EXPECT_LE(to.out.size(), 2 * Side::kLimit);
        got += to.out.view();
        to.out.consume(to.out.size());
      }
    } while (!bytes.empty());
    return got;
  }

  std::vector<HostRule> hosts_{HostRule::parse("a.test")};
  EgressRules rules_;
  Inspection inspection_{rules_, Endpoint::parse("a.test:443"), true, [](const Traffic& /*news*/) {}};
  Conversation conversation_{
      {.target = inspection_.target, .secure = true, .inspect = [this](HttpHead& request) {
         return inspection_.admit(request, {{"A", hosts_, std::string(kStandIn), std::string(kRealToken)}});
       }}};
};

constexpr std::string_view kSentFields = "Host: a.test\r\nAccept-Encoding: identity\r\n";

TEST(Conversation, SendsOneRequestAtATimeToTheHostThatWasChecked) {
  Exchange exchange;
  EXPECT_EQ(exchange.ask(
                "POST https://b.test?q HTTP/1.1\r\nHost: b\r\nProxy-Authorization: x\r\nTransfer-Encoding: "
                "chunked\r\n\r\n2;note\r\nhi\r\n0\r\nAuthorization: late\r\n\r\nHEAD /2 HTTP/1.1\r\n\r\n"),
            fmt::format("POST /?q HTTP/1.1\r\n{}Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n",
                        kSentFields));
  const std::string first = "HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 204 None\r\n\r\n";
  EXPECT_EQ(exchange.answer(first), first);
  EXPECT_EQ(exchange.ask(""), fmt::format("HEAD /2 HTTP/1.1\r\n{}\r\n", kSentFields));
  const std::string second = "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n";
  EXPECT_EQ(exchange.answer(second), second);
  EXPECT_THAT(exchange.ask("PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", 1),
              testing::EndsWith("\r\n\r\n0\r\n\r\n"));
}

TEST(Conversation, RefusesWhatCouldBeFramedInTwoWays) {
  for (const char* fields :
       {"Content-Length: 1\r\nContent-Length: 2", "Content-Length: 1\r\nTransfer-Encoding: chunked",
        "Transfer-Encoding: chunked\r\nContent-Length: 1", "Transfer-Encoding: gzip",
        "Transfer-Encoding: gzip, chunked", "Transfer-Encoding : chunked", "Content-Length: +1",
        "A: b\nContent-Length: 1"}) {
    Exchange exchange;
    EXPECT_EQ(exchange.ask(fmt::format("POST / HTTP/1.1\r\n{}\r\n\r\n0\r\n\r\n", fields)), "") << fields;
    EXPECT_THAT(exchange.answer(""), testing::StartsWith("HTTP/1.1 400")) << fields;
  }
}

TEST(Conversation, AGetWithABodyKeepsItsFramingAndEndsTheConnection) {
  EXPECT_THAT(Exchange().ask("GET / HTTP/1.1\r\nConnection: Content-Length\r\nContent-Length: 2\r\n\r\nhi"),
              testing::EndsWith("Content-Length: 2\r\nConnection: close\r\n\r\nhi"));
}

TEST(Conversation, NoUpgradeButWebSocketEscapesInspection) {
  Exchange exchange;
  EXPECT_THAT(exchange.ask("GET / HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n"),
              testing::Not(HasSubstr("h2c")));
  EXPECT_THAT(exchange.answer("HTTP/1.1 101 Yes\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n"),
              testing::StartsWith("HTTP/1.1 502"));
  EXPECT_EQ(exchange.ask("PRI * HTTP/2.0\r\n\r\n"), "");

  Exchange declined({UrlRule::parse("GET,WEBSOCKET https://a.test/open")});
  declined.ask(
      "GET /open HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nGET /closed HTTP/1.1\r\n\r\n");
  EXPECT_THAT(declined.answer("HTTP/1.1 204 No\r\n\r\n"), HasSubstr("HTTP/1.1 403"));
  EXPECT_EQ(declined.ask(""), "");
}

TEST(Conversation, TheValueGoesOnlyIntoAuthenticationOfAnAllowedRequest) {
  const std::string request = fmt::format(
      " HTTP/1.1\r\nauthorization: Basic {0}\r\nX-Goog-Api-Key: {0}\r\nReferer: {0}\r\n\r\n", kStandIn);
  const std::vector urls{UrlRule::parse("GET https://a.test/open")};
  EXPECT_THAT(Exchange(urls).ask("GET /open" + request),
              HasSubstr(fmt::format("authorization: Basic {0}\r\nX-Goog-Api-Key: {0}\r\nReferer: {1}\r\n",
                                    kRealToken, kStandIn)));
  EXPECT_EQ(Exchange(urls).ask("GET /closed" + request), "");
}

TEST(Conversation, ACutResponseIsAnError) {
  for (const char* rest : {"Content-Length: 2\r\n\r\nx", "Transfer-Encoding: chunked\r\n\r\n1\r\nx\r\n"}) {
    Exchange exchange;
    exchange.ask("GET / HTTP/1.1\r\n\r\n");
    exchange.answer(fmt::format("HTTP/1.1 200 OK\r\n{}", rest));
    exchange.server.in_ended = true;
    EXPECT_THROW(exchange.answer(""), Error) << rest;
  }
}

TEST(Conversation, UnpacksABombInBoundedPieces) {
  const std::string content = std::string(20 * kMiB, '\0').append(kRealToken);
  std::string packed(kMiB, '\0');
  uLongf size = packed.size();
  ASSERT_EQ(::compress(reinterpret_cast<Bytef*>(packed.data()), &size,
                       reinterpret_cast<const Bytef*>(content.data()), content.size()),
            Z_OK);
  Exchange exchange;
  exchange.ask("GET / HTTP/1.0\r\nAccept-Encoding: gzip\r\n\r\n");
  const std::string got = exchange.answer(
      fmt::format("HTTP/1.1 200 OK\r\nContent-Encoding: deflate\r\nContent-Length: {}\r\n\r\n{}", size,
                  packed.substr(0, size)));
  EXPECT_TRUE(got == fmt::format("HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{}{}",
                                 content.substr(0, 20 * kMiB), kStandIn));
}

TEST(Conversation, AnyBodyInAnyPiecesArrivesWholeButForTheSecret) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    std::string sent;
    std::string expected;
    for (unsigned parts = random() % 20; parts > 0; --parts) {
      // A whole secret or a start of one, and then a byte that cannot complete it.
      const size_t length = std::min(random() % 25, kRealToken.size());
      const char byte = static_cast<char>(128 + random() % 128);
      sent.append(kRealToken.substr(0, length)).push_back(byte);
      expected.append(length == kRealToken.size() ? kStandIn : kRealToken.substr(0, length)).push_back(byte);
    }
    Exchange exchange;
    exchange.ask("GET / HTTP/1.1\r\n\r\n");
    const std::string head = fmt::format("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", sent.size() + 4);
    EXPECT_EQ(exchange.answer(fmt::format("{}{}real", head, sent), 1 + random() % 40),
              fmt::format("{}{}real", head, expected))
        << seed;
  }
}

TEST(Conversation, APackedFileThatWasNotAskedToBePackedKeepsItsBytesOrIsCut) {
  for (const bool has_secret : {false, true}) {
    const std::string content = fmt::format("a file {}", has_secret ? kRealToken : "");
    std::string packed(100, '\0');
    uLongf size = packed.size();
    ASSERT_EQ(::compress(reinterpret_cast<Bytef*>(packed.data()), &size,
                         reinterpret_cast<const Bytef*>(content.data()), content.size()),
              Z_OK);
    const std::string response =
        fmt::format("HTTP/1.1 200 OK\r\nContent-Encoding: deflate\r\nContent-Length: {}\r\n\r\n{}", size,
                    packed.substr(0, size));
    Exchange exchange;
    exchange.ask("GET / HTTP/1.1\r\n\r\n");
    if (has_secret) {
      EXPECT_THROW(exchange.answer(response), Error);
    } else {
      EXPECT_EQ(exchange.answer(response, 3), response);
    }
  }
}

TEST(Conversation, AReadOnlyRuleAdmitsNoDisguisedWrite) {
  for (const char* fields : {"Connection: Upgrade\r\nUpgrade: websocket", "X_HTTP_Method_Override: DELETE"})
    EXPECT_EQ(Exchange({UrlRule::parse("GET https://a.test/**")})
                  .ask(fmt::format("GET / HTTP/1.1\r\n{}\r\n\r\n", fields)),
              "")
        << fields;
}

TEST(Scrubber, WhatIsHeldBackTellsNothingOfASecretButItsStart) {
  const auto passed = [](const std::string& secret, std::string text) {
    Scrubber scrubber;
    scrubber.add_with_encodings(secret, std::string(kStandIn));
    scrubber.scrub(text, false);
    return text;
  };
  for (const char* guess : {"x ghp_1A", "x ghp_1AAAA", "x ghp_1B", "x ghp_1AAAB", "x g"})
    EXPECT_EQ(passed("ghp_1AAAAAAAAAA", guess), passed("ghp_1BBBBBBBBBB", guess)) << guess;
  EXPECT_EQ(passed("ghp_1AAAAAAAAAA", "data: ghp\n\n"), "data: ghp\n\n");
}

TEST(Scrubber, FindsASecretInItsUsualEncodings) {
  Scrubber scrubber;
  scrubber.add_with_encodings(std::string(kRealToken), std::string(kStandIn));
  for (const std::string before : {"", "a", "a:"}) {
    std::string text = to_base64(fmt::format("{}{}!", before, kRealToken));
    scrubber.scrub(text, true);
    EXPECT_THAT(from_base64(text), HasSubstr(kStandIn.substr(1, kStandIn.size() - 2)));
  }
  std::string text = "real%2Ftoken%2B0123 real\\/token+0123";
  scrubber.scrub(text, true);
  EXPECT_EQ(text, "stand-in-456789xxxx stand-in-456789x");
}

TEST(Placeholder, HasTheFormThatClientsCheckAndNothingElseOfTheToken) {
  const std::string rest(90, 'Z');
  for (const std::string prefix : {"ghp_", "github_pat_", "sk-ant-api03-", "sk-", "npm_", ""}) {
    const std::string placeholder = make_placeholder(prefix + rest);
    EXPECT_THAT(placeholder, testing::MatchesRegex(prefix + "[0-9a-f]{90}"));
    EXPECT_NE(placeholder, make_placeholder(prefix + rest));
  }
  const std::vector<std::string> parts = split(make_placeholder("eyJhbGc.eyJz." + rest), '.');
  ASSERT_EQ(parts.size(), 3U);
  EXPECT_EQ(from_base64(parts[1]), R"({"exp":4102444800})");
}

}  // namespace
}  // namespace ironctl
