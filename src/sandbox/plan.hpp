#pragma once

#include "runtime/host_filter.hpp"
#include "runtime/id_map.hpp"
#include "runtime/root_layout.hpp"
#include "runtime/runsc.hpp"
#include "wire/messages.hpp"

namespace ironctl {

// No account has it, and --user cannot name it.
constexpr uint32_t kInitUid = 65535;

enum class Lifetime {
  kOneCommand,  // the command's end is the sandbox's
  kLasting,     // files and processes stay for later commands
  kBuild,       // files stay for later commands, and processes do not
};

// All that one sandbox is to be. config.json, runsc's flags, the guest's setup, the containment check and the
// description of the MCP tool are each derived from it, so they cannot disagree.
struct SandboxPlan {
  // Who a process is inside gVisor. The uid is its gid too, and capabilities are a mask of 1 << CAP_X.
  struct Identity {
    uint32_t uid = 0;
    uint64_t capabilities = 0;
  };
  // What depends on the host. Without it, a plan still says how commands are confined.
  struct Host {
    RootLayout root;
    IdMap ids;
    uint64_t open_files = UINT64_MAX;  // the most that runsc may have
    // For commands, under the image's own.
    std::map<std::string, std::string> variables;
  };

  // The limits, the network and the variables are the policy's own.
  Policy policy;
  Image image;
  Host host;
  Lifetime lifetime = Lifetime::kOneCommand;

  Identity boot;  // of the init as runsc starts it
  Identity init;  // of the init from its setup on
  Identity command;
  bool root_read_only = true;
  bool has_proxy = false;
  // Whether `ironctl allow` can name it, and so open a network that it did not start with.
  bool takes_grants = false;
  // Whether the init answers DNS, which a seccomp profile can keep it from.
  bool answers_names = false;
  // Whether the init hides and protects paths, for which it may mount.
  bool has_covers = false;
  // Whether the guest's root is the commands' user to the kernel, and so to the host.
  bool root_is_the_user = false;

  [[nodiscard]] bool is_lasting() const { return lifetime != Lifetime::kOneCommand; }
  [[nodiscard]] bool configures_git() const { return !policy.workspace.empty() || !policy.secrets.empty(); }
  // Whether a name can ever be allowed, for which the init sets a rule in gVisor's packet filter.
  [[nodiscard]] bool redirects() const { return answers_names && (has_proxy || takes_grants); }
  // For runsc itself. Empty if it needs none.
  [[nodiscard]] std::vector<sock_filter> host_filter() const;
  [[nodiscard]] Runsc::Run runsc_run(const std::string& bundle, const std::string& name) const;
  // Without git's files and most of the network, which depend on the user's settings.
  [[nodiscard]] wire::Setup guest_setup() const;
};

// A pure function.
SandboxPlan plan_sandbox(Policy policy, Lifetime lifetime, Image image = {}, SandboxPlan::Host host = {});

// "CAP_KILL" and so on. Throws for a capability that no plan gives.
std::vector<std::string> capability_names(uint64_t mask);

}  // namespace ironctl
