#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace ironctl {

struct HttpResponse {
  long status = 0;
  std::multimap<std::string, std::string> headers;  // with names in lower case
  std::string body;                                 // unless the request took it
  std::string location;                             // of a redirect, absolute
  std::string origin;                               // that answered
  std::chrono::seconds retry_after{};
  // Not empty if the transfer failed in a way that may pass. Any other failure throws.
  std::string interruption;

  [[nodiscard]] bool succeeded() const { return status >= 200 && status < 300; }
  [[nodiscard]] std::string header(const std::string& name) const;
};

struct HttpRequest {
  std::string url;
  std::vector<std::string> headers;
  std::optional<std::string> form;  // makes it a POST
  // Takes the body of a success, piece by piece.
  std::function<void(const HttpResponse&, std::string_view)> receive;
};

// One request at a time through libcurl, which honours the proxy variables. It follows no redirect.
class HttpClient {
 public:
  HttpClient();
  HttpResponse send(const HttpRequest& request);

 private:
  std::unique_ptr<void, void (*)(void*)> curl_;
};

// "https://host:port", in lower case and with the port spelled out.
std::string origin_of(const std::string& url);
std::string url_encode(std::string_view text);

}  // namespace ironctl
