#pragma once

#include "session/runner.hpp"

namespace ironctl {

// One use of the init's tools for files. It is a command like any other: it runs as the sandbox's user, and
// gets its checkpoint and its line in the audit log.
//
//   read PATH [OFFSET MOST]   prints the file's bytes
//   write PATH                takes a stream of items, and makes the file of all their contents
//   list PATH                 prints a wire::DirectoryListing
//   pack PATH                 prints a stream, as wire::pack_tree
//   unpack PATH TOP           takes one, as wire::unpack_tree
struct FileTool {
  std::vector<std::string> words;
  // For its timeout, its client and its input. With no `out`, run() returns what it prints, up to 16 MiB.
  Command command;

  // Throws the tool's complaint, with the errno behind it.
  std::string run(Runner& runner, const Watcher& watcher) &&;
};

// Throws for a path that no file can have.
void validate_guest_path(const std::string& path);

}  // namespace ironctl
