#pragma once

#include <atomic>

#include "mcp/sessions.hpp"
#include "mcp/tool_arguments.hpp"
#include "mcp/tools.hpp"
#include "sandbox/pool.hpp"
#include "session/shared.hpp"

namespace ironctl::mcp {

// The tools that run commands on this machine.
class SandboxTools final : public Tools {
 public:
  SandboxTools(Policy policy, PoolSize warm, std::chrono::milliseconds session_idle_limit);

  [[nodiscard]] Json list(Revision revision) const override;
  [[nodiscard]] std::string instructions() const override;
  PreparedCall prepare(std::string_view tool, const Json& arguments) override;
  // Boots a sandbox to find out, unless the last one that was asked for came up.
  void check_ready() override;
  [[nodiscard]] PoolUse pool_use() const override { return {pool_.hits(), pool_.misses()}; }

 private:
  void exec(const ExecArguments& request, const CallContext& context);
  std::unique_ptr<Runner> open_runner(const std::string& image_name, Command& command,
                                      const Watcher& watcher);
  void show_changes(const std::string& handle, const CallContext& context);

  SandboxFactory factory_;
  Pool pool_;
  Sessions sessions_;
  SharedSandboxes shared_{factory_};
  std::atomic<bool> last_boot_worked_ = false;
};

}  // namespace ironctl::mcp
