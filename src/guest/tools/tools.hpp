#pragma once

#include <set>

#include "base/fd.hpp"
#include "guest/delegation.hpp"

// Programs that the init's binary also is. They run as ordinary processes, with no right of the init's.
namespace ironctl::guest {

using Words = std::vector<std::string>;

// By the name that it was run under, or after its own by its first argument. Returns the exit code.
int run_tool(char** argv);

// Has the init run it with this process's streams, and passes signals on. Returns the exit code.
int delegate(Delegation request);
// With this process's directory, variables and umask.
wire::Start start_like_this_process(const Words& argv);
void set_variable(wire::Start& start, const std::string& name, const std::string& value);

struct User : Account {
  std::string name;
  std::string home = "/";
  std::string shell = "/bin/sh";
};
// USER[:GROUP], each a name of this root's or a number. Throws for an unknown name.
User find_user(const std::string& text);

int run_sudo(const Words& words);
// USER DIRECTORY [TARGET=CACHE]... -- PROGRAM...: one RUN of a build.
int run_step(const Words& words);

// read | write | list | pack | unpack, and the operands that session/file_tool.hpp describes. Returns the
// errno of a failure.
int run_file(const Words& words);

// The rest read or write a stream of wire::TreeItem, and need root.

// [mark | since-mark]: writes what has changed since the boot. `mark` writes only the directories, and each
// of the two words notes the state for the next `since-mark`.
int run_changes(const Words& words);
// PATTERN...: writes the sources of a COPY.
int run_sources(const Words& words);
// With no words, puts each item at its path. With DESTINATION OWNER MODE, does a COPY; the last two may be
// empty.
int run_load(const Words& words);

constexpr const char* kDpkgSettings = "/etc/dpkg/dpkg.cfg.d/ironctl";
// The mount points, and what else belongs to this sandbox and not to its root.
std::set<std::string> foreign_paths();

}  // namespace ironctl::guest
