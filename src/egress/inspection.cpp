#include "egress/inspection.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"

namespace ironctl {
namespace {

// Longest first, where one starts with another.
constexpr std::string_view kTokenPrefixes =
    "github_pat_ ghp_ gho_ ghu_ ghs_ ghr_ glpat- npm_ pypi- hf_ AIza xoxb- xoxp- sk-ant-api03- sk-ant-oat01- "
    "sk-ant- sk-proj- sk-svcacct- sk-or-v1- sk-";
constexpr size_t kLeastRandom = 12;
constexpr size_t kLongestShownPath = 200;

std::string base64_url(std::string_view bytes) {
  std::string text = to_base64(bytes);
  std::erase(text, '=');
  std::ranges::replace(text, '+', '-');
  std::ranges::replace(text, '/', '_');
  return text;
}

// A server stores or repeats other fields, such as a name or a referrer, far more readily.
bool carries_credentials(std::string_view field) {
  const std::string name = to_lower(field);
  const auto ends_it = [&](std::string_view end) { return name.ends_with(end); };
  constexpr std::array kEnds{"authorization", "api-key",     "apikey",          "api-token",
                             "auth-token",    "auth-key",    "access-token",    "private-token",
                             "job-token",     "vault-token", "subscription-key"};
  return std::ranges::any_of(kEnds, ends_it);
}

// The user and password of "Basic ...", or nothing.
std::optional<std::string> basic_credentials(const std::string& value) {
  if (!to_lower(value).starts_with("basic ")) return std::nullopt;
  try {
    return from_base64(trim(std::string_view(value).substr(6)));
  } catch (const Error&) {
    // Some clients put a token there as it is.
    return std::nullopt;
  }
}

void check_request(const Inspection& inspection, const HttpHead& request) {
  const auto& [rules, target, secure, report, narrowed] = inspection;
  if (request.method == "TRACE" || request.method == "TRACK")
    throw Refusal(fmt::format("{} is never sent to {}, as the answer repeats the request", request.method,
                              target.text()));
  if (!narrowed) return;
  const std::string path = request.target.substr(0, request.target.find('?'));
  // Anything can be sent over a WebSocket, though it starts with a GET.
  std::vector<std::string> methods{request.upgrade.empty() ? request.method : "WEBSOCKET"};
  for (const HttpHead::Field& field : request.fields) {
    std::string name = to_lower(field.name);
    std::ranges::replace(name, '_', '-');
    // Many frameworks obey these in place of the method.
    if (name == "x-http-method-override" || name == "x-http-method" || name == "x-method-override")
      methods.push_back(field.value);
  }
  for (const std::string& method : methods) {
    if (rules.permits_request(method, secure, target, path)) continue;
    const std::string shown =
        fmt::format("{} {}{}", percent_encoded(method.substr(0, 20)), origin_of(target, secure),
                    percent_encoded(path.substr(0, kLongestShownPath), "/%@:+,="));
    const std::string flags = fmt::format("--allow-url '{}'", shown);
    report({.refused = {{shown, flags}}});
    throw Refusal(fmt::format("{} is not allowed. The operator can allow it with {}", shown, flags));
  }
}

// Returns whether it has put a value in.
bool substitute(const Inspection& inspection, const Credential& credential, std::string& text) {
  if (!contains(text, credential.placeholder)) return false;
  const Endpoint& target = inspection.target;
  const bool is_its_host =
      std::ranges::any_of(credential.hosts, [&](const HostRule& host) { return host.matches(target); });
  if (!is_its_host || (!inspection.secure && !names_loopback(target))) {
    inspection.report({.notes = {fmt::format("{} got only the placeholder of the secret {}, {}",
                                             target.text(), credential.name,
                                             is_its_host ? "because the request was plain HTTP. Use https://"
                                                         : "which is for other hosts")}});
    return false;
  }
  for (size_t at = 0; (at = text.find(credential.placeholder, at)) != std::string::npos;
       at += credential.value.size())
    text.replace(at, credential.placeholder.size(), credential.value);
  return true;
}

}  // namespace

std::string make_placeholder(std::string_view token) {
  std::string placeholder;
  for (const std::string& prefix : split(kTokenPrefixes, ' ')) {
    if (placeholder.empty() && token.starts_with(prefix)) placeholder = prefix;
  }
  // Clients read a JWT to see when it expires.
  if (token.starts_with("eyJ") && std::ranges::count(token, '.') == 2)
    placeholder = base64_url(R"({"alg":"HS256"})") + "." + base64_url(R"({"exp":4102444800})") + ".";
  if (placeholder.size() + kLeastRandom > token.size()) placeholder.clear();
  placeholder += random_hex(token.size());
  placeholder.resize(token.size());
  return placeholder;
}

Scrubber Inspection::admit(HttpHead& request, const std::vector<Credential>& credentials) const {
  check_request(*this, request);
  Scrubber scrubber;
  if (!rules.has_secrets_for(target)) return scrubber;
  scrubber.on_found = [this] {
    report(
        {.notes = {fmt::format("a response from {} held the value of a secret, which the sandbox did not get",
                               target.text())}});
  };
  for (HttpHead::Field& field : request.fields) {
    if (!carries_credentials(field.name)) continue;
    const std::optional<std::string> basic = basic_credentials(field.value);
    std::string text = basic.value_or(field.value);
    bool changed = false;
    for (const Credential& credential : credentials) changed = substitute(*this, credential, text) || changed;
    if (!changed) continue;
    field.value = basic ? "Basic " + to_base64(text) : text;
    if (basic) scrubber.add(to_base64(text), to_base64(*basic));
  }
  for (const Credential& credential : credentials) {
    scrubber.add_with_encodings(credential.value, credential.placeholder);
    for (const std::string& former : credential.former_values)
      scrubber.add_with_encodings(former, credential.placeholder);
  }
  return scrubber;
}

}  // namespace ironctl
