// What a client and a server send, from their bytes to the verdicts and to what would be sent on. Nothing
// connects. The input is the client's bytes, then "====", then the server's.
#include "base/text.hpp"
#include "egress/inspection.hpp"
#include "egress/names.hpp"
#include "egress/ssh_agent.hpp"
#include "target.hpp"

namespace ironctl::fuzz {
namespace {

constexpr std::string_view kValue = "SECRETVALUE";
constexpr std::string_view kPlaceholder = "placeholder";

struct Outcome {
  std::string to_server;
  std::string to_client;
};

// One side speaks, a piece at a time, and then the other.
Outcome converse(std::string_view requests, std::string_view responses, size_t piece) {
  const std::vector hosts{HostRule::parse("one.example")};
  const EgressRules rules = EgressRules::of(
      {.allow_urls = {UrlRule::parse("GET,POST https://one.example/a/**")}, .secrets = {{.hosts = hosts}}});
  const Inspection inspection{rules, Endpoint::parse("one.example:443"), true,
                              [](const Traffic& /*news*/) {}};
  Conversation conversation(
      {.target = inspection.target, .secure = true, .inspect = [&](HttpHead& request) {
         return inspection.admit(request, {{"A", hosts, std::string(kPlaceholder), std::string(kValue)}});
       }});
  Side client;
  Side server;
  Outcome outcome;
  const auto drain = [&] {
    const bool moved = !client.out.empty() || !server.out.empty();
    outcome.to_client += std::exchange(client.out, {}).view();
    outcome.to_server += std::exchange(server.out, {}).view();
    return moved;
  };
  unless_refused([&] {
    for (auto [side, bytes] : {std::pair(&client, requests), std::pair(&server, responses)}) {
      for (; !bytes.empty(); bytes.remove_prefix(std::min(piece, bytes.size()))) {
        side->in.append(bytes.substr(0, piece));
        for (conversation.advance(client, server); drain() && outcome.to_client.size() < kMiB;)
          conversation.advance(client, server);
      }
    }
    return true;
  });
  drain();
  return outcome;
}

void check_head(std::string_view head) {
  const std::string_view whole = head;
  const std::vector<std::string> words = split(take_until(head, "\r\n"), ' ');
  require(words.size() == 3 && (words[0] == "GET" || words[0] == "POST"), "the method is an allowed one",
          whole);
  const std::string path = percent_decoded(words[1].substr(0, words[1].find('?'))) + "/";
  require(path.starts_with("/a/") && !contains(path, "/../"), "the path is an allowed one", whole);
  int hosts = 0;
  int framings = 0;
  while (head != "\r\n") {
    const std::string line = to_lower(take_until(head, "\r\n"));
    require(line.find_first_of("\r\n\0", 0, 3) == std::string::npos && line[0] != ' ' && line[0] != '\t',
            "every server sees the same lines", whole);
    const std::string name(trim(std::string_view(line).substr(0, line.find(':'))));
    require(name != "host" || line == "host: one.example", "Host is the host that was judged", whole);
    hosts += name == "host" ? 1 : 0;
    framings += name == "content-length" || name == "transfer-encoding" ? 1 : 0;
    require(name != "proxy-authorization", "the client's credentials stay here", whole);
  }
  require(hosts == 1 && framings <= 1, "there is one Host, and one way to find the body's end", whole);
}

void check_requests(const std::string& sent) {
  wire::ByteQueue rest;
  rest.append(sent);
  while (!rest.empty()) {
    const std::string before(rest.view());
    HttpReader reader(HttpReader::Kind::kRequest);
    const auto head = unless_refused([&] { return reader.read_head(rest); });
    require(head && *head, "what is sent on is HTTP", sent);
    check_head(before.substr(0, before.size() - rest.size()));
    if (head && *head && !(*head)->upgrade.empty()) return;
    std::string body;
    reader.read_body(rest, body);
    if (!reader.is_done()) return;
  }
}

void check_verdicts(const Endpoint& target) {
  const auto again = unless_refused([&] { return Endpoint::parse(target.text()); });
  require(
      again && again->host == target.host && again->port == target.port && again->address == target.address,
      "a target has one spelling", target.text());
  const std::vector<HostRule> hosts{HostRule::parse("one.example:443"), HostRule::parse("*.many.example")};
  const bool listed = target.text() == "one.example:443" || target.host.ends_with(".many.example");
  require(EgressRules{Network::kRestricted, hosts}.permits(target) == listed,
          "restricted permits the listed hosts and no others", target.text());
  require(!EgressRules{Network::kDeny, hosts}.permits(target), "deny permits nothing", target.text());
  if (!target.address || !EgressRules{Network::kAllow}.permits(target)) return;
  for (const char* start : {"0.", "10.", "127.", "169.254.", "192.168.", "::", "fe80:", "fd00:"})
    require(!target.host.starts_with(start), "allow permits only public addresses", target.text());
}

// As a SOCKS client's name, a request to the proxy, a DNS question, and requests to the SSH agent.
void read_in_other_ways(std::string_view input) {
  if (const auto named = unless_refused([&] { return Endpoint::from_host(input, 443); }))
    check_verdicts(*named);
  Side client;
  client.in.append(input);
  const auto target = unless_refused([&] {
    return HttpReader(HttpReader::Kind::kRequest).read_head(client.in).value_or(HttpHead()).proxy_target();
  });
  if (target) check_verdicts(*target);
  if (const auto question = DnsQuestion::parse(input)) {
    require(question->answer(IpAddress()).size() <= input.size() + 28,
            "an answer is hardly longer than its question");
    if (!question->name.host.empty()) check_verdicts(question->name);
  }
  Side agent;
  client = {};
  client.in.append(input);
  unless_refused([&] { return SshAgentFilter()(client, agent), true; });
  require(agent.out.empty() || contains("\x0b\x0d\x1b", agent.out.view().substr(4, 1)),
          "the agent is only asked to list and sign");
}

}  // namespace

void test(std::string_view input) {
  read_in_other_ways(input);
  std::string_view responses = input;
  const std::string_view requests = take_until(responses, "====");
  for (const size_t piece : {input.size(), 1 + input.size() % 7}) {
    const Outcome outcome = converse(requests, responses, piece);
    check_requests(outcome.to_server);
    // A WebSocket's frame headers, or two responses, can spell it out between them.
    const bool is_one_response =
        outcome.to_client.rfind("HTTP/1.") == 0 && !contains(outcome.to_client, " 101 ");
    require(!is_one_response || contains(requests, kValue) || !contains(outcome.to_client, kValue),
            "the client never gets the value", outcome.to_client);
  }
}

}  // namespace ironctl::fuzz
