#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "policy/policy.hpp"

namespace ironctl {

// One runsc binary, and what it accepts.
class Runsc {
 public:
  // The policy's, else IRONCTL_RUNSC, else from PATH: if it can be, one that no command can reach. The binary
  // is asked for its flags once, and the answer kept under `state`.
  static Runsc find(const Policy& policy, const std::string& state);
  // Where a command must not put a program, or the host would run it as runsc.
  static std::vector<std::string> places(const Policy& policy);

  Runsc(std::string path, std::set<std::string> flags, std::string program_directories = "")
      : path_(std::move(path)),
        flags_(std::move(flags)),
        program_directories_(std::move(program_directories)) {}

  [[nodiscard]] const std::string& path() const { return path_; }
  // The PATH to run it with, as it may be a script.
  [[nodiscard]] const std::string& program_directories() const { return program_directories_; }
  [[nodiscard]] bool accepts(const std::string& flag) const { return flags_.contains(flag); }
  // As the binary spells it, or empty if it prints none. Runs the binary, and throws if that hangs.
  [[nodiscard]] std::string version() const;
  // From before mid-2023: slow, and wrong about some calls that new programs make.
  [[nodiscard]] bool is_old() const { return !accepts("directfs"); }

  struct Run {
    std::string bundle;
    std::string name;
    bool rootless = false;
    // Lets gVisor cache the mounts, which is much faster and would miss the host's edits.
    bool mounts_immutable = false;
    uint64_t open_files = UINT64_MAX;  // the most that runsc may have
    bool raw_sockets = false;
    bool writable_root = false;
  };
  [[nodiscard]] std::vector<std::string> run_command(const Run& run) const;

 private:
  std::string path_;
  std::set<std::string> flags_;
  std::string program_directories_;
};

// The date in a version, as YYYYMMDD: Debian's `0.0~20230807.0` and upstream's `release-20230807.0` give the
// same. An unstamped build has none.
std::optional<uint64_t> release_date(std::string_view version);

// Where a new runsc looks for its sidecar programs.
std::string sidecar_directory(const std::string& runsc);

// Within a bundle.
constexpr std::string_view kRunscState = "runsc";
constexpr std::string_view kRunscOverlay = "overlay";
constexpr std::string_view kRunscLog = "runsc.log";

// The telling lines of runsc's log and stderr, as one line.
std::string summarise_runsc_log(std::string_view log);

// The hard limit, to which runsc raises its own.
uint64_t most_open_files();

// A limit on a process's memory, which runsc inherits.
struct MemoryRlimit {
  std::string detail;  // names the limit, its value and what gVisor needs
  std::string cure;
  bool too_low_to_boot = false;
};
// Of the limits on address space and on data, in bytes, the one that is likelier to stop gVisor. Nothing if
// both are RLIM_INFINITY.
std::optional<MemoryRlimit> tightest_memory_rlimit(uint64_t address_space, uint64_t data);
// The same for this process's soft limits.
std::optional<MemoryRlimit> tightest_memory_rlimit();

}  // namespace ironctl
