#include "egress/proxy_context.hpp"

#include <sys/socket.h>

namespace ironctl {

EgressRules ProxyContext::rules() const {
  EgressRules now = policy_rules;
  if (grants) now.grant(grants->hosts());
  return now;
}

void ProxyContext::record(const Traffic& news) {
  const std::lock_guard lock(mutex_);
  traffic_.add(news);
}

Traffic ProxyContext::take_traffic() {
  const std::lock_guard lock(mutex_);
  return std::exchange(traffic_, {});
}

Fd ProxyContext::connect_in_guest(uint16_t port, const std::shared_ptr<std::atomic<bool>>& was_reset) {
  constexpr int kPatienceMs = 60'000;
  auto [ours, theirs] = make_socket_pair();
  {
    const std::lock_guard lock(mutex_);
    if (closed_) return {};
    dials_.push_back({port, std::move(theirs), was_reset});
  }
  dial_wanted_.raise();
  char confirmation = 0;
  return is_readable(ours.get(), kPatienceMs) && ::recv(ours.get(), &confirmation, 1, 0) == 1
             ? std::move(ours)
             : Fd();
}

std::vector<ProxyContext::Dial> ProxyContext::take_dials() {
  dial_wanted_.clear();
  const std::lock_guard lock(mutex_);
  return std::exchange(dials_, {});
}

void ProxyContext::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  dials_.clear();
  if (interceptor) interceptor->kill();
}

GuestClient::GuestClient(std::shared_ptr<ProxyContext> context, Fd socket)
    : context_(std::move(context)), socket_(std::move(socket)) {
  ++context_->open_connections;
  ++context_->sending_connections;
}

GuestClient::~GuestClient() {
  stop_sending();
  --context_->open_connections;
}

void GuestClient::stop_sending() {
  if (std::exchange(sending_, false)) --context_->sending_connections;
}

Closing GuestClient::carry(const Fd& server, std::string_view first, const Filter& filter,
                           const Watcher& watcher) {
  const Filter counting = [&](Side& from_guest, Side& to_server) {
    filter(from_guest, to_server);
    if (to_server.out_ended && to_server.out.empty()) stop_sending();
  };
  return ironctl::carry(socket_, server, first, counting, watcher);
}

}  // namespace ironctl
