#include "http/message.hpp"

#include <nlohmann/json.hpp>

#include "mcp/tools.hpp"

namespace ironctl::http {

Response error_response(unsigned status, std::string_view message) {
  return {status, dump_json({{"error", message}}) + "\n"};
}

Response error_response(const Error& error, unsigned usual) {
  switch (error.code()) {
    case mcp::kServerBusy:
    case mcp::kTooManySessions:
      return error_response(429, error.what());
    case mcp::kNoSuchSession:
      return {404, dump_json({{"error", error.what()}, {"session_gone", true}}) + "\n"};
    case mcp::kUnreachable:
      return error_response(503, error.what());
    case mcp::kFateUnknown:
      return error_response(502, error.what());
    default:
      return error_response(usual, error.what());
  }
}

}  // namespace ironctl::http
