#pragma once

#include "egress/proxy_context.hpp"

namespace ironctl {

// The host's listeners for --publish. The sandboxes of one process share them, so that a server's calls can
// run side by side: a connection goes to the oldest one that listens on the port. Any thread may use it.
class PublishedPorts : public std::enable_shared_from_this<PublishedPorts> {
 public:
  // With `patient`, a port that another process has is tried again later, and is no error. That process may
  // be a session of the same server.
  PublishedPorts(std::vector<PortPair> ports, bool patient) : ports_(std::move(ports)), patient_(patient) {}

  // Listens, if this is the first. Not before a command starts, since sandboxes that wait would hold the
  // ports. It may be called again. Throws if a port is taken, or tells the sandbox's next result.
  void join(const std::shared_ptr<ProxyContext>& sandbox);
  // The last to leave closes the listeners.
  void leave(const std::shared_ptr<ProxyContext>& sandbox);

  // Further clients wait in the listeners' queues.
  [[nodiscard]] bool is_full() const;
  // For each sandbox that has joined: whichever is first accepts.
  void watch(Poller& poller);

 private:
  void accept(const Fd& listener, uint16_t port);

  const std::vector<PortPair> ports_;
  const bool patient_;
  std::atomic<size_t> connections_ = 0;
  std::mutex mutex_;
  std::vector<std::shared_ptr<ProxyContext>> sandboxes_;
  std::map<size_t, std::shared_ptr<Fd>> listeners_;
};

}  // namespace ironctl
