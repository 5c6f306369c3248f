#pragma once

#include "http/metrics.hpp"
#include "http/replicas.hpp"

namespace ironctl::http {

// The tools as one client of the server has them. Its commands are counted, and a call for another replica's
// session is sent there. It outlasts changes to its tokens and quota. Any thread may use it.
class Client final : public mcp::Tools {
 public:
  Client(std::string name, std::shared_ptr<mcp::Tools> tools, Metrics& metrics, Replicas& replicas)
      : name_(std::move(name)), metrics_(metrics), replicas_(replicas), tools_(std::move(tools)) {}

  [[nodiscard]] const std::string& name() const { return name_; }
  void set_tools(std::shared_ptr<mcp::Tools> tools);
  // The one that it has just shown. Other replicas are called with it, so they need trust no peer.
  void set_token(std::string token);

  [[nodiscard]] Json list(mcp::Revision revision) const override;
  mcp::PreparedCall prepare(std::string_view tool, const Json& arguments) override;
  [[nodiscard]] mcp::CallQueue::Lane lane_for(std::string_view tool, const Json& arguments) const override;
  mcp::PreparedCall prepare_transfer(const std::string& session,
                                     const std::vector<std::string>& words) override;
  void end_sessions() override { tools()->end_sessions(); }

 private:
  [[nodiscard]] std::shared_ptr<mcp::Tools> tools() const;

  const std::string name_;
  Metrics& metrics_;
  Replicas& replicas_;
  mutable std::mutex mutex_;
  std::shared_ptr<mcp::Tools> tools_;
  std::string token_;
};

}  // namespace ironctl::http
