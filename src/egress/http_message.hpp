#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/units.hpp"
#include "policy/host_rule.hpp"
#include "wire/byte_queue.hpp"

namespace ironctl {

constexpr size_t kMaxHttpHead = 64 * kKiB;

// What was understood of a request's or a response's head. The proxy writes each one out anew from this, so
// that both ends agree with it on where a message ends.
struct HttpHead {
  struct Field {
    std::string name;
    std::string value;
  };

  std::string method;
  std::string target;
  unsigned status = 0;
  std::string reason;
  bool is_http_1_0 = false;
  // Without those that are about one hop, which the members below stand for.
  std::vector<Field> fields;
  std::optional<uint64_t> length;
  bool chunked = false;
  bool closes = false;
  std::string upgrade;

  // Names are given in lower case. Repeated fields are joined by commas.
  [[nodiscard]] std::string value_of(std::string_view name) const;
  void remove(std::string_view name);
  [[nodiscard]] std::string text() const;
  // A request's path and query, whichever form its target has.
  [[nodiscard]] std::string origin_form() const;
  // Where a request to the proxy is to go. Throws for anything but CONNECT or an absolute http:// address.
  [[nodiscard]] Endpoint proxy_target() const;
};

// Reads one HTTP/1 message with Boost.Beast. Each call takes what it can use out of `input`, and throws for
// what is malformed or framed in two ways.
class HttpReader {
 public:
  enum class Kind { kRequest, kResponse, kResponseWithoutBody };

  explicit HttpReader(Kind kind);
  HttpReader(const HttpReader&) = delete;
  HttpReader& operator=(const HttpReader&) = delete;
  ~HttpReader();

  // Returns the head once, when it is whole.
  std::optional<HttpHead> read_head(wire::ByteQueue& input);
  // Appends the content, without the framing of chunks. Trailers are dropped.
  void read_body(wire::ByteQueue& input, std::string& content);
  [[nodiscard]] bool is_done() const;

  class Parser;

 private:
  std::unique_ptr<Parser> parser_;
};

// Appends `content` as a part of a body, and with `last` the body's end.
void append_body(wire::ByteQueue& output, std::string_view content, bool chunked, bool last);

// A whole response of the proxy's own, after which it closes.
std::string proxy_response(unsigned status, std::string_view message);

}  // namespace ironctl
