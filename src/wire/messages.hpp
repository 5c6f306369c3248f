#pragma once

#include "wire/network.hpp"

// What the host and the guest's init say to each other. Both come from one build, so these may change freely.
namespace ironctl::wire {

// Changes with the format, to catch a guest from another build.
constexpr uint32_t kProtocol = 7;

// A frame's type. The first four and the last are Link's own, and the session protocol relies on their
// values.
enum class Type : uint32_t {
  // Either way. The id is a stream's.
  kData = 1,
  kEnd,     // the sender has no more
  kCredit,  // the receiver has room for this many more bytes
  kRefuse,  // the receiver wants no more

  // To the guest. The id is a command's.
  kSetup,
  kStart,
  kSignal,
  kResize,
  kCancel,  // ends the command's processes, and no others
  kPing,
  kDial,  // the id is a new connection's

  // To the host.
  kReport,
  kSignalled,
  kPong,         // carries the number of processes
  kBackground,   // output of processes that a command has left behind
  kArrival,      // a program has connected to the init; the id is the new connection's
  kExit,         // carries a wait status; some of the command's output may still follow
  kCancelled,    // none of the command's processes is left
  kCheckFailed,  // carries a Report that differs from the first one; the command has not run

  // To the guest, when they have changed on the host.
  kGitFiles,
  // To the guest: it kills every process, and removes the scratch files of the last so many milliseconds.
  kPurge,

  // To the host.
  kPurged,        // nothing that follows comes from those processes
  kFilesTouched,  // a FileReply would have something to report
  kWatcherFound,  // a process uses inotify, and may have for this many milliseconds

  // On the socket for files: see wire/files.hpp.
  kFileRequest,
  kFileReply,

  // See wire/network.hpp.
  kQuestion,    // to the host
  kAnswer,      // to the guest
  kOpenProxy,   // to the guest, when a sandbox with no network is allowed a host
  kNoRedirect,  // to the host: the address in an answer leads nowhere

  // To the host.
  kStopped,   // a signal has stopped a command that has a terminal
  kReported,  // carries the start of its report file, before its kExit

  // Either way. A connection has broken, and both of its streams end.
  kReset = 64,
};

struct Frame {
  Type type;
  uint32_t id = 0;
  std::string payload;
};

constexpr uint32_t stdin_of(uint32_t command) {
  return command * 4;
}
constexpr uint32_t stdout_of(uint32_t command) {
  return command * 4 + 1;
}
constexpr uint32_t stderr_of(uint32_t command) {
  return command * 4 + 2;
}
constexpr uint32_t command_of(uint32_t stream) {
  return stream / 4;
}

// A connection is a stream each way under one id. The top bits say which end chose it.
constexpr uint32_t guests_connection(uint32_t count) {
  return 0x80000000 | (count & 0x3fffffff);
}
constexpr uint32_t hosts_connection(uint32_t count) {
  return 0xc0000000 | count;
}
constexpr bool is_guests_connection(uint32_t id) {
  return id >> 30 == 2;
}
constexpr bool is_connection(uint32_t id) {
  return id >= guests_connection(0);
}

constexpr const char* kInitPath = "/dev/.ironctl-init";
// Has `sudo`, where the root is writable.
constexpr std::string_view kToolDirectory = "/dev/.ironctl-bin";

constexpr std::string_view kGitAttributesPath = "/dev/shm/.ironctl-gitattributes";
constexpr std::string_view kGitConfigPath = "/dev/shm/.ironctl-gitconfig";
constexpr std::string_view kGitIgnorePath = "/dev/shm/.ironctl-gitignore";

// A system call, and what a seccomp filter returns for it.
struct CallRule {
  uint32_t number = 0;
  uint32_t action = 0;

  void visit(auto& field) { field(number, action); }
};

// Contents by their paths. One that is empty is not written.
using GitFiles = std::map<std::string, std::string>;

struct RootSetup {
  bool writable = false;
  // Of the guest's root, within its own user namespace.
  uint64_t capabilities = 0;
  // To the kernel, root is the commands' user, so that what it writes on the host is the user's.
  bool is_the_user = false;
  // It runs the steps of a build.
  bool builds = false;

