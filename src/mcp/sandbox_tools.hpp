#pragma once

#include "mcp/file_calls.hpp"
#include "mcp/site.hpp"
#include "mcp/tool_arguments.hpp"

namespace ironctl::mcp {

// The tools that run commands on this machine, as one client has them. Make it with make_shared.
class SandboxTools final : public Tools, public std::enable_shared_from_this<SandboxTools> {
 public:
  SandboxTools(std::shared_ptr<Site> site, Tenant tenant);

  [[nodiscard]] Json list(Revision revision) const override;
  [[nodiscard]] std::string instructions() const override;
  PreparedCall prepare(std::string_view tool, const Json& arguments) override;
  void check_ready() override { provider_.check_ready(); }
  [[nodiscard]] Usage usage() override { return site_->usage(); }
  PreparedCall prepare_transfer(const std::string& session, const std::vector<std::string>& words) override;
  std::shared_ptr<Tools> for_client(const Tenant& tenant) override;
  void end_sessions() override { site_->sessions().stop_all_of(tenant_.name); }
  void refuse_new_sessions() override { site_->refuse_new_sessions(); }

 private:
  PreparedCall prepare_exec(const Json& arguments);
  PreparedCall prepare_start(const Json& arguments);
  PreparedCall prepare_file_call(FileCall call);
  // Takes the call's share now, and gives it back just before the answer, so that the next call finds it.
  PreparedCall admitted(const Resources& wanted, PreparedCall call);
  [[nodiscard]] std::string running_session(const std::string& handle) const;
  [[nodiscard]] std::unique_ptr<Runner> connect(const std::string& name, const Watcher& watcher) const;
  void show_changes(const std::string& handle, const CallContext& context);

  std::shared_ptr<Site> site_;
  const Tenant tenant_;
  Provider& provider_;
};

}  // namespace ironctl::mcp
