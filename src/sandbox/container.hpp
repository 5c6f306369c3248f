#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/poller.hpp"
#include "wire/messages.hpp"
#include "workspace/file_check.hpp"

namespace ironctl {

// Some of a container's reasons to end, which callers tell from the others.
constexpr std::string_view kStoppedByEstop = "the emergency stop ended the sandbox";
constexpr std::string_view kStateRemoved = "ironctl's state directory was removed, so the sandbox was ended";
constexpr std::string_view kStoppedOnRequest = "the sandbox was stopped";
constexpr std::string_view kSandboxDied = "the sandbox died: its init or runsc was killed";

// The host's side of a booted sandbox: its processes, limits and files, none of which depend on the guest's
// cooperation. RunscContainer is the real one, and unit tests have a fake.
class Container {
 public:
  Container() = default;
  Container(const Container&) = delete;
  Container& operator=(const Container&) = delete;
  // Kills it, and removes all that it has on the host.
  virtual ~Container() = default;

  // As `ps` shows it.
  [[nodiscard]] virtual const std::string& name() const = 0;
  // A directory that goes with the container, and that the next sweep reads if this process is killed.
  [[nodiscard]] virtual const std::string& bundle() const = 0;

  // Returns at once. The control socket then closes.
  virtual void kill() = 0;
  // Kills it, and returns when none of its processes is left.
  virtual void kill_and_wait() = 0;
  // While it is paused, the guest costs no CPU and answers nothing.
  virtual void set_paused(bool paused) = 0;

  [[nodiscard]] virtual bool out_of_memory() const = 0;
  [[nodiscard]] virtual Clock::duration memory_check_interval() const = 0;
  // Something outside has ended it or must end it: a stop, a kill, or the removal of what it runs on.
  [[nodiscard]] virtual std::optional<std::string> reason_to_end() = 0;
  // A mount that shows what the host has since replaced. That does no harm, but a new sandbox would differ.
  [[nodiscard]] virtual std::optional<std::string> find_replaced_mount() const = 0;
  // The user's git identity and ignore file, if they have changed since the last time.
  virtual std::optional<wire::GitFiles> take_new_git_files() = 0;
  // For `ps` and `stats`. Nothing means that the init does not answer.
  virtual void publish_process_count(std::optional<uint32_t> count) = 0;

  // Readable when the host's files have changed, or -1. The rest is as for a CoverKeeper.
  [[nodiscard]] virtual int file_events_fd() const = 0;
  virtual FileEvents read_file_events() = 0;
  [[nodiscard]] virtual std::optional<Clock::time_point> next_file_check() const = 0;
  virtual FileNews check_files(const FileCheck& check) = 0;
  virtual void start_relay(std::chrono::milliseconds missed) = 0;
  [[nodiscard]] virtual std::optional<std::string> explain(std::string_view complaint) const = 0;
  // See UserGitSettings::lost.
  [[nodiscard]] virtual std::vector<std::string> lost_git_settings() const { return {}; }
};

}  // namespace ironctl
