#pragma once

#include "base/locations.hpp"
#include "image/catalog.hpp"

namespace ironctl::builder {

// Makes an image of a session's writable root: its base, and one layer more. The session may be running or
// stopped.
ImageRecord commit_session(const Locations& locations, const std::string& session, const std::string& tag);

}  // namespace ironctl::builder
