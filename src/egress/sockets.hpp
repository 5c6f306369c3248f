#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/fd.hpp"
#include "policy/host_rule.hpp"

namespace ironctl {

std::vector<IpAddress> look_up(const Endpoint& endpoint);

// To the first of these very addresses that answers. It gives up if `client` hangs up.
Fd connect_to(const std::vector<IpAddress>& addresses, uint16_t port, const Fd& client);

// Turns what the client sends into what the server gets.
using Translator = std::function<std::string(std::string_view)>;

// Carries bytes both ways until both have ended or the client is gone. `first` goes to the server first.
void carry(const Fd& client, const Fd& server, const std::string& first, const Translator& translate = {});

}  // namespace ironctl
