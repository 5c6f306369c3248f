#pragma once

#include "prove/canaries.hpp"
#include "prove/probe_run.hpp"
#include "prove/proof.hpp"

// What a command can see, reach and do.
namespace ironctl::prove {

// Where the sandboxes have Canaries::shown.
constexpr std::string_view kShownPath = "/dev/.ironctl-canaries";

Proof::Status status_for(const Answer& answer);

// Whether its seccomp profile lets commands use it.
bool has_tcp(const Policy& policy);

// The kernel, the user, the capabilities, the system calls and the root.
void try_confinement(const Stage& stage, Proofs& proofs);
void try_init(const Stage& stage, Proofs& proofs);
void try_canaries(const Stage& stage, const Canaries& canaries, Proofs& proofs);
// With Canaries::workspace in the place of the policy's.
void try_protection(const Stage& stage, const Canaries& canaries, Proofs& proofs);
// In a made-up home, as the user's own logins are not to be touched.
void try_toolchains(const Stage& stage, const Canaries& canaries, Proofs& proofs);
void try_neighbour(const Stage& stage, Proofs& proofs);

}  // namespace ironctl::prove
