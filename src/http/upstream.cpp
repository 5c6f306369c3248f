#include "http/upstream.hpp"

#include <fmt/core.h>

#include "base/locations.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "base/url.hpp"
#include "http/address.hpp"
#include "mcp/tools.hpp"

namespace ironctl::http {

Upstream::Upstream(Options options) : options_(std::move(options)), named_url_(options_.url) {
  curl_global_init(CURL_GLOBAL_DEFAULT);
  const Url parsed(options_.url);
  on_loopback_ = is_loopback_host(Authority::parse(parsed.part(CURLUPART_HOST)).host);
  if (options_.name.empty()) return;
  const std::string port = parsed.part(CURLUPART_PORT, CURLU_DEFAULT_PORT);
  named_url_ =
      fmt::format("{}://{}", parsed.part(CURLUPART_SCHEME),
                  Address{options_.name, static_cast<uint16_t>(to_integer(port).value_or(0))}.text());
  route_ = fmt::format("::{}:{}", parsed.part(CURLUPART_HOST), port);
}

Upstream::Multi Upstream::take_multi() {
  const std::lock_guard lock(mutex_);
  if (idle_.empty()) return {curl_multi_init(), curl_multi_cleanup};
  Multi multi = std::move(idle_.back());
  idle_.pop_back();
  return multi;
}

// Not for a thin client: a proxy may close an idle connection just as a command is sent on it.
void Upstream::keep(Multi multi) {
  constexpr size_t kMostIdle = 8;
  const std::lock_guard lock(mutex_);
  if (options_.is_replica && idle_.size() < kMostIdle) idle_.push_back(std::move(multi));
}

Outgoing::Outgoing(Upstream& upstream, const Head& head, Waiting waiting)
    : upstream_(upstream), waiting_(std::move(waiting)), multi_(upstream.take_multi()) {
  CURL* curl = curl_.get();
  const bool is_replica = upstream.options_.is_replica;
  headers_.reset(curl_slist_append(nullptr, "Expect:"));
  for (const std::string& header : head.headers) curl_slist_append(headers_.get(), header.c_str());
  if (!upstream.route_.empty()) route_.reset(curl_slist_append(nullptr, upstream.route_.c_str()));
  curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, CURL_HTTP_VERSION_1_1);
  curl_easy_setopt(curl, CURLOPT_URL, (upstream.named_url_ + head.target).c_str());
  curl_easy_setopt(curl, CURLOPT_CONNECT_TO, route_.get());
  curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, head.method.c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers_.get());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, fmt::format("ironctl/{}", version()).c_str());
  // From a callback that cannot rewind. Otherwise libcurl sends again by itself when a used connection dies.
  curl_easy_setopt(curl, CURLOPT_UPLOAD, head.body_size == 0 ? 0L : 1L);
  curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE,
                   head.body_size ? static_cast<curl_off_t>(*head.body_size) : -1);
  curl_easy_setopt(curl, CURLOPT_READFUNCTION, on_body_wanted);
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_bytes);
  for (const CURLoption option : {CURLOPT_READDATA, CURLOPT_HEADERDATA, CURLOPT_WRITEDATA})
    curl_easy_setopt(curl, option, this);
  curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, is_replica ? 3L : 10L);
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, static_cast<long>(head.patience.count()));
  // A replica that has been replaced has another address, and one that has vanished says nothing.
  curl_easy_setopt(curl, CURLOPT_DNS_CACHE_TIMEOUT, 0L);
  curl_easy_setopt(curl, CURLOPT_MAXAGE_CONN, 5L);
  curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
  for (const CURLoption option : {CURLOPT_TCP_KEEPIDLE, CURLOPT_TCP_KEEPINTVL})
    curl_easy_setopt(curl, option, is_replica ? 3L : 60L);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reason_.data());
  if (is_replica || upstream.on_loopback_) curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
  set_trust();
  curl_multi_add_handle(multi_.get(), curl);
}

void Outgoing::set_trust() {
  if (std::string& pem = upstream_.options_.authorities; !pem.empty()) {
    const curl_blob blob{pem.data(), pem.size(), CURL_BLOB_NOCOPY};
    curl_easy_setopt(curl_.get(), CURLOPT_CAINFO_BLOB, &blob);
    curl_easy_setopt(curl_.get(), CURLOPT_CAINFO, nullptr);
    curl_easy_setopt(curl_.get(), CURLOPT_CAPATH, nullptr);
  } else if (const auto file = environment_variable("SSL_CERT_FILE")) {
    curl_easy_setopt(curl_.get(), CURLOPT_CAINFO, file->c_str());
  }
}

