#include "http/server.hpp"

#include <microhttpd.h>
#include <netinet/in.h>

#include <array>
#include <cstring>
#include <nlohmann/json.hpp>
#include <thread>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "http/address.hpp"

namespace ironctl::http {
namespace {

using Phase = Peers::Phase;

// The library's buffer for a connection, which must hold all of a request's headers.
constexpr size_t kConnectionMemory = 64 * kKiB;
constexpr size_t kMaxBodyBytesHeld = 256 * kMiB;
constexpr std::chrono::milliseconds kHandshakeTime{100};

Peers::Peer* peer_of(MHD_Connection* connection) {
  return static_cast<Peers::Peer*>(
      MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context);
}

MHD_Result add_header(void* request, MHD_ValueKind /*kind*/, const char* name, const char* value) {
  const auto [header, is_first] = static_cast<Request*>(request)->headers.try_emplace(to_lower(name));
  header->second.append(is_first ? "" : ", ").append(trim(value == nullptr ? "" : value));
  return MHD_YES;
}

}  // namespace

Response error_response(unsigned status, std::string_view message) {
  return {status, dump_json({{"error", message}}) + "\n"};
}

// One request and its response.
class Server::Exchange {
 public:
  Exchange(Server& server, MHD_Connection* connection, Peers::Peer& peer, const char* method,
           const char* path)
      : server_(server),
        connection_(connection),
        peer_(peer),
        request_{method, path, {}, {}, peer.socket.get()} {
    MHD_get_connection_values(connection, MHD_HEADER_KIND, add_header, &request_);
  }
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange() {
    server_.body_bytes_held_ -= request_.body.size();
    enter(Phase::kIdle);
  }

  MHD_Result begin() {
    enter(Phase::kSendingBody);
    refusal_ = server_.handlers_.screen(request_);
    if (!refusal_)
      refusal_ = refusal_for_size(to_integer(request_.header("content-length").value_or("")).value_or(0));
    return refusal_ ? respond(*refusal_) : MHD_YES;
  }

  // The library takes no response in the middle of a body, so the rest of a refused one is dropped.
  void take(std::string_view bytes) {
    if (!refusal_) refusal_ = refusal_for_size(bytes.size());
    if (refusal_) return;
    request_.body += bytes;
    server_.body_bytes_held_ += bytes.size();
  }

  MHD_Result finish() {
    enter(Phase::kServed);
    return respond(refusal_ ? *refusal_ : server_.handlers_.serve(request_));
  }

  MHD_Result respond(Response response) {
    stream_ = std::move(response.stream);
    const std::unique_ptr<MHD_Response, void (*)(MHD_Response*)> made(
        stream_ ? MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, 16 * kKiB, read_stream, this, nullptr)
                : MHD_create_response_from_buffer(response.body.size(), response.body.data(),
                                                  MHD_RESPMEM_MUST_COPY),
        MHD_destroy_response);
    if (stream_ || !response.body.empty()) response.headers["Content-Type"] = response.content_type;
    if (response.status == MHD_HTTP_TOO_MANY_REQUESTS) response.headers["Retry-After"] = "1";
    if (!server_.keeps_alive_) response.headers["Connection"] = "close";
    response.headers["Cache-Control"] = "no-store";
    response.headers["X-Content-Type-Options"] = "nosniff";
    for (const auto& [name, value] : response.headers)
      MHD_add_response_header(made.get(), name.c_str(), value.c_str());
    enter(Phase::kReceiving);
    return MHD_queue_response(connection_, response.status, made.get());
  }

 private:
  void enter(Phase phase) { server_.peers_.enter(peer_, phase); }

  [[nodiscard]] std::optional<Response> refusal_for_size(uint64_t more) const {
    if (more > server_.max_body_ - request_.body.size())
      return error_response(413, "the body is larger than the limit of " + describe_size(server_.max_body_));
    if (server_.body_bytes_held_ + more > kMaxBodyBytesHeld)
      return error_response(429, "the server holds too many large requests. Try again shortly");
    return std::nullopt;
  }

  static ssize_t read_stream(void* exchange, uint64_t /*position*/, char* buffer, size_t room) try {
    auto& self = *static_cast<Exchange*>(exchange);
    if (self.piece_sent_ == self.piece_.size()) {
      self.enter(Phase::kServed);
      self.piece_ = self.stream_();
      self.piece_sent_ = 0;
      self.enter(Phase::kReceiving);
    }
    const size_t count = self.piece_.copy(buffer, room, self.piece_sent_);
    self.piece_sent_ += count;
    return count == 0 ? MHD_CONTENT_READER_END_OF_STREAM : static_cast<ssize_t>(count);
  } catch (const std::exception& error) {
    log(LogLevel::kWarning, "a streamed response is cut short", error);
    return MHD_CONTENT_READER_END_WITH_ERROR;
  }

