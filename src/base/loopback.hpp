#pragma once

#include <cstdint>

#include "base/fd.hpp"

// TCP on this machine's, or this sandbox's, own address.
namespace ironctl {

// Non-blocking, on 127.0.0.1.
Fd listen_on_loopback(uint16_t port);
// The same on ::1. Empty if that fails, as IPv6 may be turned off.
Fd listen_on_loopback6(uint16_t port);
// The one that a listener was given, if it asked for 0.
uint16_t port_of(const Fd& listener);
// Empty if nobody is waiting after all.
Fd accept_connection(const Fd& listener);
// Tries 127.0.0.1 and then ::1. Empty if nothing listens, or it does not answer promptly.
Fd connect_to_loopback(uint16_t port);
// Makes the last close of this socket a reset, by which its peer knows that something is missing.
void reset_on_close(const Fd& socket);

}  // namespace ironctl
