#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ironctl {

struct SeccompProfile {
  std::string name;  // a bundled profile's, or "custom"
  std::string json;  // the value of linux.seccomp, with only what runsc acts on

  struct Denial {
    uint32_t call = 0;
    uint32_t action = 0;  // a filter's return value
  };
  // Calls that the profile denies and `json` allows, as the init needs them. The guest denies them to
  // commands.
  std::vector<Denial> init_only;
};

// A bundled profile by its name, or else the file at that path.
SeccompProfile load_seccomp_profile(const std::string& name_or_path);
bool is_bundled_seccomp_profile(std::string_view name);

// The guest's second filter then limits the requests.
void allow_ptrace(SeccompProfile& profile);

// What the profile does with this call, such as "SCMP_ACT_ALLOW".
std::string seccomp_action(const SeccompProfile& profile, const std::string& call,
                           const std::array<uint64_t, 6>& arguments);

// Throws for whatever runsc would crash on or enforce otherwise than it is written.
void validate_seccomp_profile(std::string_view text);

}  // namespace ironctl
