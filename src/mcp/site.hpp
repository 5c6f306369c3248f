#pragma once

#include <atomic>

#include "mcp/sessions.hpp"
#include "mcp/tools.hpp"
#include "sandbox/pool.hpp"
#include "session/shared.hpp"

namespace ironctl::mcp {

// Where the sandboxes of one profile come from. Any thread may use it.
class Provider {
 public:
  Provider(Policy policy, PoolSize warm);

  [[nodiscard]] SandboxFactory& factory() { return factory_; }
  [[nodiscard]] const Policy& policy() const { return factory_.policy(); }
  [[nodiscard]] const Pool& pool() const { return pool_; }
  // What a sandbox may use while it runs a command.
  [[nodiscard]] Resources needs() const;

  // A fresh sandbox, or the shared one. It sets the command's shell.
  std::unique_ptr<Runner> open_runner(const std::string& image_name, Command& command,
                                      const Watcher& watcher);
  // Boots a sandbox to find out, unless the last one that was asked for came up.
  void check_ready();

 private:
  SandboxFactory factory_;
  Pool pool_;
  SharedSandboxes shared_{factory_};
  std::atomic<bool> last_boot_worked_ = false;
};

// All that a server has on this machine, for all of its clients. Any thread may use it.
class Site {
 public:
  struct Options {
    // With no name, the server's own.
    std::function<Policy(const std::string& profile)> policy_for;
    PoolSize warm;
    std::chrono::milliseconds session_idle_limit{};
    Resources capacity;
    std::optional<size_t> replica;
  };

  explicit Site(Options options)
      : options_(std::move(options)),
        budget_(options_.capacity),
        sessions_(options_.session_idle_limit, options_.replica) {}

  // Made on first use, and kept. Throws for a profile that cannot be served.
  Provider& provider_for(const std::string& profile);
  [[nodiscard]] Sessions& sessions() { return sessions_; }
  // As Budget::admit.
  std::shared_ptr<Budget::Share> admit(const Tenant& tenant, const Resources& wanted);
  void refuse_new_sessions() { takes_sessions_ = false; }
  [[nodiscard]] Usage usage();

 private:
  const Options options_;
  Budget budget_;
  std::atomic<bool> takes_sessions_ = true;
  std::mutex mutex_;
  std::map<std::string, Provider> providers_;
  Sessions sessions_;
};

}  // namespace ironctl::mcp
