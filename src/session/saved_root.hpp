#pragma once

#include "sandbox/root_changes.hpp"
#include "sandbox/sandbox.hpp"
#include "state/session_dir.hpp"

// What a session has written to its root, kept in its directory for its next start and for `image commit`.
namespace ironctl {

struct SavedRoot {
  RootBase base;
  // At the first of its wire::TreeItem.
  Fd items;

  // Nothing if the session has none.
  static std::optional<SavedRoot> open(const SessionDir& dir);
};

// For the supervisor, before any command. Throws if the saved root is of another image.
void restore_root(const SessionDir& dir, Sandbox& sandbox, const Watcher& watcher);

// Does nothing unless the session is running with a writable root. A failure leaves the last saved one.
void save_root(const std::string& state, const SessionDir& dir);
// The same before a stop, for a session that can be taken up again. Returns what went wrong.
std::optional<std::string> save_root_before_stop(const std::string& state, const SessionDir& dir);

}  // namespace ironctl
