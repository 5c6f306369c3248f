#include "mcp/tools.hpp"

#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/text.hpp"
#include "mcp/tool_definitions.hpp"

namespace ironctl::mcp {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

// Most commands are over by then, and have had the CPU to themselves.
constexpr milliseconds kRefillDelay{100};

Json text_content(std::string_view text) {
  return Json::array({{{"type", "text"}, {"text", text}}});
}

// An argument that was ignored could let the model believe in a setting that it does not have.
void require_known_arguments(const Json& arguments, const std::vector<std::string>& known) {
  for (const auto& [name, value] : arguments.items()) {
    if (std::find(known.begin(), known.end(), name) != known.end()) continue;
    throw Error(fmt::format("unknown argument {}; there are {}.{}", quote(name), join(known, ", "),
                            suggestion(name, known)));
  }
}

std::string text_argument(const Json& arguments, std::string_view name) {
  const Json& value = member(arguments, name);
  if (!value.is_null() && !value.is_string())
    throw Error(fmt::format("{} must be a string, but is of type {}", name, value.type_name()));
  return text_member(arguments, name);
}

milliseconds timeout_argument(const Json& arguments, const Timeouts& timeouts) {
  const Json& value = member(arguments, "timeout_seconds");
  if (value.is_null()) return timeouts.usual;
  const double longest = static_cast<double>(timeouts.longest.count()) / 1000;
  if (!value.is_number() || value.get<double>() <= 0 || value.get<double>() > longest) {
    throw Error(fmt::format(
        "timeout_seconds must be a number above 0 and at most {}, which the operator's policy sets",
        longest));
  }
  return milliseconds(static_cast<int64_t>(std::ceil(value.get<double>() * 1000)));
}

}  // namespace

Json error_result(std::string_view message) {
  return {{"content", text_content(message)}, {"isError", true}};
}

Json Tools::list(Revision revision) const {
  return define_tools(factory_.policy(), revision);
}

PreparedCall Tools::prepare(std::string_view tool, const Json& arguments) {
  if (tool != "sandbox_exec") return {};
  return [this, request = read_exec_arguments(arguments)](const CallContext& context) {
    exec(request, context);
  };
}

Tools::Exec Tools::read_exec_arguments(const Json& arguments) const {
  require_known_arguments(arguments, {"command", "image", "timeout_seconds", "stdin"});
  if (member(arguments, "command").is_null())
    throw Error(R"(command is required, as in {"command": "echo hi"})");
  Exec request{text_argument(arguments, "command"), text_argument(arguments, "image"),
               text_argument(arguments, "stdin"),
               timeout_argument(arguments, timeouts_of(factory_.policy()))};
  validate_script(request.script);
  if (request.input.size() > kMaxStdin) throw Error("stdin is larger than the limit of 8 MiB");
  if (request.image.empty()) request.image = factory_.policy().image;
  return request;
}

void Tools::exec(const Exec& request, const CallContext& context) {
  const auto started = Clock::now();
  seconds reported{0};
  const auto report_progress = [&](Poller& poller) {
    poller.at(started + reported + seconds(1), [&] { context.progress(++reported); });
  };
  const Image image = factory_.open_image(request.image, [&](Poller& poller) {
    poller.on_readable(context.stop.fd(),
                       [] { throw Error("the command did not run: the server is ending"); });
    report_progress(poller);
  });
  Command command{.script = request.script,
                  .timeout = request.timeout,
                  .folder = callers_folder(),
                  .input = request.input};
  validate_command(command, image);
  std::unique_ptr<Sandbox> sandbox;

  bool stopped = false;
  bool refilled = false;
  const Watcher watcher = [&](Poller& poller) {
    if (!stopped) {
      poller.on_readable(context.stop.fd(), [&] {
        stopped = true;
        sandbox->kill("the call was cancelled, or the server is ending");
      });
    }
    if (!refilled) {
      poller.at(started + kRefillDelay, [&] {
        refilled = true;
        pool_.refill();
      });
    }
    report_progress(poller);
  };
  if (!make_ready(
          sandbox, [&] { return pool_.take(image); }, watcher))
    throw Error("the command did not run: the server is ending");
  const Result result = sandbox->run(std::move(command), watcher);

  Json answer{{"content", text_content(result.to_text())}, {"isError", !result.ended_by_itself()}};
  if (context.revision >= Revision::k20250618) answer["structuredContent"] = result.to_json();
  context.answer(std::move(answer));
  pool_.discard(std::move(sandbox));
  if (!refilled) pool_.refill();
}

}  // namespace ironctl::mcp
