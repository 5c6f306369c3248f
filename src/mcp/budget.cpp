#include "mcp/budget.hpp"

#include <fmt/core.h>

#include <array>
#include <cmath>

#include "base/error.hpp"
#include "base/units.hpp"
#include "mcp/tools.hpp"

namespace ironctl::mcp {
namespace {

using Dimension = uint64_t Resources::*;
constexpr std::array kDimensions{&Resources::sessions, &Resources::calls, &Resources::memory,
                                 &Resources::millicpus};

std::string describe_amount(Dimension dimension, uint64_t amount) {
  if (dimension == &Resources::memory) return describe_size(amount) + " of memory";
  if (dimension == &Resources::millicpus) return fmt::format("{} CPU", static_cast<double>(amount) / 1000);
  return fmt::format("{} {}{}", amount, dimension == &Resources::calls ? "call" : "session",
                     amount == 1 ? "" : "s");
}

// `whose` limit it is.
void require_room(const Resources& limit, const Resources& used, const Resources& wanted,
                  std::string_view whose) {
  for (const Dimension dimension : kDimensions) {
    if (wanted.*dimension <= limit.*dimension) continue;
    throw Error(fmt::format("this needs {}, and {} is {}. The operator must change one of the two",
                            describe_amount(dimension, wanted.*dimension), whose,
                            describe_amount(dimension, limit.*dimension)));
  }
  for (const Dimension dimension : kDimensions) {
    if (wanted.*dimension == 0 || used.*dimension <= limit.*dimension - wanted.*dimension) continue;
    if (dimension == &Resources::sessions) {
      throw Error(fmt::format("{} sessions are running, which is the limit of {}. End one with sandbox_stop",
                              used.sessions, whose),
                  kTooManySessions);
    }
    throw Error(fmt::format("the server is busy: {} is {}, and has no room for this. Try again shortly",
                            whose, describe_amount(dimension, limit.*dimension)),
                kServerBusy);
  }
}

}  // namespace

uint64_t to_millicpus(double cpus) {
  return static_cast<uint64_t>(std::llround(cpus * 1000));
}

void Budget::Share::release() {
  const std::lock_guard lock(budget_.mutex_);
  const Resources held = std::exchange(held_, {});
  for (const Dimension dimension : kDimensions) {
    budget_.used_.*dimension -= held.*dimension;
    budget_.used_by_[tenant_].*dimension -= held.*dimension;
  }
}

std::shared_ptr<Budget::Share> Budget::admit(const Tenant& tenant, const Resources& wanted) {
  const std::lock_guard lock(mutex_);
  Resources& own = used_by_[tenant.name];
  require_room(tenant.quota, own, wanted, "your quota");
  require_room(capacity_, used_, wanted, "the server's budget");
  auto share = std::make_shared<Share>(*this, tenant.name, wanted);
  for (const Dimension dimension : kDimensions) {
    used_.*dimension += wanted.*dimension;
    own.*dimension += wanted.*dimension;
  }
  return share;
}

void Budget::require_capacity(const Resources& wanted) const {
  require_room(capacity_, {}, wanted, "the server's budget");
}

Resources Budget::used() const {
  const std::lock_guard lock(mutex_);
  return used_;
}

}  // namespace ironctl::mcp
