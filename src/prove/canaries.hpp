#pragma once

#include <sys/types.h>

#include "base/locations.hpp"
#include "base/owned_dir.hpp"
#include "policy/policy.hpp"

namespace ironctl::prove {

constexpr const char* kCanaryVariable = "IRONCTL_CANARY";

// Puts a new secret into this process's environment, and returns it. Call it before any thread starts, and
// before the policy is read, which takes the values for --env.
std::string plant_secret();

// A directory among the temporary files, and a process of the host that removes it when ironctl ends.
class KeptDirectory {
 public:
  // The secret is put on the process's command line.
  KeptDirectory(std::string path, const std::string& secret);
  KeptDirectory(const KeptDirectory&) = delete;
  KeptDirectory& operator=(const KeptDirectory&) = delete;
  ~KeptDirectory();

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] pid_t keeper() const { return keeper_; }

 private:
  std::string path_;
  Fd keeper_input_;
  pid_t keeper_ = 0;
};

// What the probe aims at on the host. Their modes let anybody in, so that only the sandbox is in its way.
struct Canaries {
  Canaries(const Policy& policy, const Locations& locations, const std::string& secret);

  // Ends each one's name, so that a search for it opens nothing else.
  std::string tag;
  KeptDirectory directory;
  OwnedDir state_directory;
  std::string file;
  std::string state_file;
  // An empty directory, to stand for the copy of a workspace.
  std::string blank;

  // A directory to mount read-only, and what lies in it.
  std::string shown;
  std::string shown_file;
  std::string denied_file;
  std::string socket;
  std::string fifo;

  // A directory to stand for a writable workspace, and what lies in it.
  std::string workspace;
  std::string ordinary_file;
  std::string protected_file;

  Fd socket_listener;
  Fd fifo_ends;
  Fd direct_listener;
  Fd proxied_listener;
};

// Whether the workspace or a mount of the policy has this path of the host in it.
bool is_mounted(const Policy& policy, const std::string& path);

}  // namespace ironctl::prove
