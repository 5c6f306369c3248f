#include "image/transfer/registry.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <nlohmann/json.hpp>
#include <set>
#include <thread>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"

namespace ironctl {
namespace {

using std::chrono::milliseconds;

constexpr int kMostAttempts = 5;
// Attempts that got part of a blob do not count as failures, up to this many.
constexpr int kMostResumptions = 100;
constexpr int kMostRedirects = 10;
constexpr milliseconds kFirstWait{200};
constexpr milliseconds kLongestWait{60'000};

bool may_pass(const HttpResponse& response) {
  const long status = response.status;
  return !response.interruption.empty() || status == 408 || status == 429 || status == 500 ||
         (status >= 502 && status <= 504);
}

HttpResponse with_retries(const std::function<HttpResponse()>& attempt,
                          const std::function<bool()>& progressed = {}) {
  for (int failures = 0, resumptions = 0;;) {
    HttpResponse response = attempt();
    if (!may_pass(response)) return response;
    if (progressed && progressed() && ++resumptions <= kMostResumptions) failures = 0;
    if (++failures == kMostAttempts || response.retry_after > kLongestWait) return response;
    std::this_thread::sleep_for(
        std::max<milliseconds>(kFirstWait * (1 << (failures - 1)), response.retry_after));
  }
}

std::string basic(const Credentials& credentials) {
  return "Basic " + to_base64(credentials.user + ":" + credentials.password);
}

// Proxies answer in HTML, which says nothing worth repeating.
std::string reasons_in(const std::string& body) {
  try {
    const Json answer = parse_json(body);
    std::string text;
    for (const Json& error : member(answer, "errors"))
      text += fmt::format(" ({}: {})", text_member(error, "code"), text_member(error, "message"));
    return printable(text.substr(0, 400));
  } catch (const Error& error) {
    log(LogLevel::kDebug, "the registry's error has no reasons", error);
    return {};
  }
}

}  // namespace

std::map<std::string, std::string> parse_challenge(std::string_view header) {
  size_t at = std::min(header.find(' '), header.size());
  std::map<std::string, std::string> parameters{{"", to_lower(header.substr(0, at))}};
  for (size_t equals = 0; (equals = header.find('=', at)) != std::string_view::npos; ++at) {
    const std::string name = to_lower(trim(header.substr(at, equals - at)));
    std::string value;
    bool quoted = false;
    for (at = equals + 1; at < header.size() && (quoted || header[at] != ','); ++at) {
      if (header[at] == '"') {
        quoted = !quoted;
      } else {
        value += header[quoted && header[at] == '\\' && at + 1 < header.size() ? ++at : at];
      }
    }
    parameters.emplace(name, trim(value));
  }
  return parameters;
}

Registry::Registry(Reference reference, bool plain_http)
    : reference_(std::move(reference)),
      plain_http_(plain_http),
      base_(fmt::format("{}://{}/v2/{}", plain_http ? "http" : "https",
                        reference_.host == "docker.io" ? "registry-1.docker.io" : reference_.host,
                        reference_.path)) {}

HttpResponse Registry::follow(HttpRequest request, const Authorizations& authorizations) {
  const std::string first = origin_of(request.url);
  for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
    const std::string origin = origin_of(request.url);
    if (!plain_http_ && !origin.starts_with("https:"))
      throw Error(fmt::format("the registry leads to {}, which has no TLS. To allow that, pass --plain-http",
                              origin));
    // Credentials go to the origin that they are meant for, and to no other.
    if (origin != first && request.form)
      throw Error(
          fmt::format("the token server redirects to {}, which must not get the credentials", origin));
    HttpRequest hop = request;
    if (authorizations.contains(origin)) hop.headers.push_back("Authorization: " + authorizations.at(origin));
    HttpResponse response = http_.send(hop);
    if (response.status / 100 != 3 || response.location.empty()) return response;
    request.url = response.location;
  }
  throw Error(fmt::format("the registry redirects more than {} times", kMostRedirects));
}

HttpResponse Registry::fetch(const std::function<HttpRequest()>& make,
                             const std::function<bool()>& progressed) {
  HttpResponse response = with_retries(
      [&] {
        // For the first request, and for any later one whose token has expired. Each origin gets one answer.
        for (std::set<std::string> answered;;) {
          HttpResponse answer = follow(make(), authorizations_);
          if (answer.status != 401 || !answer.headers.contains("www-authenticate") ||
              answered.size() >= kMostRedirects || !answered.insert(answer.origin).second)
            return answer;
          authenticate(answer);
        }
      },
      progressed);
  if (!response.succeeded() || !response.interruption.empty()) fail(response);
  return response;
}

void Registry::authenticate(const HttpResponse& challenge) {
  const bool is_own = challenge.origin == origin_of(base_);
  if (is_own && !authorizations_.contains(challenge.origin)) credentials_ = find_credentials(reference_);
  // A host that the registry redirects to gets none: the registry would choose whose login is used.
  const std::optional<Credentials> credentials = is_own ? credentials_ : std::nullopt;
  for (auto [header, end] = challenge.headers.equal_range("www-authenticate"); header != end; ++header) {
    if (const auto parameters = parse_challenge(header->second); parameters.at("") == "bearer") {
      authorizations_[challenge.origin] = "Bearer " + fetch_token(parameters, credentials);
      return;
    }
  }
  if (!credentials) fail(challenge);
  authorizations_[challenge.origin] = basic(*credentials);
}

std::string Registry::fetch_token(const std::map<std::string, std::string>& challenge,
                                  const std::optional<Credentials>& credentials) {
  if (!challenge.contains("realm"))
    throw Error("the registry asks for a token, and does not say where to get one");
  std::vector<std::string> scopes = split(challenge.contains("scope") ? challenge.at("scope") : "", ' ');
  if (scopes.empty()) scopes.push_back(fmt::format("repository:{}:pull", reference_.path));
  const bool posts = credentials && !credentials->identity_token.empty();
  for (std::string& scope : scopes) scope = url_encode(scope);
  std::string query = "scope=" + join(scopes, posts ? "%20" : "&scope=");
  if (challenge.contains("service"))
    query = fmt::format("service={}&{}", url_encode(challenge.at("service")), query);
  HttpRequest request{.url = challenge.at("realm")};
  if (posts) {
    request.form = fmt::format("grant_type=refresh_token&client_id=ironctl&refresh_token={}&{}",
                               url_encode(credentials->identity_token), query);
  } else {
    request.url += (contains(request.url, "?") ? "&" : "?") + query;
  }
  Authorizations login;
  if (credentials && !posts) login[origin_of(request.url)] = basic(*credentials);
  const HttpResponse response = with_retries([&] { return follow(request, login); });
  if (!response.succeeded() || !response.interruption.empty()) fail(response);
  const Json answer = parse_json(response.body);
  for (const char* key : {"token", "access_token"}) {
    if (std::string token = text_member(answer, key); !token.empty()) return token;
  }
  throw Error("the registry's token server gave no token");
}

void Registry::fail(const HttpResponse& response) const {
  if (!response.interruption.empty()) throw Error(response.interruption);
  std::string cure = "Try again later";
  if (response.status == 404) cure = "It has no such image: check the name and the tag";
  if (response.status == 400)
    cure = plain_http_ ? "If it speaks TLS, leave out --plain-http" : "Check the name";
  if (response.status == 401 || response.status == 403) {
    cure = fmt::format(
        "{}, or there is no such image. Log in with `podman login {}` or `docker login`, or see "
        "ironctl-image(1)",
        credentials_ ? "It refuses your credentials" : "It needs credentials", reference_.host);
  }
  throw Error(
      fmt::format("the registry answered {}{}. {}", response.status, reasons_in(response.body), cure));
}

std::string Registry::manifest(const std::string& name) {
  const std::string accept =
      fmt::format("Accept: {}, {}, {}, {}", kOciIndex, kOciManifest, kDockerIndex, kDockerManifest);
  HttpResponse response = fetch([&] { return HttpRequest{base_ + "/manifests/" + name, {accept}}; });
  const std::string header = response.header("content-type");
  const std::string type = to_lower(trim(header.substr(0, header.find(';'))));
  const std::string own_type = text_member(parse_json(response.body), "mediaType");
  if (type.starts_with("application/vnd.") && !own_type.empty() && own_type != type) {
    throw Error(
        fmt::format("the registry sent a manifest as {} that says it is {}", quote(type), quote(own_type)));
  }
  return std::move(response.body);
}

std::string Registry::small_blob(const Descriptor& descriptor) {
  return fetch([&] { return HttpRequest{base_ + "/blobs/" + descriptor.digest.text()}; }).body;
}

void Registry::download(const Descriptor& descriptor, const Fd& file,
                        const std::function<void(uint64_t)>& progress) {
  uint64_t have = 0;
  uint64_t furthest = 0;
  bool first_piece = true;
  const auto receive = [&](const HttpResponse& response, std::string_view bytes) {
    if (std::exchange(first_piece, false)) {
      // A server that ignores the range starts again.
      if (response.status != 206) have = 0;
      if (response.status == 206 &&
          !response.header("content-range").starts_with(fmt::format("bytes {}-", have))) {
        throw Error("the registry resumed the download at the wrong place");
      }
      check(::lseek(file.get(), static_cast<off_t>(have), SEEK_SET), "seek in the download");
    }
    if (bytes.size() > descriptor.size - have)
      throw Error(fmt::format("the registry sends more than the layer's size of {} bytes", descriptor.size));
    write_all(file.get(), bytes, "to the store");
    progress(have += bytes.size());
  };
  const auto make = [&] {
    first_piece = true;
    // A range that starts at the end would be refused.
    if (have > 0 && have == descriptor.size) --have;
    HttpRequest request{.url = base_ + "/blobs/" + descriptor.digest.text(), .receive = receive};
    if (have > 0) request.headers.push_back(fmt::format("Range: bytes={}-", have));
    return request;
  };
  fetch(make, [&] { return std::exchange(furthest, std::max(furthest, have)) < have; });
}

}  // namespace ironctl
