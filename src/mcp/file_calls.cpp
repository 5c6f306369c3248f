#include "mcp/file_calls.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/text.hpp"
#include "mcp/tool_arguments.hpp"
#include "session/file_tool.hpp"
#include "wire/tree_transfer.hpp"

namespace ironctl::mcp {
namespace {

constexpr size_t kMostReadAtOnce = 256 * kKiB;
constexpr size_t kLargestPicture = 5 * kMiB;
constexpr size_t kLargestWritten = 8 * kMiB;

// The formats that models take. Null for anything else.
const char* picture_type(std::string_view bytes) {
  if (bytes.starts_with("\x89PNG\r\n\x1a\n")) return "image/png";
  if (bytes.starts_with("\xff\xd8\xff")) return "image/jpeg";
  if (bytes.starts_with("GIF87a") || bytes.starts_with("GIF89a")) return "image/gif";
  if (bytes.size() >= 12 && bytes.starts_with("RIFF") && bytes.substr(8, 4) == "WEBP") return "image/webp";
  return nullptr;
}

void answer_read(std::string_view bytes, uint64_t offset, const CallContext& context) {
  if (const char* type = offset == 0 ? picture_type(bytes) : nullptr) {
    if (bytes.size() > kLargestPicture)
      throw Error("the image is larger than the limit of 5 MiB. Scale it down, or download it over HTTP");
    const Json content = Json::array({{{"type", "image"}, {"data", to_base64(bytes)}, {"mimeType", type}}});
    return context.answer({.content = &content});
  }
  const bool has_more = bytes.size() > kMostReadAtOnce;
  std::string_view piece = bytes.substr(0, kMostReadAtOnce);
  if (has_more) piece = whole_characters(piece);
  const bool is_text = piece.find('\0') == std::string_view::npos && valid_utf8(piece) == piece;
  Json answer{{"content", is_text ? std::string(piece) : to_base64(piece)},
              {"encoding", is_text ? "utf-8" : "base64"}};
  if (has_more) answer["next_offset"] = offset + piece.size();
  if (!is_text) return context.answer_with_object(answer);
  context.answer({has_more ? fmt::format("{}\n[The file goes on. Read it again with offset {}]", piece,
                                         offset + piece.size())
                           : std::string(piece),
                  &answer});
}

void answer_listing(const std::string& printed, const CallContext& context) {
  using Kind = wire::TreeItem::Kind;
  const auto listing = wire::decode<wire::DirectoryListing>(printed);
  Json entries = Json::array();
  for (const wire::TreeItem& item : listing.entries) {
    if (entries.size() == wire::kMostListed) break;
    Json& entry = entries.emplace_back(Json{{"name", item.path},
                                            {"type", item.kind == Kind::kFile        ? "file"
                                                     : item.kind == Kind::kDirectory ? "directory"
                                                     : item.kind == Kind::kSymlink   ? "symlink"
                                                                                     : "other"}});
    if (item.kind == Kind::kFile) entry["size"] = item.size;
    if (item.kind == Kind::kSymlink) entry["target"] = item.target;
  }
  context.answer_with_object({{"entries", std::move(entries)}, {"omitted", listing.omitted}});
}

FileCall call_for(const char* action, const Json& arguments, const std::string& usual_path = {}) {
  const std::string path = text_argument(arguments, "path");
  FileCall call{text_argument(arguments, "session"), {action, path.empty() ? usual_path : path}};
  if (call.session.empty()) throw Error("session is required. Get one from sandbox_start");
  validate_guest_path(call.words[1]);
  return call;
}

FileCall call_to_read(const Json& arguments) {
  require_known_arguments(arguments, {"session", "path", "offset"});
  const Json& given = member(arguments, "offset");
  if (!given.is_null() && (!given.is_number_unsigned() || given.get<uint64_t>() > INT64_MAX))
    throw Error("offset must be a whole number of bytes, from 0 up");
  const uint64_t offset = given.is_null() ? 0 : given.get<uint64_t>();
  FileCall call = call_for("read", arguments);
  // One byte more shows whether the file goes on.
  const size_t most = (offset == 0 ? kLargestPicture : kMostReadAtOnce) + 1;
  call.words.insert(call.words.end(), {std::to_string(offset), std::to_string(most)});
  call.answer = [offset](const std::string& printed, const CallContext& context) {
    answer_read(printed, offset, context);
  };
  return call;
}

FileCall call_to_write(const Json& arguments) {
  require_known_arguments(arguments, {"session", "path", "content", "encoding"});
  if (member(arguments, "content").is_null())
    throw Error(R"(content is required. For an empty file, give "")");
  const std::string encoding = to_lower(text_argument(arguments, "encoding"));
  if (!encoding.empty() && encoding != "utf-8" && encoding != "base64")
    throw Error("encoding must be utf-8 or base64");
  std::string content = text_argument(arguments, "content");
  if (encoding == "base64") content = from_base64(content);
  if (content.size() > kLargestWritten)
    throw Error("content is larger than the limit of 8 MiB. Upload the file over HTTP, or with ironctl cp");
  FileCall call = call_for("write", arguments);
  call.input =
      fmt::format("{}{}{}", wire::header_of({.kind = wire::TreeItem::Kind::kFile, .size = content.size()}),
                  content, wire::header_of({}));
  call.answer = [size = content.size()](const std::string& /*printed*/, const CallContext& context) {
    context.answer_with_object({{"written", true}, {"bytes", size}});
  };
  return call;
}

}  // namespace

std::optional<FileCall> read_file_call(std::string_view tool, const Json& arguments) {
  if (tool == "sandbox_read_file") return call_to_read(arguments);
  if (tool == "sandbox_write_file") return call_to_write(arguments);
  if (tool != "sandbox_list_files") return std::nullopt;
  require_known_arguments(arguments, {"session", "path"});
  FileCall call = call_for("list", arguments, ".");
  call.answer = answer_listing;
  return call;
}

}  // namespace ironctl::mcp
