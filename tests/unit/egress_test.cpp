#include "egress/http_request.hpp"
#include "egress/rules.hpp"
#include "runtime/id_map.hpp"
#include "support.hpp"
#include "workspace/git.hpp"

namespace ironctl {
namespace {

EgressRules rules(Network network, const std::vector<std::string>& hosts) {
  EgressRules made{network};
  for (const std::string& host : hosts) made.hosts.push_back(HostRule::parse(host));
  return made;
}

TEST(Egress, AllowReachesOnlyPublicAddressesHoweverTheyAreSpelled) {
  const EgressRules open = rules(Network::kAllow, {});
  for (const char* host : {"127.0.0.1",
                           "127.1",
                           "0x7f000001",
                           "2130706433",
                           "0177.0.0.1",
                           "0.0.0.0",
                           "10.1.2.3",
                           "172.31.255.255",
                           "192.168.0.1",
                           "169.254.169.254",
                           "100.64.0.1",
                           "224.0.0.1",
                           "255.255.255.255",
                           "::1",
                           "::",
                           "fe80::1",
                           "fd00::1",
                           "ff02::1",
                           "::ffff:10.0.0.1",
                           "::127.0.0.1",
                           "64:ff9b::a00:1",
                           "2002:c0a8:1::"}) {
    const Endpoint target = Endpoint::from_host(host, 80);
    EXPECT_FALSE(open.permits(target)) << host;
    EXPECT_FALSE(open.permits_resolved(target.address.value(), 80)) << host;
  }
  for (const char* host :
       {"1.1.1.1", "172.32.0.1", "100.128.0.1", "2606:4700::1", "64:ff9b::101:101", "example.com"}) {
    EXPECT_TRUE(open.permits(Endpoint::from_host(host, 80))) << host;
  }
}

TEST(Egress, RestrictedMatchesWholeNamesAndPorts) {
  const EgressRules some =
      rules(Network::kRestricted, {"Example.com", "*.example.org:443", "10.0.0.5:8080", "[fd00::1]"});
  for (const char* target : {"EXAMPLE.com.:22", "a.b.example.org:443", "10.0.0.5:8080",
                             "[::ffff:10.0.0.5]:8080", "[fd00:0::1]:1"}) {
    EXPECT_TRUE(some.permits(Endpoint::parse(target))) << target;
  }
  for (const char* target : {"a.example.com:80", "example.com.evil.net:80", "example.org:443",
                             "badexample.org:443", "a.example.org:80", "10.0.0.5:80", "1.1.1.1:80"}) {
    EXPECT_FALSE(some.permits(Endpoint::parse(target))) << target;
  }
  EXPECT_TRUE(some.permits_resolved(IpAddress::parse("10.0.0.5").value(), 8080));
  EXPECT_FALSE(some.permits_resolved(IpAddress::parse("10.0.0.6").value(), 8080));
}

TEST(Egress, RefusesPatternsThatAreNoHosts) {
  for (const char* text : {"", "*", "*.", "a*.com", "a b", "a..b", "-a.com", "a.com:0", "a.com:99999",
                           "10.0.0.0/8", "10.1", "1.2.3.999", "*.1.2.3.4", "u@a.com"}) {
    EXPECT_THROW(HostRule::parse(text), Error) << text;
  }
}

TEST(ProxyRequest, PassesOnOneRequestInAnyPieces) {
  const std::string sent =
      "POST http://A.com?q HTTP/1.1\r\nHost: b\r\nProxy-Authorization: x\r\nX: y\r\nTransfer-Encoding: "
      "chunked\r\n\r\n"
      "2;note\r\nhi\r\n0\r\n\r\nGET http://b/ HTTP/1.1\r\n\r\n";
  const std::string head =
      "POST /?q HTTP/1.1\r\nHost: a.com\r\nConnection: close\r\nTransfer-Encoding: chunked\r\nX: y\r\n\r\n";
  ProxyRequest whole;
  ASSERT_TRUE(whole.read_head(sent));
  EXPECT_EQ(whole.head_for(nullptr), head);
  EXPECT_EQ(whole.body_from(""), "2\r\nhi\r\n0\r\n\r\n");

  ProxyRequest slow;
  size_t at = 0;
  while (!slow.read_head(sent.substr(at++, 1))) continue;
  std::string body;
  for (; at < sent.size(); ++at) body += slow.body_from(sent.substr(at, 1));
  EXPECT_EQ(body, "1\r\nh\r\n1\r\ni\r\n0\r\n\r\n");
}

TEST(GitConfig, KeepsOnlyWhatRunsNothing) {
  const std::string plain =
      "[core]\n\tbare = false\n# why\n[remote \"origin\"]\n\turl = https://example.com/a.git\n";
  EXPECT_EQ(harmless_git_config(plain), plain);
  for (const char* trick : {"[core]\nFsMonitor = evil", "[core] pager = evil", "[core] pager = evil ]",
                            "[include]\npath = evil", "[alias]\nname = !evil",
                            "[remote \"o\"]\nurl = ext::evil", "[user]\nname = a\\\n[core]\nsshCommand=evil",
                            "[user]\nname = a\r[core]pager=evil", "[core]\nworktree = evil"}) {
    EXPECT_THAT(harmless_git_config(trick), testing::Not(HasSubstr("evil"))) << trick;
  }
}

TEST(IdMap, ExchangesTwoIdsAndKeepsTheRest) {
  EXPECT_THAT(exchange_ids({{0, 0, 100}}, 50, 0),
              ElementsAre(IdRange{50, 0, 1}, IdRange{0, 50, 1}, IdRange{1, 1, 49}, IdRange{51, 51, 49}));
  EXPECT_TRUE(exchange_ids({{0, 0, 1}}, 65532, 0).empty());
}

TEST(ProxyRequest, TakesAnEmptyChunkedBodyByteByByte) {
  ProxyRequest request;
  ASSERT_TRUE(request.read_head("PUT http://a.com/ HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"));
  std::string body;
  for (const char byte : std::string("0\r\n\r\n")) body += request.body_from({&byte, 1});
  EXPECT_EQ(body, "0\r\n\r\n");
}

}  // namespace
}  // namespace ironctl
