#include "checkpoint/recorder.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"

namespace ironctl {
namespace {

std::string note_on(const std::vector<OmittedPath>& failures) {
  const OmittedPath& first = failures.front();
  return fmt::format(
      "the checkpoint lacks {}, which {}{}. `ironctl undo` cannot bring back what it lacks",
      quote(first.path), describe(first.why),
      failures.size() == 1
          ? ""
          : fmt::format(", and {} more that `ironctl checkpoints --not-kept` lists", failures.size() - 1));
}

}  // namespace

template <typename T>
std::future<T> Recorder::post(std::function<T()> job) {
  auto task = std::make_shared<std::packaged_task<T()>>(std::move(job));
  std::future<T> outcome = task->get_future();
  thread_.post([this, task] {
    (*task)();
    progress_.raise();
  });
  return outcome;
}

Recorder::~Recorder() {
  constexpr std::chrono::milliseconds kMoment{400};
  post<void>([] {}).wait_for(kMoment);
  stop_.request_stop();
}

void Recorder::with_history(Command& command, std::string_view consequence,
                            const std::function<void(History&)>& step) {
  try {
    throw_if_stopped(stop_.get_token());
    if (store_ && store_->was_removed()) {
      store_.reset();
      for (auto& [id, other] : commands_) {
        if (!std::exchange(other.running, {})) continue;
        other.notes.emplace_back(
            "the checkpoints were removed while the command ran, so it cannot be undone");
      }
    }
    if (!store_) store_.emplace(options_.locations.state, options_.workspace).set_count(options_.count);
    History history(*store_,
                    options_.copy.empty() ? TreePlace::of_workspace(options_.workspace, options_.locations)
                                          : TreePlace::of_copy(options_.copy, options_.workspace),
                    stop_.get_token());
    command.notes.insert(command.notes.end(), history.notes().begin(), history.notes().end());
    step(history);
    store_->forget_unused_listings();
  } catch (const std::exception& error) {
    std::string note = fmt::format("{}: {}", consequence, error.what());
    if (std::ranges::find(command.notes, note) == command.notes.end())
      command.notes.push_back(std::move(note));
  }
}

std::future<void> Recorder::begin(Id id, std::string command) {
  return post<void>([this, id, text = std::move(command)] {
    Command& begun = commands_[id];
    with_history(begun, "no checkpoint was taken, so this command cannot be undone", [&](History& history) {
      const Snapshot snapshot = history.advance();
      begun.running = history.begin(snapshot.root, text, options_.policy_files);
      if (!snapshot.failures.empty()) begun.notes.push_back(note_on(snapshot.failures));
    });
  });
}

std::future<void> Recorder::take_interim(Id id) {
  return post<void>([this, id] {
    Command& command = commands_[id];
    if (!command.running) return;
    with_history(command, "a checkpoint during the command was not taken",
                 [](History& history) { history.advance(); });
    sweep_if_due();
  });
}

std::future<Recorder::Report> Recorder::end(Id id) {
  return post<Report>([this, id] {
    Command& command = commands_[id];
    Report report;
    if (command.running) {
      with_history(command, "what the command changed is not known", [&](History& history) {
        if (!command.running) return;
        const TreeEntry now = history.advance(&*command.running).root;
        report.changes = summarize(compare_trees(history.store(), command.running->start, now));
        if (report.changes.empty()) return;
        // It may have none of its own, if another command ended just before it.
        for (const Checkpoint& step : history.steps()) {
          report.checkpoint = step.id;
          if (step.token == command.running->token) break;
        }
      });
    }
    report.notes = std::move(command.notes);
    commands_.erase(id);
    sweep_if_due();
    return report;
  });
}

void Recorder::withdraw(Id id) {
  post<void>([this, id] {
    if (const auto& running = commands_[id].running) ::unlink(running->path.c_str());
    commands_.erase(id);
  });
}

void Recorder::sweep_if_due() {
  try {
    if (store_ && store_->needs_sweep()) sweep_store(*store_, stop_.get_token());
  } catch (const std::exception& error) {
    log(LogLevel::kWarning, "old checkpoints were not swept", error);
  }
}

}  // namespace ironctl
