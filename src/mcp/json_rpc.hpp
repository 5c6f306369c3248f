#pragma once

#include "base/json.hpp"

namespace ironctl::mcp {

constexpr int kParseError = -32700;
constexpr int kInvalidRequest = -32600;
constexpr int kUnknownMethod = -32601;
constexpr int kInvalidParams = -32602;
constexpr int kHeaderMismatch = -32020;
constexpr int kUnsupportedVersion = -32022;

constexpr size_t kMaxMessage = size_t{16} << 20;
constexpr std::string_view kVersionKey = "io.modelcontextprotocol/protocolVersion";
constexpr std::string_view kCapabilitiesKey = "io.modelcontextprotocol/clientCapabilities";

// The response to one incoming message, and what a transport with status codes must know of it.
struct Reply {
  enum class Kind { kHandled, kMalformed, kNotFound, kBusy };

  std::string text;  // empty where none is due
  Kind kind = Kind::kHandled;
};

// As parse_json(), but an id, a cancelled id and a progress token keep their lone surrogates (as WTF-8),
// since the client must recognise them. Write those with dump_id().
Json parse_message(std::string_view text);

bool is_id(const Json& value);
// Its JSON text, which is the same for two ids only if they are equal.
std::string dump_id(const Json& id);
// Whether it is a request of the era that has no handshake.
bool is_modern(const Json& message);

Reply error_reply(const Json& id, int code, std::string_view message,
                  Reply::Kind kind = Reply::Kind::kHandled, const Json* data = nullptr);
Reply malformed(const Json& id, int code, std::string_view message);
// To a message that the transport would not read.
Reply oversize_reply(const Json& id);

}  // namespace ironctl::mcp
