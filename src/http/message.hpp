#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>

#include "base/error.hpp"

namespace ironctl::http {

struct Request {
  std::string method;
  std::string path;
  // With names in lower case. The values of a repeated name are joined, so none goes unseen.
  std::map<std::string, std::string> headers;
  std::map<std::string, std::string> query;
  std::string body;
  // While a copy of this lives, the body counts toward the limit on all bodies together.
  std::shared_ptr<void> body_charge;
  int socket = -1;

  [[nodiscard]] std::optional<std::string> header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? std::nullopt : std::optional(found->second);
  }
};

struct Response {
  unsigned status = 200;
  std::string body;
  std::string content_type = "application/json";
  std::map<std::string, std::string> headers;
  // If set, it gives the body piece by piece, waiting for each, and at the end an empty one.
  std::function<std::string()> stream;
};

// What is done with a request whose headers have passed.
struct Handling {
  // When all of the body has come.
  std::function<Response(Request&)> serve;
  // If set, it gets the body piece by piece, and the request has none.
  std::function<void(std::string_view)> take;
};
// A Response refuses the request before its body is read.
using Reception = std::variant<Response, Handling>;

// {"error": message}.
Response error_response(unsigned status, std::string_view message);
// With the status for its code, if that is one of mcp/tools.hpp, and otherwise with `usual`.
Response error_response(const Error& error, unsigned usual);

}  // namespace ironctl::http
