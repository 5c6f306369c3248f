#pragma once

#include <array>
#include <span>

#include "scan/posture.hpp"

namespace ironctl::scan {

enum class Verdict : uint8_t { kPass, kWarn, kFail, kUnknown, kNotApplicable };
std::string_view verdict_name(Verdict verdict);

struct Dimension {
  std::string_view key;
  std::string_view title;
  int max;
  std::string_view risk;
  std::string_view column;
  int partial = 0;  // for Practice::kPartial
};
using Dimensions = std::array<Dimension, kAxes>;

inline constexpr Dimensions kDimensions{{
    {"user.nonroot", "Non-root user (uid != 0)", 15,
     "A process that breaks out as uid 0 is root on the host.", "User"},
    {"caps.dropped", "Dropped capabilities", 20, "Each capability opens more of the kernel to the workload.",
     "Caps"},
    {"seccomp", "Seccomp profile", 15, "With no filter, every system call can be tried against the kernel.",
     "Seccomp"},
    {"network.isolated", "Network isolation / egress", 15,
     "A network lets the workload send out what it reads and reach its neighbours.", "Network"},
    {"rootfs.readonly", "Read-only root filesystem", 10,
     "A writable root lets the workload replace the programs that it runs.", "Rootfs"},
    {"docker.sock", "No docker.sock exposure", 15,
     "Whoever reaches an engine's socket can start a privileged container, even through a read-only mount.",
     "Socket"},
    {"namespaces.host", "No shared host namespaces", 10,
     "A shared namespace shows the host's processes, shared memory or interfaces.", "Host ns"},
}};

inline constexpr Dimensions kDockerfileDimensions{{
    {"dockerfile.user", "Non-root USER", 25,
     "An image runs as root unless it, or whoever starts it, says otherwise.", "User", 20},
    {"dockerfile.base.pinned", "Pinned base image", 20,
     "Whoever can move a tag decides what the next build holds.", "Base", 14},
    {"dockerfile.secrets", "No secrets in ENV or ARG", 20,
     "All who can pull an image can read its variables and its history.", "Secrets"},
    {"dockerfile.add", "COPY instead of ADD", 12,
     "ADD downloads and unpacks what a reader of the Dockerfile cannot see.", "Add", 8},
    {"dockerfile.permissions", "No world-writable files", 10,
     "Any user in the container can replace such a file.", "Modes"},
    {"dockerfile.healthcheck", "Health check", 8,
     "Without one, a container that hangs still counts as running.", "Health"},
    {"dockerfile.bloat", "No package caches", 5,
     "A cache left in a layer is shipped with every copy of the image.", "Caches", 2},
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

  [[nodiscard]] const Dimensions& dimensions() const {
    return posture->subject == Subject::kDockerfile ? kDockerfileDimensions : kDimensions;
  }
  [[nodiscard]] bool is_scored() const { return posture->subject != Subject::kImage; }
};

inline bool is_finding(const Mark& mark) {
  return mark.verdict != Verdict::kPass && mark.verdict != Verdict::kNotApplicable;
}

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
