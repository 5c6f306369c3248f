#include "sandbox/pool.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/log.hpp"
#include "workspace/package_cache.hpp"

namespace ironctl {
namespace {

// Most commands are over by then, and have had the CPU to themselves.
constexpr std::chrono::milliseconds kRefillDelay{100};
constexpr std::chrono::seconds kTimeBeforePause{5};
// For what no event reports, such as the removal of the store, and for the end of a burst.
constexpr std::chrono::seconds kMaintenanceInterval{2};

}  // namespace

Pool::Pool(SandboxFactory& factory, PoolSize size)
    : factory_(factory),
      // In copy mode nothing can boot ahead, as the copy is made at the time of the call.
      demand_(factory.policy().is_copy_mode() ? PoolSize() : size, factory.policy().image) {
  refill();
  maintainer_.post([this] {
    try {
      run_maintenance();
    } catch (const std::exception& error) {
      log(LogLevel::kError, "waiting sandboxes will be checked only when they are taken", error);
    }
  });
}

Pool::~Pool() {
  const std::lock_guard lock(mutex_);
  closing_.raise();
  for (const Warm& warm : waiting_) warm.sandbox->container().kill();
}

void Pool::run_maintenance() {
  // Changes to files come in bursts.
  constexpr int kRestMs = 10;
  while (!closing_.raised()) {
    // The actions touch no sandbox, as it may be gone by then.
    Poller poller;
    poller.wake_on(closing_.fd());
    poller.on_readable(changed_.fd(), [this] { changed_.clear(); });
    std::unique_lock lock(mutex_);
    if (refill_at_) poller.wake_at(*refill_at_);
    for (const Warm& warm : waiting_) {
      poller.wake_at(Clock::now() + kMaintenanceInterval);
      poller.wake_on(warm.sandbox->container().file_events_fd());
      if (!warm.sandbox->is_ready()) poller.wake_on(warm.sandbox->fd());
    }
    lock.unlock();
    poller.wait();
    if (is_readable(closing_.fd(), kRestMs)) return;

    lock.lock();
    bool due = refill_at_ && *refill_at_ <= Clock::now();
    for (Warm& warm : waiting_) due = maintain(warm) || due;
    std::erase_if(waiting_, [](const Warm& warm) { return !warm.sandbox; });
    due = due || waiting_.size() > demand_.places(Clock::now()).size();
    lock.unlock();
    if (due) refill();
  }
}

bool Pool::maintain(Warm& warm) {
  BootingSandbox& sandbox = *warm.sandbox;
  try {
    if (!sandbox.is_ready()) {
      sandbox.advance();
      if (sandbox.is_ready()) warm.pause_at = Clock::now() + kTimeBeforePause;
    }
    if (sandbox.container().is_stale()) throw StaleView("the host's files changed");
    // One that was stopped is not replaced before the next call, or `stop` would achieve nothing.
    if (const auto reason = sandbox.is_ready() ? sandbox.container().reason_to_end() : std::nullopt)
      throw Error(*reason);
    if (warm.pause_at && *warm.pause_at <= Clock::now()) sandbox.container().set_paused(true);
    return false;
  } catch (const StaleView& error) {
    evict(warm, error.what());
    return true;
  } catch (const Error& error) {
    // The next call boots for itself, meets any fault that lasts, and has somebody to tell.
    log(LogLevel::kWarning, "a sandbox that was booted ahead is of no use", error);
    evict(warm, "it failed");
    return false;
  }
}

std::unique_ptr<BootingSandbox> Pool::take(const Image& image, const HostPath& package_cache) {
  std::unique_lock lock(mutex_);
  demand_.note_call(image.name, Clock::now());
  if (!refill_at_) refill_at_ = Clock::now() + kRefillDelay;
  changed_.raise();
  std::unique_ptr<BootingSandbox> found;
  for (Warm& warm : waiting_) {
    if (found || warm.sandbox->plan().image.name != image.name || warm.package_cache != package_cache)
      continue;
    RunscContainer& container = warm.sandbox->container();
    // The name may have been given to another image since.
    if (container.reason_to_end() || container.is_stale() ||
        warm.sandbox->plan().image.identity() != image.identity()) {
      evict(warm, "it is out of date");
    } else {
      found = std::move(warm.sandbox);
    }
  }
  std::erase_if(waiting_, [](const Warm& warm) { return !warm.sandbox; });
  lock.unlock();
  ++(found ? hits_ : misses_);
  return found ? std::move(found) : factory_.boot(image, {.package_cache = package_cache});
}

void Pool::discard(std::unique_ptr<Sandbox> sandbox) {
  remover_.post([doomed = std::shared_ptr<Sandbox>(std::move(sandbox))] {});
  refill();
}

void Pool::evict(Warm& warm, std::string_view reason) {
  log(LogLevel::kDebug, fmt::format("{}: discarded unused: {}", warm.sandbox->container().name(), reason));
  // Now, as it would go on booting while it waits for its turn.
  warm.sandbox->container().kill();
  remover_.post([doomed = std::shared_ptr<BootingSandbox>(std::move(warm.sandbox))] {});
}

void Pool::refill() {
  const std::lock_guard lock(mutex_);
  refill_at_.reset();
  if (demand_.places(Clock::now()).empty()) return;
  filler_.post([this] {
    try {
      fill();
    } catch (const std::exception& error) {
      log(LogLevel::kWarning, "no sandbox was booted ahead", error);
    }
  });
}

std::vector<std::string> Pool::make_room(const HostPath& package_cache) {
  std::vector<std::string> lacking = demand_.places(Clock::now());
  for (Warm& warm : waiting_) {
    const auto place = std::ranges::find(lacking, warm.sandbox->plan().image.name);
    if (place == lacking.end() || warm.package_cache != package_cache) {
      evict(warm, "it is not needed");
    } else {
      lacking.erase(place);
    }
  }
  std::erase_if(waiting_, [](const Warm& warm) { return !warm.sandbox; });
  return lacking;
}

void Pool::fill() {
  constexpr int kMostStaleBoots = 200;
  const Watcher give_up = [this](Poller& poller) {
    poller.on_readable(closing_.fd(), [] { throw Error("the server is ending"); });
  };
  const HostPath cache = PackageCache::predict(factory_.policy(), factory_.locations());
  std::unique_lock lock(mutex_);
  const std::vector<std::string> lacking = make_room(cache);
  lock.unlock();
  for (const std::string& name : lacking) {
    if (closing_.raised()) return;
    try {
      auto sandbox =
          factory_.boot(factory_.open_image(name, give_up), {.ahead = true, .package_cache = cache});
      const std::lock_guard adding(mutex_);
      waiting_.push_back({std::move(sandbox), cache});
      stale_boots_ = 0;
    } catch (const StaleView& error) {
      log(LogLevel::kDebug, "a boot ahead was given up", error);
      const std::lock_guard retrying(mutex_);
      if (++stale_boots_ <= kMostStaleBoots) refill_at_ = Clock::now();
    } catch (const Error& error) {
      // The next call boots for itself, meets the same, and has somebody to tell.
      log(LogLevel::kWarning, "no sandbox of the image " + name + " was booted ahead", error);
    }
    changed_.raise();
  }
}

}  // namespace ironctl
