#pragma once

#include "guest/activity.hpp"
#include "guest/covers.hpp"
#include "wire/link.hpp"

namespace ironctl::guest {

// Answers the host's FileRequests, and tells it over the control socket when there is a reason for one.
class FileService {
 public:
  // `control` and `setup` outlive this.
  FileService(Fd socket, wire::Link& control, const wire::Setup& setup);

  // From now on, looks out for a process that watches files.
  void note_command_start();
  void watch(Poller& poller);

 private:
  wire::FileReply answer(wire::FileRequest request);
  void announce(const std::vector<std::string>& paths);
  void look_for_watcher();

  wire::Link link_;
  wire::Link& control_;
  const wire::Setup& setup_;
  Covers covers_;
  Activity activity_;
  Clock::time_point next_collection_;
  bool host_was_told_ = false;

  bool found_watcher_ = false;
  std::optional<Clock::time_point> next_search_;
  Clock::time_point last_start_;
  Clock::time_point last_search_;
};

// Removes the files in the sandbox's own tmpfs mounts that have changed within that time.
void remove_recent_scratch_files(const wire::Setup& setup, std::chrono::milliseconds age);

}  // namespace ironctl::guest
