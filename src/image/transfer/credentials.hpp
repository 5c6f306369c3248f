#pragma once

#include <optional>

#include "image/reference.hpp"

namespace ironctl {

struct Credentials {
  std::string user;
  std::string password;
  // Traded for a token in place of the two above.
  std::string identity_token;
};

// From podman's and Docker's auth files, and the credential helpers that they name.
std::optional<Credentials> find_credentials(const Reference& reference);

}  // namespace ironctl
