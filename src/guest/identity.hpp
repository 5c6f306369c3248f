#pragma once

#include "wire/messages.hpp"

// The init's ids and capabilities. Nothing here reports a failure: the host checks the outcome, and then has
// a better reason to give.
namespace ironctl::guest {

// runsc starts the init as uid 0, because newer versions give capabilities to no other. This moves it to its
// own uid, which no command can signal or trace, and leaves nothing for an exec to gain.
void become_init(const wire::Setup& setup);

// Makes the permitted and the effective set this mask, and empties the inheritable one. A Child may call it.
void set_capabilities(uint64_t mask);

// While it lives, what the init creates belongs to the commands' user, who could not otherwise open
// /dev/stdout or a terminal. Only the effective ids change, which gives commands no right over the init.
class CreatingForCommands {
 public:
  explicit CreatingForCommands(const wire::Setup& setup);
  CreatingForCommands(const CreatingForCommands&) = delete;
  CreatingForCommands& operator=(const CreatingForCommands&) = delete;
  ~CreatingForCommands();

 private:
  const wire::Setup& setup_;
};

}  // namespace ironctl::guest
