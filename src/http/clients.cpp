#include "http/clients.hpp"

#include <fmt/core.h>
#include <openssl/sha.h>

#include <algorithm>

#include "base/files.hpp"
#include "base/text.hpp"
#include "http/clients_file.hpp"

namespace ironctl::http {
namespace {

// Digests are compared, so that the time tells nothing of a token.
std::string digest_of(std::string_view token) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return digest;
}

}  // namespace

Clients::Clients(Options options, std::shared_ptr<mcp::Tools> tools, Metrics& metrics, Replicas& replicas)
    : options_(std::move(options)),
      tools_(std::move(tools)),
      metrics_(metrics),
      replicas_(replicas),
      own_(std::make_shared<Client>("", tools_, metrics, replicas)) {
  if (!options_.file.empty()) load();
}

void Clients::load() try {
  read_from_ = {};
  read_from_.add(options_.file);
  const std::vector<ClientEntry> entries = parse_clients_file(read_file(options_.file));
  std::vector<std::shared_ptr<mcp::Tools>> tools;
  for (const ClientEntry& entry : entries) {
    try {
      if (std::ranges::count(entry.tokens, options_.token) > 0)
        throw Error("it has the server's single token. Give it one of its own");
      tools.push_back(tools_->for_client(entry.tenant));
    } catch (const Error& error) {
      throw error.within("the client " + quote(entry.tenant.name));
    }
  }

  std::map<std::string, Known> former = std::exchange(by_name_, {});
  by_digest_.clear();
  for (size_t at = 0; at < entries.size(); ++at) {
    const mcp::Tenant& tenant = entries[at].tenant;
    Known& known = by_name_[tenant.name];
    if (former.contains(tenant.name) && former.at(tenant.name).profile == tenant.profile) {
      known = std::move(former.extract(tenant.name).mapped());
      known.client->set_tools(tools[at]);
    } else {
      known = {std::make_shared<Client>(tenant.name, tools[at], metrics_, replicas_), tenant.profile};
    }
    for (const std::string& token : entries[at].tokens) by_digest_[digest_of(token)] = known.client;
  }
  for (const auto& [name, gone] : former) gone.client->end_sessions();
} catch (const Error& error) {
  throw error.within(options_.file);
}

void Clients::refresh() {
  const std::lock_guard lock(mutex_);
  // The cure for a fault may lie outside the file, as an image that was missing.
  if (!read_from_.changed() && (fault_.empty() || Clock::now() < retry_at_)) return;
  try {
    load();
    fault_.clear();
    options_.log(fmt::format("{} is read again, and has {} clients", options_.file, by_name_.size()));
  } catch (const Error& error) {
    retry_at_ = Clock::now() + std::chrono::seconds(2);
    if (std::exchange(fault_, error.what()) != error.what())
      options_.log("its clients are refused until this is mended, and keep their sessions: " + fault_);
  }
}

std::shared_ptr<Client> Clients::find(const std::string& token) {
  const std::string digest = digest_of(token);
  if (!options_.token.empty() && digest == digest_of(options_.token)) return own_;
  refresh();
  const std::lock_guard lock(mutex_);
  if (!fault_.empty())
    throw Error("the command did not run: the server's list of clients has a mistake. Its log says which");
  return by_digest_.contains(digest) ? by_digest_.at(digest) : nullptr;
}

}  // namespace ironctl::http
