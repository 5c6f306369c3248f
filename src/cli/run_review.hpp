#pragma once

#include "state/session_dir.hpp"

namespace ironctl::cli {

enum class Decision { kAsk, kApply, kKeep, kDiscard };

// The end of `ironctl run` in a private copy: shows on stderr what has changed, and does as the user decides.
// The session has stopped. With `keep_session`, only kDiscard removes it. Returns false if an apply failed.
bool review_run(const SessionDir& dir, const std::string& agent, Decision decision, bool keep_session);

}  // namespace ironctl::cli
