// What an MCP client writes, a message a line. The tools check their arguments, but start no sandbox.
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "mcp/connection.hpp"
#include "mcp/id_finder.hpp"
#include "mcp/line_splitter.hpp"
#include "mcp/tool_arguments.hpp"
#include "target.hpp"

namespace ironctl::fuzz {
namespace {

constexpr size_t kLongestLine = 2048;

// Answers with the script, at once or, for "wait", when the call is stopped.
class EchoTools final : public mcp::Tools {
 public:
  [[nodiscard]] Json list(mcp::Revision revision) const override {
    return mcp::define_tools(policy_, revision);
  }

  mcp::PreparedCall prepare(std::string_view tool, const Json& arguments) override {
    if (tool != "sandbox_exec") return {};
    const mcp::Timeouts timeouts = mcp::timeouts_of(policy_);
    const mcp::ExecArguments exec = mcp::read_exec_arguments(arguments, timeouts);
    require(!contains(exec.script, {"\0", 1}), "no NUL cuts a script short", exec.script);
    require(!exec.timeout || (exec.timeout->count() > 0 && *exec.timeout <= timeouts.longest),
            "a call cannot lift its time limit");
    return [script = exec.script](const mcp::CallContext& context) {
      context.progress(std::chrono::seconds(1));
      if (script == "wait") is_readable(context.stop.fd(), -1);
      if (script == "fail") throw Error("it failed");
      context.answer({.text = script});
    };
  }

 private:
  Policy policy_;
};

struct Exchange {
  std::string request;
  std::vector<std::string> replies;
};

Json parse_output(const std::string& text) {
  require(!contains(text, "\n") && valid_utf8(text) == text, "a message is one line of UTF-8", text);
  return mcp::parse_message(text);
}

void check_response(const Json& response) {
  const Json& error = member(response, "error");
  require(member(response, "jsonrpc") == "2.0" && response.contains("result") != response.contains("error") &&
              (error.is_null() ||
               (member(error, "code").is_number_integer() && !text_member(error, "message").empty())),
          "a response has a result, or an error with a code and a message", dump_json(response));
  require(response.contains("id") ? mcp::is_id(response["id"]) : !error.is_null(),
          "only an error may lack an id, and none is null", dump_json(response));
}

bool awaits_response(const Json& request) {
  return mcp::is_id(member(request, "id")) && !text_member(request, "method").empty();
}

void check_exchange(const Exchange& exchange, bool may_be_cancelled) {
  require(exchange.replies.size() == 1, "each message is dealt with exactly once", exchange.request);
  const std::optional<Json> parsed = unless_refused([&] { return mcp::parse_message(exchange.request); });
  const Json request = parsed.value_or(Json());
  const Json found = mcp::find_id(exchange.request);
  const Json& id = parsed ? member(request, "id") : found;
  require(found == (mcp::is_id(id) ? id : Json()), "the id that is found is the one that is parsed",
          exchange.request);
  if (exchange.replies[0].empty()) {
    require(request.is_structured() &&
                (!awaits_response(request) || (may_be_cancelled && request["method"] == "tools/call")),
            "a request is answered, unless it was cancelled", exchange.request);
    return;
  }
  const Json response = parse_output(exchange.replies[0]);
  if (response.is_array()) {
    require(request.is_array() && !response.empty() && response.size() <= request.size(),
            "only a batch is answered with one", exchange.replies[0]);
    for (const Json& each : response) check_response(each);
    return;
  }
  check_response(response);
  require(member(response, "id") == found, "a response has its request's id", exchange.replies[0]);
  const Json& result = member(response, "result");
  if (member(result, "isError") != false) return;
  require(result.at("content").at(0).at("text") == request.at("params").at("arguments").at("command"),
          "a result is its own call's", exchange.replies[0]);
}

}  // namespace

void test(std::string_view input) {
  std::deque<Exchange> exchanges;
  size_t too_long = 0;
  {
    EchoTools tools;
    mcp::CallQueue queue(2, 2);
    mcp::Connection connection(tools, queue);
    const auto receive = [&](std::string_view line) {
      Exchange& exchange = exchanges.emplace_back(Exchange{std::string(line)});
      connection.receive(line,
                         {[&exchange](const mcp::Reply& reply) { exchange.replies.push_back(reply.text); },
                          [](const std::string& text) {
                            require(!parse_output(text).contains("id"), "progress is a notification", text);
                          }});
    };
    mcp::LineSplitter lines(kLongestLine, receive, [&](const Json& /*id*/) { ++too_long; });
    const size_t piece = 1 + input.size() % 61;
    for (size_t at = 0; at < input.size(); at += piece) lines.feed(input.substr(at, piece));
    lines.finish();
    // Quick calls get their chance to end by themselves.
    connection.wait_until_idle(Clock::now() + std::chrono::milliseconds(1));
  }

  std::vector<std::string> lines = split(input, '\n');
  require(
      too_long == std::erase_if(lines, [](const std::string& line) { return line.size() > kLongestLine; }),
      "a line that is too long is reported once");
  std::erase_if(lines, [](const std::string& line) { return trim(line).empty(); });
  require(
      std::equal(lines.begin(), lines.end(), exchanges.begin(), exchanges.end(),
                 [](const std::string& line, const Exchange& exchange) { return line == exchange.request; }),
      "every other line arrives whole");
  const bool may_be_cancelled = contains(input, "cancelled") || contains(input, "\\u");
  for (const Exchange& exchange : exchanges) check_exchange(exchange, may_be_cancelled);
}

}  // namespace ironctl::fuzz
