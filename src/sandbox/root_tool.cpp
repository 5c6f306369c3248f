#include "sandbox/root_tool.hpp"

#include <future>

#include "base/error.hpp"
#include "base/text.hpp"

namespace ironctl {
namespace {

// Returns its failure, unless that only says that the other end has gone.
std::future<std::optional<Error>> serve_pipe(const std::function<void(int)>& work, Fd pipe) {
  return std::async(work ? std::launch::async : std::launch::deferred,
                    [&work, held = work ? std::move(pipe) : Fd()]() mutable -> std::optional<Error> {
                      try {
                        if (const Fd end = std::move(held)) work(end.get());
                        return std::nullopt;
                      } catch (const Error& error) {
                        return error;
                      }
                    });
}

}  // namespace

void RootTool::run_by(const std::function<Result(Command)>& run) const {
  Pipe in = make_bulk_pipe();
  Pipe out = make_bulk_pipe();
  Pipe err = make_pipe();
  std::string complaint;
  const std::function<void(int)> read_complaint = [&](int fd) {
    complaint = read_exactly(fd, 2 * kKiB, "a complaint");
  };
  std::array ends{serve_pipe(write_input, std::move(in.write)), serve_pipe(read_output, std::move(out.read)),
                  serve_pipe(read_complaint, std::move(err.read))};
  Command command{.argv = {wire::kInitPath, "sudo", "-D/", wire::kInitPath},
                  .input = std::move(in.read),
                  .out = std::move(out.write),
                  .err = std::move(err.write)};
  command.argv.insert(command.argv.end(), words.begin(), words.end());
  const Result result = run(std::move(command));
  std::optional<Error> cut_off;
  for (auto& end : ends) {
    const std::optional<Error> failure = end.get();
    if (failure && failure->code() != EPIPE) throw Error(*failure);
    if (failure) cut_off = failure;
  }
  if (result.exit_code == 0 && !cut_off) return;
  if (!trim(complaint).empty()) throw Error(printable(trim(complaint)));
  throw result.notes.empty() ? cut_off.value_or(Error(fmt::format("it ended with code {}", result.exit_code)))
                             : Error(join(result.notes, "; "));
}

}  // namespace ironctl
