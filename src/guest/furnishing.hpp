#pragma once

#include "wire/messages.hpp"

// What the init puts into a new sandbox, so that it looks like the user's machine.
namespace ironctl::guest {

// The part that takes uid 0: links, stand-ins for programs, and a place to install to.
void furnish_as_root(const wire::Setup& setup);

// With its directories, and as a command would. Commands may have put anything at that path by now, so a
// failure is theirs to bear.
void write_for_commands(const wire::Setup& setup, const std::string& path, std::string_view content);

}  // namespace ironctl::guest
