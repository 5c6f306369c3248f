#pragma once

#include "wire/messages.hpp"

// The init's ids and capabilities. Nothing here reports a failure: the host checks the outcome, and then has
// a better reason to give.
namespace ironctl::guest {

// runsc starts the init as uid 0, because newer versions give capabilities to no other. This moves it to its
// own uid, which no command can signal or trace, and leaves nothing for an exec to gain.
void become_init(const wire::Setup& setup);

// Makes this mask the permitted set and, if asked, the effective one. The rest are emptied. A Child may call
// it.
void set_capabilities(uint64_t mask, bool effective = true);

// While it lives, the init reaches files as that user would. As the commands' user, a symlink cannot lead it
// where they may not go, and what it creates is theirs, who could not otherwise open /dev/stdout or a
// terminal. Only the effective ids change, which gives commands no right over the init.
class ActingAs {
 public:
  ActingAs(const wire::Setup& setup, uint32_t user);
  ActingAs(const ActingAs&) = delete;
  ActingAs& operator=(const ActingAs&) = delete;
  ~ActingAs();

 private:
  const wire::Setup& setup_;
  uint32_t user_;
};

}  // namespace ironctl::guest
