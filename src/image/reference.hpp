#pragma once

#include <string>
#include <string_view>

namespace ironctl {

// A SHA-256 digest, checked before it can become a file name or a part of a URL.
class Digest {
 public:
  // From "sha256:" and 64 lower-case hex digits.
  static Digest parse(std::string_view text);
  static Digest from_hex(std::string_view hex) { return parse(std::string("sha256:").append(hex)); }

  [[nodiscard]] const std::string& hex() const { return hex_; }
  [[nodiscard]] std::string text() const { return "sha256:" + hex_; }
  bool operator==(const Digest&) const = default;

 private:
  explicit Digest(std::string_view hex) : hex_(hex) {}

  std::string hex_;
};

// An image's name, with what the short forms leave out filled in.
struct Reference {
  std::string host;
  std::string path;
  std::string tag;     // empty if there is a digest, which then decides
  std::string digest;  // in full

  // From "[host[:port]/]path[:tag][@digest]".
  static Reference parse(std::string_view text);

  // "docker.io/library/alpine:latest".
  [[nodiscard]] std::string full() const;
  // "alpine:latest".
  [[nodiscard]] std::string familiar() const;
};

}  // namespace ironctl
