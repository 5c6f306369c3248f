#pragma once

#include "base/error.hpp"
#include "egress/carry.hpp"
#include "egress/http_message.hpp"
#include "egress/inflater.hpp"
#include "egress/rules.hpp"
#include "egress/scrubber.hpp"

namespace ironctl {

// The policy forbids it, and the client is told so with 403.
class Refusal : public Error {
 public:
  using Error::Error;
};

// HTTP/1 between one client and one server, as a Filter. One request is on its way at a time, and each is
// written anew for the host that was checked, whatever its own Host or address says.
class Conversation {
 public:
  struct Options {
    Endpoint target;
    bool secure = false;
    // If set, the server is this proxy, and gets absolute addresses.
    std::optional<Upstream> upstream;
    // For a client that takes this connection for a proxy, and might ask next for another host.
    bool one_request = false;
    // Is shown each request, may change it, and says what to take out of the response. If it throws, the
    // request is not sent. With it, no protocol but WebSocket can take the connection over.
    std::function<Scrubber(HttpHead&)> inspect;
  };

  explicit Conversation(Options options) : options_(std::move(options)) {}
  void advance(Side& client, Side& server);

 private:
  enum class State {
    kIdle,
    kAwaitingHead,  // of the response; the request's body may still be going out
    kResponseBody,
    kVerbatim,  // the response needs no reading, as none follows it and nothing is to be taken out
    kUpgraded,
    kOver,
  };

  void start_request(Side& client, Side& server);
  void prepare(HttpHead& request);
  void pass_request_body(Side& client, Side& server);
  void read_response_head(Side& client, Side& server);
  void start_response(HttpHead response, Side& client);
  void pass_response_body(Side& client, Side& server);
  void pass_content(Side& client, bool last);
  void pass_upgraded(Side& client, Side& server);
  void send_head(const HttpHead& response, Side& client);
  void fail(unsigned status, const Error& error, Side& client);
  void await_response();

  Options options_;
  State state_ = State::kIdle;
  HttpHead asked_;
  std::optional<HttpReader> request_;
  std::optional<HttpReader> response_;
  bool ends_with_connection_ = false;
  bool chunks_response_ = false;
  bool closes_ = false;
  Scrubber scrubber_;
  FrameScrubber frames_;
  std::optional<Inflater> inflater_;
  // A client that did not ask for gzip wants a packed file's own bytes. Each piece of those waits until the
  // next has been searched too.
  bool keeps_packing_ = false;
  std::string searched_;
  std::string being_searched_;
  std::string content_;  // kept for its capacity
};

}  // namespace ironctl
