#include "egress/gateway.hpp"

#include <fmt/core.h>

#include <system_error>
#include <thread>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "egress/proxy_connection.hpp"
#include "egress/ssh_agent.hpp"
#include "policy/search_path.hpp"

namespace ironctl {
namespace {

// Above the guest's own limit, as a thread ends a little after its connection.
constexpr size_t kMostThreads = 2 * wire::kMaxConnections;
constexpr size_t kMostRefusalNotes = 8;

bool needs_interceptor(const Policy& policy) {
  return !policy.secrets.empty() || !policy.allow_urls.empty();
}

}  // namespace

bool needs_trust(const Policy& policy, const Certificates& private_roots) {
  return needs_interceptor(policy) || !private_roots.empty();
}

Gateway::Gateway(const Policy& policy, wire::Link& link, GatewayOptions options)
    : policy_(policy),
      link_(link),
      options_(std::move(options)),
      entrances_(entrances_of(policy)),
      proxy_open_(policy.network != Network::kDeny) {
  context_->policy_rules = EgressRules::of(policy);
  context_->grants = options_.grants;
  // So that a mistake shows now, and not at the first connection.
  if (proxy_open_) std::ignore = Upstreams::from_environment();
  if (policy.ssh_agent) std::ignore = connect_to_ssh_agent(policy.ssh_agent_socket);
  if (!needs_interceptor(policy)) return;
  context_->interceptor = std::make_unique<Interceptor>(
      interception::Orders{.rules = context_->policy_rules,
                           .secrets = policy.secrets,
                           .search_path = search_path_out_of_reach(policy),
                           .environment = policy.env,
                           .roots = as_pem(system_roots("/")) + as_pem(options_.private_roots)});
}

void Gateway::complete_setup(wire::NetworkSetup& setup) {
  setup.proxy = proxy_open_;
  setup.ssh_agent = policy_.ssh_agent;
  for (const auto& entrance : entrances_) setup.entrances.push_back(entrance.first);
  if (policy_.ssh_agent) {
    variables_["SSH_AUTH_SOCK"] = wire::kSshAgentPath;
    setup.known_hosts = known_hosts_for(context_->rules());
  }
  if (!needs_trust(policy_, options_.private_roots)) return;
  Certificates roots = system_roots(options_.rootfs);
  if (roots.empty()) roots = system_roots("/");
  Certificates added = options_.private_roots;
  variables_.merge(trust_variables());
  if (context_->interceptor) {
    const interception::Readiness helper = context_->interceptor->await_readiness();
    added.merge(certificates_in(helper.authority));
    for (const auto& [name, placeholder] : helper.placeholders) variables_[name] = placeholder;
  }
  setup.files = trust_files(std::move(roots), added);
}

std::map<std::string, std::string> Gateway::prepare_for_command() {
  publish();
  std::map<std::string, std::string> variables = variables_;
  if (!is_open()) return variables;
  if (!std::exchange(proxy_open_, true)) link_.send(wire::Type::kOpenProxy, 0);
  variables.merge(proxy_variables(context_->rules()));
  return variables;
}

void Gateway::publish() {
  if (options_.published) options_.published->join(context_);
}

void Gateway::close() {
  context_->close();
  if (const auto published = std::exchange(options_.published, nullptr)) published->leave(context_);
}

void Gateway::handle(const wire::Frame& frame) {
  if (frame.type == wire::Type::kArrival) return accept(frame.id, wire::decode<wire::Arrival>(frame.payload));
  if (frame.type == wire::Type::kQuestion) return answer(wire::decode<wire::Datagram>(frame.payload));
  context_->record({.notes = {fmt::format("only programs that use the proxy can reach a host, as the init {}",
                                          printable(frame.payload.substr(0, 200)))}});
}

void Gateway::answer(wire::Datagram datagram) {
  using Type = DnsQuestion::Type;
  const std::optional<DnsQuestion> question = DnsQuestion::parse(datagram.bytes);
  if (!question) return;
  const Endpoint& name = question->name;
  datagram.needs_redirect = false;
  if (name.host == "sandbox" || (!name.host.empty() && names_loopback(name))) {
    datagram.bytes = question->answer(IpAddress::parse(question->type == Type::kIpv6 ? "::1" : "127.0.0.1"));
  } else if (!name.host.empty() && context_->rules().permits_name(name)) {
    datagram.needs_redirect = question->type == Type::kIpv4;
    datagram.bytes = question->answer(datagram.needs_redirect ? names_.address_for(name.host) : std::nullopt);
  } else {
    datagram.bytes = question->no_such_name();
    if (!name.host.empty() && question->type != Type::kOther)
      context_->record({.refused = {{name.host, "--allow-host " + name.host}}});
  }
  link_.send(wire::Type::kAnswer, 0, wire::encode(datagram));
}

Gateway::Service Gateway::service_for(const wire::Arrival& arrival) const {
  using Kind = wire::Arrival::Kind;
  if (arrival.kind == Kind::kProxy && proxy_open_) return serve_proxy_connection;
  if (arrival.kind == Kind::kSshAgent && policy_.ssh_agent) {
    return [path = policy_.ssh_agent_socket](GuestClient& client) {
      try {
        return client.carry(connect_to_ssh_agent(path), "", SshAgentFilter());
      } catch (const Error& error) {
        client.context().record({.notes = {error.what()}});
        throw;
      }
    };
  }
  Entrance entrance;
  if (arrival.kind == Kind::kEntrance && entrances_.contains(arrival.port)) {
    entrance = entrances_.at(arrival.port);
  } else if (const auto name = names_.name_at(arrival.address);
             name && arrival.kind == Kind::kNamed && arrival.port != 0) {
    entrance = {Endpoint::from_host(*name, arrival.port), true};
  } else {
    return nullptr;
  }
  return [entrance](GuestClient& client) {
    return entrance.checked ? serve_direct_connection(client, entrance.target)
                            : serve_forwarded_connection(client, entrance.target.port);
  };
}

void Gateway::accept(uint32_t id, const wire::Arrival& arrival) {
  if (!wire::is_guests_connection(id) || link_.active(id))
    throw Error("the guest opened a connection that it may not have");
  const Service service = service_for(arrival);
  if (!service || context_->open_connections >= kMostThreads || link_.connection_count() >= kMostThreads)
    return link_.refuse_connection(id);
  auto [ours, theirs] = make_socket_pair();
  const auto was_reset = std::make_shared<std::atomic<bool>>();
  try {
    // Detached, because a name lookup cannot be interrupted. The thread ends when its socket does.
    std::thread([service, was_reset, client = std::make_unique<GuestClient>(context_, std::move(theirs))] {
      try {
        *was_reset = service(*client) == Closing::kReset;
      } catch (const std::exception& error) {
        *was_reset = true;
        log(LogLevel::kDebug, "a connection from the sandbox broke off", error);
      }
    }).detach();
  } catch (const std::system_error& error) {
    log(LogLevel::kWarning, "a connection from the sandbox was refused, as no thread could be started",
        error);
    return link_.refuse_connection(id);
  }
  link_.attach_socket(id, ours, "", [was_reset] { return was_reset->load(); });
}

void Gateway::watch(Poller& poller) {
  poller.on_readable(context_->dials_fd(), [this] {
    for (const ProxyContext::Dial& dial : context_->take_dials()) {
      const uint32_t id = wire::hosts_connection(dials_++);
      link_.send(wire::Type::kDial, id, wire::encode(wire::Dial{dial.port}));
      link_.attach_socket(id, dial.socket, "", [flag = dial.was_reset] { return flag && *flag; });
    }
  });
  if (!options_.published) return;
  if (!options_.published->is_full()) return options_.published->watch(poller);
  poller.at(next_eviction_, [this] {
    next_eviction_ = Clock::now() + std::chrono::milliseconds(20);
    if (const auto abandoned = link_.longest_half_closed()) link_.reset_connection(*abandoned);
  });
}

Traffic Gateway::take_traffic() {
  Traffic traffic = context_->take_traffic();
  size_t noted = 0;
  for (const auto& [what, flags] : traffic.refused) {
    if (++noted > kMostRefusalNotes) {
      traffic.notes.push_back(fmt::format("{} more were refused, which `ironctl logs` lists",
                                          traffic.refused.size() - kMostRefusalNotes));
      break;
    }
    const bool is_host = flags.starts_with("--allow-host ");
    std::string cure = (policy_.network == Network::kDeny ? "--network restricted " : "") + flags;
    if (is_host && options_.allow_options)
      cure += fmt::format(", or {}run `ironctl allow{}{}`", policy_.home.empty() ? "ask the user to " : "",
                          flags.substr(flags.find(' ')), *options_.allow_options);
    traffic.notes.push_back(fmt::format("the {} {} was refused. To allow it: {}",
                                        is_host ? "connection to" : "request", what, cure));
  }
  return traffic;
}

}  // namespace ironctl
