#include "sandbox/pool.hpp"

#include "base/error.hpp"

namespace ironctl {

Pool::Pool(SandboxFactory& factory, size_t size) : factory_(factory), size_(size) {
  refill();
}

Pool::~Pool() {
  const std::lock_guard lock(mutex_);
  closing_ = true;
  for (const auto& sandbox : waiting_) sandbox->kill("the server is ending");
}

std::unique_ptr<Sandbox> Pool::take(const Image& image) {
  for (const std::lock_guard lock(mutex_); !waiting_.empty();) {
    std::unique_ptr<Sandbox> sandbox = std::move(waiting_.front());
    waiting_.pop_front();
    if (sandbox->alive() && sandbox->image().rootfs == image.rootfs) return sandbox;
    discard(std::move(sandbox));
  }
  return factory_.boot(image);
}

void Pool::refill() {
  filler_.post([this] { fill(); });
}

void Pool::discard(std::unique_ptr<Sandbox> sandbox) {
  remover_.post([doomed = std::shared_ptr<Sandbox>(std::move(sandbox))] {});
}

void Pool::fill() {
  std::unique_lock lock(mutex_);
  while (!closing_ && waiting_.size() < size_) {
    lock.unlock();
    std::unique_ptr<Sandbox> sandbox;
    try {
      sandbox = factory_.boot(factory_.open_image(factory_.policy().image), true);
    } catch (const std::exception&) {
      // The next call boots for itself, meets the same fault, and has somebody to tell.
      return;
    }
    lock.lock();
    waiting_.push_back(std::move(sandbox));
  }
}

}  // namespace ironctl
