#include "http/remote_tools.hpp"

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/locations.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "mcp/tool_arguments.hpp"
#include "sandbox/result.hpp"
#include "state/estop.hpp"

namespace ironctl::http {
namespace {

using std::chrono::milliseconds;

// Beyond the command's own time: for the server's queue and the boot.
constexpr std::chrono::seconds kServerMargin{60};

uint64_t count_in(const Json& object, std::string_view key) {
  const Json& value = member(object, key);
  return value.is_number_unsigned() ? value.get<uint64_t>() : 0;
}

// Other servers give only the code, the streams, the image and the containment.
Result read_result(const std::string& body, milliseconds taken) {
  Json answer;
  try {
    answer = parse_json(body);
  } catch (const Error& error) {
    log(LogLevel::kWarning, "the server's answer counts as no result", error);
  }
  if (const std::string failure = text_member(answer, "launch_error"); !failure.empty())
    throw Error("the server did not run the command: " + printable(failure));
  const Json& code = member(answer, "exit_code");
  const auto is_text = [&](std::string_view key) {
    return member(answer, key).is_null() || member(answer, key).is_string();
  };
  if (!code.is_number_integer() || code != code.get<int>() || !is_text("stdout") || !is_text("stderr"))
    throw Error(
        "the server's answer is no result, so it is unknown whether the command ran. Check the URL: " +
            quote(body),
        mcp::kFateUnknown);

  const Json& omitted = member(answer, "omitted_bytes");
  Result result{
      .exit_code = code.get<int>(),
      .out = {text_member(answer, "stdout"), count_in(omitted, "stdout")},
      .err = {text_member(answer, "stderr"), count_in(omitted, "stderr")},
      .duration = answer.contains("duration_ms") ? milliseconds(count_in(answer, "duration_ms")) : taken,
      // Each is one line of the text form.
      .image = printable(text_member(answer, "image")),
      .containment = printable(text_member(answer, "containment")),
      .session = text_member(answer, "session")};
  if (const std::string outcome = text_member(answer, "outcome"); !outcome.empty())
    result.outcome = find_outcome(outcome).value_or(Outcome::kKilled);
  std::vector<ChangedFile> changed;
  for (const Json& file : member(answer, "changes"))
    changed.push_back({text_member(file, "name"), text_member(file, "status")});
  result.changes = WorkspaceChanges::bounded(count_in(answer, "checkpoint"), changed);
  result.changes.omitted += count_in(answer, "omitted_changes");
  for (const Json& note : member(answer, "notes")) {
    if (note.is_string()) result.notes.push_back(note.get<std::string>());
  }
  return result;
}

void refuse_streams(const mcp::CallContext& context) {
  if (context.streams != nullptr && context.streams->out)
    throw Error("a relay streams no output. Leave stream out, or call its server");
}

// Whole where it can be, for servers that take only integers.
Json as_seconds(milliseconds time) {
  return time.count() % 1000 == 0 ? Json(time.count() / 1000)
                                  : Json(static_cast<double>(time.count()) / 1000);
}

}  // namespace

RemoteTools::RemoteTools(std::string url, std::string token, const std::string& token_variable,
                         Policy defaults)
    : upstream_({.url = std::move(url)}),
      server_{.upstream = upstream_,
              .token = std::move(token),
              .cure_for_token = "Put the right one in " + token_variable,
              .cure_for_silence = "Check the URL, and that the server is running"},
      defaults_(std::move(defaults)) {
  try {
    state_ = Locations::from_environment().state;
  } catch (const Error& error) {
    // With no home, as in a container, there can be no emergency stop either.
    log(LogLevel::kDebug, "the emergency stop is not checked", error);
  }
}

Json RemoteTools::list(mcp::Revision revision) const {
  return mcp::define_remote_tools(mcp::timeouts_of(defaults_), revision);
}

mcp::PreparedCall RemoteTools::prepare(std::string_view tool, const Json& arguments) {
  if (tool == "sandbox_exec") return prepare_exec(arguments);
  const Json tools = list(mcp::kModern);
  if (std::none_of(tools.begin(), tools.end(),
                   [&](const Json& known) { return text_member(known, "name") == tool; }))
    return {};
  Json sent = arguments.is_null() ? Json::object() : arguments;
  if (tool == "sandbox_start" && !defaults_.image.empty() && member(sent, "image").is_null())
    sent["image"] = defaults_.image;
  return prepare_tool(tool, sent);
}

milliseconds RemoteTools::patience_for(std::optional<milliseconds> timeout) const {
  return timeout.value_or(mcp::timeouts_of(defaults_).longest) + kServerMargin;
}

mcp::PreparedCall RemoteTools::prepare_tool(std::string_view tool, const Json& arguments) {
  return [this, tool = std::string(tool),
          body = tool_request(tool, arguments)](const mcp::CallContext& context) {
    refuse_streams(context);
    if (!state_.empty() && tool != "sandbox_stop") refuse_if_estop_set(state_);
    server_.call_tool(tool, body, patience_for({}), context);
  };
}

mcp::PreparedCall RemoteTools::prepare_exec(const Json& arguments) {
  const mcp::ExecArguments asked = mcp::read_exec_arguments(arguments, mcp::timeouts_of(defaults_));
  const std::string image = asked.image.empty() && asked.session.empty() ? defaults_.image : asked.image;
  const std::optional<milliseconds> timeout = asked.timeout ? asked.timeout : defaults_.timeout;
  Json request{{"command", asked.script}};
  if (!image.empty()) request["image"] = image;
  if (timeout) request["timeout_seconds"] = as_seconds(*timeout);
  // Other servers have the exec route too, and might ignore any of these there.
  if (!asked.session.empty() || !asked.input.empty() || !asked.cwd.empty()) {
    for (const char* name : {"session", "stdin", "cwd"}) {
      if (!text_member(arguments, name).empty()) request[name] = arguments[name];
    }
    return prepare_tool("sandbox_exec", request);
  }

  return
      [this, body = dump_json(request), patience = patience_for(timeout)](const mcp::CallContext& context) {
        refuse_streams(context);
        if (!state_.empty()) refuse_if_estop_set(state_);
        const auto started = Clock::now();
        const std::string answer = server_.exec(body, patience, context);
        context.answer_with(
            read_result(answer, std::chrono::duration_cast<milliseconds>(Clock::now() - started)));
      };
}

}  // namespace ironctl::http
