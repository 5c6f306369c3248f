#include "egress/http_message.hpp"

#include <fmt/core.h>

#define BOOST_ENABLE_ASSERT_HANDLER
#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/status.hpp>

#include "base/error.hpp"
#include "base/text.hpp"

// The parser reads what a guest sends, so its assertions must end one connection and not the process.
void boost::assertion_failed(const char* /*condition*/, const char* /*function*/, const char* /*file*/,
                             long /*line*/) {
  throw ironctl::Error("the HTTP message is malformed");
}

void boost::assertion_failed_msg(const char* condition, const char* /*message*/, const char* function,
                                 const char* file, long line) {
  assertion_failed(condition, function, file, line);
}

namespace ironctl {

class HttpReader::Parser {
 public:
  Parser() = default;
  Parser(const Parser&) = delete;
  Parser& operator=(const Parser&) = delete;
  virtual ~Parser() = default;

  virtual std::optional<HttpHead> take_head(wire::ByteQueue& input) = 0;
  virtual void take_body(wire::ByteQueue& input, std::string& content) = 0;
  [[nodiscard]] virtual bool has_ended() const = 0;
};

namespace {

namespace http = boost::beast::http;

std::string_view view_of(boost::beast::string_view view) {
  return {view.data(), view.size()};
}

template <bool IsRequest>
class BeastParser final : public HttpReader::Parser, http::basic_parser<IsRequest> {
  using Failure = boost::beast::error_code;
  using View = boost::beast::string_view;

 public:
  explicit BeastParser(bool without_body) {
    this->header_limit(kMaxHttpHead);
    this->body_limit(UINT64_MAX);
    this->skip(without_body);
  }

  std::optional<HttpHead> take_head(wire::ByteQueue& input) override {
    // All at once, so that the limit is on the whole head however it arrives.
    const std::string_view start = input.view().substr(0, kMaxHttpHead);
    const size_t end = start.find("\r\n\r\n");
    if (end == std::string_view::npos) {
      if (start.size() == kMaxHttpHead) throw Error("the HTTP head is larger than 64 KiB");
      if (const size_t line = start.find('\n');
          line != std::string_view::npos && !start.substr(0, line).ends_with('\r'))
        throw Error("that is not HTTP");
      return std::nullopt;
    }
    Failure failure;
    input.consume(this->put(boost::asio::buffer(start.data(), end + 4), failure));
    if (failure || !this->is_header_done())
      throw Error(fmt::format("that is not HTTP ({})", failure.message()));
    if (const auto length = this->content_length()) head_.length = *length;
    head_.chunked = this->chunked();
    if (encodings_ != (head_.chunked ? "chunked" : "") ||
        (head_.chunked && (head_.is_http_1_0 || head_.length)))
      throw Error("the HTTP message has a transfer coding other than chunked");
    head_.closes = !this->keep_alive() || head_.is_http_1_0;
    if (!contains(connection_, "upgrade")) head_.upgrade.clear();
    this->eager(true);
    return std::move(head_);
  }

  void take_body(wire::ByteQueue& input, std::string& content) override {
    if (this->is_done() || input.empty()) return;
    // Boost 1.74 asserts that it is not shown an empty body's end with a byte or two missing.
    if (this->chunked() && !has_chunks_ && input.size() < 5) return;
    content_ = &content;
    Failure failure;
    input.consume(this->put(boost::asio::buffer(input.view().data(), input.size()), failure));
    if ((failure && failure != http::error::need_more) || (!this->is_done() && input.size() >= kMaxHttpHead))
      throw Error("the HTTP body is malformed");
  }

  [[nodiscard]] bool has_ended() const override { return this->is_done(); }

 private:
  void on_request_impl(http::verb /*verb*/, View method, View target, int version,
                       Failure& /*failure*/) override {
    head_ = {.method = std::string(view_of(method)),
             .target = std::string(view_of(target)),
             .is_http_1_0 = version == 10};
  }
  void on_response_impl(int status, View reason, int version, Failure& /*failure*/) override {
    head_ = {.status = static_cast<unsigned>(status),
             .reason = std::string(view_of(reason)),
             .is_http_1_0 = version == 10};
  }
  void on_field_impl(http::field known, View name, View value, Failure& /*failure*/) override {
    using http::field;
    if (this->is_header_done()) return;
    if (known == field::transfer_encoding) {
      encodings_ += to_lower(view_of(value));
    } else if (known == field::connection) {
      connection_ += to_lower(view_of(value));
    } else if (known == field::upgrade) {
      head_.upgrade = view_of(value);
    } else if (known != field::content_length && known != field::keep_alive && known != field::trailer &&
               known != field::proxy_connection && known != field::proxy_authorization) {
      head_.fields.push_back({std::string(view_of(name)), std::string(view_of(value))});
    }
  }
  size_t on_body_impl(View body, Failure& /*failure*/) override {
    content_->append(view_of(body));
    return body.size();
  }
  size_t on_chunk_body_impl(uint64_t /*left*/, View body, Failure& failure) override {
    return on_body_impl(body, failure);
  }
  void on_chunk_header_impl(uint64_t size, View /*extensions*/, Failure& /*failure*/) override {
    has_chunks_ = has_chunks_ || size > 0;
  }
  void on_header_impl(Failure& /*failure*/) override {}
  void on_body_init_impl(const boost::optional<uint64_t>& /*length*/, Failure& /*failure*/) override {}
  void on_finish_impl(Failure& /*failure*/) override {}

