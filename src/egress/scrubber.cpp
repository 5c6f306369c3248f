#include "egress/scrubber.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/text.hpp"

namespace ironctl {
namespace {

// The letters of base64 that these bytes alone decide, when `offset` other bytes come before them.
std::string base64_core(const std::string& bytes, size_t offset) {
  const size_t first = (offset * 8 + 5) / 6;
  return to_base64(std::string(offset, '\0') + bytes).substr(first, (offset + bytes.size()) * 8 / 6 - first);
}

std::string with_escaped_slashes(const std::string& text) {
  std::string escaped;
  for (const char letter : text) escaped.append(letter == '/' ? "\\" : "").push_back(letter);
  return escaped;
}

bool is_token_letter(unsigned char letter) {
  return std::isalnum(letter) != 0 ||
         std::string_view("-._~+/=%\\").find(static_cast<char>(letter)) != std::string_view::npos;
}

// How much of the end of `text` could be the start of `secret`. A client can see what is held back, and so
// could find a secret letter by letter if all of it were compared. Only its first two letters are.
size_t unsure_end(std::string_view text, std::string_view secret) {
  constexpr size_t kCompared = 2;
  const bool is_token = std::ranges::all_of(secret, is_token_letter);
  size_t unsure = 0;
  for (size_t length = 1; length <= text.size() && length < secret.size(); ++length) {
    const std::string_view end = text.substr(text.size() - length);
    const unsigned char first = end[0];
    if (is_token ? !is_token_letter(first) : std::iscntrl(first) != 0) break;
    if (secret.starts_with(end.substr(0, kCompared))) unsure = length;
  }
  return unsure;
}

}  // namespace

void Scrubber::add(const std::string& secret, std::string stand_in) {
  const auto is_it = [&](const auto& replacement) { return replacement.first == secret; };
  if (secret.empty() || std::ranges::any_of(replacements_, is_it)) return;
  stand_in.resize(secret.size(), 'x');
  replacements_.emplace_back(secret, std::move(stand_in));
}

void Scrubber::add_with_encodings(const std::string& secret, const std::string& stand_in) {
  for (const std::string& form : {secret, percent_encoded(secret), with_escaped_slashes(secret)})
    add(form, stand_in);
  for (size_t offset = 0; offset < 3; ++offset)
    add(base64_core(secret, offset), base64_core(stand_in, offset));
}

bool Scrubber::scrub(std::string& piece, bool last) {
  piece.insert(0, std::exchange(held_, {}));
  bool found = false;
  for (const auto& [secret, stand_in] : replacements_) {
    char* const end = piece.data() + piece.size();
    for (char* at = piece.data();
         (at = static_cast<char*>(::memmem(at, end - at, secret.data(), secret.size()))) != nullptr;
         found = true)
      at = std::ranges::copy(stand_in, at).out;
  }
  if (found && on_found) std::exchange(on_found, nullptr)();
  if (last) return found;
  size_t unsure = 0;
  for (const auto& [secret, stand_in] : replacements_) unsure = std::max(unsure, unsure_end(piece, secret));
  held_ = piece.substr(piece.size() - unsure);
  piece.resize(piece.size() - unsure);
  return found;
}

// RFC 6455, 5.2. A server's frames have no mask.
void FrameScrubber::pass(wire::ByteQueue& input, wire::ByteQueue& output, Scrubber& scrubber) {
  while (!input.empty()) {
    if (left_ > 0) {
      std::string piece(input.view().substr(0, left_));
      input.consume(piece.size());
      left_ -= piece.size();
      scrubber.scrub(piece, left_ == 0);
      output.append(piece);
      continue;
    }
    if (input.size() < 2) return;
    const unsigned short_length = input.view()[1] & 0x7fU;
    const size_t header = short_length == 127 ? 10 : short_length == 126 ? 4 : 2;
    if (input.size() < header) return;
    left_ = header == 2 ? short_length : 0;
    for (const char byte : input.view().substr(2, header - 2))
      left_ = left_ << 8 | static_cast<uint8_t>(byte);
    output.append(input.view().substr(0, header));
    input.consume(header);
  }
}

}  // namespace ironctl
