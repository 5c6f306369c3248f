#include "session/saved_root.hpp"

#include <unistd.h>

#include "base/files.hpp"
#include "sandbox/root_tool.hpp"
#include "session/client.hpp"

namespace ironctl {
namespace {

constexpr std::chrono::minutes kSavePatience{5};

std::string saved_root_path(const SessionDir& dir) {
  return dir.path() + "/root.v1";
}

// There while the running sandbox has a writable root.
std::string root_base_path(const SessionDir& dir) {
  return dir.path() + "/root-base.v1";
}

Result run_to_its_end(Sandbox& sandbox, Command command, const Watcher& watcher) {
  for (const Sandbox::Id id = sandbox.spawn(std::move(command));;) {
    Poller poller;
    watcher(poller);
    sandbox.watch(poller);
    poller.wait();
    if (std::optional<Result> result = sandbox.take_result(id)) return std::move(*result);
  }
}

}  // namespace

std::optional<SavedRoot> SavedRoot::open(const SessionDir& dir) {
  const std::string path = saved_root_path(dir);
  Fd file = open_if_exists(AT_FDCWD, path, O_RDONLY);
  if (!file) return std::nullopt;
  const auto size = wire::decode<uint64_t>(read_exactly(file.get(), sizeof(uint64_t), path));
  auto base = wire::decode<RootBase>(read_exactly(file.get(), std::min(size, kMiB), path));
  return SavedRoot{std::move(base), std::move(file)};
}

void restore_root(const SessionDir& dir, Sandbox& sandbox, const Watcher& watcher) {
  const SandboxPlan& plan = sandbox.plan();
  ::unlink(root_base_path(dir).c_str());
  if (plan.root_read_only) return;
  try {
    const std::optional<SavedRoot> saved = SavedRoot::open(dir);
    if (saved && saved->base.image != plan.image.name)
      throw Error("it was made on the image " + saved->base.image);
    const auto send = [&](int fd) {
      for (std::string bytes; !(bytes = read_exactly(saved->items.get(), kMiB, "the saved root")).empty();)
        write_all(fd, bytes, "the saved root");
    };
    const auto run = [&](Command command) {
      try {
        return run_to_its_end(sandbox, std::move(command), watcher);
      } catch (const Error& error) {
        // So that the pipes close.
        sandbox.close_and_wait({.reason = error.what()});
        throw;
      }
    };
    if (saved) RootTool{.words = {"load"}, .write_input = send}.run_by(run);
    if (saved && HostPath(saved->base.rootfs).name() != HostPath(plan.image.rootfs).name()) {
      sandbox.add_note(fmt::format("the image {} has changed since this session's root was saved, and the "
                                   "saved files lie over it. "
                                   "For the image as it is now, start a new session",
                                   plan.image.name),
                       true);
    }
  } catch (const Error& error) {
    throw Error(
        fmt::format("what the session had installed cannot be put back: {}. To start without it, delete {}",
                    error.what(), saved_root_path(dir)));
  }
  write_file(root_base_path(dir), wire::encode(RootBase::of(plan)));
}

void save_root(const std::string& state, const SessionDir& dir) {
  const std::optional<std::string> base =
      dir.is_running() ? try_read_file(root_base_path(dir)) : std::nullopt;
  if (!base) return;
  const Watcher give_up = [deadline = Clock::now() + kSavePatience](Poller& poller) {
    poller.at(deadline, [] { throw Error("that took more than 5 minutes"); });
  };
  replace_file(saved_root_path(dir), 0600, [&](const Fd& file) {
    write_all(file.get(), wire::encode(*base), "the saved root");
    wire::ItemWriter out(file.get());
    const auto receive = [&](int fd) {
      RootChanges(wire::decode<RootBase>(*base))
          .read(fd, [&](const wire::TreeItem& item, wire::ItemReader& in) {
            out.add(item);
            in.read_content([&](std::string_view bytes) { out.add_content(bytes); });
          });
    };
    RootTool{.words = {"changes"}, .read_output = receive}.run_by([&](Command command) {
      return connect_to_session(state, dir.name(), give_up)->run(std::move(command), give_up);
    });
    out.finish();
    check(::fdatasync(file.get()), "flush the saved root");
  });
}

std::optional<std::string> save_root_before_stop(const std::string& state, const SessionDir& dir) {
  try {
    // Nobody takes up a shared sandbox, or a server's session, by its name.
    if (exists(root_base_path(dir)) && !dir.record().transient) save_root(state, dir);
    return std::nullopt;
  } catch (const Error& error) {
    return fmt::format("what {} has installed since its start cannot be kept: {}", dir.name(), error.what());
  }
}

}  // namespace ironctl
