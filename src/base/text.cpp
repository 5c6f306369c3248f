#include "base/text.hpp"

#include <fmt/core.h>
#include <iconv.h>
#include <sys/random.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <memory>
#include <numeric>

#include "base/error.hpp"

namespace ironctl {
namespace {

constexpr std::string_view kBase64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

// The length of the well-formed character that `text` starts with, or 0.
size_t character_length(std::string_view text) {
  const auto byte = [&](size_t i) { return i < text.size() ? static_cast<unsigned char>(text[i]) : 0U; };
  const unsigned first = byte(0);
  if (first < 0x80) return 1;
  if (first < 0xc2 || first > 0xf4) return 0;
  const size_t length = first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and values past U+10FFFF.
  const unsigned low = first == 0xe0 ? 0xa0 : first == 0xf0 ? 0x90 : 0x80;
  const unsigned high = first == 0xed ? 0x9f : first == 0xf4 ? 0x8f : 0xbf;
  if (byte(1) < low || byte(1) > high) return 0;
  for (size_t i = 2; i < length; ++i) {
    if ((byte(i) & 0xc0) != 0x80) return 0;
  }
  return length;
}

// C0 and C1 controls, and the marks that reverse the direction of text.
bool is_control(std::string_view character) {
  if (character.size() == 1) return static_cast<unsigned char>(character[0]) < 0x20 || character[0] == 0x7f;
  return character < "\xc2\xa0" || (character > "\xe2\x80\xa9" && character < "\xe2\x80\xaf") ||
         (character > "\xe2\x81\xa5" && character < "\xe2\x81\xaa");
}

std::string from_utf16(std::string_view bytes, const char* encoding) {
  iconv_t opened = ::iconv_open("UTF-8", encoding);
  check(reinterpret_cast<intptr_t>(opened), "convert text from", encoding);
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, ::iconv_close);
  std::string input(bytes);
  std::string output(bytes.size() * 2, '\0');
  char* from = input.data();
  char* to = output.data();
  size_t unread = input.size();
  size_t room = output.size();
  if (::iconv(converter.get(), &from, &unread, &to, &room) == static_cast<size_t>(-1)) {
    throw Error("the text starts as UTF-16 but is damaged. Save it as UTF-8");
  }
  output.resize(output.size() - room);
  return output;
}

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    if (end > 0) parts.emplace_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) {
    if (&part != parts.data()) text += separator;
    text += part;
  }
  return text;
}

std::string valid_utf8(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    const size_t length = character_length(bytes);
    text += length == 0 ? "\xef\xbf\xbd" : bytes.substr(0, length);
    bytes.remove_prefix(std::max<size_t>(length, 1));
  }
  return text;
}

std::string_view whole_characters(std::string_view bytes) {
  for (size_t back = 1; back <= std::min<size_t>(3, bytes.size()); ++back) {
    // A first byte has as many leading ones as its character has bytes, and the others have one.
    const auto length =
        static_cast<size_t>(std::countl_one(static_cast<uint8_t>(bytes[bytes.size() - back])));
    if (length != 1) return bytes.substr(0, bytes.size() - (length > back ? back : 0));
  }
  return bytes;
}

std::string printable(std::string_view bytes, std::string_view kept) {
  std::string text;
  while (!bytes.empty()) {
    const size_t length = character_length(bytes);
    const std::string_view character = bytes.substr(0, std::max<size_t>(length, 1));
    if (length > 0 && (!is_control(character) || contains(kept, character))) {
      text += character;
    } else if (character == "\n") {
      text += "\\n";
    } else {
      for (const char byte : character) text += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
    }
    bytes.remove_prefix(character.size());
  }
  return text;
}

std::string quote(std::string_view bytes) {
  constexpr size_t kLongest = 200;
  return fmt::format("'{}{}'", printable(bytes.substr(0, kLongest)), bytes.size() > kLongest ? "..." : "");
}

std::string decode_text_file(std::string_view bytes) {
  if (bytes.starts_with("\xef\xbb\xbf")) return std::string(bytes.substr(3));
  if (bytes.starts_with("\xff\xfe")) return from_utf16(bytes.substr(2), "UTF-16LE");
  if (bytes.starts_with("\xfe\xff")) return from_utf16(bytes.substr(2), "UTF-16BE");
  // Without a mark, the zero half of a first ASCII character gives UTF-16 away.
  if (bytes.size() >= 2 && (bytes[0] == '\0') != (bytes[1] == '\0')) {
    return from_utf16(bytes, bytes[0] == '\0' ? "UTF-16BE" : "UTF-16LE");
  }
  return std::string(bytes);
}

std::string suggestion(std::string_view word, const std::vector<std::string>& candidates) {
  const std::string lower = to_lower(word.substr(0, 64));
  size_t best = std::max<size_t>(2, lower.size() / 3) + 1;
  std::string text;
  for (const std::string& candidate : candidates) {
    const bool prefix = lower.size() >= 3 && (candidate.starts_with(lower) || lower.starts_with(candidate));
    const size_t distance = std::min(edit_distance(lower, to_lower(candidate)), prefix ? size_t{2} : best);
    if (distance >= best) continue;
    best = distance;
    text = fmt::format(" Did you mean {}?", quote(candidate));
  }
  return text;
}

// Not OpenSSL's, which must stay off the start-up path.
std::string to_base64(std::string_view bytes) {
  std::string text;
  unsigned bits = 0;
  int count = 0;
  for (const char byte : bytes) {
    bits = bits << 8 | static_cast<unsigned char>(byte);
    for (count += 8; count >= 6; count -= 6) text += kBase64[bits >> (count - 6) & 63];
  }
  if (count > 0) text += kBase64[bits << (6 - count) & 63];
  return text.append((4 - text.size() % 4) % 4, '=');
}

std::string from_base64(std::string_view text) {
  std::string bytes;
  unsigned bits = 0;
  int count = 0;
  for (const char letter : text.substr(0, text.find_last_not_of('=') + 1)) {
    const size_t value = kBase64.find(letter);
    if (value == std::string_view::npos) throw Error("a value is not valid base64");
    bits = bits << 6 | value;
    if ((count += 6) >= 8) bytes += static_cast<char>(bits >> (count -= 8));
  }
  return bytes;
}

std::string to_hex(std::string_view bytes) {
  std::string hex;
  for (const char byte : bytes) hex += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  return hex;
}

std::string percent_decoded(std::string_view text) {
  std::string bytes;
  for (size_t at = 0; at < text.size(); ++at) {
    uint8_t byte = 0;
    const char* digits = text.data() + at + 1;
    const bool escape = text[at] == '%' && at + 2 < text.size() &&
                        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    bytes += escape ? static_cast<char>(byte) : text[at];
    if (escape) at += 2;
  }
  return bytes;
}

std::string percent_encoded(std::string_view bytes, std::string_view kept) {
  std::string text;
  for (const char byte : bytes) {
    const bool plain = std::isalnum(static_cast<unsigned char>(byte)) != 0 || contains("-._~", {&byte, 1}) ||
                       contains(kept, {&byte, 1});
    text += plain ? std::string(1, byte) : fmt::format("%{:02X}", static_cast<unsigned char>(byte));
  }
  return text;
}

std::string random_hex(size_t bytes) {
  std::string noise(bytes, '\0');
  check(::getrandom(noise.data(), noise.size(), 0), "get random bytes");
  return to_hex(noise);
}

}  // namespace ironctl
