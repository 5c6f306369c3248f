#include "egress/trust.hpp"

#include <fmt/core.h>
#include <sha1.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/log.hpp"
#include "base/root_dir.hpp"
#include "base/text.hpp"
#include "wire/network.hpp"

namespace ironctl {
namespace {

constexpr std::string_view kPemBegin = "-----BEGIN CERTIFICATE-----";
constexpr std::string_view kPemEnd = "-----END CERTIFICATE-----";
// With their copies, they must fit into one frame.
constexpr size_t kMostPrivateBytes = 512 * kKiB;

constexpr std::string_view kAddedRootsPath = "/dev/.ironctl-net/added.pem";
constexpr std::string_view kJavaRootsPath = "/dev/.ironctl-net/roots.jks";
constexpr std::string_view kAptConfigPath = "/dev/.ironctl-net/apt.conf";

// Of a file, or of those in a directory and one level below.
void collect_certificates(const std::string& path, Certificates& found, int depth = 2) {
  try {
    const Fd file = open_if_exists(AT_FDCWD, path, O_RDONLY | O_NONBLOCK);
    const mode_t mode = file ? status_of(file).st_mode : 0;
    if (S_ISREG(mode)) found.merge(certificates_in(decode_text_file(read_to_end(file.get(), path))));
    if (!S_ISDIR(mode) || depth == 0) return;
    for (const std::string& name : list_dir(file.get()))
      collect_certificates(fmt::format("{}/{}", path, name), found, depth - 1);
  } catch (const Error& error) {
    log(LogLevel::kWarning, "certificates are left out", error);
  }
}

void put_big_endian(std::string& bytes, uint64_t number, int size) {
  while (size-- > 0) bytes += static_cast<char>(number >> (8 * size));
}

// JKS, which every Java reads. Its digest guards nothing, but one that is told the usual password checks it.
std::string as_java_store(const Certificates& certificates) {
  std::string store;
  const auto put_text = [&](std::string_view text, int size) {
    put_big_endian(store, text.size(), size);
    store += text;
  };
  for (const uint64_t number : {uint64_t{0xfeedfeed}, uint64_t{2}, uint64_t{certificates.size()}})
    put_big_endian(store, number, 4);
  for (const std::string& certificate : certificates) {
    constexpr uint32_t kTrustedCertificate = 2;
    put_big_endian(store, kTrustedCertificate, 4);
    put_text(std::to_string(store.size()), 2);
    put_big_endian(store, 0, 8);
    put_text("X.509", 2);
    put_text(certificate, 4);
  }
  std::string salted;
  for (const char letter : std::string_view("changeit")) put_big_endian(salted, letter, 2);
  salted += "Mighty Aphrodite" + store;
  SHA1_CTX context;
  std::array<uint8_t, SHA1_DIGEST_LENGTH> digest{};
  SHA1Init(&context);
  SHA1Update(&context, reinterpret_cast<const uint8_t*>(salted.data()), salted.size());
  SHA1Final(digest.data(), &context);
  return store.append(digest.begin(), digest.end());
}

}  // namespace

Certificates certificates_in(std::string_view pem) {
  Certificates found;
  for (size_t begin = 0; (begin = pem.find(kPemBegin, begin)) != std::string_view::npos;) {
    begin += kPemBegin.size();
    const size_t end = pem.find("-----", begin);
    if (end == std::string_view::npos || !pem.substr(end).starts_with(kPemEnd)) continue;
    std::string text(pem.substr(begin, end - begin));
    std::erase_if(text, [](unsigned char letter) { return std::isspace(letter) != 0; });
    try {
      // One that is not even a DER sequence would make clients reject the whole bundle.
      if (std::string der = from_base64(text); der.starts_with('\x30')) found.insert(std::move(der));
    } catch (const Error& error) {
      log(LogLevel::kWarning, "a certificate is left out", error);
    }
  }
  return found;
}

std::string as_pem(const Certificates& certificates) {
  constexpr size_t kLine = 64;
  std::string pem;
  for (const std::string& certificate : certificates) {
    const std::string text = to_base64(certificate);
    pem.append(kPemBegin).append("\n");
    for (size_t at = 0; at < text.size(); at += kLine) pem.append(text, at, kLine).append("\n");
    pem.append(kPemEnd).append("\n");
  }
  return pem;
}

Certificates system_roots(const std::string& root) {
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    const auto entry = RootDir(root).find(path);
    if (!entry || !S_ISREG(entry->status.st_mode) || static_cast<uint64_t>(entry->status.st_size) > kMiB)
      continue;
    const Fd file(::openat(entry->parent.get(), entry->name.c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
    if (file) return certificates_in(read_to_end(file.get(), path));
  }
  return {};
}

Certificates private_roots(const Policy& policy) {
  Certificates found;
  for (const std::string& path : policy.ca_paths) collect_certificates(path, found);
  // Such a variable often names the system's bundle, or a copy with one more.
  if (!found.empty()) {
    for (const std::string& known : system_roots("/")) found.erase(known);
  }
  for (const char* directory : {"/usr/local/share/ca-certificates", "/etc/pki/ca-trust/source/anchors",
                                "/etc/pki/trust/anchors", "/etc/ca-certificates/trust-source/anchors"})
    collect_certificates(directory, found);
  size_t bytes = 0;
  for (const std::string& certificate : found) bytes += certificate.size();
  if (bytes > kMostPrivateBytes) {
    throw Error(
        fmt::format("SSL_CERT_FILE and the like name {} of certificates that the system lacks, and the limit "
                    "is {}. Name fewer",
                    describe_size(bytes), describe_size(kMostPrivateBytes)));
  }
  return found;
}

std::map<std::string, std::string> trust_files(Certificates roots, const Certificates& added) {
  roots.insert(added.begin(), added.end());
  return {
      {std::string(wire::kTrustBundlePath), as_pem(roots)},
      {std::string(kAddedRootsPath), as_pem(added)},
      {std::string(kJavaRootsPath), as_java_store(roots)},
      {std::string(kAptConfigPath), fmt::format("Acquire::https::CAInfo \"{}\";\n", wire::kTrustBundlePath)}};
}

std::map<std::string, std::string> trust_variables() {
  std::map<std::string, std::string> variables{
      // These two add to a program's own roots, and the rest replace them.
      {"NODE_EXTRA_CA_CERTS", std::string(kAddedRootsPath)},
      {"DENO_CERT", std::string(kAddedRootsPath)},
      {"APT_CONFIG", std::string(kAptConfigPath)},
      {"JAVA_TOOL_OPTIONS", fmt::format("-Djavax.net.ssl.trustStore={}", kJavaRootsPath)}};
  for (const char* name :
       {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "PIP_CERT",
        "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE", "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE", "NIX_SSL_CERT_FILE"})
    variables[name] = wire::kTrustBundlePath;
  return variables;
}

}  // namespace ironctl
