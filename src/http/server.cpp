#include "http/server.hpp"

#include <microhttpd.h>
#include <netinet/in.h>

#include <array>
#include <cstring>
#include <thread>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "http/address.hpp"
#include "wire/tree_transfer.hpp"

namespace ironctl::http {
namespace {

using Phase = Peers::Phase;

// The library's buffer for a connection, which must hold all of a request's headers.
constexpr size_t kConnectionMemory = 64 * kKiB;
// A body is copied several times on its way to a sandbox, so this comes to about 256 MiB of memory.
constexpr size_t kMaxBodyBytesHeld = 48 * kMiB;
// The limit on connections bounds these, and large bodies must not crowd them out.
constexpr size_t kUnchargedBody = 32 * kKiB;
// Each this much of a streamed body earns the client its time anew.
constexpr size_t kStreamedStep = 256 * kKiB;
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

MHD_Result add_parameter(void* request, MHD_ValueKind /*kind*/, const char* name, size_t name_size,
                         const char* value, size_t value_size) {
  static_cast<Request*>(request)->query[{name, name_size}] =
      value == nullptr ? "" : std::string(value, value_size);
  return MHD_YES;
}

}  // namespace

// One body's part of what all may have.
class Server::BodyCharge {
 public:
  explicit BodyCharge(std::shared_ptr<std::atomic<size_t>> held) : held_(std::move(held)) {}
  BodyCharge(const BodyCharge&) = delete;
  BodyCharge& operator=(const BodyCharge&) = delete;
  ~BodyCharge() { *held_ -= charged_; }

  // False if there is no room.
  bool raise_to(size_t size) {
    if (size <= std::max(charged_, kUnchargedBody)) return true;
    for (size_t held = *held_; held - charged_ + size <= kMaxBodyBytesHeld;) {
      if (!held_->compare_exchange_weak(held, held - charged_ + size)) continue;
      charged_ = size;
      return true;
    }
    return false;
  }

 private:
  std::shared_ptr<std::atomic<size_t>> held_;
  size_t charged_ = 0;
};

// One request and its response.
class Server::Exchange {
 public:
  Exchange(Server& server, MHD_Connection* connection, Peers::Peer& peer, const char* method,
           const char* path)
      : server_(server),
        connection_(connection),
        peer_(peer),
        request_{.method = method, .path = path, .body_charge = charge_, .socket = peer.socket.get()} {
    MHD_get_connection_values(connection, MHD_HEADER_KIND, add_header, &request_);
    MHD_get_connection_values_n(connection, MHD_GET_ARGUMENT_KIND, add_parameter, &request_);
  }
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange() { enter(Phase::kIdle); }

  MHD_Result begin() {
    enter(Phase::kSendingBody);
    Reception reception = server_.handler_(request_);
    if (auto* refusal = std::get_if<Response>(&reception)) return respond(std::move(*refusal));
    handling_ = std::get<Handling>(std::move(reception));
    const uint64_t announced = to_integer(request_.header("content-length").value_or("")).value_or(0);
    if (auto refusal = refusal_for_size(announced)) return respond(std::move(*refusal));
    if (!handling_.take) request_.body.reserve(announced);
    return MHD_YES;
  }

  // The library takes no response in the middle of a body, so the rest of a refused one is dropped.
  void take(std::string_view bytes) {
    const uint64_t before = std::exchange(received_, received_ + bytes.size());
    if (!refusal_) refusal_ = refusal_for_size(received_);
    if (refusal_) return;
    if (!handling_.take) {
      request_.body += bytes;
      return;
    }
    try {
      handling_.take(bytes);
    } catch (const Error& error) {
      refusal_ = error_response(error, 500);
    }
    if (before / kStreamedStep != received_ / kStreamedStep) enter(Phase::kSendingBody);
  }

  MHD_Result finish() {
    enter(Phase::kServed);
    return respond(refusal_ ? *refusal_ : handling_.serve(request_));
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
    // Or nginx would hold the pieces back.
    if (stream_) response.headers["X-Accel-Buffering"] = "no";
    if (!server_.keeps_alive_) response.headers["Connection"] = "close";
    response.headers["Cache-Control"] = "no-store";
    response.headers["X-Content-Type-Options"] = "nosniff";
    for (const auto& [name, value] : response.headers)
      MHD_add_response_header(made.get(), name.c_str(), value.c_str());
    // Before the client can send its next.
    std::string().swap(request_.body);
    request_.body_charge = charge_ = nullptr;
    enter(Phase::kReceiving);
    return MHD_queue_response(connection_, response.status, made.get());
  }

 private:
  void enter(Phase phase) { server_.peers_.enter(peer_, phase); }

  std::optional<Response> refusal_for_size(uint64_t size) {
    const uint64_t most = handling_.take ? wire::kMostTransferredBytes : server_.max_body_;
    if (size > most)
      return error_response(413, "the body is larger than the limit of " + describe_size(most));
    if (!handling_.take && !charge_->raise_to(size))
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
  std::shared_ptr<BodyCharge> charge_ = std::make_shared<BodyCharge>(server_.body_bytes_held_);
  Request request_;
  Handling handling_;
  uint64_t received_ = 0;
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
      const auto* own = dynamic_cast<const Error*>(&error);
      if (exchange != nullptr)
        return exchange->respond(error_response(own != nullptr ? *own : Error(error.what()), 500));
      log(LogLevel::kWarning, "a connection is closed with its request unanswered", error);
      return MHD_NO;
    }
  }

  static void on_request_end(void* /*server*/, MHD_Connection* /*connection*/, void** context,
                             MHD_RequestTerminationCode /*code*/) {
    delete static_cast<Exchange*>(std::exchange(*context, nullptr));
  }
};

Server::Server(Fd listener, std::optional<TlsIdentity> tls, size_t max_body, Handler handler)
    : listener_(std::move(listener)),
      tls_(std::move(tls)),
      max_body_(max_body),
      handler_(std::move(handler)) {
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
