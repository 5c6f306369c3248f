#pragma once

#include <vector>

#include "policy/host_rule.hpp"

namespace ironctl {

// One --allow-url entry: "GET,HEAD https://host/a/**".
struct UrlRule {
  std::vector<std::string> methods;  // empty for any
  bool secure = true;
  HostRule host;  // always with a port
  // "*" stands for any part of one segment, and a segment "**" for any number of them.
  std::string path;

  static UrlRule parse(std::string_view text);
  // `request_path` has no query. One that servers could read in several ways matches only if each reading
  // does, and one that could lead upwards never does.
  [[nodiscard]] bool matches(std::string_view method, bool over_tls, const Endpoint& target,
                             std::string_view request_path) const;
  [[nodiscard]] std::string text() const;
  void visit(auto& field) { field(methods, secure, host, path); }
};

// "https://host", with the port unless it is the usual one.
std::string origin_of(const Endpoint& target, bool secure);

}  // namespace ironctl
