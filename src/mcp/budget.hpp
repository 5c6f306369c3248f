#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>

namespace ironctl::mcp {

constexpr uint64_t kUnlimited = UINT64_MAX;

struct Resources {
  uint64_t memory = 0;
  uint64_t millicpus = 0;
  uint64_t calls = 0;
  uint64_t sessions = 0;

  static constexpr Resources unlimited() { return {kUnlimited, kUnlimited, kUnlimited, kUnlimited}; }
};

uint64_t to_millicpus(double cpus);

// One of a server's clients. The one who has no name is its operator, or has its single token.
struct Tenant {
  std::string name;
  std::string profile;  // empty for the server's own
  Resources quota = Resources::unlimited();
};

// What a server's sandboxes may have together, and what each client has of it. Any thread may use it.
class Budget {
 public:
  // It is given back at release(), or else at its end, which must come before the budget's.
  class Share {
   public:
    Share(Budget& budget, std::string tenant, const Resources& held)
        : budget_(budget), tenant_(std::move(tenant)), held_(held) {}
    Share(const Share&) = delete;
    Share& operator=(const Share&) = delete;
    ~Share() { release(); }

    void release();

   private:
    Budget& budget_;
    std::string tenant_;
    Resources held_;
  };

  explicit Budget(const Resources& capacity) : capacity_(capacity) {}

  // Never waits. Throws with kServerBusy or kTooManySessions if there is no room now, and with no code if
  // there never will be.
  std::shared_ptr<Share> admit(const Tenant& tenant, const Resources& wanted);
  // Throws if there never will be.
  void require_capacity(const Resources& wanted) const;

  [[nodiscard]] const Resources& capacity() const { return capacity_; }
  [[nodiscard]] Resources used() const;

 private:
  const Resources capacity_;
  mutable std::mutex mutex_;
  Resources used_;
  std::map<std::string, Resources> used_by_;
};

}  // namespace ironctl::mcp
