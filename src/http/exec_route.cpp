#include "http/exec_route.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "sandbox/result.hpp"

namespace ironctl::http {
namespace {

Response response_for(Call& call, const std::string& image) {
  const Call::Outcome outcome = call.outcome();
  const auto* error = std::get_if<Error>(&outcome);
  if (error == nullptr) return {200, std::get<std::string>(outcome) + "\n"};
  // A relay's server that cannot be reached is a failed launch like any other.
  if (Response refusal = call.refusal_for(*error, 200);
      refusal.status != 200 && error->code() != mcp::kUnreachable)
    return refusal;
  return {200, dump_json({{"exit_code", kExitFailure},
                          {"stdout", ""},
                          {"stderr", ""},
                          {"image", image},
                          {"containment", ""},
                          {"launch_error", error->what()}}) +
                   "\n"};
}

// A command's output as lines of JSON.
class OutputLines {
 public:
  OutputLines(Calls& calls, int socket, mcp::PreparedCall prepared, std::string image)
      : image_(std::move(image)),
        call_(calls, socket, {std::move(prepared), {.out = open(streams_[0]), .err = open(streams_[1])}}) {}

  // Waits for some. Empty after the last.
  std::string next() {
    // Clients and proxies give up on a silent server.
    constexpr std::chrono::seconds kLongestSilence{10};
    std::string lines;
    const auto deadline = Clock::now() + kLongestSilence;
    while (lines.empty() && (streams_[0].pipe || streams_[1].pipe || !call_.is_answered())) {
      Poller poller;
      for (Stream& stream : streams_) {
        if (stream.pipe) poller.on_readable(stream.pipe.get(), [&] { lines += read_line(stream); });
      }
      if (!streams_[0].pipe && !streams_[1].pipe) poller.wake_on(call_.answered_fd());
      poller.at(deadline, [&] { lines += "{}\n"; });
      call_.watch(poller);
      poller.wait();
    }
    if (!lines.empty() || std::exchange(has_ended_, true)) return lines;
    const Response last = response_for(call_, image_);
    return last.status == 200 ? fmt::format("{{\"result\":{}}}\n", trim(last.body)) : last.body;
  }

 private:
  struct Stream {
    const char* name;
    Fd pipe;
    std::string unsent;  // the start of a character
  };

  static Fd open(Stream& stream) {
    Pipe pipe = make_pipe();
    stream.pipe = std::move(pipe.read);
    return std::move(pipe.write);
  }

  static std::string read_line(Stream& stream) {
    std::array<char, 64 * kKiB> piece;
    const size_t count = read_some(stream.pipe.get(), piece, "the command's output");
    if (count == 0) stream.pipe.reset();
    stream.unsent.append(piece.data(), count);
    const std::string text(count == 0 ? stream.unsent : whole_characters(stream.unsent));
    stream.unsent.erase(0, text.size());
    return text.empty() ? "" : dump_json({{stream.name, valid_utf8(text)}}) + "\n";
  }

  std::string image_;
  std::array<Stream, 2> streams_{{{"stdout"}, {"stderr"}}};
  Call call_;
  bool has_ended_ = false;
};

}  // namespace

Response serve_exec(Request& request, const std::string& session, mcp::Tools& tools, Calls& calls) {
  Json arguments = take_arguments(request, {"command", "image", "timeout_seconds", "stdin", "cwd", "stream"});
  // Clients in some languages cannot leave a number out.
  if (member(arguments, "timeout_seconds") == 0) arguments.erase("timeout_seconds");
  const Json streams = member(arguments, "stream");
  if (!streams.is_null() && !streams.is_boolean()) throw Error("stream must be true or false");
  arguments.erase("stream");
  if (!session.empty()) arguments["session"] = session;
  mcp::PreparedCall prepared = tools.prepare("sandbox_exec", arguments);
  const std::string image = text_member(std::exchange(arguments, nullptr), "image");
  if (streams != true) {
    Call call(calls, request.socket, {std::move(prepared)});
    return response_for(call, image);
  }
  return {.content_type = kLinesType,
          .stream = [lines = std::make_shared<OutputLines>(calls, request.socket, std::move(prepared), image),
                     charge = request.body_charge] { return lines->next(); }};
}

}  // namespace ironctl::http
