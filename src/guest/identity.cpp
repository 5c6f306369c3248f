#include "guest/identity.hpp"

#include <linux/capability.h>
#include <sys/prctl.h>

#include "guest/raw_call.hpp"

namespace ironctl::guest {
namespace {

void set_effective_ids(uint32_t id) {
  constexpr long kUnchanged = -1;
  raw_call(SYS_setresgid, kUnchanged, id, kUnchanged);
  raw_call(SYS_setresuid, kUnchanged, id, kUnchanged);
}

}  // namespace

void become_init(const wire::Setup& setup) {
  for (int capability = 0; capability <= CAP_LAST_CAP; ++capability) {
    if ((setup.boot_capabilities >> capability & 1) != 0) raw_call(SYS_prctl, PR_CAPBSET_DROP, capability);
  }
  raw_call(SYS_prctl, PR_SET_KEEPCAPS, 1);
  raw_call(SYS_setresgid, setup.init_uid, setup.init_uid, setup.init_uid);
  raw_call(SYS_setresuid, setup.init_uid, setup.init_uid, setup.init_uid);
  set_capabilities(setup.init_capabilities);
}

void set_capabilities(uint64_t mask, bool effective) {
  const auto low = static_cast<uint32_t>(mask);
  const auto high = static_cast<uint32_t>(mask >> 32);
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  const std::array<__user_cap_data_struct, 2> halves{
      {{effective ? low : 0, low, 0}, {effective ? high : 0, high, 0}}};
  raw_call(SYS_capset, &header, halves.data());
}

ActingAs::ActingAs(const wire::Setup& setup, uint32_t user) : setup_(setup), user_(user) {
  set_effective_ids(user);
  if (setup.covers) set_capabilities(setup.init_capabilities, false);
}

ActingAs::~ActingAs() {
  set_effective_ids(setup_.init_uid);
  // Leaving uid 0 empties the effective set.
  if (user_ == 0 || setup_.covers) set_capabilities(setup_.init_capabilities);
}

}  // namespace ironctl::guest
