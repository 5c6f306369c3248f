#pragma once

#include <map>
#include <set>
#include <string>

#include "policy/policy.hpp"

// Which certificate authorities a sandbox and its proxy trust. Nothing here needs a TLS library.
namespace ironctl {

// Each in DER.
using Certificates = std::set<std::string>;

// Only the CERTIFICATE blocks, as a PEM file may hold a key too.
Certificates certificates_in(std::string_view pem);
std::string as_pem(const Certificates& certificates);

// The system's bundle in that root. Empty if it has none.
Certificates system_roots(const std::string& root);
// What the user trusts beyond the distribution's roots: those added to the system's store, and those that
// variables such as SSL_CERT_FILE name.
Certificates private_roots(const Policy& policy);

// The files, by their paths in the sandbox, and the variables by which its programs trust `added` too.
std::map<std::string, std::string> trust_files(Certificates roots, const Certificates& added);
std::map<std::string, std::string> trust_variables();

}  // namespace ironctl
