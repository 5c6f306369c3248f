#pragma once

#include <future>

#include "base/work_thread.hpp"
#include "checkpoint/history.hpp"

namespace ironctl {

// Takes the checkpoints of one sandbox's commands, on a thread of its own and in the order asked. A failure
// stops no command: it becomes a note.
class Recorder {
 public:
  struct Options {
    Locations locations;
    std::string workspace;
    std::string copy;  // the tree, unless that is the workspace itself
    uint64_t count = CheckpointStore::kUsualCount;
    std::vector<std::string> policy_files;
  };
  struct Report {
    uint64_t checkpoint = 0;  // the command's first, or 0 if nothing changed
    std::vector<ChangedFile> changes;
    std::vector<std::string> notes;
  };
  using Id = uint32_t;

  explicit Recorder(Options options) : options_(std::move(options)) {}
  // Gives up whatever takes more than a moment. Those commands get an interrupted checkpoint later.
  ~Recorder();

  // The command may start once this is ready.
  std::future<void> begin(Id id, std::string command);
  // For a command that is still running.
  std::future<void> take_interim(Id id);
  std::future<Report> end(Id id);
  // In the place of end(), for one that never started.
  void withdraw(Id id);

  // Raised whenever one of those futures has become ready.
  [[nodiscard]] const Event& progress() const { return progress_; }

 private:
  struct Command {
    std::optional<RunningCommand> running;
    std::vector<std::string> notes;
  };

  template <typename T>
  std::future<T> post(std::function<T()> job);
  // Runs `step`, and turns its failure into a note that starts with `consequence`.
  void with_history(Command& command, std::string_view consequence,
                    const std::function<void(History&)>& step);
  void sweep_if_due();

  Options options_;
  std::stop_source stop_;
  Event progress_;
  // Only the thread uses these two.
  std::optional<CheckpointStore> store_;
  std::map<Id, Command> commands_;
  WorkThread thread_;
};

}  // namespace ironctl
