#include "egress/names.hpp"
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
    EXPECT_FALSE(open.permits_resolved(target, target.address.value())) << host;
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
  EXPECT_TRUE(some.permits_resolved(Endpoint::parse("a.test:8080"), IpAddress::parse("10.0.0.5").value()));
  EXPECT_FALSE(some.permits_resolved(Endpoint::parse("a.test:8080"), IpAddress::parse("10.0.0.6").value()));
}

TEST(Egress, RefusesPatternsThatAreNoHosts) {
  for (const char* text : {"", "*", "*.", "a*.com", "a b", "a..b", "-a.com", "a.com:0", "a.com:99999",
                           "10.0.0.0/8", "10.1", "1.2.3.999", "*.1.2.3.4", "u@a.com"}) {
    EXPECT_THROW(HostRule::parse(text), Error) << text;
  }
}

TEST(UrlRule, MatchesMethodsAndWholeSegments) {
  const UrlRule rule = UrlRule::parse(" get, Head  HTTPS://*.A.test/repos/*/v*/**");
  EXPECT_EQ(rule.text(), "GET,HEAD https://*.a.test/repos/*/v*/**");
  const Endpoint host = Endpoint::parse("api.a.test:443");
  for (const char* path :
       {"/repos/x/v1", "/repos/x/v1/", "/repos/x/v/a/b", "/%72epos/x/v1", "/repos/x/v1/a%2fb"})
    EXPECT_TRUE(rule.matches("GET", true, host, path)) << path;
  for (const char* path :
       {"/repos/x", "/repos/x/y/v1", "/reposx/x/v1", "/Repos/x/v1", "/repos/x%2fy/v1", "/repos%2fx/v1",
        "/repos/x/v1/..", "/repos/x/v1/.%2E/a", "/repos/x/v1/..;a/", "/repos/x/v1/%252e%252e",
        "/repos/x/v1/a\\..", "/repos/x/v1//a", "/repos/x/v1/%00", "/repos/../v1", "*", ""})
    EXPECT_FALSE(rule.matches("GET", true, host, path)) << path;
  EXPECT_FALSE(rule.matches("POST", true, host, "/repos/x/v1"));
  EXPECT_FALSE(rule.matches("GET", false, host, "/repos/x/v1"));
  EXPECT_FALSE(rule.matches("GET", true, Endpoint::parse("api.a.test:444"), "/repos/x/v1"));
  for (const char* text :
       {"https://a.test/", "GET a.test/", "GET https://a.test", "GET https://a.test/a**",
        "GET https://a.test/?a", "GET https://u@a.test/", "G3T https://a.test/", "GET https://a.test/../a"})
    EXPECT_THROW(UrlRule::parse(text), Error) << text;
}

TEST(Egress, AUrlRuleNarrowsEveryPortThatIsNotAllowedByItsNumber) {
  const EgressRules narrowed =
      EgressRules::of({.network = Network::kAllow,
                       .allow_hosts = {HostRule::parse("a.test"), HostRule::parse("a.test:22"),
                                       HostRule::parse("a.test:443")},
                       .allow_urls = {UrlRule::parse("GET https://a.test/**")}});
  for (const char* target : {"a.test:443", "a.test:80", "A.test.:8443"})
    EXPECT_TRUE(narrowed.narrows(Endpoint::parse(target))) << target;
  for (const char* target : {"a.test:22", "b.a.test:443"})
    EXPECT_FALSE(narrowed.inspects(Endpoint::parse(target))) << target;
}

TEST(Egress, AllNamesOfLoopbackAreNarrowedTogether) {
  const EgressRules narrowed =
      EgressRules::of({.allow_urls = {UrlRule::parse("GET http://localhost:81/**")}});
  EXPECT_TRUE(narrowed.narrows(Endpoint::parse("127.0.0.1:81")));
  EXPECT_FALSE(narrowed.narrows(Endpoint::parse("127.0.0.1:82")));
}

TEST(Dns, AnswersOnlyWhatWasAsked) {
  using namespace std::string_literals;
  const std::string name = "\1A\4test\0"s;
  const auto query = [&](char type) { return "id\1\0\0\1\0\0\0\0\0\1"s + name + '\0' + type + "\0\1extra"s; };
  NameTable names;
  const auto address = names.address_for("a.test");
  EXPECT_EQ(address.value().text(), "127.77.0.1");
  EXPECT_EQ(names.address_for("a.test"), address);
  EXPECT_EQ(names.name_at(0x7f4d0001), "a.test");
  for (const uint32_t other : {0x7f4d0000U, 0x7f4d0002U, 0x7f000001U})
    EXPECT_EQ(names.name_at(other), std::nullopt);

  const DnsQuestion question = DnsQuestion::parse(query(1)).value();
  EXPECT_EQ(question.name.host, "a.test");
  EXPECT_EQ(question.answer(address),
            "id\x81\x80\0\1\0\1\0\0\0\0"s + name + "\0\1\0\1\xc0\x0c\0\1\0\1\0\0\0\x3c\0\4\x7f\x4d\0\1"s);
  EXPECT_EQ(question.no_such_name()[3], '\x83');
  EXPECT_EQ(DnsQuestion::parse(query(28)).value().answer(address)[7], 0);
  for (size_t size = 0; size < question.echo.size(); ++size)
    EXPECT_FALSE(DnsQuestion::parse(query(1).substr(0, size))) << size;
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

}  // namespace
}  // namespace ironctl
