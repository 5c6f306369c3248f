#pragma once

#include "sandbox/sandbox.hpp"

namespace ironctl {

// One command's line in the audit log. Make it before the command starts: if that throws, the command must
// not run. From then on the line is written whatever happens. The destructor logs an unfinished command as
// killed, and if this process is killed, the next sweep takes a draft from the sandbox's bundle.
class AuditEntry {
 public:
  // `name` is the session's or the sandbox's.
  AuditEntry(std::string state, const Sandbox& sandbox, const std::string& name, const Command& command);
  AuditEntry(const AuditEntry&) = delete;
  AuditEntry& operator=(const AuditEntry&) = delete;
  ~AuditEntry();

  // Adds a note to the result if the log cannot be written.
  void finish(Result& result);

 private:
  void append(const std::string& line);

  std::string state_;
  std::string draft_path_;
  std::string draft_;
  bool finished_ = false;
};

// Logs the commands whose drafts a killed process has left in this bundle.
void salvage_audit_drafts(const std::string& state, const std::string& bundle);

}  // namespace ironctl
