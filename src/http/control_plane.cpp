#include "http/control_plane.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "base/url.hpp"
#include "http/exec_route.hpp"
#include "mcp/json_rpc.hpp"

namespace ironctl::http {
namespace {

constexpr std::string_view kNotRun = "the command did not run: ";

Error unknown_fate(std::string_view cause) {
  return Error(fmt::format("{}. The command may have run, and was not sent again", cause), mcp::kFateUnknown);
}

// Null if it is no JSON.
Json try_parse_answer(const std::string& body) {
  try {
    return parse_json(body);
  } catch (const Error& error) {
    log(LogLevel::kDebug, "the server's answer is taken as plain text", error);
    return nullptr;
  }
}

std::string reason_in(const std::string& body) {
  constexpr size_t kMostShown = 500;
  const Json answer = try_parse_answer(body);
  const std::string reason = text_member(answer, "error") + text_member(member(answer, "error"), "message");
  return printable(trim(reason.empty() ? body : reason).substr(0, kMostShown));
}

}  // namespace

std::string checked_server_url(const std::string& url, std::string_view what) {
  const Url parsed{std::string(trim(url))};
  std::string clean = parsed.part(CURLUPART_URL);
  // Not quoted, as it may hold a secret.
  if (!parsed.is_http() || !(parsed.part(CURLUPART_USER) + parsed.part(CURLUPART_PASSWORD)).empty() ||
      clean.find_first_of("?#") != std::string::npos)
    throw Error(fmt::format("{} must look like https://HOST:PORT, with no user, password or query", what));
  // People also paste the address of one of the routes.
  for (const std::string_view ending : {std::string_view("/"), std::string_view("/mcp"), kExecPath}) {
    if (clean.ends_with(ending) && parsed.part(CURLUPART_PATH).find(ending) != std::string::npos)
      clean.resize(clean.size() - ending.size());
  }
  return clean;
}

std::string tool_request(std::string_view tool, const Json& arguments) {
  const Json meta{{mcp::kVersionKey, mcp::revision_name(mcp::kModern)},
                  {mcp::kCapabilitiesKey, Json::object()}};
  return fmt::format(
      R"({{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{"name":{},"arguments":{},"_meta":{}}}}})",
      dump_json(tool), dump_json(arguments), dump_json(meta));
}

std::pair<unsigned, std::string> ControlPlane::post(Outgoing::Head head, const std::string& body,
                                                    const mcp::CallContext& context) const {
  head.method = "POST";
  head.body_size = body.size();
  head.headers.insert(head.headers.end(), headers.begin(), headers.end());
  head.headers.insert(head.headers.end(), {"Content-Type: application/json", "Accept: application/json"});
  if (!token.empty()) head.headers.push_back("Authorization: Bearer " + token);
  const auto started = Clock::now();
  std::chrono::seconds reported{0};
  const auto check = [&] {
    if (context.stop.raised()) throw Error(context.stop.reason(), mcp::kFateUnknown);
    if (Clock::now() - started > reported + std::chrono::seconds(1)) context.progress(++reported);
  };
  try {
    Outgoing request(upstream, head, {context.stop.fd(), check});
    request.send(body);
    const unsigned status = request.await_status();
    return {status, request.receive_all()};
  } catch (const Error& error) {
    throw with_fate(error);
  }
}

Error ControlPlane::with_fate(const Error& failure) const {
  if (failure.code() != mcp::kUnreachable) return unknown_fate(failure.what());
  return Error(fmt::format("the command did not run, because {}. {}", failure.what(), cure_for_silence),
               mcp::kUnreachable);
}

std::string ControlPlane::exec(const std::string& body, std::chrono::milliseconds patience,
                               const mcp::CallContext& context) const {
  auto [status, answer] = post({.target = std::string(kExecPath), .patience = patience}, body, context);
  if (status != 200) throw explain(status, answer);
  return std::move(answer);
}

void ControlPlane::call_tool(const std::string& tool, const std::string& body,
                             std::chrono::milliseconds patience, const mcp::CallContext& context) const {
  const auto [status, text] =
      post({.target = "/mcp",
            .headers = {fmt::format("MCP-Protocol-Version: {}", mcp::revision_name(mcp::kModern)),
                        "Mcp-Method: tools/call", fmt::format("Mcp-Name: =?base64?{}?=", to_base64(tool))},
            .patience = patience},
           body, context);
  const Json answer = try_parse_answer(text);
  const Json& result = member(answer, "result");
  const Json& content = member(result, "content");
  const Json& structured = member(result, "structuredContent");
  if (status == 200 && answer.contains("error")) throw Error(fmt::format("{}{}", kNotRun, reason_in(text)));
  if (!content.is_array() || content.empty()) throw explain(status, text);
  context.answer({.text = text_member(content[0], "text"),
                  .structured = structured.is_object() ? &structured : nullptr,
                  .is_error = member(result, "isError") == true,
                  .error_code = status == 429 ? mcp::kServerBusy : 0,
                  .content = &content});
}

Error ControlPlane::explain(unsigned status, const std::string& body) const {
  const std::string& url = upstream.url();
  if (status == 401) return Error(fmt::format("{}{} refused the token. {}", kNotRun, url, cure_for_token));
  if (status >= 300 && status < 400)
    return Error(
        fmt::format("{}{} redirects ({}), which is not followed. Use the final URL", kNotRun, url, status));
  std::string reason = reason_in(body);
  const bool refused = (status >= 400 && status < 500) || reason.starts_with(kNotRun);
  if (reason.starts_with(kNotRun)) reason.erase(0, kNotRun.size());
  const std::string cause = fmt::format("{} answered {}: {}", url, status, reason);
  return refused ? Error(fmt::format("{}{}", kNotRun, cause), status == 429 ? mcp::kServerBusy : 0)
                 : unknown_fate(cause);
}

}  // namespace ironctl::http
