#pragma once

#include "base/fd.hpp"

// Whole messages on a socket between two of ironctl's own processes, each after its size. Both calls block.
namespace ironctl::wire {

void send_message(const Fd& socket, const std::string& bytes);
// Throws if the other end has closed.
std::string receive_message(const Fd& socket);

}  // namespace ironctl::wire
