#pragma once

#include <map>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace ironctl {

// Only declared here: a source file that looks inside includes <nlohmann/json.hpp>.
using Json = nlohmann::ordered_json;

constexpr size_t kMaxJsonDepth = 64;
constexpr size_t kMaxJsonValues = 200'000;
constexpr size_t kMaxJsonKeys = 4096;

// JSON from a program. Throws with the line and the cause, also past the limits above.
// A lone surrogate, which JavaScript makes by cutting a string, reads as U+FFFD.
Json parse_json(std::string_view text);
// The offset of each \uD800 to \uDFFF escape that is not half of a pair.
std::vector<size_t> find_lone_surrogates(std::string_view text);

// JSON that a person typed: a BOM, UTF-16, comments and trailing commas are accepted. A repeated key is
// not, since one of the two would be ignored.
// `lines` is given the line of each key, by its path: "/profiles/code/memory".
using KeyLines = std::map<std::string, size_t>;
Json parse_typed_json(std::string_view bytes, KeyLines* lines = nullptr);

// Never throws: bytes that are not UTF-8 are replaced.
std::string dump_json(const Json& value, int indent = -1);

// The member, or null where it is absent or `object` is no object.
const Json& member(const Json& object, std::string_view key);
// The member's text, or nothing where it is absent or no string.
std::string text_member(const Json& object, std::string_view key);

}  // namespace ironctl
