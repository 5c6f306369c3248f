#pragma once

#include <functional>

#include "base/fd.hpp"
#include "base/json.hpp"
#include "base/poller.hpp"
#include "mcp/revision.hpp"

namespace ironctl {
struct Result;
}

namespace ironctl::mcp {

// A tool's answer, in no revision's form yet. It is read before the function that takes it returns.
struct Answer {
  std::string text;
  const Json* structured = nullptr;
  bool is_error = false;
  int error_code = 0;  // of the Error, if that is what it reports
};

// What a running call has of its caller.
struct CallContext {
  const Event& stop;
  // Called about once a second, with the time so far.
  std::function<void(std::chrono::seconds)> progress;
  // Called once. The clean-up follows it.
  std::function<void(const Answer&)> answer;

  void answer_with(const Result& result) const;
};

// A call whose arguments are checked. It runs on a worker, and throws an Error for the model to read.
using PreparedCall = std::function<void(const CallContext&)>;

// Runs it, and sees to it that exactly one answer is given, whatever it throws.
void run_call(const PreparedCall& call, const CallContext& context);

struct PoolUse {
  uint64_t hits = 0;
  uint64_t misses = 0;
};

// What a server offers, wherever the commands run.
class Tools {
 public:
  Tools() = default;
  Tools(const Tools&) = delete;
  Tools& operator=(const Tools&) = delete;
  virtual ~Tools() = default;

  [[nodiscard]] virtual Json list(Revision revision) const = 0;
  // For the model: when to use the tools.
  [[nodiscard]] virtual std::string instructions() const {
    return "Use sandbox_exec to run code that nobody has reviewed. It runs in a sandbox on a server, and "
           "sees no file "
           "of this machine.";
  }
  // Empty for an unknown tool. Throws for bad arguments.
  virtual PreparedCall prepare(std::string_view tool, const Json& arguments) = 0;
  // Throws if no command could run now.
  virtual void check_ready() {}
  [[nodiscard]] virtual PoolUse pool_use() const { return {}; }
};

}  // namespace ironctl::mcp
