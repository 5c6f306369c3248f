#pragma once

#include <optional>
#include <string>
#include <vector>

// What a sandbox and the keeper of its covers say to each other.
namespace ironctl {

// What has happened on the host since the last check.
enum class FileEvents {
  kNone,
  kSome,
  kAtHiddenPath,  // until the next check, nothing that commands send may be let out
};

struct FileCheck {
  enum class Occasion {
    kBoot,
    kCommandStart,
    kEvent,   // on the host
    kReport,  // the init has something to report
    kInterval,
    kCommandEnd,
    kSandboxEnd,  // the init is gone
  };

  Occasion occasion;
  // Whether commands have had a process since the last check. If not, every change is the user's.
  bool active = false;
  // Whether one is still running, besides what they have left in the background.
  bool commands_running = false;
};

struct FileNews {
  std::vector<std::string> notes;
  // Why every process must end, and what they have sent be dropped: one may have read a hidden file.
  std::optional<std::string> exposure;
};

// The code of an Error that says that the init does not answer.
constexpr int kInitUnreachable = -4;

}  // namespace ironctl
