#pragma once

#include <list>

#include "wire/link.hpp"

namespace ironctl::guest {

// Joins the guest's loopback to the control socket. It reads none of the bytes: the host decides everything.
class Network {
 public:
  explicit Network(wire::Link& link) : link_(link) {}

  // While the init is still uid 0.
  void set_up(const wire::NetworkSetup& setup, bool may_mount);
  void open_proxy();
  void dial(uint32_t id, const wire::Dial& request);
  void answer(const wire::Datagram& reply);
  // So that the host hears of a command's last connections before it hears of its end.
  void accept_waiting();
  void watch(Poller& poller);

 private:
  struct Listener {
    Fd socket;
    wire::Arrival arrival;
  };

  // Returns whether there was one to take.
  bool accept(const Listener& listener);
  void pass_question();

  wire::Link& link_;
  std::list<Listener> listeners_;
  Fd resolver_;
  Fd filter_socket_;
  bool redirected_ = false;
  uint32_t accepted_ = 0;
};

}  // namespace ironctl::guest
