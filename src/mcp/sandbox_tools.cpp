#include "mcp/sandbox_tools.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/text.hpp"
#include "copy/patch.hpp"
#include "session/client.hpp"
#include "session/file_tool.hpp"

namespace ironctl::mcp {
namespace {

using std::chrono::seconds;

// Reports a call's progress while it waits, and ends it if it is stopped.
class ProgressReporter {
 public:
  explicit ProgressReporter(const CallContext& context) : context_(context) {}

  // From now on there is a command to end.
  void cancel_through(Runner& runner) { runner_ = &runner; }

  Watcher watcher() {
    return [this](Poller& poller) {
      poller.at(started_ + reported_ + seconds(1), [this] { context_.progress(++reported_); });
      if (!stopped_) poller.on_readable(context_.stop.fd(), [this] { stop(); });
    };
  }

 private:
  void stop() {
    const std::string reason = context_.stop.reason();
    stopped_ = true;
    if (runner_ == nullptr) throw Error("the command did not run: " + reason, ECANCELED);
    runner_->cancel(reason);
  }

  const CallContext& context_;
  Runner* runner_ = nullptr;
  Clock::time_point started_ = Clock::now();
  seconds reported_{0};
  bool stopped_ = false;
};

void take_streams(Command& command, const CallContext& context) {
  if (context.streams == nullptr) return;
  if (context.streams->in) command.input = std::move(context.streams->in);
  command.out = std::move(context.streams->out);
  command.err = std::move(context.streams->err);
}

}  // namespace

SandboxTools::SandboxTools(std::shared_ptr<Site> site, Tenant tenant)
    : site_(std::move(site)), tenant_(std::move(tenant)), provider_(site_->provider_for(tenant_.profile)) {}

std::shared_ptr<Tools> SandboxTools::for_client(const Tenant& tenant) {
  if (site_->provider_for(tenant.profile).policy().shared)
    throw Error("a shared sandbox would be open to other clients. Turn --shared off for its profile");
  return std::make_shared<SandboxTools>(site_, tenant);
}

Json SandboxTools::list(Revision revision) const {
  return define_tools(provider_.policy(), revision);
}

std::string SandboxTools::instructions() const {
  return instructions_for(provider_.policy());
}

PreparedCall SandboxTools::prepare(std::string_view tool, const Json& arguments) {
  if (tool == "sandbox_exec") return prepare_exec(arguments);
  if (tool == "sandbox_start") return prepare_start(arguments);
  if (auto call = read_file_call(tool, arguments)) return prepare_file_call(std::move(*call));
  if (tool != "sandbox_stop" && tool != "sandbox_changes") return {};
  require_known_arguments(arguments, {"session"});
  const std::string handle = text_argument(arguments, "session");
  if (tool == "sandbox_changes")
    return admitted({}, [this, handle](const CallContext& context) { show_changes(handle, context); });
  return admitted({}, [this, handle](const CallContext& context) {
    Json answer{{"stopped", true}};
    if (const std::string note = site_->sessions().stop(handle, tenant_.name); !note.empty())
      answer["note"] = note;
    context.answer_with_object(answer);
  });
}

PreparedCall SandboxTools::admitted(const Resources& wanted, PreparedCall call) {
  return [self = shared_from_this(), share = site_->admit(tenant_, wanted),
          call = std::move(call)](const CallContext& context) {
    const auto answer = [&](const Answer& given) {
      share->release();
      context.answer(given);
    };
    run_call(call, {context.stop, context.progress, answer, context.streams});
  };
}

std::string SandboxTools::running_session(const std::string& handle) const {
  return site_->sessions().find(handle, tenant_.name, true).name();
}

std::unique_ptr<Runner> SandboxTools::connect(const std::string& name, const Watcher& watcher) const {
  return connect_to_session(provider_.factory().locations().state, name, watcher);
}

PreparedCall SandboxTools::prepare_exec(const Json& arguments) {
  const Timeouts timeouts = timeouts_of(provider_.policy());
  const auto request = std::make_shared<ExecArguments>(read_exec_arguments(arguments, timeouts));
  Resources wanted = provider_.needs();
  if (!request->session.empty()) {
    std::ignore = running_session(request->session);
    // A session holds its memory for as long as it lasts.
    wanted.memory = 0;
  }
  return admitted(wanted, [this, request, timeouts](const CallContext& context) {
    Command command{.script = request->script,
                    .timeout = request->timeout.value_or(timeouts.usual),
                    .directory = callers_directory(),
                    .input = std::move(request->input),
                    .cwd = request->cwd,
                    .client = tenant_.name};
    take_streams(command, context);
    ProgressReporter reporter(context);
    const Watcher watcher = reporter.watcher();
    const std::unique_ptr<Runner> runner =
        request->session.empty()
            ? provider_.open_runner(request->image.empty() ? provider_.policy().image : request->image,
                                    command, watcher)
            : connect(running_session(request->session), watcher);
    reporter.cancel_through(*runner);
    context.answer_with(runner->run(std::move(command), watcher));
  });
}

PreparedCall SandboxTools::prepare_start(const Json& arguments) {
  require_known_arguments(arguments, {"image"});
  std::string image = text_argument(arguments, "image");
  if (image.empty()) image = provider_.policy().image;
  return admitted(
      {}, [this, image, share = site_->admit(tenant_, {.memory = provider_.needs().memory, .sessions = 1})](
              const CallContext& context) {
        ProgressReporter reporter(context);
        try {
          context.answer_with_object(
              {{"session", site_->sessions().start(provider_.factory(), image, tenant_.name, share,
                                                   reporter.watcher())}});
        } catch (const Error&) {
          share->release();
          throw;
        }
      });
}

PreparedCall SandboxTools::prepare_transfer(const std::string& session,
                                            const std::vector<std::string>& words) {
  validate_guest_path(words.at(1));
  return prepare_file_call({.session = session,
                            .words = words,
                            .answer = [](const std::string& /*printed*/, const CallContext& context) {
                              context.answer_with_object({{"written", true}});
                            }});
}

PreparedCall SandboxTools::prepare_file_call(FileCall call) {
  std::ignore = running_session(call.session);
  return admitted({.calls = 1},
                  [this, asked = std::make_shared<FileCall>(std::move(call))](const CallContext& context) {
                    FileTool tool{asked->words,
                                  {.timeout = timeouts_of(provider_.policy()).longest,
                                   .directory = callers_directory(),
                                   .input = std::move(asked->input),
                                   .client = tenant_.name}};
                    take_streams(tool.command, context);
                    ProgressReporter reporter(context);
                    const Watcher watcher = reporter.watcher();
                    const std::unique_ptr<Runner> runner = connect(running_session(asked->session), watcher);
                    reporter.cancel_through(*runner);
                    asked->answer(std::move(tool).run(*runner, watcher), context);
                  });
}

void SandboxTools::show_changes(const std::string& handle, const CallContext& context) {
  const SessionDir dir = site_->sessions().find(handle, tenant_.name, false);
  if (!dir.has_copy())
    throw Error(
        "this session has no copy of a workspace, so there are no changes to show. That takes "
        "--workspace-mode copy, which the operator sets");
  PrivateCopy copy(dir.copy(), provider_.factory().locations());
  Capture summary(provider_.policy().max_output);
  Capture patch(provider_.policy().max_output);
  const std::vector<TreeChange> found = copy.review().files();
  copy.release();
  for (const TreeChange& change : found) {
    const FilePatch made = make_patch(copy, change);
    summary.append(summary_line(change, made));
    if (!made.binary) patch.append(made.text);
  }
  const Json answer{{"name", dir.name()},
                    {"changed_files", found.size()},
                    {"summary", summary.finish().text},
                    {"patch", patch.finish().text}};
  context.answer({fmt::format("{} files changed in the session {}\n{}{}", found.size(), dir.name(),
                              summary.finish().text, patch.finish().text),
                  &answer});
}

}  // namespace ironctl::mcp
