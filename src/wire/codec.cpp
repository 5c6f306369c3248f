#include "wire/codec.hpp"

#include <cstring>

#include "base/error.hpp"

namespace ironctl::wire {

void Encoder::put_number(uint64_t number) {
  bytes_.append(reinterpret_cast<const char*>(&number), sizeof number);
}

void Encoder::put(const std::string& text) {
  put_number(text.size());
  bytes_ += text;
}

std::string_view Decoder::take(uint64_t count) {
  if (count > bytes_.size()) throw Error("a message on the control socket is cut short");
  const std::string_view taken = bytes_.substr(0, count);
  bytes_.remove_prefix(count);
  return taken;
}

uint64_t Decoder::number() {
  uint64_t value = 0;
  std::memcpy(&value, take(sizeof value).data(), sizeof value);
  return value;
}

}  // namespace ironctl::wire
