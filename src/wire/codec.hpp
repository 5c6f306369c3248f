#pragma once

#include <array>
#include <bit>
#include <chrono>
#include <concepts>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Values as bytes: each number takes eight, and a string or list starts with its size. Fields have no tags,
// so their order is the format. Stored baselines and the session protocol use it too, so it never changes.
namespace ironctl::wire {

// Shows a value's fields, in order, to an Encoder or a Decoder. Specialise it for a type with no visit().
template <typename T>
struct Fields {
  static void visit(T& value, auto& field) { value.visit(field); }
};

template <typename T>
concept Scalar = std::integral<T> || std::is_enum_v<T>;

class Encoder {
 public:
  void operator()(const auto&... fields) { (put(fields), ...); }
  static bool has_more() { return true; }
  std::string take() { return std::move(bytes_); }

 private:
  void put_number(uint64_t number);
  void put(const std::string& text);
  void put(double number) { put_number(std::bit_cast<uint64_t>(number)); }
  void put(std::chrono::milliseconds time) { put_number(time.count()); }
  template <typename T>
  void put(const T& value) {
    if constexpr (Scalar<T>) {
      put_number(static_cast<uint64_t>(value));
    } else {
      // One visit() serves both directions, and so is not const.
      Fields<T>::visit(const_cast<T&>(value), *this);
    }
  }
  template <typename T>
  void put(const std::optional<T>& value) {
    put(value.has_value());
    if (value) put(*value);
  }
  template <typename T, size_t Size>
  void put(const std::array<T, Size>& items) {
    for (const T& item : items) put(item);
  }
  template <typename T>
  void put(const std::vector<T>& items) {
    put(items.size());
    for (const T& item : items) put(item);
  }
  template <typename T>
  void put(const std::map<std::string, T>& items) {
    put(items.size());
    for (const auto& [key, value] : items) (*this)(key, value);
  }

  std::string bytes_;
};

// Throws where the bytes run out. Memory use is bounded by their number.
class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : bytes_(bytes) {}
  void operator()(auto&... fields) { (get(fields), ...); }
  // False before the fields that an earlier release did not write.
  [[nodiscard]] bool has_more() const { return !bytes_.empty(); }

 private:
  std::string_view take(uint64_t count);
  uint64_t number();
  void get(std::string& text) { text = take(number()); }
  void get(double& value) { value = std::bit_cast<double>(number()); }
  void get(std::chrono::milliseconds& time) { time = std::chrono::milliseconds(number()); }
  template <typename T>
  void get(T& value) {
    if constexpr (Scalar<T>) {
      value = static_cast<T>(number());
    } else {
      Fields<T>::visit(value, *this);
    }
  }
  template <typename T>
  void get(std::optional<T>& value) {
    if (number() != 0) get(value.emplace());
  }
  template <typename T, size_t Size>
  void get(std::array<T, Size>& items) {
    for (T& item : items) get(item);
  }
  template <typename T>
  void get(std::vector<T>& items) {
    for (uint64_t count = number(); count > 0; --count) get(items.emplace_back());
  }
  template <typename T>
  void get(std::map<std::string, T>& items) {
    for (uint64_t count = number(); count > 0; --count) get(items[std::string(take(number()))]);
  }

  std::string_view bytes_;
};

std::string encode(const auto& message) {
  Encoder encoder;
  encoder(message);
  return encoder.take();
}

// Bytes after the last field are ignored, so a later release may add fields at the end.
template <typename Message>
Message decode(std::string_view payload) {
  Message message;
  Decoder{payload}(message);
  return message;
}

}  // namespace ironctl::wire