  HttpHead head_;
  std::string encodings_;
  std::string connection_;
  bool has_chunks_ = false;
  std::string* content_ = nullptr;
};

// Where the host of an absolute address begins and ends.
std::pair<size_t, size_t> authority_in(const std::string& address) {
  const size_t start = address.find("://") + 3;
  return {start, std::min(address.find_first_of("/?#", start), address.size())};
}

}  // namespace

std::string HttpHead::value_of(std::string_view name) const {
  std::vector<std::string> values;
  for (const Field& field : fields) {
    if (field.name.size() == name.size() && to_lower(field.name) == name) values.push_back(field.value);
  }
  return join(values, ", ");
}

void HttpHead::remove(std::string_view name) {
  std::erase_if(fields, [&](const Field& field) { return to_lower(field.name) == name; });
}

std::string HttpHead::text() const {
  const int minor = is_http_1_0 ? 0 : 1;
  std::string head = method.empty() ? fmt::format("HTTP/1.{} {:03} {}\r\n", minor, status, reason)
                                    : fmt::format("{} {} HTTP/1.{}\r\n", method, target, minor);
  for (const Field& field : fields) head.append(field.name).append(": ").append(field.value).append("\r\n");
  if (chunked) head += "Transfer-Encoding: chunked\r\n";
  if (length) head += fmt::format("Content-Length: {}\r\n", *length);
  if (!upgrade.empty()) {
    head += fmt::format("Connection: Upgrade\r\nUpgrade: {}\r\n", upgrade);
  } else if (closes) {
    head += "Connection: close\r\n";
  }
  return head + "\r\n";
}

std::string HttpHead::origin_form() const {
  std::string rest = target.substr(0, target.find('#'));
  if (rest.starts_with('/') || rest == "*") return rest;
  if (!to_lower(rest).starts_with("http://") && !to_lower(rest).starts_with("https://"))
    throw Error("the request's target is no path and no HTTP address");
  rest.erase(0, authority_in(rest).second);
  return rest.starts_with('/') ? rest : "/" + rest;
}

Endpoint HttpHead::proxy_target() const {
  const bool tunnel = method == "CONNECT";
  if (!tunnel && !to_lower(target).starts_with("http://"))
    throw Error("a proxy takes CONNECT, or an absolute http:// address");
  const auto [start, end] = tunnel ? std::pair<size_t, size_t>(0, target.size()) : authority_in(target);
  Endpoint endpoint = Endpoint::parse(target.substr(start, end - start));
  if (endpoint.port == 0) endpoint.port = tunnel ? 443 : 80;
  return endpoint;
}

HttpReader::HttpReader(Kind kind) {
  if (kind == Kind::kRequest) {
    parser_ = std::make_unique<BeastParser<true>>(false);
  } else {
    parser_ = std::make_unique<BeastParser<false>>(kind == Kind::kResponseWithoutBody);
  }
}

HttpReader::~HttpReader() = default;

std::optional<HttpHead> HttpReader::read_head(wire::ByteQueue& input) {
  return parser_->take_head(input);
}

void HttpReader::read_body(wire::ByteQueue& input, std::string& content) {
  parser_->take_body(input, content);
}

bool HttpReader::is_done() const {
  return parser_->has_ended();
}

void append_body(wire::ByteQueue& output, std::string_view content, bool chunked, bool last) {
  if (chunked && !content.empty()) output.append(fmt::format("{:x}\r\n", content.size()));
  output.append(content);
  if (chunked && !content.empty()) output.append("\r\n");
  if (chunked && last) output.append("0\r\n\r\n");
}

std::string proxy_response(unsigned status, std::string_view message) {
  const std::string text = fmt::format("ironctl: {}\n", message);
  return HttpHead{.status = status,
                  .reason = std::string(view_of(http::obsolete_reason(http::int_to_status(status)))),
                  .fields = {{"Content-Type", "text/plain"}},
                  .length = text.size(),
                  .closes = true}
             .text() +
         text;
}

}  // namespace ironctl
