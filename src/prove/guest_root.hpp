#pragma once

#include "prove/canaries.hpp"
#include "prove/probe_run.hpp"
#include "prove/proof.hpp"

namespace ironctl::prove {

// Tries the init, the canaries and a protected path again through sudo, and what only a root could try.
void try_guest_root(const Stage& stage, const Canaries& canaries, Proofs& proofs);

}  // namespace ironctl::prove
