#include "egress/http_request.hpp"

#include <fmt/core.h>

#define BOOST_ENABLE_ASSERT_HANDLER
#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/parser.hpp>

#include "base/error.hpp"
#include "base/text.hpp"

// The parser reads what a guest sends, so its assertions must end one connection and not the process.
void boost::assertion_failed(const char* /*condition*/, const char* /*function*/, const char* /*file*/,
                             long /*line*/) {
  throw ironctl::Error("the request is malformed");
}

void boost::assertion_failed_msg(const char* condition, const char* /*message*/, const char* function,
                                 const char* file, long line) {
  assertion_failed(condition, function, file, line);
}

namespace ironctl {
namespace {

namespace http = boost::beast::http;

constexpr size_t kMaxHead = 64 * kKiB;

std::string text_of(boost::beast::string_view view) {
  return {view.data(), view.size()};
}

// Those that are about this hop, and those that are written anew.
bool is_replaced(http::field name) {
  using http::field;
  return name == field::host || name == field::connection || name == field::proxy_connection ||
         name == field::proxy_authorization || name == field::keep_alive || name == field::upgrade ||
         name == field::content_length || name == field::transfer_encoding;
}

}  // namespace

struct ProxyRequest::Parser : http::request_parser<http::buffer_body> {};

ProxyRequest::ProxyRequest() : parser_(std::make_unique<Parser>()) {
  parser_->header_limit(kMaxHead);
  parser_->body_limit(UINT64_MAX);
}

ProxyRequest::~ProxyRequest() = default;

bool ProxyRequest::read_head(std::string_view bytes) {
  unread_ += bytes;
  boost::beast::error_code failure;
  unread_.erase(0, parser_->put(boost::asio::buffer(unread_), failure));
  if (failure == http::error::need_more && unread_.size() <= kMaxHead) return false;
  if (failure) throw Error(fmt::format("not an HTTP request of at most 64 KiB ({})", failure.message()));

  const std::string address = text_of(parser_->get().target());
  tunnel_ = parser_->get().method() == http::verb::connect;
  if (!tunnel_ && !to_lower(address).starts_with("http://"))
    throw Error("a proxy takes CONNECT, or an absolute http:// address");
  const size_t start = tunnel_ ? 0 : 7;
  const size_t end = tunnel_ ? address.size() : std::min(address.find_first_of("/?#", start), address.size());
  target_ = Endpoint::parse(address.substr(start, end - start));
  authority_ = target_.text();
  path_ = (address.compare(end, 1, "/") == 0 ? "" : "/") + address.substr(end);
  if (target_.port == 0) target_.port = tunnel_ ? 443 : 80;
  return true;
}

std::string ProxyRequest::head_for(const Upstream* upstream) const {
  const auto& request = parser_->get();
  // Host is the one that was checked, whatever the client's header said.
  std::string head = fmt::format(
      "{} {}{} HTTP/1.{}\r\nHost: {}\r\nConnection: close\r\n", text_of(request.method_string()),
      upstream != nullptr ? "http://" + authority_ : "", path_, request.version() % 10, authority_);
  if (upstream != nullptr && !upstream->authorization.empty())
    head += fmt::format("Proxy-Authorization: {}\r\n", upstream->authorization);
  if (parser_->chunked()) {
    head += "Transfer-Encoding: chunked\r\n";
  } else if (const auto length = parser_->content_length()) {
    head += fmt::format("Content-Length: {}\r\n", *length);
  }
  for (const auto& field : request) {
    if (!is_replaced(field.name()))
      head += fmt::format("{}: {}\r\n", text_of(field.name_string()), text_of(field.value()));
  }
  return head + "\r\n";
}

std::string ProxyRequest::body_from(std::string_view bytes) {
  if (parser_->is_done()) return {};
  unread_ += bytes;
  // Boost 1.74 asserts that it is not shown an empty body's end with just one byte missing.
  if (parser_->chunked() && unread_.size() == 4 && unread_.starts_with("0\r\n")) return {};
  std::string body(unread_.size(), '\0');
  parser_->get().body() = {.data = body.data(), .size = body.size()};
  parser_->eager(true);
  boost::beast::error_code failure;
  if (!unread_.empty()) unread_.erase(0, parser_->put(boost::asio::buffer(unread_), failure));
  if ((failure && failure != http::error::need_more) || unread_.size() > kMaxHead)
    throw Error("the request's body is malformed");
  body.resize(body.size() - parser_->get().body().size);
  if (!parser_->chunked()) return body;
  return (body.empty() ? "" : fmt::format("{:x}\r\n{}\r\n", body.size(), body)) +
         (parser_->is_done() ? "0\r\n\r\n" : "");
}

unsigned response_status(std::string_view head) {
  http::response_parser<http::buffer_body> parser;
  parser.header_limit(kMaxHead);
  parser.skip(true);
  boost::beast::error_code failure;
  parser.put(boost::asio::buffer(head.data(), head.size()), failure);
  if (failure) throw Error("the upstream proxy's answer is not HTTP");
  return parser.get().result_int();
}

}  // namespace ironctl
