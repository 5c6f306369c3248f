#pragma once

#include <linux/filter.h>
#include <sys/types.h>

#include <functional>
#include <memory>

#include "base/fd.hpp"
#include "guest/delegation.hpp"

namespace ironctl::guest {

// The exit codes that a shell gives.
constexpr int kCannotRun = 126;
constexpr int kNotFound = 127;

// The first process of a command, from its clone to its exec. It takes the command's identity, asks the
// kernel what it has become, and runs the program only if that is what the host approved.
//
// Until the exec it shares the init's memory, as a copy would double the cost of a start in gVisor. Unlike
// after vfork the init does not wait meanwhile, or a command could freeze it by stopping this process.
// So the object must outlive the process, and the process may touch nothing else: no heap, and no errno.
class Child {
 public:
  // It starts as root of a new user namespace, and with a memory of its own.
  struct Root {
    uint64_t capabilities = 0;
    // Taken once it has been checked.
    Account account;
    std::function<void(pid_t)> map_ids;
  };
  struct Plan {
    uint32_t uid = 0;
    uint64_t lineage_mark = 0;
    std::vector<sock_filter> filter;
    // With none, the process only observes itself, and exits.
    std::optional<wire::Credentials> approved;
    wire::Start request;
    // If the request has a terminal, these are it, and it comes to control the new session.
    std::array<int, 3> stdio{};
    // Becomes kTerminalDescriptor, unless negative.
    int dev_tty = -1;
    std::optional<Root> root;
  };

  // Starts the process, which has its own copies of the descriptors from then on. Throws if there is none.
  // A later failure goes to the command's stderr, with the exit code 126 or 127 that a shell would give.
  explicit Child(Plan plan);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  [[nodiscard]] pid_t pid() const { return pid_; }
  // Once it has been reaped: what it saw, if that is why it ran nothing.
  [[nodiscard]] const std::optional<wire::Credentials>& unapproved() const { return unapproved_; }

 private:
  [[noreturn]] void run();
  void take_identity() const;
  void take_account(const Account& account) const;
  void connect_stdio() const;
  [[noreturn]] void execute() const;
  // Exits with "cannot ACTION SUBJECT: REASON" if `result` is a failure.
  void require(long result, std::string_view action, std::string_view subject = {}) const;

  Plan plan_;
  std::vector<std::string> paths_to_try_;
  std::vector<char*> argv_;
  std::vector<char*> environment_;
  std::unique_ptr<char[]> stack_;
  std::optional<wire::Credentials> unapproved_;
  Pipe ids_mapped_;
  pid_t pid_ = 0;
};

}  // namespace ironctl::guest
