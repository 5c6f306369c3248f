#include "egress/tls/vault.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/files.hpp"
#include "base/process.hpp"
#include "base/text.hpp"

namespace ironctl::tls {
namespace {

constexpr std::chrono::minutes kCommandFreshness{5};
constexpr std::chrono::seconds kCommandTime{30};
// A shorter one would be found, and replaced, all over an ordinary download.
constexpr size_t kShortestSecret = 6;
constexpr size_t kLongestSecret = 16 * kKiB;
constexpr size_t kMostFormerValues = 2;

std::string output_of(std::vector<std::string> argv) {
  const std::optional<std::string> program = find_program(argv[0]);
  if (!program)
    throw Error(fmt::format("its command {} is not on PATH, outside the workspace", quote(argv[0])));
  argv[0] = *program;
  const ProgramOutput output = run_program({.argv = argv, .timeout = kCommandTime});
  if (output.exit_code == 0) return output.out;
  // Not with what it printed, which may hold the value.
  throw Error(fmt::format("its command ended with code {}. Run it yourself to see why", output.exit_code));
}

std::string value_of(const Secret& secret) {
  if (!secret.command.empty()) return output_of(secret.command);
  if (!secret.file.empty()) return decode_text_file(read_file(secret.file, kMiB));
  if (secret.value.empty())
    throw Error(
        fmt::format("the variable {} is not set. Export it, or name a file or a command in the policy file",
                    secret.variable));
  return secret.value;
}

}  // namespace

Vault::Vault(const interception::Orders& orders) : orders_(orders), sources_(orders.secrets.size()) {
  std::vector<Credential> all;
  for (const Secret& secret : orders.secrets) {
    const std::string value = read(all.size());
    all.push_back({secret.name, secret.hosts, make_placeholder(value), value});
  }
  credentials_ = std::make_shared<const std::vector<Credential>>(std::move(all));
}

std::string Vault::read(size_t index) {
  const Secret& secret = orders_.secrets[index];
  sources_[index] = {.read_at = Clock::now()};
  if (!secret.file.empty()) sources_[index].stamps.add(secret.file);
  try {
    std::string value(trim(value_of(secret)));
    if (value.size() < kShortestSecret || value.size() > kLongestSecret)
      throw Error(fmt::format("its value must have from {} to {} bytes", kShortestSecret, kLongestSecret));
    if (std::ranges::any_of(value, [](unsigned char letter) { return std::iscntrl(letter) != 0; }))
      throw Error(
          "its value has several lines or a control character, which no header can hold. Give only the "
          "token");
    for (const auto& [name, text] : orders_.environment) {
      if (contains(text, value))
        throw Error(
            fmt::format("the sandbox could read its value in the variable {0}. Remove --env {0}", name));
    }
    return value;
  } catch (const Error& error) {
    throw error.within("the secret " + secret.name);
  }
}

std::shared_ptr<const std::vector<Credential>> Vault::credentials(
    const std::function<void(const Traffic&)>& report) {
  if (const std::unique_lock turn(refreshing_, std::try_to_lock); turn) refresh(report);
  const std::lock_guard lock(mutex_);
  return credentials_;
}

void Vault::refresh(const std::function<void(const Traffic&)>& report) {
  for (size_t i = 0; i < sources_.size(); ++i) {
    const bool aged =
        !orders_.secrets[i].command.empty() && Clock::now() > sources_[i].read_at + kCommandFreshness;
    if (!aged && !sources_[i].stamps.changed()) continue;
    try {
      const std::string value = read(i);
      if (value == credentials_->at(i).value) continue;
      std::vector<Credential> all = *credentials_;
      std::vector<std::string>& former = all[i].former_values;
      former.insert(former.begin(), std::exchange(all[i].value, value));
      former.resize(std::min(former.size(), kMostFormerValues));
      const std::lock_guard lock(mutex_);
      credentials_ = std::make_shared<const std::vector<Credential>>(std::move(all));
    } catch (const Error& error) {
      report({.notes = {fmt::format("{}. Until then, its earlier value is used", error.what())}});
    }
  }
}

}  // namespace ironctl::tls