  void visit(auto& field) { field(writable, capabilities, is_the_user, builds); }
};

// The host's first message. The init configures itself by it, and answers with a Report.
struct Setup {
  // Each is a gid too.
  uint32_t init_uid = 0;
  uint32_t command_uid = 0;
  // As masks. The init drops the first from its bounding set, and keeps only the second.
  uint64_t boot_capabilities = 0;
  uint64_t init_capabilities = 0;
  // What the seccomp filter allows only for the init's sake. Each command stacks a filter with these.
  std::vector<CallRule> denied_to_commands;
  // Processes outlive the command that started them.
  bool lasting = false;
  // gVisor hides the host's refusal of a setuid mode, so the guest refuses it too, and in every file system.
  bool refuses_setid = false;
  // The profile allows it, and each command stacks a filter that keeps that harmless.
  bool ptrace = false;
  // Any command may then stop another at its system calls, and not only strace, but none may set registers.
  bool traces_calls = false;
  // The init has a private directory, and answers FileRequests.
  bool covers = false;
  bool live_workspace = false;
  // A /dev/tty that gVisor cannot open is made to work, through a descriptor that all of a command inherits.
  bool dev_tty = false;
  // How many commands are to see. 0 leaves that to gVisor.
  uint32_t cores = 0;
  RootSetup root;
  // By their paths: the targets of symlinks, and the contents of the commands' own files.
  std::map<std::string, std::string> links;
  std::map<std::string, std::string> files;
  NetworkSetup network;

  void visit(auto& field) {
    field(init_uid, command_uid, boot_capabilities, init_capabilities, denied_to_commands, lasting,
          refuses_setid, ptrace, traces_calls, covers, live_workspace, dev_tty, cores, root, links, files,
          network);
  }
};

// gVisor counts a process under the uid that created it. So RLIMIT_NPROC misses the init and a command's
// first process, and a command gets a limit that is lower by this much.
constexpr uint64_t kUncountedProcesses = 2;

// What the kernel says of one process.
struct Credentials {
  std::array<uint32_t, 3> uids{};  // real, effective and saved
  std::array<uint32_t, 3> gids{};
  uint64_t capabilities = 0;  // the inheritable, permitted and effective sets together
  uint64_t bounding_set = 0;
  bool no_new_privileges = false;
  bool seccomp = false;
  uint64_t process_limit = 0;

  bool operator==(const Credentials&) const = default;
  void visit(auto& field) {
    field(uids, gids, capabilities, bounding_set, no_new_privileges, seccomp, process_limit);
  }
};

// What the guest saw of its containment.
struct Report {
  uint32_t protocol = kProtocol;
  bool gvisor = false;
  bool root_read_only = false;
  std::vector<std::string> interfaces;
  Credentials init;
  // Of a process that is set up as a command is, just before its exec.
  Credentials command;

  bool operator==(const Report&) const = default;
  void visit(auto& field) { field(protocol, gvisor, root_read_only, interfaces, init, command); }
};

// No rows means no terminal.
struct TerminalSize {
  uint16_t rows = 0;
  uint16_t columns = 0;

  void visit(auto& field) { field(rows, columns); }
};

struct Start {
  std::string program;
  std::vector<std::string> argv;
  std::vector<std::string> environment;
  std::string directory;
  // Sends stderr down stdout's pipe, which keeps their order.
  bool merge_output = false;

  TerminalSize terminal;
  std::string report_file;
  uint32_t umask = 022;

  void visit(auto& field) {
    field(program, argv, environment, directory, merge_output, terminal.rows, terminal.columns, report_file,
          umask);
  }
};

struct Number {
  uint32_t value = 0;

  void visit(auto& field) { field(value); }
};

}  // namespace ironctl::wire
