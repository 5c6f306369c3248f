#include "http/session_routes.hpp"

#include <future>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "base/units.hpp"
#include "http/tar.hpp"

namespace ironctl::http {
namespace {

constexpr size_t kFilePiece = 256 * kKiB;
// The request was understood, and the sandbox could not do it.
constexpr unsigned kNotDone = 422;

unsigned status_for_file_error(int code) {
  switch (code) {
    case ENOENT:
      return 404;
    case EACCES:
    case EPERM:
    case EROFS:
    case EBUSY:
      return 403;
    case EFBIG:
      return 413;
    case ENOSPC:
    case EDQUOT:
      return 507;
    default:
      return kNotDone;
  }
}

Response answer_of(Call& call, bool is_about_files, unsigned status = 200) {
  const Call::Outcome outcome = call.outcome();
  const auto* error = std::get_if<Error>(&outcome);
  if (error == nullptr) return {status, std::get<std::string>(outcome) + "\n"};
  return call.refusal_for(*error, is_about_files ? status_for_file_error(error->code()) : kNotDone);
}

Response call_tool(const SessionRoutes& routes, const Request& request, std::string_view tool,
                   const Json& arguments, unsigned status = 200) {
  Call call(routes.calls, request.socket,
            {routes.tools.prepare(tool, arguments), {}, routes.tools.lane_for(tool, arguments)});
  return answer_of(call, tool == "sandbox_list_files", status);
}

std::string path_in(const Request& request, const char* usual = nullptr) {
  for (const auto& [name, value] : request.query) {
    if (name != "path") throw Error("the parameter " + quote(name) + " is unknown. There is only path");
  }
  const std::string path = request.query.empty() ? "" : request.query.at("path");
  if (path.empty() && usual == nullptr)
    throw Error("the path is missing. Add it, as in ?path=/tmp/notes.txt");
  return path.empty() ? usual : path;
}

// The response begins with the first bytes, so that a file that cannot be read has its own status. A
// later failure cuts the response off.
class Download {
 public:
  Download(const SessionRoutes& routes, int socket, const std::vector<std::string>& words)
      : is_tree_(words[0] == "pack"),
        call_(routes.calls, socket,
              {routes.tools.prepare_transfer(routes.session, words), {.out = std::move(pipe_.write)}}) {}

  static Response respond(const std::shared_ptr<Download>& download) {
    std::string first;
    try {
      first = download->next();
    } catch (const Error& error) {
      return download->call_.refusal_for(error, status_for_file_error(error.code()));
    }
    return {.content_type = download->is_tree_ ? "application/x-tar" : "application/octet-stream",
            .stream = [download, first]() mutable {
              return first.empty() ? download->next() : std::exchange(first, {});
            }};
  }

 private:
  std::string next() {
    std::string piece;
    try {
      piece = is_tree_ ? tar_.next() : read_piece();
    } catch (const Error& error) {
      if (error.code() == EPIPE) require_success();
      throw;
    }
    if (piece.empty()) require_success();
    return piece;
  }

  std::string read_piece() { return {buffer_.data(), read_some(pipe_.read.get(), buffer_, "the file")}; }

  void require_success() {
    if (const Call::Outcome outcome = call_.outcome(); std::holds_alternative<Error>(outcome))
      throw Error(std::get<Error>(outcome));
  }

  const bool is_tree_;
  Pipe pipe_ = make_bulk_pipe();
  std::vector<char> buffer_ = std::vector<char>(kFilePiece / 4);
  TarOfItems tar_{pipe_.read.get()};
  Call call_;
};

class Upload {
 public:
  Upload(const SessionRoutes& routes, int socket, const std::vector<std::string>& words)
      : is_tree_(words[0] == "unpack"),
        call_(routes.calls, socket,
              {routes.tools.prepare_transfer(routes.session, words), {.in = std::move(pipe_.read)}}) {
    if (!is_tree_) return;
    // libarchive wants to do the reading, and the HTTP library the writing.
    Pipe tar = make_bulk_pipe();
    converted_ =
        std::async(std::launch::async, [from = std::move(tar.read), to = std::move(pipe_.write)]() mutable {
          const Pipe ends{std::move(from), std::move(to)};
          tar_to_items(ends.read.get(), ends.write.get());
        });
    pipe_.write = std::move(tar.write);
  }
  Upload(const Upload&) = delete;
  Upload& operator=(const Upload&) = delete;
  // A tool whose stream is cut off removes its unfinished file, which one that is killed cannot.
  ~Upload() {
    constexpr int kCleanUpMs = 2000;
    pipe_.write.reset();
    is_readable(call_.answered_fd(), kCleanUpMs);
    call_.stop(mcp::Stop::kClientLeft);
  }

  static Handling handle(const std::shared_ptr<Upload>& upload) {
    return {.serve = [upload](Request& /*request*/) { return upload->finish(); },
            .take =
                [upload](std::string_view bytes) {
                  if (upload->unsent_.append(bytes).size() >= kFilePiece) upload->send();
                }};
  }

 private:
  void send() {
    if (!is_tree_) write(wire::header_of({.kind = wire::TreeItem::Kind::kFile, .size = unsent_.size()}));
    write(unsent_);
    unsent_.clear();
  }

  void write(std::string_view bytes) {
    try {
      if (pipe_.write) write_all(pipe_.write.get(), bytes, "to the sandbox");
    } catch (const Error&) {
      // The reader has failed, and finish() says why.
      pipe_.write.reset();
    }
  }

  Response finish() {
    send();
    if (!is_tree_) write(wire::header_of({}));
    pipe_.write.reset();
    Response response = answer_of(call_, true);
    try {
      if (is_tree_) converted_.get();
    } catch (const Error& error) {
      if (error.code() != EPIPE) return error_response(400, error.what());
    }
    return response;
  }

  const bool is_tree_;
  Pipe pipe_ = make_bulk_pipe();
  std::string unsent_;
  Call call_;
  std::future<void> converted_;
};

}  // namespace

Response SessionRoutes::start(Request& request) const {
  return call_tool(*this, request, "sandbox_start", take_arguments(request, {"image"}), 201);
}

Response SessionRoutes::stop(Request& request) const {
  return call_tool(*this, request, "sandbox_stop", {{"session", session}});
}

Response SessionRoutes::changes(Request& request) const {
  return call_tool(*this, request, "sandbox_changes", {{"session", session}});
}

Response SessionRoutes::list(Request& request) const {
  return call_tool(*this, request, "sandbox_list_files",
                   {{"session", session}, {"path", path_in(request, ".")}});
}

Response SessionRoutes::download_file(Request& request) const {
  return Download::respond(
      std::make_shared<Download>(*this, request.socket, std::vector<std::string>{"read", path_in(request)}));
}

Response SessionRoutes::download_tree(Request& request) const {
  return Download::respond(std::make_shared<Download>(
      *this, request.socket, std::vector<std::string>{"pack", path_in(request) + "/."}));
}

Handling SessionRoutes::upload_file(const Request& request) const {
  return Upload::handle(
      std::make_shared<Upload>(*this, request.socket, std::vector<std::string>{"write", path_in(request)}));
}

Handling SessionRoutes::upload_tree(const Request& request) const {
  return Upload::handle(std::make_shared<Upload>(*this, request.socket,
                                                 std::vector<std::string>{"unpack", path_in(request), "."}));
}

}  // namespace ironctl::http
