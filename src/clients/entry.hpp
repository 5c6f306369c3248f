#pragma once

#include "clients/catalog.hpp"
#include "clients/launch.hpp"
#include "clients/syntax/document.hpp"

namespace ironctl::clients {

// The name that existing configurations and tool permissions have for the server.
constexpr std::string_view kServerName = "ironclaw";

struct Registered {
  std::string bytes;
  std::vector<std::string> notes;
};

// Throws for a value that the client's file cannot carry as it is.
void check_launch(const Client& client, const Launch& launch);

// Where our entry is, or would be.
KeyPath entry_path(const Client& client, const Document& document);

// The file with our entry in it. Keys that the user added to the entry stay. Throws if it cannot be edited.
Registered with_entry(const Client& client, const Syntax& syntax, std::string_view bytes,
                      const Launch& launch);

}  // namespace ironctl::clients