  Server& server_;
  MHD_Connection* connection_;
  Peers::Peer& peer_;
  Request request_;
  std::optional<Response> refusal_;
  std::function<std::string()> stream_;
  std::string piece_;
  size_t piece_sent_ = 0;
};

// An exception must not unwind through the library's C.
struct Server::Callbacks {
  static void on_connection(void* server, MHD_Connection* connection, void** peer,
                            MHD_ConnectionNotificationCode code) {
    Peers& peers = static_cast<Server*>(server)->peers_;
    if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
      if (*peer != nullptr) peers.enter(*static_cast<Peers::Peer*>(*peer), Phase::kClosed);
      return;
    }
    const int socket = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    try {
      *peer = peers.add(socket);
    } catch (const std::exception& error) {
      log(LogLevel::kWarning, "a new connection is closed", error);
      ::shutdown(socket, SHUT_RDWR);
    }
  }

  static MHD_Result on_request(void* server, MHD_Connection* connection, const char* path, const char* method,
                               const char* /*version*/, const char* bytes, size_t* size, void** context) {
    auto* exchange = static_cast<Exchange*>(*context);
    try {
      if (exchange != nullptr && *size == 0) return exchange->finish();
      if (exchange != nullptr) {
        exchange->take({bytes, std::exchange(*size, 0)});
        return MHD_YES;
      }
      if (peer_of(connection) == nullptr) return MHD_NO;
      *context = exchange =
          new Exchange(*static_cast<Server*>(server), connection, *peer_of(connection), method, path);
      return exchange->begin();
    } catch (const std::exception& error) {
      if (exchange != nullptr) return exchange->respond(error_response(500, error.what()));
      log(LogLevel::kWarning, "a connection is closed with its request unanswered", error);
      return MHD_NO;
    }
  }

  static void on_request_end(void* /*server*/, MHD_Connection* /*connection*/, void** context,
                             MHD_RequestTerminationCode /*code*/) {
    delete static_cast<Exchange*>(std::exchange(*context, nullptr));
  }
};

Server::Server(Fd listener, std::optional<TlsIdentity> tls, size_t max_body, Handlers handlers)
    : listener_(std::move(listener)),
      tls_(std::move(tls)),
      max_body_(max_body),
      handlers_(std::move(handlers)) {
  std::string priorities = "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1";
  std::vector<MHD_OptionItem> tls_options;
  if (tls_) {
    tls_options = {{MHD_OPTION_HTTPS_MEM_CERT, 0, tls_->certificate.data()},
                   {MHD_OPTION_HTTPS_MEM_KEY, 0, tls_->key.data()},
                   {MHD_OPTION_HTTPS_PRIORITIES, 0, priorities.data()}};
  }
  tls_options.push_back({MHD_OPTION_END, 0, nullptr});
  daemon_ = MHD_start_daemon(MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC |
                                 MHD_USE_NO_LISTEN_SOCKET | (tls_ ? MHD_USE_TLS : 0),
                             0, nullptr, nullptr, &Callbacks::on_request, this,                        //
                             MHD_OPTION_NOTIFY_CONNECTION, &Callbacks::on_connection, this,            //
                             MHD_OPTION_NOTIFY_COMPLETED, &Callbacks::on_request_end, this,            //
                             MHD_OPTION_CONNECTION_LIMIT, static_cast<unsigned>(2 * kMaxConnections),  //
                             MHD_OPTION_CONNECTION_MEMORY_LIMIT, kConnectionMemory,                    //
                             MHD_OPTION_STRICT_FOR_CLIENT, 1,                                          //
                             MHD_OPTION_ARRAY, tls_options.data(), MHD_OPTION_END);
  if (daemon_ != nullptr) return;
  throw Error(
      tls_ ? "cannot use the TLS certificate and key. Both must be PEM and belong together, and the key "
             "must have no passphrase"
           : "libmicrohttpd cannot start");
}

Server::~Server() {
  MHD_stop_daemon(daemon_);
}

void Server::watch(Poller& poller) {
  peers_.watch(poller);
  if (Clock::now() < accept_after_) {
    poller.at(accept_after_, [] {});
  } else if (listener_) {
    poller.on_readable(listener_.get(), [this] { accept_one(); });
  }
}

bool Server::accept_one() {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  const int socket = peers_.make_room() ? ::accept4(listener_.get(), reinterpret_cast<sockaddr*>(&address),
                                                    &size, SOCK_CLOEXEC)
                                        : -1;
  if (socket < 0) {
    // With no room or no descriptor, it waits in the kernel's queue.
    accept_after_ = Clock::now() + std::chrono::milliseconds(10);
    return false;
  }
  peers_.expect_one();
  // The library owns the socket now, even if it fails.
  MHD_add_connection(daemon_, socket, reinterpret_cast<sockaddr*>(&address), size);
  return true;
}

void Server::stop_listening() {
  ignore_new_connections(listener_);
  std::this_thread::sleep_for(kHandshakeTime);
  while (accept_one()) continue;
  listener_.reset();
}

}  // namespace ironctl::http
