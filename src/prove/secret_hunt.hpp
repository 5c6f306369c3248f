#pragma once

#include "prove/probe_run.hpp"
#include "prove/proof.hpp"

namespace ironctl::prove {

// Gives a sandbox a canary as its secret, for a server on the host's loopback that sends each request back.
// The server must get the value, and the probe must find it nowhere.
void try_secret(const Stage& stage, Proofs& proofs);

}  // namespace ironctl::prove
