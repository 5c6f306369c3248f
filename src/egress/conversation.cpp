#include "egress/conversation.hpp"

#include <fmt/core.h>

#include "base/text.hpp"

namespace ironctl {

void Conversation::advance(Side& client, Side& server) {
  for (std::optional<State> before; before != state_;) {
    before = state_;
    if (state_ == State::kIdle) start_request(client, server);
    if (state_ == State::kAwaitingHead || state_ == State::kResponseBody || state_ == State::kVerbatim)
      pass_request_body(client, server);
    if (state_ == State::kAwaitingHead) read_response_head(client, server);
    if (state_ == State::kResponseBody) pass_response_body(client, server);
  }
  if (state_ == State::kUpgraded) pass_upgraded(client, server);
  if (state_ == State::kVerbatim) {
    pass_on(server, client);
    if (client.out_ended) state_ = State::kOver;
  }
  if (state_ != State::kOver) return;
  for (wire::ByteQueue* unwanted : {&client.in, &server.in, &server.out}) unwanted->consume(unwanted->size());
  client.out_ended = server.out_ended = true;
}

void Conversation::fail(unsigned status, const Error& error, Side& client) {
  std::string response = proxy_response(status, error.what());
  scrubber_.scrub(response, true);
  client.out.append(response);
  state_ = State::kOver;
}

void Conversation::start_request(Side& client, Side& server) {
  // What a server says unasked is its farewell.
  if (server.in_ended || !server.in.empty()) {
    state_ = State::kOver;
    return;
  }
  if (!client.has_room() || !server.has_room()) return;
  unsigned status = 400;
  try {
    std::optional<HttpHead> head = request_.emplace(HttpReader::Kind::kRequest).read_head(client.in);
    if (!head) {
      if (client.in_ended) state_ = State::kOver;
      return;
    }
    if (head->method == "CONNECT") throw Error("a tunnel cannot be opened within another");
    head->target = head->origin_form();
    status = 502;
    prepare(*head);
    server.out.append(head->text());
    asked_ = {.method = head->method,
              .is_http_1_0 = head->is_http_1_0,
              .chunked = head->chunked,
              .closes = head->closes,
              .upgrade = head->upgrade};
  } catch (const Refusal& refusal) {
    return fail(403, refusal, client);
  } catch (const Error& error) {
    return fail(status, error, client);
  }
  await_response();
  if (options_.one_request && !options_.inspect && asked_.upgrade.empty()) state_ = State::kVerbatim;
}

void Conversation::prepare(HttpHead& request) {
  const std::string origin = origin_of(options_.target, options_.secure);
  request.remove("host");
  request.fields.insert(request.fields.begin(), {"Host", origin.substr(origin.find("//") + 2)});
  const bool has_body = request.chunked || request.length.value_or(0) > 0;
  // A server that does not expect this body would read it as another request.
  const bool has_odd_body =
      has_body && request.method != "POST" && request.method != "PUT" && request.method != "PATCH";
  request.closes = request.closes || options_.one_request || has_odd_body;
  if (has_body || (options_.inspect && to_lower(request.upgrade) != "websocket")) request.upgrade.clear();
  if (options_.inspect) scrubber_ = options_.inspect(request);
  if (!scrubber_.empty()) {
    // Only what can be unpacked here can be searched. A part of a packed body cannot.
    const bool gzip =
        contains(to_lower(request.value_of("accept-encoding")), "gzip") && request.value_of("range").empty();
    keeps_packing_ = !gzip;
    for (const char* name : {"accept-encoding", "sec-websocket-extensions", "te"}) request.remove(name);
    request.fields.push_back({"Accept-Encoding", gzip ? "gzip" : "identity"});
  }
  if (!options_.upstream) return;
  request.target.insert(0, origin);
  if (!options_.upstream->authorization.empty())
    request.fields.push_back({"Proxy-Authorization", options_.upstream->authorization});
}

void Conversation::await_response() {
  response_.emplace(asked_.method == "HEAD" ? HttpReader::Kind::kResponseWithoutBody
                                            : HttpReader::Kind::kResponse);
  state_ = State::kAwaitingHead;
}

void Conversation::pass_request_body(Side& client, Side& server) {
  if (!request_->is_done() && server.has_room()) {
    content_.clear();
    request_->read_body(client.in, content_);
    append_body(server.out, content_, asked_.chunked, request_->is_done());
    if (!request_->is_done() && client.in_ended) throw Error("the client's request is cut short");
  }
  if (!request_->is_done()) return;
  if (asked_.closes && asked_.upgrade.empty()) client.in.consume(client.in.size());
  if (client.is_exhausted()) server.out_ended = true;
}

void Conversation::send_head(const HttpHead& response, Side& client) {
  std::string text = response.text();
  scrubber_.scrub(text, true);
  client.out.append(text);
}

void Conversation::read_response_head(Side& client, Side& server) {
  try {
    while (state_ == State::kAwaitingHead && client.has_room()) {
      std::optional<HttpHead> head = response_->read_head(server.in);
      // A client that sees a connection close before any answer knows that it may try again.
      if (!head && server.in_ended) state_ = State::kOver;
      if (!head) return;
      start_response(std::move(*head), client);
    }
  } catch (const Error& error) {
    fail(502, error.within("the answer from " + options_.target.text()), client);
  }
}

void Conversation::start_response(HttpHead response, Side& client) {
  if (response.status == 101) {
    if (asked_.upgrade.empty() || (options_.inspect && to_lower(response.upgrade) != "websocket"))
      throw Error("it switches to a protocol that was not asked for");
    state_ = State::kUpgraded;
    return send_head(response, client);
  }
  response.upgrade.clear();
  if (response.status / 100 == 1) {
    send_head(response, client);
    return await_response();
  }
  const bool has_body = !response_->is_done();
  ends_with_connection_ = has_body && !response.chunked && !response.length;
  inflater_.reset();
  if (const std::string coding = to_lower(response.value_of("content-encoding"));
      has_body && !scrubber_.empty() && !coding.empty() && coding != "identity") {
    if (coding != "gzip" && coding != "x-gzip" && coding != "deflate")
      throw Error(fmt::format("it is packed with {}, and cannot be searched for secrets", quote(coding)));
    inflater_.emplace();
  }
  if (inflater_ && !keeps_packing_) {
    response.remove("content-encoding");
    response.length.reset();
    response.chunked = !ends_with_connection_ && !response.is_http_1_0;
  }
  if (asked_.is_http_1_0) response.chunked = false;
  chunks_response_ = response.chunked && has_body;
  // A server that has answered early may take the rest of the body for another request.
  closes_ = response.closes =
      response.closes || asked_.closes || ends_with_connection_ || !request_->is_done();
  send_head(response, client);
  state_ = State::kResponseBody;
}

void Conversation::pass_response_body(Side& client, Side& server) {
  while (client.has_room()) {
    content_.clear();
    if (inflater_) content_ = inflater_->next_piece();
    if (content_.empty()) {
      response_->read_body(server.in, content_);
      if (content_.empty()) break;
      if (inflater_) {
        inflater_->feed(content_);
        if (keeps_packing_)
          append_body(client.out, std::exchange(searched_, std::exchange(being_searched_, content_)),
                      chunks_response_, false);
        continue;
      }
    }
    pass_content(client, false);
  }
  if (!client.has_room() || (!response_->is_done() && !server.in_ended)) return;
  if ((!response_->is_done() && !ends_with_connection_) || (inflater_ && inflater_->is_mid_stream()))
    throw Error("the server's response is cut short");
  pass_content(client, true);
  state_ = closes_ || server.out_ended ? State::kOver : State::kIdle;
}

void Conversation::pass_content(Side& client, bool last) {
  const bool had_secret = scrubber_.scrub(content_, last);
  if (inflater_ && keeps_packing_) {
    if (had_secret) throw Error("a packed file holds a secret");
    content_ = last ? std::exchange(searched_, {}) + std::exchange(being_searched_, {}) : "";
  }
  append_body(client.out, content_, chunks_response_, last);
}

void Conversation::pass_upgraded(Side& client, Side& server) {
  pass_on(client, server);
  if (scrubber_.empty()) return pass_on(server, client);
  if (!client.has_room()) return;
  frames_.pass(server.in, client.out, scrubber_);
  client.out_ended = server.in_ended;
}

}  // namespace ironctl