Outgoing::~Outgoing() {
  curl_multi_remove_handle(multi_.get(), curl_.get());
  curl_.reset();
  if (result_ == CURLE_OK) upstream_.keep(std::move(multi_));
}

size_t Outgoing::on_body_wanted(char* buffer, size_t /*one*/, size_t room, void* self) {
  auto& request = *static_cast<Outgoing*>(self);
  request.is_paused_ = request.unsent_.empty() && !request.body_ended_;
  if (request.is_paused_) return CURL_READFUNC_PAUSE;
  request.body_began_ = true;
  const size_t count = request.unsent_.copy(buffer, room);
  request.unsent_.remove_prefix(count);
  return count;
}

size_t Outgoing::on_header(char* line, size_t /*one*/, size_t size, void* self) {
  auto& request = *static_cast<Outgoing*>(self);
  long status = 0;
  curl_easy_getinfo(request.curl_.get(), CURLINFO_RESPONSE_CODE, &status);
  if (status >= 200 && trim({line, size}).empty()) request.status_ = status;
  return size;
}

size_t Outgoing::on_bytes(char* bytes, size_t /*one*/, size_t size, void* self) {
  static_cast<Outgoing*>(self)->received_.append(bytes, size);
  return size;
}

void Outgoing::drive(const std::function<bool()>& done) {
  if (!result_ && std::exchange(is_paused_, false)) curl_easy_pause(curl_.get(), CURLPAUSE_CONT);
  for (bool is_first = true; !result_ && !done(); is_first = false) {
    if (!is_first) {
      curl_waitfd wake{waiting_.wake_on, CURL_WAIT_POLLIN, 0};
      curl_multi_poll(multi_.get(), &wake, 1, 200, nullptr);
      waiting_.check();
    }
    int running = 0;
    if (curl_multi_perform(multi_.get(), &running) == CURLM_OK && running > 0) continue;
    const CURLMsg* end = curl_multi_info_read(multi_.get(), &running);
    result_ = end == nullptr ? CURLE_FAILED_INIT : end->data.result;
  }
}

Error Outgoing::failure() const {
  const std::string cause =
      reason_[0] != '\0' ? reason_.data() : curl_easy_strerror(result_.value_or(CURLE_OK));
  if (body_began_ || status_ != 0) {
    return Error(fmt::format("no whole answer came from {}: {}", upstream_.url(),
                             result_ == CURLE_SEND_FAIL_REWIND ? "the connection was closed" : cause),
                 mcp::kFateUnknown);
  }
  const std::string cure = fmt::format(". For a private CA, name its certificate in {}",
                                       upstream_.options_.is_replica ? "--peer-ca" : "SSL_CERT_FILE");
  return Error(fmt::format("{} cannot be reached: {}{}", upstream_.url(), cause,
                           result_ == CURLE_PEER_FAILED_VERIFICATION ? cure : ""),
               mcp::kUnreachable);
}

void Outgoing::send(std::string_view bytes) {
  unsent_ = bytes;
  drive([this] { return unsent_.empty() || status_ != 0; });
  unsent_ = {};
}

unsigned Outgoing::await_status() {
  body_ended_ = true;
  drive([this] { return status_ != 0; });
  if (status_ == 0) throw failure();
  return status_;
}

std::string Outgoing::content_type() const {
  const char* type = nullptr;
  curl_easy_getinfo(curl_.get(), CURLINFO_CONTENT_TYPE, &type);
  return type == nullptr ? "" : type;
}

bool Outgoing::is_streamed() const {
  curl_off_t size = 0;
  curl_easy_getinfo(curl_.get(), CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &size);
  return size < 0;
}

std::string Outgoing::receive() {
  drive([this] { return !received_.empty(); });
  if (received_.empty() && result_ != CURLE_OK) throw failure();
  return std::exchange(received_, {});
}

std::string Outgoing::receive_all() {
  constexpr size_t kMaxAnswer = 64 * kMiB;
  std::string all;
  for (std::string piece; !(piece = receive()).empty(); all += piece) {
    if (all.size() + piece.size() <= kMaxAnswer) continue;
    throw Error(fmt::format("the answer of {} is larger than the limit of {}", upstream_.url(),
                            describe_size(kMaxAnswer)),
                mcp::kFateUnknown);
  }
  return all;
}

}  // namespace ironctl::http
