#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// What host and guest say to each other. Both come from one build, so the format is not stable.
namespace ironctl::wire {

// Changes with the format, to catch a guest from another build.
constexpr uint32_t kProtocol = 2;

// A session's supervisor may be of an earlier release, so new ones go at the end.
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
  kPong,        // carries the number of processes
  kBackground,  // output of processes that a command has left behind
  kProxy,       // a program has connected to the proxy; the id is the new connection's
  kExit,        // carries a wait status; some of the command's output may still follow
  // To the guest, with the Start that is likely to come, less its script; or with just a shell that may
  // be run once beforehand; or with an empty one.
  kPrepare,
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

constexpr uint16_t kProxyPort = 61080;
constexpr size_t kMaxConnections = 256;
// Past this, new connections wait.
constexpr size_t kMaxStreams = 2 * (kMaxConnections - 32);

constexpr std::string_view kGitConfigPath = "/dev/shm/.ironctl-gitconfig";
constexpr std::string_view kGitIgnorePath = "/dev/shm/.ironctl-gitignore";

// The host's first word.
struct Setup {
  // A session's: processes outlive their command.
  bool lasting = false;
  bool proxy = false;
  // For a sandbox that can write to the host.
  bool forbid_setid = false;
  // For the two paths above, unless empty.
  std::string git_config;
  std::string git_ignore;

  void visit(auto& field) { field(lasting, proxy, forbid_setid, git_config, git_ignore); }
};

// Asks for a connection to a port of the guest's loopback.
struct Dial {
  uint16_t port = 0;
  // If it succeeds, the stream starts with one byte that says so.
  bool confirm = false;

  void visit(auto& field) { field(port, confirm); }
};

// What the guest's init saw of its own containment.
struct Report {
  uint32_t protocol = kProtocol;
  bool gvisor = false;
  std::vector<uint64_t> uids;
  std::vector<uint64_t> gids;
  uint64_t capabilities = 0;  // the union of all five sets
  bool no_new_privileges = false;
  bool seccomp = false;
  bool root_read_only = false;
  std::vector<std::string> interfaces;
  uint64_t process_limit = 0;

  void visit(auto& field) {
    field(protocol, gvisor, uids, gids, capabilities, no_new_privileges, seccomp, root_read_only, interfaces,
          process_limit);
  }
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

  void visit(auto& field) {
    field(program, argv, environment, directory, merge_output, terminal.rows, terminal.columns);
  }
};

struct Number {
  uint32_t value = 0;

  void visit(auto& field) { field(value); }
};

class Encoder {
 public:
  void operator()(const auto&... fields) { (put(fields), ...); }
  std::string take() { return std::move(bytes_); }

 private:
  void put(uint64_t number);
  void put(const std::string& text);
  template <typename T>
  void put(const std::vector<T>& items) {
    put(items.size());
    for (const T& item : items) put(item);
  }

  std::string bytes_;
};

// Throws where the bytes run out. Memory use is bounded by their number.
class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : bytes_(bytes) {}
  void operator()(auto&... fields) { (get(fields), ...); }

 private:
  std::string_view take(uint64_t count);
  uint64_t number();
  void get(std::integral auto& value) {
    value = static_cast<std::remove_reference_t<decltype(value)>>(number());
  }
  void get(std::string& text) { text = take(number()); }
  template <typename T>
  void get(std::vector<T>& items) {
    for (uint64_t count = number(); count > 0; --count) get(items.emplace_back());
  }

  std::string_view bytes_;
};

std::string encode(auto message) {
  Encoder encoder;
  message.visit(encoder);
  return encoder.take();
}

template <typename Message>
Message decode(std::string_view payload) {
  Message message;
  Decoder decoder(payload);
  message.visit(decoder);
  return message;
}

}  // namespace ironctl::wire
