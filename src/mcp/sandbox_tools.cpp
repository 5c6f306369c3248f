#include "mcp/sandbox_tools.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/text.hpp"
#include "copy/patch.hpp"
#include "session/client.hpp"
#include "session/one_shot.hpp"
#include "state/estop.hpp"

namespace ironctl::mcp {
namespace {

using std::chrono::seconds;

void answer_object(const CallContext& context, const Json& object) {
  context.answer({dump_json(object), &object});
}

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
    const std::string reason = "the call was cancelled, or the server is ending";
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

// A wrong name is the operator's to mend now. Any fault of the host is told to each call instead, where
// somebody will see it.
SandboxFactory& with_known_image(SandboxFactory& factory) {
  const Policy& policy = factory.policy();
  // Now, because a helper of another thread's would be in the claim's way later.
  std::ignore = factory.cgroups();
  if (policy.image != kBuiltinImage && policy.image != kHostImage && !policy.pull_missing)
    std::ignore = factory.open_image(policy.image);
  return factory;
}

}  // namespace

SandboxTools::SandboxTools(Policy policy, PoolSize warm, std::chrono::milliseconds session_idle_limit)
    : factory_(std::move(policy), Locations::from_environment(), SandboxFactory::Owner::kServer),
      pool_(with_known_image(factory_), factory_.policy().shared ? PoolSize() : warm),
      sessions_(factory_, session_idle_limit) {}

Json SandboxTools::list(Revision revision) const {
  return define_tools(factory_.policy(), revision);
}

PreparedCall SandboxTools::prepare(std::string_view tool, const Json& arguments) {
  if (tool == "sandbox_exec") {
    return [this, request = read_exec_arguments(arguments, timeouts_of(factory_.policy()))](
               const CallContext& context) { exec(request, context); };
  }
  if (tool == "sandbox_start") {
    require_known_arguments(arguments, {"image"});
    return [this, image = text_argument(arguments, "image")](const CallContext& context) {
      ProgressReporter reporter(context);
      const std::string handle =
          sessions_.start(image.empty() ? factory_.policy().image : image, reporter.watcher());
      answer_object(context, {{"session", handle}});
    };
  }
  if (tool != "sandbox_stop" && tool != "sandbox_changes") return {};
  require_known_arguments(arguments, {"session"});
  const std::string handle = text_argument(arguments, "session");
  if (tool == "sandbox_changes")
    return [this, handle](const CallContext& context) { show_changes(handle, context); };
  return [this, handle](const CallContext& context) {
    Json answer{{"stopped", true}};
    if (const std::string note = sessions_.stop(handle); !note.empty()) answer["note"] = note;
    answer_object(context, answer);
  };
}

void SandboxTools::check_ready() {
  refuse_if_estop_set(factory_.locations().state);
  if (last_boot_worked_) return;
  Policy policy = factory_.policy();
  // A running sandbox may have them.
  policy.published.clear();
  policy.package_cache = false;
  if (policy.is_copy_mode()) policy.workspace_mode = WorkspaceMode::kReadOnly;
  std::ignore =
      boot_sandbox([&] { return factory_.boot(factory_.open_image(policy.image), {.policy = &policy}); });
  last_boot_worked_ = true;
}

void SandboxTools::exec(const ExecArguments& request, const CallContext& context) {
  const Policy& policy = factory_.policy();
  Command command{.script = request.script,
                  .timeout = request.timeout.value_or(timeouts_of(policy).usual),
                  .directory = callers_directory(),
                  .input = request.input};
  ProgressReporter reporter(context);
  const Watcher watcher = reporter.watcher();
  const std::unique_ptr<Runner> runner =
      request.session.empty()
          ? open_runner(request.image.empty() ? policy.image : request.image, command, watcher)
          : connect_to_session(factory_.locations().state, sessions_.find(request.session, true).name(),
                               watcher);
  reporter.cancel_through(*runner);
  context.answer_with(runner->run(std::move(command), watcher));
}

std::unique_ptr<Runner> SandboxTools::open_runner(const std::string& image_name, const Command& command,
                                                  const Watcher& watcher) {
  // For a shared sandbox too, as this decides which images a caller may name.
  const Image image = factory_.open_image(image_name, watcher);
  validate_command(command, image);
  try {
    std::unique_ptr<Runner> runner;
    if (factory_.policy().shared) {
      runner = shared_.connect(image, watcher);
    } else {
      auto fresh = std::make_unique<OneShot>(factory_, &pool_);
      fresh->prepare(image, watcher);
      runner = std::move(fresh);
    }
    last_boot_worked_ = true;
    return runner;
  } catch (const Error& error) {
    if (error.code() != ECANCELED) last_boot_worked_ = false;
    throw;
  }
}

void SandboxTools::show_changes(const std::string& handle, const CallContext& context) {
  const SessionDir dir = sessions_.find(handle, false);
  if (!dir.has_copy())
    throw Error(
        "this session has no copy of a workspace, so there are no changes to show. That takes "
        "--workspace-mode copy, which the operator sets");
  PrivateCopy copy(dir.copy(), factory_.locations());
  Capture summary(factory_.policy().max_output);
  Capture patch(factory_.policy().max_output);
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
