#include "http/client.hpp"

#include <nlohmann/json.hpp>

namespace ironctl::http {

void Client::set_tools(std::shared_ptr<mcp::Tools> tools) {
  const std::lock_guard lock(mutex_);
  tools_ = std::move(tools);
}

void Client::set_token(std::string token) {
  const std::lock_guard lock(mutex_);
  token_ = std::move(token);
}

std::shared_ptr<mcp::Tools> Client::tools() const {
  const std::lock_guard lock(mutex_);
  return tools_;
}

Json Client::list(mcp::Revision revision) const {
  return tools()->list(revision);
}

mcp::CallQueue::Lane Client::lane_for(std::string_view tool, const Json& arguments) const {
  if (replicas_.holder_of(text_member(arguments, "session"))) return mcp::CallQueue::Lane::kForwarded;
  return Tools::lane_for(tool, arguments);
}

mcp::PreparedCall Client::prepare(std::string_view tool, const Json& arguments) {
  if (const auto holder = replicas_.holder_of(text_member(arguments, "session"))) {
    const std::lock_guard lock(mutex_);
    return replicas_.prepare_call(*holder, tool, arguments, token_);
  }
  const auto prepare_here = [&] { return tools()->prepare(tool, arguments); };
  return tool == "sandbox_exec" ? metrics_.metered(prepare_here) : prepare_here();
}

mcp::PreparedCall Client::prepare_transfer(const std::string& session,
                                           const std::vector<std::string>& words) {
  return tools()->prepare_transfer(session, words);
}

}  // namespace ironctl::http
