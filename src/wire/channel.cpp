#include "wire/channel.hpp"

#include "base/error.hpp"
#include "wire/codec.hpp"

namespace ironctl::wire {
namespace {

std::string receive_bytes(const Fd& socket, size_t count) {
  std::string bytes = read_exactly(socket.get(), count, "another process of ironctl's");
  if (bytes.size() < count) throw Error("another process of ironctl's has ended", EPIPE);
  return bytes;
}

}  // namespace

void send_message(const Fd& socket, const std::string& bytes) {
  write_all(socket.get(), encode(bytes), "to another process of ironctl's");
}

std::string receive_message(const Fd& socket) {
  return receive_bytes(socket, decode<uint64_t>(receive_bytes(socket, sizeof(uint64_t))));
}

}  // namespace ironctl::wire
