#include <future>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/subcommands.hpp"
#include "session/client.hpp"
#include "session/file_tool.hpp"
#include "wire/tree_transfer.hpp"

namespace ironctl::cli {
namespace {

// One operand: PATH or NAME:PATH.
class CopySide {
 public:
  explicit CopySide(const std::string& operand) : path_(operand) {
    const size_t colon = operand.find(':');
    if (colon < operand.find('/')) {
      path_ = colon + 1 == operand.size() ? "." : operand.substr(colon + 1);
      session_ = connect_to_session(Locations::from_environment().state, operand.substr(0, colon));
    }
    validate_guest_path(path_);
  }

  [[nodiscard]] bool is_in_session() const { return session_ != nullptr; }
  [[nodiscard]] std::string top() const { return wire::top_name(path_); }

  void send(Fd pipe) const {
    if (session_) {
      FileTool{{"pack", path_}, {.out = std::move(pipe)}}.run(*session_, {});
    } else {
      wire::ItemWriter out(pipe.get());
      wire::pack_tree(path_, out);
    }
  }

  void receive(Fd pipe, const std::string& top) const {
    if (session_) {
      FileTool{{"unpack", path_, top}, {.input = std::move(pipe)}}.run(*session_, {});
    } else {
      wire::ItemReader in(pipe.get());
      wire::unpack_tree(in, top, path_);
    }
  }

 private:
  std::string path_;
  std::unique_ptr<Runner> session_;
};

std::optional<Error> failure_of(const std::function<void()>& work) {
  try {
    work();
    return std::nullopt;
  } catch (const Error& error) {
    return error;
  }
}

int run_cp(const Arguments& arguments) {
  const CopySide source(arguments.values("SOURCE").at(0));
  const CopySide destination(arguments.values("DESTINATION").at(0));
  if (!source.is_in_session() && !destination.is_in_session())
    throw Error("neither side is in a session. Write one as NAME:PATH, as in `ironctl cp fix:out.log .`");
  Pipe pipe = make_bulk_pipe();
  auto sending = std::async(std::launch::async, failure_of, [&] { source.send(std::move(pipe.write)); });
  const std::optional<Error> unreceived =
      failure_of([&] { destination.receive(std::move(pipe.read), source.top()); });
  const std::optional<Error> unsent = sending.get();
  // When one side fails, the other only finds the pipe broken.
  if (unreceived && (unreceived->code() != EPIPE || !unsent)) throw Error(*unreceived);
  if (unsent) throw Error(*unsent);
  return 0;
}

}  // namespace

Subcommand cp_command() {
  return {"cp",
          "Copy a file or a directory into or out of a session",
          {{"SOURCE", "", "PATH, or NAME:PATH in a running session", false, true},
           {"DESTINATION", "", "The same", false, true}},
          run_cp};
}

}  // namespace ironctl::cli
