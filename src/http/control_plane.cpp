#include "http/control_plane.hpp"

#include <curl/curl.h>
#include <fmt/core.h>

#include <array>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/locations.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "base/url.hpp"
#include "http/address.hpp"
#include "http/exec_route.hpp"

namespace ironctl::http {
namespace {

constexpr size_t kMaxAnswer = 64 * kMiB;
constexpr long kConnectSeconds = 10;
constexpr std::string_view kNotRun = "the command did not run: ";

Error unknown_fate(std::string_view cause) {
  return Error(fmt::format("{}. The command may have run, and was not sent again", cause), kFateUnknown);
}

size_t append_to(char* bytes, size_t /*one*/, size_t size, void* body) {
  auto& text = *static_cast<std::string*>(body);
  if (text.size() + size > kMaxAnswer) return 0;
  text.append(bytes, size);
  return size;
}

// Nothing if the call was stopped.
std::optional<CURLcode> perform(CURL* curl, const mcp::CallContext& context) {
  const auto release = [curl](CURLM* multi) {
    curl_multi_remove_handle(multi, curl);
    curl_multi_cleanup(multi);
  };
  const std::unique_ptr<CURLM, decltype(release)> multi(curl_multi_init(), release);
  const auto started = Clock::now();
  std::chrono::seconds reported{0};
  curl_waitfd stop{context.stop.fd(), CURL_WAIT_POLLIN, 0};
  curl_multi_add_handle(multi.get(), curl);
  for (int running = 1; curl_multi_perform(multi.get(), &running) == CURLM_OK && running > 0;) {
    curl_multi_poll(multi.get(), &stop, 1, 250, nullptr);
    if (context.stop.raised()) return std::nullopt;
    if (Clock::now() - started > reported + std::chrono::seconds(1)) context.progress(++reported);
  }
  int left = 0;
  const CURLMsg* end = curl_multi_info_read(multi.get(), &left);
  return end == nullptr ? CURLE_FAILED_INIT : end->data.result;
}

std::string reason_in(const std::string& body) {
  constexpr size_t kMostShown = 500;
  std::string reason;
  try {
    reason = text_member(parse_json(body), "error");
  } catch (const Error& error) {
    log(LogLevel::kDebug, "the server's refusal is shown as plain text", error);
  }
  return printable(trim(reason.empty() ? body : reason).substr(0, kMostShown));
}

}  // namespace

ControlPlane::ControlPlane(const std::string& url, std::string token, std::string token_variable)
    : token_(std::move(token)), token_variable_(std::move(token_variable)) {
  curl_global_init(CURL_GLOBAL_DEFAULT);
  const Url parsed{std::string(trim(url))};
  url_ = parsed.part(CURLUPART_URL);
  // Not quoted, as it may hold a secret.
  if (!parsed.is_http() || !(parsed.part(CURLUPART_USER) + parsed.part(CURLUPART_PASSWORD)).empty() ||
      url_.find_first_of("?#") != std::string::npos) {
    throw Error(
        "the control plane's URL (--controlplane or IRONCLAW_CONTROLPLANE_URL) must look like "
        "https://HOST:PORT, with no user, password or query");
  }
  // People also paste the address of one of the routes.
  for (const std::string_view ending : {std::string_view("/"), std::string_view("/mcp"), kExecPath}) {
    if (url_.ends_with(ending) && parsed.part(CURLUPART_PATH).find(ending) != std::string::npos)
      url_.resize(url_.size() - ending.size());
  }
  port_ = parsed.part(CURLUPART_PORT);
  on_loopback_ = is_loopback_host(Authority::parse(parsed.part(CURLUPART_HOST)).host);
}

std::string ControlPlane::exec(const std::string& body, std::chrono::milliseconds patience,
                               const mcp::CallContext& context) const {
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(nullptr, curl_slist_free_all);
  for (const char* header : {"Content-Type: application/json", "Accept: application/json", "Expect:"})
    headers.reset(curl_slist_append(headers.release(), header));
  if (!token_.empty())
    headers.reset(curl_slist_append(headers.release(), ("Authorization: Bearer " + token_).c_str()));
  std::string answer;
  std::array<char, CURL_ERROR_SIZE> reason{};
  // A new connection each time, in HTTP/1.1: libcurl sends again by itself on one that it has used before.
  const std::unique_ptr<CURL, void (*)(CURL*)> owned(curl_easy_init(), curl_easy_cleanup);
  CURL* curl = owned.get();
  curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, CURL_HTTP_VERSION_1_1);
  curl_easy_setopt(curl, CURLOPT_URL, fmt::format("{}{}", url_, kExecPath).c_str());
  curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body.c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, fmt::format("ironctl/{}", version()).c_str());
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, static_cast<long>(patience.count()));
  curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, append_to);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &answer);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reason.data());
  if (on_loopback_) curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
  if (const auto authorities = environment_variable("SSL_CERT_FILE"))
    curl_easy_setopt(curl, CURLOPT_CAINFO, authorities->c_str());

  const std::optional<CURLcode> code = perform(curl, context);
  if (!code) throw unknown_fate("the call was cancelled, or the client is ending");
  long status = 0;
  curl_off_t connected_at = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  curl_easy_getinfo(curl, url_.starts_with("https:") ? CURLINFO_APPCONNECT_TIME_T : CURLINFO_CONNECT_TIME_T,
                    &connected_at);
  if (code == CURLE_OK && status == 200) return answer;
  if (code == CURLE_OK) throw explain(status, answer);
  std::string cause = reason[0] != '\0' ? reason.data() : curl_easy_strerror(*code);
  if (code == CURLE_WRITE_ERROR) cause = "it is larger than the limit of " + describe_size(kMaxAnswer);
  if (connected_at > 0) throw unknown_fate(fmt::format("no whole answer came from {}: {}", url_, cause));
  throw Error(fmt::format("the command did not run, because {} cannot be reached: {}. {}", url_, cause,
                          code == CURLE_PEER_FAILED_VERIFICATION
                              ? "For a private CA, name its certificate in SSL_CERT_FILE"
                              : "Check the URL, and that the server is running"));
}

Error ControlPlane::explain(long status, const std::string& body) const {
  if (status == 401)
    return Error(
        fmt::format("{}{} refused the token. Put the right one in {}", kNotRun, url_, token_variable_));
  if (status >= 300 && status < 400)
    return Error(
        fmt::format("{}{} redirects ({}), which is not followed. Use the final URL", kNotRun, url_, status));
  std::string reason = reason_in(body);
  const bool refused = (status >= 400 && status < 500) || reason.starts_with(kNotRun);
  if (reason.starts_with(kNotRun)) reason.erase(0, kNotRun.size());
  const std::string cause = fmt::format("{} answered {}: {}", url_, status, reason);
  return refused ? Error(fmt::format("{}{}", kNotRun, cause), status == 429 ? kServerBusy : 0)
                 : unknown_fate(cause);
}

}  // namespace ironctl::http
