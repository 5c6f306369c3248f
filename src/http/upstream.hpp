#pragma once

#include <curl/curl.h>

#include <array>
#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/error.hpp"

namespace ironctl::http {

// Another server, which requests are sent to. Any thread may use it.
class Upstream {
 public:
  struct Options {
    std::string url;  // with no slash at its end
    // Another replica is near, and is called often and never through a proxy.
    bool is_replica = false;
    // If set, it is asked for, and verified, under this name.
    std::string name;
    // In PEM. If there are none, those of SSL_CERT_FILE are trusted, or else the system's.
    std::string authorities;
  };

  explicit Upstream(Options options);

  [[nodiscard]] const std::string& url() const { return options_.url; }
  [[nodiscard]] bool is_on_loopback() const { return on_loopback_; }

 private:
  friend class Outgoing;
  // Each keeps the connection of its last request.
  using Multi = std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)>;

  Multi take_multi();
  void keep(Multi multi);

  Options options_;
  bool on_loopback_ = false;
  std::string named_url_;
  std::string route_;  // for CURLOPT_CONNECT_TO
  std::mutex mutex_;
  std::vector<Multi> idle_;
};

// One request, whose body is never sent twice, and its response. Both go piece by piece, on the caller's
// thread. A failure has the code kUnreachable if none of the body has left, and otherwise kFateUnknown.
// Ending it early drops the connection, which cancels the call.
class Outgoing {
 public:
  struct Head {
    std::string method;
    std::string target;
    std::vector<std::string> headers;
    std::optional<uint64_t> body_size = 0;  // nothing if it is not known yet
    std::chrono::milliseconds patience{};   // for all of it; 0 for no limit
  };
  struct Waiting {
    int wake_on = -1;
    // Called several times a second. By throwing it gives the request up.
    std::function<void()> check;
  };

  Outgoing(Upstream& upstream, const Head& head, Waiting waiting);
  Outgoing(const Outgoing&) = delete;
  Outgoing& operator=(const Outgoing&) = delete;
  ~Outgoing();

  // It drops what the server no longer wants. await_status() reports any failure.
  void send(std::string_view bytes);
  // Ends the body.
  unsigned await_status();
  [[nodiscard]] std::string content_type() const;
  [[nodiscard]] bool is_streamed() const;
  // The next piece of the response, and at its end an empty one.
  std::string receive();
  // Throws past 64 MiB.
  std::string receive_all();

 private:
  static size_t on_body_wanted(char* buffer, size_t one, size_t room, void* self);
  static size_t on_header(char* line, size_t one, size_t size, void* self);
  static size_t on_bytes(char* bytes, size_t one, size_t size, void* self);

  void set_trust();
  void drive(const std::function<bool()>& done);
  [[nodiscard]] Error failure() const;

  using List = std::unique_ptr<curl_slist, void (*)(curl_slist*)>;
  Upstream& upstream_;
  Waiting waiting_;
  List headers_{nullptr, curl_slist_free_all};
  List route_{nullptr, curl_slist_free_all};
  std::array<char, CURL_ERROR_SIZE> reason_{};
  Upstream::Multi multi_;
  std::unique_ptr<CURL, void (*)(CURL*)> curl_{curl_easy_init(), curl_easy_cleanup};
  std::string_view unsent_;
  bool is_paused_ = false;
  bool body_began_ = false;
  bool body_ended_ = false;
  long status_ = 0;
  std::string received_;
  std::optional<CURLcode> result_;
};

}  // namespace ironctl::http
