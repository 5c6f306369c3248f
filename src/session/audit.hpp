#pragma once

#include "sandbox/factory.hpp"

namespace ironctl {

std::string audit_log_path(const std::string& state);

// One command's line in the audit log. It is first written to the sandbox's bundle, from where a sweep
// takes it to the log if this process is killed. If it cannot be written, the command must not run.
class AuditEntry {
 public:
  AuditEntry(const SandboxFactory& factory, const Sandbox& sandbox, const std::string& session,
             const Command& command);
  // Adds a note to the result if the log cannot be written.
  void finish(Result& result);

 private:
  std::string state_;
  std::string draft_path_;
  std::string draft_;
};

// Removes what killed processes have left, and logs their commands as killed. It never throws.
void sweep_leftovers(const std::string& state);

}  // namespace ironctl
