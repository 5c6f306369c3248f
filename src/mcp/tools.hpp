#pragma once

#include <atomic>
#include <functional>

#include "base/fd.hpp"
#include "base/json.hpp"
#include "base/poller.hpp"
#include "mcp/budget.hpp"
#include "mcp/call_queue.hpp"
#include "mcp/revision.hpp"

namespace ironctl {
struct Result;
}

namespace ironctl::mcp {

// The codes of Errors that a transport has a status for. After all but the last, nothing has run.
constexpr int kServerBusy = -20;
constexpr int kTooManySessions = -21;
constexpr int kNoSuchSession = -22;
constexpr int kUnreachable = -23;
constexpr int kFateUnknown = -24;

// Tells a call to end, and why. The first reason stays.
class Stop {
 public:
  static constexpr const char* kCancelled = "the call was cancelled";
  static constexpr const char* kServerEnding = "the server is ending";
  static constexpr const char* kClientLeft =
      "the client closed its side of the connection, which cancels a call. Keep both directions open until "
      "the answer has come";

  // `reason` is one of those.
  void raise(const char* reason);
  [[nodiscard]] bool raised() const { return reason_ != nullptr; }
  [[nodiscard]] int fd() const { return event_.fd(); }
  // Only once it is raised.
  [[nodiscard]] std::string reason() const { return reason_.load(); }

 private:
  std::atomic<const char*> reason_ = nullptr;
  Event event_;
};

// Pipes for a call that streams. It takes those that it uses.
struct Streams {
  Fd in;
  Fd out;
  Fd err;
};

// A tool's answer, in no revision's form yet. It is read before the function that takes it returns.
struct Answer {
  std::string text;
  const Json* structured = nullptr;
  bool is_error = false;
  int error_code = 0;             // of the Error, if that is what it reports
  const Json* content = nullptr;  // MCP's blocks, in place of the text
};

// What a running call has of its caller.
struct CallContext {
  const Stop& stop;
  // Called about once a second, with the time so far.
  std::function<void(std::chrono::seconds)> progress;
  // Called once. The clean-up follows it.
  std::function<void(const Answer&)> answer;
  Streams* streams = nullptr;

  void answer_with(const Result& result) const;
  void answer_with_object(const Json& object) const;
};

// A call whose arguments are checked. It runs on a worker, and throws an Error for the model to read.
using PreparedCall = std::function<void(const CallContext&)>;

// Runs it, and sees to it that exactly one answer is given, whatever it throws.
void run_call(const PreparedCall& call, const CallContext& context);

struct Usage {
  uint64_t pool_hits = 0;
  uint64_t pool_misses = 0;
  Resources capacity = Resources::unlimited();
  Resources used;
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
  // Empty for an unknown tool. Throws for bad arguments, and if there is no room for the call.
  virtual PreparedCall prepare(std::string_view tool, const Json& arguments) = 0;
  [[nodiscard]] virtual CallQueue::Lane lane_for(std::string_view tool, const Json& arguments) const;
  // Throws if no command could run now.
  virtual void check_ready() {}
  [[nodiscard]] virtual Usage usage() { return {}; }

  // The rest is only for tools that run on this machine.

  // The FileTool with these words, on the call's streams.
  virtual PreparedCall prepare_transfer(const std::string& session, const std::vector<std::string>& words);
  // The same server, as one of its clients sees it. Throws if the client's profile cannot be served.
  virtual std::shared_ptr<Tools> for_client(const Tenant& tenant);
  // Begins to end all of this client's, and forgets their handles.
  virtual void end_sessions() {}
  // From now on, to every client, with kServerBusy.
  virtual void refuse_new_sessions() {}
};

}  // namespace ironctl::mcp
