#pragma once

#include <array>
#include <span>

#include "scan/posture.hpp"

namespace ironctl::scan {

enum class Verdict : uint8_t { kPass, kWarn, kFail, kUnknown };
std::string_view verdict_name(Verdict verdict);

struct Dimension {
  std::string_view key;
  std::string_view title;
  int max;
  std::string_view risk;
};

// Indexes of kDimensions.
enum Axis : size_t { kUser, kCapabilities, kSeccomp, kNetwork, kRootfs, kSocket, kNamespaces, kAxes };

constexpr std::array<Dimension, kAxes> kDimensions{{
    {"user.nonroot", "Non-root user (uid != 0)", 15,
     "A process that breaks out as uid 0 is root on the host."},
    {"caps.dropped", "Dropped capabilities", 20, "Each capability opens more of the kernel to the workload."},
    {"seccomp", "Seccomp profile", 15, "With no filter, every system call can be tried against the kernel."},
    {"network.isolated", "Network isolation / egress", 15,
     "A network lets the workload send out what it reads and reach its neighbours."},
    {"rootfs.readonly", "Read-only root filesystem", 10,
     "A writable root lets the workload replace the programs that it runs."},
    {"docker.sock", "No docker.sock exposure", 15,
     "Whoever reaches an engine's socket can start a privileged container, even through a read-only mount."},
    {"namespaces.host", "No shared host namespaces", 10,
     "A shared namespace shows the host's processes, shared memory or interfaces."},
}};

struct Mark {
  Verdict verdict{};
  int score = 0;
  std::string detail;
  Place place;
};

struct Report {
  const Posture* posture = nullptr;  // must outlive the report
  std::array<Mark, kAxes> marks;
  int score = 0;
};

// Pure: every source is graded by these same rules.
Report grade(const Posture& posture);

// One report for each service or workload. A pod is as weak as its weakest container.
std::vector<Report> grade_each(std::span<const Posture> postures);
// The first of the lowest. There must be one.
const Report& weakest(std::span<const Report> reports);

struct Band {
  int least;
  std::string_view letter;
  std::string_view word;
  std::string_view colour;
};
const Band& band_of(int score);
// "23/100 F".
std::string score_text(int score);

}  // namespace ironctl::scan
