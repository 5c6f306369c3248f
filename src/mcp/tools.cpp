#include "mcp/tools.hpp"

#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/text.hpp"
#include "mcp/tool_definitions.hpp"
#include "session/client.hpp"
#include "session/one_shot.hpp"
#include "workspace/copy/patch.hpp"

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

Json tool_result(std::string_view text, const Json& structured, bool is_error, Revision revision) {
  Json result{{"content", text_content(text)}, {"isError", is_error}};
  if (revision >= Revision::k20250618) result["structuredContent"] = structured;
  return result;
}

Json object_result(const Json& object, Revision revision) {
  return tool_result(dump_json(object), object, false, revision);
}

// Sends progress, and calls `on_stop` once if the call is stopped.
Watcher attend(const CallContext& context, std::function<void()> on_stop) {
  return [&context, on_stop = std::move(on_stop), started = Clock::now(), reported = seconds(0),
          stopped = false](Poller& poller) mutable {
    poller.at(started + reported + seconds(1), [&] { context.progress(++reported); });
    if (stopped) return;
    poller.on_readable(context.stop.fd(), [&] {
      stopped = true;
      on_stop();
    });
  };
}

[[noreturn]] void give_up() {
  throw Error("the command did not run: the server is ending");
}

}  // namespace

Json error_result(std::string_view message) {
  return {{"content", text_content(message)}, {"isError", true}};
}

// In copy mode nothing can boot ahead, as the copy is made at the time of the call.
Tools::Tools(SandboxFactory& factory, size_t warm, Clock::duration session_idle_limit)
    : factory_(factory),
      pool_(factory, is_copy_mode(factory.policy()) ? 0 : warm),
      sessions_(factory, session_idle_limit) {}

Json Tools::list(Revision revision) const {
  return define_tools(factory_.policy(), revision);
}

PreparedCall Tools::prepare(std::string_view tool, const Json& arguments) {
  if (tool == "sandbox_exec")
    return [this, request = read_exec_arguments(arguments)](const CallContext& context) {
      exec(request, context);
    };
  if (tool == "sandbox_start") {
    require_known_arguments(arguments, {"image"});
    return [this, image = text_argument(arguments, "image")](const CallContext& context) {
      const std::string handle =
          sessions_.start(image.empty() ? factory_.policy().image : image, attend(context, give_up));
      context.answer(object_result({{"session", handle}}, context.revision));
    };
  }
  if (tool != "sandbox_stop" && tool != "sandbox_changes") return {};
  require_known_arguments(arguments, {"session"});
  const std::string handle = text_argument(arguments, "session");
  if (tool == "sandbox_changes")
    return [this, handle](const CallContext& context) { context.answer(changes(handle, context.revision)); };
  return [this, handle](const CallContext& context) {
    Json answer{{"stopped", true}};
    if (const std::string note = sessions_.stop(handle); !note.empty()) answer["note"] = note;
    context.answer(object_result(answer, context.revision));
  };
}

Tools::Exec Tools::read_exec_arguments(const Json& arguments) const {
  require_known_arguments(arguments, {"command", "image", "timeout_seconds", "stdin", "session"});
  if (member(arguments, "command").is_null())
    throw Error(R"(command is required, as in {"command": "echo hi"})");
  Exec request{text_argument(arguments, "command"), text_argument(arguments, "image"),
               text_argument(arguments, "stdin"), text_argument(arguments, "session"),
               timeout_argument(arguments, timeouts_of(factory_.policy()))};
  validate_script(request.script);
  if (request.input.size() > kMaxStdin) throw Error("stdin is larger than the limit of 8 MiB");
  if (!request.session.empty() && !request.image.empty())
    throw Error("a session keeps the image that it was started with. Leave image out");
  if (request.image.empty()) request.image = factory_.policy().image;
  return request;
}

void Tools::exec(const Exec& request, const CallContext& context) {
  Command command{.script = request.script,
                  .timeout = request.timeout,
                  .folder = callers_folder(),
                  .input = request.input};
  Runner* runner = nullptr;
  const Watcher attending = attend(context, [&] {
    runner == nullptr ? give_up() : runner->cancel("the call was cancelled, or the server is ending");
  });
  const auto answer = [&](const Result& result) {
    context.answer(
        tool_result(result.to_text(), result.to_json(), !result.ended_by_itself(), context.revision));
  };
  const Watcher shared = [&](Poller& poller) { attending(poller); };
  if (!request.session.empty()) {
    SessionClient client(factory_.locations().state, sessions_.find(request.session, true).name());
    runner = &client;
    return answer(client.run(std::move(command), shared));
  }

  const Image image = factory_.open_image(request.image, shared);
  validate_command(command, image);
  bool refilled = false;
  const Watcher refilling = [&, due = Clock::now() + kRefillDelay](Poller& poller) {
    attending(poller);
    if (!refilled) poller.at(due, [&] { refilled = true, pool_.refill(); });
  };
  OneShot one_shot(factory_, &pool_);
  one_shot.prepare(image, refilling);
  runner = &one_shot;
  answer(one_shot.run(std::move(command), refilling));
  if (!refilled) pool_.refill();
}

Json Tools::changes(const std::string& handle, Revision revision) {
  const SessionDir dir = sessions_.find(handle, false);
  if (!dir.has_copy())
    throw Error(
        "this session has no copy of a workspace, so there are no changes to show. That takes "
        "--workspace-mode copy, which the operator sets");
  const WorkspaceCopy copy = dir.copy();
  Capture summary(factory_.policy().max_output);
  Capture patch(factory_.policy().max_output);
  const std::vector<Change> found = dir.changes();
  for (const Change& change : found) {
    const FilePatch made = make_patch(copy, change);
    summary.append(summary_line(change, made));
    if (!made.binary) patch.append(made.text);
  }
  const Json answer{{"name", dir.name()},
                    {"changed_files", found.size()},
                    {"summary", summary.finish().text},
                    {"patch", patch.finish().text}};
  return tool_result(fmt::format("{} files changed in the session {}\n{}{}", found.size(), dir.name(),
                                 summary.finish().text, patch.finish().text),
                     answer, false, revision);
}

}  // namespace ironctl::mcp
