#pragma once

#include "base/fd.hpp"
#include "image/transfer/credentials.hpp"
#include "image/transfer/http.hpp"
#include "image/transfer/manifest.hpp"

namespace ironctl {

// One repository of a registry: authentication, redirects, retries and resumption.
class Registry {
 public:
  Registry(Reference reference, bool plain_http);

  // By tag or digest. The caller verifies what it gets.
  std::string manifest(const std::string& name);
  std::string small_blob(const Descriptor& descriptor);
  void download(const Descriptor& descriptor, const Fd& file,
                const std::function<void(uint64_t done)>& progress);

 private:
  // `make` gives the request anew for each attempt. `progressed` says that the last one got somewhere.
  HttpResponse fetch(const std::function<HttpRequest()>& make, const std::function<bool()>& progressed = {});
  // By origin, the value of the Authorization header.
  using Authorizations = std::map<std::string, std::string>;
  HttpResponse follow(HttpRequest request, const Authorizations& authorizations);
  void authenticate(const HttpResponse& challenge);
  std::string fetch_token(const std::map<std::string, std::string>& challenge,
                          const std::optional<Credentials>& credentials);
  [[noreturn]] void fail(const HttpResponse& response) const;

  Reference reference_;
  bool plain_http_;
  std::string base_;
  HttpClient http_;
  std::optional<Credentials> credentials_;
  Authorizations authorizations_;
};

// The parameters of a WWW-Authenticate header, and its scheme in lower case under "".
std::map<std::string, std::string> parse_challenge(std::string_view header);

}  // namespace ironctl
