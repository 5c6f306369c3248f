#include "mcp/json_rpc.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/units.hpp"

namespace ironctl::mcp {
namespace {

// `shifted` is the same message with U+Exxx for each lone U+Dxxx, where `message` has U+FFFD. All three take
// three bytes, and the first two differ only in the first byte.
void restore_surrogates(Json& message, const Json& shifted) {
  using Path = std::vector<const char*>;
  for (const Path& path :
       {Path{"id"}, Path{"params", "requestId"}, Path{"params", "_meta", "progressToken"}}) {
    const Json* source = &shifted;
    for (const char* key : path) source = &member(*source, key);
    if (!source->is_string()) continue;
    Json* target = &message;
    for (const char* key : path) target = &target->at(key);
    const auto& replaced = target->get_ref<const std::string&>();
    std::string exact = source->get<std::string>();
    for (size_t at = 0; at < exact.size(); ++at) {
      if (exact[at] == '\xee' && replaced.at(at) == '\xef') exact[at] = '\xed';
    }
    *target = std::move(exact);
  }
}

}  // namespace

Json parse_message(std::string_view text) {
  Json message = parse_json(text);
  const std::vector<size_t> lone = find_lone_surrogates(text);
  if (lone.empty()) return message;
  // The parser takes no lone surrogate, so a second reading carries them as other characters.
  std::string shifted_text(text);
  for (const size_t at : lone) shifted_text[at + 2] = 'e';
  const Json shifted = parse_json(shifted_text);
  if (!message.is_array()) restore_surrogates(message, shifted);
  for (size_t i = 0; message.is_array() && i < message.size(); ++i)
    restore_surrogates(message[i], shifted[i]);
  return message;
}

std::string dump_id(const Json& id) {
  if (!id.is_string()) return dump_json(id);
  const std::string_view bytes = id.get_ref<const std::string&>();
  std::string text = "\"";
  size_t written = 0;
  const auto write_up_to = [&](size_t end) {
    const std::string quoted = dump_json(bytes.substr(written, end - written));
    text.append(quoted, 1, quoted.size() - 2);
  };
  for (size_t at = 0; at + 2 < bytes.size(); ++at) {
    if (bytes[at] != '\xed' || (bytes[at + 1] & 0x20) == 0) continue;
    write_up_to(at);
    text += fmt::format("\\ud{:03x}", (bytes[at + 1] & 0x3f) << 6 | (bytes[at + 2] & 0x3f));
    written = at + 3;
  }
  write_up_to(bytes.size());
  return text + '"';
}

bool is_id(const Json& value) {
  return value.is_string() || value.is_number_integer();
}

bool is_modern(const Json& message) {
  return member(member(message, "params"), "_meta").contains(kVersionKey) ||
         text_member(message, "method") == "server/discover";
}

Reply error_reply(const Json& id, int code, std::string_view message, Reply::Kind kind, const Json* data) {
  Json error{{"code", code}, {"message", message}};
  if (data != nullptr) error["data"] = *data;
  // An id that could not be read is left out, because clients refuse a null one.
  const std::string id_member = is_id(id) ? fmt::format(R"("id":{},)", dump_id(id)) : "";
  return {fmt::format(R"({{"jsonrpc":"2.0",{}"error":{}}})", id_member, dump_json(error)), kind};
}

Reply malformed(const Json& id, int code, std::string_view message) {
  return error_reply(id, code, message, Reply::Kind::kMalformed);
}

Reply oversize_reply(const Json& id) {
  return malformed(id, kInvalidRequest,
                   "the message is larger than the limit of " + describe_size(kMaxMessage));
}

}  // namespace ironctl::mcp
