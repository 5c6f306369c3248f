#include "session/file_tool.hpp"

#include <climits>

#include "base/error.hpp"
#include "base/text.hpp"

namespace ironctl {
namespace {

// Keeps the start of what a pipe yields. A command that runs beside the tool can write there too.
class PipeKeeper {
 public:
  explicit PipeKeeper(size_t most) : most_(most) {}

  Fd open() {
    Pipe pipe = make_bulk_pipe();
    pipe_ = std::move(pipe.read);
    return std::move(pipe.write);
  }
  void watch(Poller& poller) {
    if (pipe_) poller.on_readable(pipe_.get(), [this] { read_once(); });
  }
  std::string finish() {
    while (pipe_ && is_readable(pipe_.get())) read_once();
    return std::move(bytes_);
  }

 private:
  void read_once() {
    std::array<char, 64 * kKiB> piece;
    const size_t count = read_some(pipe_.get(), piece, "from the sandbox");
    bytes_.append(piece.data(), std::min(count, most_ - bytes_.size()));
    if (count == 0) pipe_.reset();
  }

  size_t most_;
  Fd pipe_;
  std::string bytes_;
};

}  // namespace

std::string FileTool::run(Runner& runner, const Watcher& watcher) && {
  PipeKeeper printed(16 * kMiB);
  PipeKeeper complaints(8 * kKiB);
  command.argv = {wire::kInitPath, "file"};
  command.argv.insert(command.argv.end(), words.begin(), words.end());
  if (!command.out) command.out = printed.open();
  command.err = complaints.open();
  const Result result = runner.run(std::move(command), [&](Poller& poller) {
    if (watcher) watcher(poller);
    printed.watch(poller);
    complaints.watch(poller);
  });
  if (result.exit_code == 0) return printed.finish();
  std::vector<std::string> reasons = result.notes;
  if (const std::string complaint = complaints.finish(); !trim(complaint).empty())
    reasons.insert(reasons.begin(), printable(trim(complaint)));
  if (reasons.empty()) reasons.push_back(fmt::format("the copy ended with code {}", result.exit_code));
  throw Error(join(reasons, "; "), result.outcome == Outcome::kExited ? result.exit_code : ECANCELED);
}

void validate_guest_path(const std::string& path) {
  if (path.empty() || path.size() >= PATH_MAX || path.find('\0') != std::string::npos)
    throw Error("the path must have 1 to 4095 bytes and no NUL, as in /tmp/notes.txt");
}

}  // namespace ironctl
