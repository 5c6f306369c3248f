#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ironctl {

std::string_view trim(std::string_view text);
std::string to_lower(std::string_view text);
// Empty parts are left out.
std::vector<std::string> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& parts, std::string_view separator);
inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// Each byte that is no part of a well-formed character becomes U+FFFD.
std::string valid_utf8(std::string_view bytes);
// Without a character that is cut off at the end.
std::string_view whole_characters(std::string_view bytes);

// Safe on a terminal: control characters are spelled out, except those in `kept`.
std::string printable(std::string_view bytes, std::string_view kept = {});
// Somebody's input inside a message: in quotes, printable, and cut if long.
std::string quote(std::string_view bytes);
// A text file as editors save it (with a BOM, in UTF-16) as plain UTF-8.
std::string decode_text_file(std::string_view bytes);

// " Did you mean 'x'?" for the candidate that `word` is likely a slip of, or nothing.
std::string suggestion(std::string_view word, const std::vector<std::string>& candidates);

std::string to_base64(std::string_view bytes);
// Padding is optional.
std::string from_base64(std::string_view text);
// A % that no two hex digits follow stays as it is.
std::string percent_decoded(std::string_view text);
// All but letters, digits, "-._~" and those in `kept`.
std::string percent_encoded(std::string_view bytes, std::string_view kept = {});
std::string to_hex(std::string_view bytes);
std::string random_hex(size_t bytes);

}  // namespace ironctl
