#include "http/clients_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "policy/policy_file.hpp"

namespace ironctl::http {
namespace {

class ClientsReader {
 public:
  std::vector<ClientEntry> read(std::string_view text) {
    const Json file = parse_typed_json(text, &lines_);
    try {
      read_object(file, "", [&](const std::string& key, const Json& value) {
        if (key == "version" && value != 1 && value != "1")
          throw Error("this ironctl reads only version 1. Upgrade ironctl");
        if (key == "clients") read_clients(value);
        if (key != "version" && key != "clients") throw Error("the file takes only version and clients");
      });
    } catch (const Error& error) {
      throw error.within(fmt::format("line {}", lines_.contains(where_) ? lines_.at(where_) : 1));
    }
    return std::move(entries_);
  }

 private:
  using Visit = std::function<void(const std::string& key, const Json& value)>;

  void read_object(const Json& object, std::string where, const Visit& visit) {
    if (!object.is_object())
      throw Error(R"(an object is needed here, as in {"clients": {"ci": {"token": "..."}}})");
    std::set<std::string> seen;
    for (const auto& item : object.items()) {
      where_ = fmt::format("{}/{}", where, item.key());
      written_key_ = item.key();
      const std::string key = PolicyFile::normal_key(item.key());
      if (!seen.insert(key).second) throw Error("this key is there twice. Keep one");
      visit(key, item.value());
    }
    where_ = std::move(where);
  }

  static std::string scalar(const Json& value) {
    if (value.is_structured() || value.is_null()) throw Error("this takes a single value");
    return std::string(trim(value.is_string() ? value.get<std::string>() : value.dump()));
  }

  void read_clients(const Json& clients) {
    read_object(clients, where_, [&](const std::string& /*key*/, const Json& settings) {
      ClientEntry entry{.tenant = {.name = std::string(trim(written_key_))}};
      const std::string& name = entry.tenant.name;
      if (name.empty() || name.size() > 128 || printable(name) != name)
        throw Error("a client's name must have 1 to 128 bytes, and no control characters");
      read_object(settings, where_,
                  [&](const std::string& key, const Json& value) { assign(entry, key, value); });
      if (entry.tokens.empty()) throw Error(R"(this client has no token. Add "token", or remove the client)");
      entries_.push_back(std::move(entry));
    });
  }

  void assign(ClientEntry& entry, const std::string& key, const Json& value) {
    mcp::Resources& quota = entry.tenant.quota;
    if (key == "token" || key == "tokens") {
      for (const Json& token : value.is_array() ? value : Json::array({value})) add_token(entry, token);
    } else if (key == "profile") {
      entry.tenant.profile = to_lower(scalar(value));
    } else if (key == "max_calls" || key == "max_sessions") {
      (key == "max_calls" ? quota.calls : quota.sessions) = parse_integer(scalar(value), 0, 1'000'000);
    } else if (key == "max_memory") {
      quota.memory = parse_size(scalar(value), kMiB, 1024 * 1024 * kGiB);
    } else if (key == "max_cpus") {
      quota.millicpus = mcp::to_millicpus(parse_number(scalar(value), 0.01, 65536));
    } else {
      const std::vector<std::string> known{"token",        "tokens",     "profile", "max_calls",
                                           "max_sessions", "max_memory", "max_cpus"};
      throw Error(fmt::format("this key is unknown. A client takes {}.{}", join(known, ", "),
                              suggestion(key, known)));
    }
  }

  void add_token(ClientEntry& entry, const Json& token) {
    if (!token.is_string()) throw Error("a token must be a string");
    entry.tokens.push_back(checked_token(token.get<std::string>(), "a token"));
    if (!tokens_.insert(entry.tokens.back()).second)
      throw Error("this token is there twice. Give each client its own");
  }

  KeyLines lines_;
  std::string where_;
  std::string written_key_;
  std::set<std::string> tokens_;
  std::vector<ClientEntry> entries_;
};

}  // namespace

std::string checked_token(std::string_view text, std::string_view what) {
  // The line ending of a file that it was read from is no part of it.
  std::string token(trim(text));
  const auto fits_a_header = [](char letter) { return letter >= ' ' && letter <= '~'; };
  if (token.empty() || token.size() > 8 * kKiB || !std::ranges::all_of(token, fits_a_header))
    throw Error(fmt::format("{} must be 1 to 8192 printable ASCII characters", what));
  return token;
}

std::vector<ClientEntry> parse_clients_file(std::string_view text) {
  return ClientsReader().read(text);
}

}  // namespace ironctl::http
