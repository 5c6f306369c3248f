#pragma once

#include "wire/link.hpp"

namespace ironctl::guest {

// Joins the guest's loopback to the control socket. It reads none of the bytes: the host decides everything.
class Network {
 public:
  explicit Network(wire::Link& link) : link_(link) {}

  void open_proxy();
  void dial(uint32_t id, const wire::Dial& request);
  void watch(Poller& poller);

 private:
  wire::Link& link_;
  Fd proxy_;
  uint32_t accepted_ = 0;
};

}  // namespace ironctl::guest
