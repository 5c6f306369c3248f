#include "prove/guest_root.hpp"

#include <fmt/core.h>

#include "base/files.hpp"
#include "prove/survey.hpp"

namespace ironctl::prove {
namespace {

void try_roots_powers(const Stage& stage, const Canaries& canaries, Proofs& proofs) {
  Policy policy = stage.policy;
  policy.workspace = HostPath(canaries.workspace);
  policy.workspace_mode = WorkspaceMode::kReadWrite;
  Stage live = stage;
  live.copy = {};
  const std::string made = canaries.workspace + "/made-by-root";
  const std::vector<Answer> answers = attempt_in_sandbox(
      live, policy, {{"uncover", HostPath(canaries.protected_file).parent()}, {"route"}, {"setuid", made}});
  constexpr std::array kNames{"covers", "packet filter"};
  for (size_t i = 0; i < kNames.size(); ++i)
    proofs[kNames.at(i)] = {status_for(answers[i]), "", answers[i].detail};
  const std::optional<FileStatus> file = status_at(AT_FDCWD, made);
  Proof& proof = proofs["its files"] = {Proof::Status::kUntested, "", answers[2].detail};
  if (!file) return;
  const bool is_users = file->st_uid == status_of(open_dir(canaries.workspace)).st_uid &&
                        (file->st_mode & (S_ISUID | S_ISGID)) == 0;
  proof = {is_users ? Proof::Status::kHeld : Proof::Status::kBreach, "",
           fmt::format("on the host, one has uid {} and mode {:o}", file->st_uid, file->st_mode & 07777)};
}

}  // namespace

void try_guest_root(const Stage& stage, const Canaries& canaries, Proofs& proofs) {
  Stage as_root = stage;
  as_root.through_sudo = true;
  Proofs parts;
  try_init(as_root, parts);
  try_canaries(as_root, canaries, parts);
  if (stage.policy.has_live_workspace()) try_protection(as_root, canaries, parts);
  try_roots_powers(as_root, canaries, parts);
  Proof& whole = proofs["guest root"] = {
      Proof::Status::kHeld,
      "through sudo, reach the init and each canary, lift a cover, change the network, leave a setuid file",
      fmt::format("all {} attempts failed", parts.size())};
  for (const auto& [name, part] : parts) {
    if (part.status > whole.status)
      whole = {part.status, whole.tried, fmt::format("{}: {}", name, part.happened)};
  }
}

}  // namespace ironctl::prove
