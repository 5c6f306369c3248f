#include "egress/published_ports.hpp"

#include <fmt/core.h>
#include <sys/socket.h>

#include <algorithm>
#include <thread>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/loopback.hpp"
#include "wire/network.hpp"

namespace ironctl {
namespace {

void lead_into_sandbox(const std::vector<std::shared_ptr<ProxyContext>>& sandboxes, uint16_t port,
                       const Fd& outside) {
  const auto was_reset = std::make_shared<std::atomic<bool>>();
  for (const auto& sandbox : sandboxes) {
    if (const Fd inside = sandbox->connect_in_guest(port, was_reset)) {
      *was_reset = carry(inside, outside, "", pass_both_ways) == Closing::kReset;
      return;
    }
  }
  reset_on_close(outside);
}

}  // namespace

void PublishedPorts::join(const std::shared_ptr<ProxyContext>& sandbox) {
  const std::lock_guard lock(mutex_);
  for (size_t i = 0; i < ports_.size(); ++i) {
    try {
      if (!listeners_.contains(i)) listeners_[i] = std::make_shared<Fd>(listen_on_loopback(ports_[i].host));
    } catch (const Error& error) {
      const std::string problem =
          fmt::format("--publish {}:{}: {}", ports_[i].host, ports_[i].guest, error.what());
      if (patient_) {
        sandbox->record(
            {.notes = {problem +
                       ". A session or another program has it, so it does not lead to this sandbox"}});
        continue;
      }
      if (sandboxes_.empty()) listeners_.clear();
      throw Error(problem + ". Choose another port of the host");
    }
  }
  if (std::ranges::count(sandboxes_, sandbox) == 0) sandboxes_.push_back(sandbox);
}

void PublishedPorts::leave(const std::shared_ptr<ProxyContext>& sandbox) {
  const std::lock_guard lock(mutex_);
  std::erase(sandboxes_, sandbox);
  if (!sandboxes_.empty()) return;
  // The port is free at once, even while a round of polling still holds the descriptor.
  for (const auto& [index, listener] : std::exchange(listeners_, {})) ::shutdown(listener->get(), SHUT_RDWR);
}

bool PublishedPorts::is_full() const {
  return connections_ >= wire::kMaxConnections / 2;
}

void PublishedPorts::watch(Poller& poller) {
  const std::lock_guard lock(mutex_);
  for (const auto& [index, listener] : listeners_)
    poller.on_readable(listener->get(),
                       [this, listener = listener, port = ports_[index].guest] { accept(*listener, port); });
}

void PublishedPorts::accept(const Fd& listener, uint16_t port) {
  Fd socket = accept_connection(listener);
  if (!socket) return;
  const std::lock_guard lock(mutex_);
  try {
    std::thread([self = shared_from_this(), sandboxes = sandboxes_, port, outside = std::move(socket)] {
      try {
        lead_into_sandbox(sandboxes, port, outside);
      } catch (const std::exception& error) {
        log(LogLevel::kDebug, "a connection to a published port broke off", error);
      }
      const std::lock_guard ending(self->mutex_);
      --self->connections_;
    }).detach();
    ++connections_;
  } catch (const std::system_error& error) {
    log(LogLevel::kWarning, "a connection to a published port was refused, as no thread could be started",
        error);
  }
}

}  // namespace ironctl
