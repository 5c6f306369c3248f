#pragma once

#include <functional>

#include "base/json.hpp"
#include "mcp/revision.hpp"
#include "mcp/sessions.hpp"
#include "sandbox/pool.hpp"

namespace ironctl::mcp {

// What a running call has of its caller.
struct CallContext {
  Revision revision;
  const Event& stop;
  // Called about once a second, with the time so far.
  std::function<void(std::chrono::seconds)> progress;
  // Takes the call's result, once. The clean-up follows it.
  std::function<void(Json)> answer;
};

// A call whose arguments are checked. It runs on a worker, and throws an Error for the model to read.
using PreparedCall = std::function<void(const CallContext&)>;

class Tools {
 public:
  Tools(SandboxFactory& factory, size_t warm, Clock::duration session_idle_limit);

  [[nodiscard]] Json list(Revision revision) const;
  // Empty for an unknown tool. Throws for bad arguments.
  PreparedCall prepare(std::string_view tool, const Json& arguments);

 private:
  struct Exec {
    std::string script;
    std::string image;
    std::string input;
    std::string session;
    std::chrono::milliseconds timeout;
  };

  [[nodiscard]] Exec read_exec_arguments(const Json& arguments) const;
  void exec(const Exec& request, const CallContext& context);
  Json changes(const std::string& handle, Revision revision);

  SandboxFactory& factory_;
  Pool pool_;
  Sessions sessions_;
};

// The result of a call that failed in a way that the model can act on.
Json error_result(std::string_view message);

}  // namespace ironctl::mcp
