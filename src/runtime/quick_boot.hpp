#pragma once

namespace ironctl {

// Spares runsc waits in its boot: RCU grace periods of about 10 ms each, and a rare search of a second. For
// the process that is about to become runsc: it allocates nothing, and a failure costs only that time.
void speed_up_runsc_boot();

}  // namespace ironctl
