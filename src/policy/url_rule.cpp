#include "policy/url_rule.hpp"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"

namespace ironctl {
namespace {

constexpr size_t kLongestUrlPattern = 2048;

// A final slash gives a last, empty one.
std::vector<std::string> segments_of(std::string_view path) {
  std::vector<std::string> segments;
  for (size_t at = 1; at <= path.size();) {
    const size_t end = std::min(path.find('/', at), path.size());
    segments.emplace_back(path.substr(at, end - at));
    at = end + 1;
  }
  return segments;
}

// Some servers cut a segment at ";", take a backslash for a slash, or decode twice.
bool is_ambiguous(const std::string& decoded_path) {
  const std::string path = percent_decoded(decoded_path);
  const auto leads_elsewhere = [](const std::string& segment) {
    const std::string_view name = trim(std::string_view(segment).substr(0, segment.find(';')));
    return name == "." || name == ".." || (name.empty() && !segment.empty());
  };
  return !path.starts_with('/') || contains(path, "//") ||
         path.find_first_of({"\\\0", 2}) != std::string::npos ||
         std::ranges::any_of(segments_of(path), leads_elsewhere);
}

bool segment_matches(const std::string& pattern, const std::string& segment) {
  std::string glob;
  for (const char letter : percent_decoded(pattern)) glob.append(letter == '*' ? "" : "\\").push_back(letter);
  return ::fnmatch(glob.c_str(), percent_decoded(segment).c_str(), 0) == 0;
}

bool segments_match(const std::vector<std::string>& patterns, const std::vector<std::string>& segments) {
  // Whether the patterns so far can take up just that many segments.
  std::vector<bool> reaches(segments.size() + 1);
  reaches[0] = true;
  for (const std::string& pattern : patterns) {
    std::vector<bool> next(reaches.size());
    for (size_t count = 0; count < reaches.size(); ++count) {
      next[count] = pattern == "**"
                        ? reaches[count] || (count > 0 && next[count - 1])
                        : count > 0 && reaches[count - 1] && segment_matches(pattern, segments[count - 1]);
    }
    reaches = std::move(next);
  }
  return reaches.back();
}

std::vector<std::string> parse_methods(std::string_view text) {
  if (trim(text) == "*") return {};
  std::vector<std::string> methods;
  for (const std::string& written : split(text, ',')) {
    std::string& method = methods.emplace_back(trim(written));
    std::ranges::transform(method, method.begin(), [](unsigned char letter) { return std::toupper(letter); });
    if (method.empty() || method.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ") != std::string::npos)
      throw Error(fmt::format("{} is not a method", quote(written)));
  }
  if (methods.empty()) throw Error("it names no method");
  return methods;
}

UrlRule parse_url_rule(std::string_view text) {
  if (text.size() > kLongestUrlPattern)
    throw Error(fmt::format("it is longer than {} bytes", kLongestUrlPattern));
  const size_t start = text.find_last_of(" \t") + 1;
  const std::string_view url = text.substr(start);
  UrlRule rule{.methods = parse_methods(text.substr(0, start)),
               .secure = to_lower(url).starts_with("https://")};
  if (!rule.secure && !to_lower(url).starts_with("http://")) throw Error("it has no https:// or http://");
  if (url.find_first_of("?#") != std::string_view::npos) throw Error("a query cannot be matched");
  const size_t host = url.find("//") + 2;
  const size_t path = url.find('/', host);
  if (path == std::string_view::npos) throw Error("it has no path; /** stands for all of them");
  rule.host = HostRule::parse(url.substr(host, path - host));
  if (rule.host.endpoint.port == 0) rule.host.endpoint.port = rule.secure ? 443 : 80;
  rule.path = url.substr(path);
  if (is_ambiguous(percent_decoded(rule.path))) throw Error("its path has an empty segment, or one of dots");
  const auto has_stray_stars = [](const std::string& segment) {
    return segment != "**" && contains(segment, "**");
  };
  if (std::ranges::any_of(segments_of(rule.path), has_stray_stars))
    throw Error("** must stand between slashes, as in /a/**");
  return rule;
}

}  // namespace

UrlRule UrlRule::parse(std::string_view text) {
  try {
    return parse_url_rule(trim(text));
  } catch (const Error& error) {
    throw Error(fmt::format("{} is no URL rule: {}. Give one such as 'GET,HEAD https://example.com/a/**'",
                            quote(text), error.what()));
  }
}

bool UrlRule::matches(std::string_view method, bool over_tls, const Endpoint& target,
                      std::string_view request_path) const {
  if (over_tls != secure || !host.matches(target)) return false;
  if (!methods.empty() && std::ranges::find(methods, method) == methods.end()) return false;
  const std::string decoded = percent_decoded(request_path);
  if (is_ambiguous(decoded)) return false;
  // An encoded slash, as in npm's "@scope%2fname", divides segments for some servers and not for others.
  return segments_match(segments_of(path), segments_of(request_path)) &&
         segments_match(segments_of(percent_decoded(path)), segments_of(decoded));
}

std::string UrlRule::text() const {
  Endpoint shown = host.endpoint;
  if (host.subdomains) shown.host.insert(0, "*.");
  return fmt::format("{} {}{}", methods.empty() ? "*" : join(methods, ","), origin_of(shown, secure), path);
}

std::string origin_of(const Endpoint& target, bool secure) {
  Endpoint shown = target;
  if (shown.port == (secure ? 443 : 80)) shown.port = 0;
  return (secure ? "https://" : "http://") + shown.text();
}

}  // namespace ironctl
