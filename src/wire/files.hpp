#pragma once

#include "wire/codec.hpp"

// What the host asks the init to do about files, and what it answers. These cross a socket of their own, the
// init's stdout, so that the host can hold back all that commands send until it has the answer.
// All paths are the guest's.
namespace ironctl::wire {

// A tmpfs that only the init can enter. The sources of covers are mounted in it.
constexpr std::string_view kPrivateDirectory = "/dev/.ironctl";

// A mount that the init lays over a path.
struct Cover {
  enum class Kind {
    kPin,   // the directory looks the same, and cannot be renamed or removed
    kMask,  // an empty file or directory
    kBind,  // `source`
  };

  std::string path;
  Kind kind = Kind::kPin;
  std::string source;

  auto operator<=>(const Cover&) const = default;
  void visit(auto& field) { field(path, kind, source); }
};

// What the init watches. gVisor's inotify sees only what happens inside the sandbox, and that is what tells a
// command's change from the user's.
struct WatchList {
  // What commands do at, below or above these is reported.
  std::vector<std::string> guarded;
  // And what they do to files whose names match these globs, in `directories` and in those that they create.
  std::vector<std::string> names;
  std::vector<std::string> directories;  // the most important first

  bool operator==(const WatchList&) const = default;
  void visit(auto& field) { field(guarded, names, directories); }
};

constexpr size_t kMostWatchedInGuest = 2048;

struct FileRequest {
  // All that are to be there, parents first. The init lifts the others, and remakes those that are gone.
  std::optional<std::vector<Cover>> covers;
  std::optional<WatchList> watch;
  // Changes to be explained. Files in a directory that a command has just created are reported as created
  // too.
  std::vector<std::string> found;
  // The host has changed these, and watchers in the sandbox are to hear of it.
  std::vector<std::string> announce;
  // What appears from now on in directories that could not be watched no longer counts as a command's.
  bool command_ended = false;
  // More of WatchList::directories.
  std::vector<std::string> watch_too;

  void visit(auto& field) { field(covers, watch, found, announce, command_ended, watch_too); }
};

// What commands have done to a path, as bits.
constexpr uint32_t kOpened = 1;
constexpr uint32_t kModified = 2;  // or removed
constexpr uint32_t kCreated = 4;   // or moved there

struct FileReply {
  // Since the last reply.
  std::map<std::string, uint32_t> touched;
  // `touched` is incomplete, so anything may have happened.
  bool lost_track = false;
  // The masks that have just been made, and those of them over something that commands could have read
  // without it being reported.
  std::vector<std::string> made;
  std::vector<std::string> unobserved;
  // Covers that could not be made, with the errno: ENOENT or ENOTDIR if there is no such path, and ELOOP or
  // ESTALE if it changed meanwhile.
  std::map<std::string, uint32_t> failed;

  void visit(auto& field) { field(touched, lost_track, made, unobserved, failed); }
};

}  // namespace ironctl::wire
