#include "image/transfer/http.hpp"

#include <curl/curl.h>
#include <fmt/core.h>

#include <array>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/locations.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "base/url.hpp"

namespace ironctl {
namespace {

constexpr size_t kMaxBody = 4 * kMiB;
constexpr size_t kMaxHeaders = 256;
constexpr long kConnectSeconds = 20;
constexpr long kStallSeconds = 30;

struct Exchange {
  const HttpRequest& request;
  HttpResponse response;
  std::exception_ptr failure;

  void take_header(std::string_view line) {
    if (line.starts_with("HTTP/")) {
      // A proxy's answer or an interim one may have come first.
      response = {.status = static_cast<long>(to_integer(line.substr(line.find(' ') + 1, 3)).value_or(0))};
    } else if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
      if (response.headers.size() >= kMaxHeaders) throw Error("the server sends too many headers");
      response.headers.emplace(to_lower(line.substr(0, colon)), trim(line.substr(colon + 1)));
    }
  }

  void take_body(std::string_view bytes) {
    if (response.succeeded() && request.receive) return request.receive(response, bytes);
    if (response.body.size() + bytes.size() > kMaxBody)
      throw Error("the server's answer is larger than the limit of 4 MiB");
    response.body += bytes;
  }

  // An exception must not unwind through C.
  template <void (Exchange::*Take)(std::string_view)>
  static size_t callback(char* bytes, size_t /*one*/, size_t size, void* context) {
    auto& self = *static_cast<Exchange*>(context);
    try {
      (self.*Take)({bytes, size});
      return size;
    } catch (...) {
      self.failure = std::current_exception();
      return size + 1;
    }
  }
};

// What podman and Docker would use for this host.
void configure_tls(CURL* curl, const std::string& origin) {
  std::string host = origin.substr(origin.find("://") + 3);
  if (host.ends_with(":443")) host.resize(host.size() - 4);
  std::string authorities;
  for (const std::string& base :
       {user_home() + "/.config/containers", std::string("/etc/containers"), std::string("/etc/docker")}) {
    const std::string directory = fmt::format("{}/certs.d/{}/", base, host);
    const Fd dir(::open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!dir) continue;
    for (const std::string& name : list_dir(dir.get())) {
      if (name.ends_with(".crt")) authorities += decode_text_file(read_file(directory + name)) + "\n";
      if (!name.ends_with(".cert")) continue;
      curl_easy_setopt(curl, CURLOPT_SSLCERT, (directory + name).c_str());
      curl_easy_setopt(curl, CURLOPT_SSLKEY, (directory + name.substr(0, name.size() - 5) + ".key").c_str());
    }
    break;
  }
  for (const char* variable : {"SSL_CERT_FILE", "CURL_CA_BUNDLE"}) {
    if (const auto path = environment_variable(variable))
      authorities += decode_text_file(read_file(*path)) + "\n";
  }
  if (authorities.empty()) return;
  if (const char* system = curl_version_info(CURLVERSION_NOW)->cainfo)
    authorities += try_read_file(system).value_or("");
  curl_blob blob{authorities.data(), authorities.size(), CURL_BLOB_COPY};
  curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB, &blob);
}

bool may_pass(CURLcode code) {
  return code == CURLE_COULDNT_CONNECT || code == CURLE_PARTIAL_FILE || code == CURLE_OPERATION_TIMEDOUT ||
         code == CURLE_GOT_NOTHING || code == CURLE_SEND_ERROR || code == CURLE_RECV_ERROR ||
         code == CURLE_HTTP2 || code == CURLE_HTTP2_STREAM;
}

// libcurl has no code for this, and passes on the server's TLS alert in OpenSSL's words.
bool wants_certificate(std::string_view cause) {
  return contains(cause, "alert certificate required") || contains(cause, "alert bad certificate") ||
         contains(cause, "alert unknown ca");
}

std::string_view cure_for(CURLcode code, std::string_view cause) {
  if (wants_certificate(cause)) {
    return "It wants a client certificate that it knows: put NAME.cert and NAME.key in "
           "~/.config/containers/certs.d/HOST[:PORT]";
  }
  if (code == CURLE_PEER_FAILED_VERIFICATION) {
    return "For a private CA, put its certificate in ~/.config/containers/certs.d/HOST[:PORT]/ca.crt, or "
           "name it in SSL_CERT_FILE";
  }
  if (code == CURLE_SSL_CONNECT_ERROR) return "If this registry has no TLS, pass --plain-http";
  return "Check the name, and https_proxy if you need a proxy. Without a network, use `ironctl image import`";
}

}  // namespace

std::string HttpResponse::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

HttpClient::HttpClient() : curl_(curl_easy_init(), curl_easy_cleanup) {
  if (!curl_) throw Error("libcurl cannot start");
}

HttpResponse HttpClient::send(const HttpRequest& request) {
  CURL* curl = curl_.get();
  // Messages name only the origin, since the rest of a signed URL is a secret.
  const std::string origin = origin_of(request.url);
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(nullptr, curl_slist_free_all);
  for (const std::string& header : request.headers) {
    if (printable(header) != header)
      throw Error(fmt::format("a token or password for {} has a control character", origin));
    headers.reset(curl_slist_append(headers.release(), header.c_str()));
  }
  Exchange exchange{request};
  std::array<char, CURL_ERROR_SIZE> reason{};
  curl_easy_reset(curl);
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, fmt::format("ironctl/{}", version()).c_str());
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reason.data());
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, static_cast<long>(256 * kKiB));
  // On a stall, and not on the total time, which depends on the image.
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 100L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, kStallSeconds);
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, &Exchange::callback<&Exchange::take_header>);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &exchange);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &Exchange::callback<&Exchange::take_body>);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &exchange);
  if (request.form) curl_easy_setopt(curl, CURLOPT_COPYPOSTFIELDS, request.form->c_str());
  if (origin.starts_with("https:")) configure_tls(curl, origin);

  const CURLcode code = curl_easy_perform(curl);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, nullptr);
  if (exchange.failure) std::rethrow_exception(exchange.failure);
  HttpResponse& response = exchange.response;
  response.origin = origin;
  if (code != CURLE_OK) {
    const std::string_view cause = reason[0] != '\0' ? reason.data() : curl_easy_strerror(code);
    response.interruption =
        fmt::format("cannot get an answer from {}: {}. {}", origin, cause, cure_for(code, cause));
    if (!may_pass(code) || wants_certificate(cause)) throw Error(response.interruption);
  }
  char* location = nullptr;
  if (curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &location) == CURLE_OK && location != nullptr)
    response.location = location;
  curl_off_t wait = 0;
  curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &wait);
  response.retry_after = std::chrono::seconds(wait);
  return std::move(response);
}

std::string origin_of(const std::string& url) {
  const Url parsed(url);
  if (!parsed.is_http())
    throw Error(fmt::format("{} is not an HTTP address", quote(url.substr(0, url.find('?')))));
  return to_lower(fmt::format("{}://{}:{}", parsed.part(CURLUPART_SCHEME), parsed.part(CURLUPART_HOST),
                              parsed.part(CURLUPART_PORT, CURLU_DEFAULT_PORT)));
}

std::string url_encode(std::string_view text) {
  if (text.empty()) return {};
  const std::unique_ptr<char, void (*)(void*)> encoded(
      curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free);
  return encoded.get();
}

}  // namespace ironctl
