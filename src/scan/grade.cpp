#include "scan/grade.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "scan/readings.hpp"

namespace ironctl::scan {
namespace {

using enum Verdict;

template <typename T>
Mark mark(Verdict verdict, int score, std::string_view meaning, const Fact<T>& fact) {
  return {verdict, score,
          fact.evidence.empty() ? std::string(meaning) : fmt::format("{}: {}", meaning, fact.evidence),
          fact.place};
}

template <typename T>
Mark unknown(const Fact<T>& fact) {
  return mark(kUnknown, 0, "cannot tell", fact);
}

// Privilege overrules capabilities, seccomp and namespaces.
Mark by_privilege(const Posture& posture) {
  const Fact<Answer>& fact = posture.privileged;
  return fact.value == Answer::kYes ? mark(kFail, 0, "confinement is off", fact) : unknown(fact);
}

Mark grade_user(const Fact<User>& user) {
  if (user.value == User::kNonRoot) return mark(kPass, 15, "not root", user);
  if (user.value == User::kRemappedRoot) return mark(kWarn, 12, "root of a user namespace", user);
  return user.value == User::kRoot ? mark(kFail, 0, "runs as root", user) : unknown(user);
}

Mark grade_capabilities(const Posture& posture) {
  if (posture.privileged.value != Answer::kNo) return by_privilege(posture);
  const Fact<Baseline>& fact = posture.capabilities;
  const std::set<std::string>& named = posture.named_capabilities;
  if (named.contains("ALL")) return mark(kFail, 0, "ALL is added", fact);
  if (fact.value == Baseline::kUnknown) return unknown(fact);
  const std::string names = quote(join({named.begin(), named.end()}, ", "));
  if (fact.value == Baseline::kDefaults) {
    return named.empty() ? mark(kFail, 4, "keeps the engine's defaults", fact)
                         : mark(kFail, 0, fmt::format("adds {} to the engine's defaults", names), fact);
  }
  if (named.empty()) return mark(kPass, 20, "all are dropped", fact);
  const std::string kept = fmt::format("keeps {} ({})", named.size(), names);
  if (fact.value == Baseline::kExact && named.size() > 10)
    return mark(kFail, std::all_of(named.begin(), named.end(), is_docker_default) ? 4 : 0, kept, fact);
  return mark(kWarn, std::max(6, 20 - 4 * static_cast<int>(named.size())), kept, fact);
}

Mark grade_answer(const Fact<Answer>& fact, Answer good, Axis axis, std::string_view pass,
                  std::string_view fail) {
  if (fact.value == Answer::kUnknown) return unknown(fact);
  return fact.value == good ? mark(kPass, kDimensions[axis].max, pass, fact) : mark(kFail, 0, fail, fact);
}

Mark grade_network(const Fact<Reach>& network) {
  if (network.value == Reach::kNone) return mark(kPass, 15, "no network", network);
  if (network.value == Reach::kOther) return mark(kWarn, 4, "has a way in or out", network);
  return network.value == Reach::kHost ? mark(kFail, 0, "on the host's network", network) : unknown(network);
}

Mark grade_namespaces(const Posture& posture) {
  if (posture.privileged.value == Answer::kYes) return by_privilege(posture);
  const std::array facts{&posture.host_pid, &posture.host_ipc, &posture.host_network};
  Fact<Answer> shared;
  for (const Fact<Answer>* fact : facts) {
    if (fact->value != Answer::kYes) continue;
    if (shared.evidence.empty()) shared.place = fact->place;
    shared.evidence += (shared.evidence.empty() ? "" : "; ") + fact->evidence;
    shared.value = Answer::kYes;
  }
  if (shared.value == Answer::kYes) return mark(kFail, 0, "shares the host's", shared);
  if (posture.privileged.value == Answer::kUnknown) return by_privilege(posture);
  for (const Fact<Answer>* fact : facts) {
    if (fact->value == Answer::kUnknown) return unknown(*fact);
  }
  return {kPass, 10, "PID, IPC and network are not the host's"};
}

using Marks = std::array<Mark, kAxes>;

Marks grade_container(const Posture& posture) {
  return {grade_user(posture.user),
          grade_capabilities(posture),
          posture.privileged.value == Answer::kNo
              ? grade_answer(posture.seccomp, Answer::kYes, kSeccomp, "filtered", "not filtered")
              : by_privilege(posture),
          grade_network(posture.network),
          grade_answer(posture.read_only, Answer::kYes, kRootfs, "read-only", "writable"),
          grade_answer(posture.socket_exposed, Answer::kNo, kSocket, "no mount holds a control socket",
                       "a control socket is in reach"),
          grade_namespaces(posture)};
}

Marks grade_image(const Posture& posture) {
  Marks marks;
  marks.fill({kNotApplicable, 0, "decided when a container is made"});
  marks[kUser] = grade_user(posture.user);
  marks[kUser].score = 0;
  return marks;
}

Marks grade_dockerfile(const Posture& posture) {
  Marks marks;
  for (size_t axis = 0; axis < kAxes; ++axis) {
    const Fact<Practice>& fact = posture.practices.at(axis);
    const Dimension& dimension = kDockerfileDimensions[axis];
    marks[axis] = fact.value == Practice::kFollowed ? Mark{kPass, dimension.max, fact.evidence, fact.place}
                  : fact.value == Practice::kPartial
                      ? Mark{kWarn, dimension.partial, fact.evidence, fact.place}
                  : fact.value == Practice::kBroken ? Mark{kFail, 0, fact.evidence, fact.place}
                                                    : unknown(fact);
  }
  return marks;
}

}  // namespace

std::string_view verdict_name(Verdict verdict) {
  return std::array{"PASS", "WARN", "FAIL", "UNKNOWN", "N/A"}.at(static_cast<size_t>(verdict));
}

Report grade(const Posture& posture) {
  constexpr std::array kBySubject{grade_container, grade_image, grade_dockerfile};
  Report report{&posture, kBySubject.at(static_cast<size_t>(posture.subject))(posture)};
  for (Mark& each : report.marks) {
    report.score += each.score;
    // What is missing would be written where the container is.
    if (!each.place.file) each.place = posture.place;
  }
  return report;
}

std::vector<Report> grade_each(std::span<const Posture> postures) {
  std::vector<Report> reports;
  for (const Posture& posture : postures) {
    Report report = grade(posture);
    if (!posture.joins_previous || reports.empty()) {
      reports.push_back(std::move(report));
    } else if (report.score < reports.back().score) {
      reports.back() = std::move(report);
    }
  }
  return reports;
}

const Report& weakest(std::span<const Report> reports) {
  return *std::min_element(reports.begin(), reports.end(),
                           [](const Report& a, const Report& b) { return a.score < b.score; });
}

const Band& band_of(int score) {
  static constexpr std::array<Band, 5> kBands{{{90, "A", "hardened", "#2b7d3b"},
                                               {75, "B", "solid", "#5c7c12"},
                                               {50, "C", "weak", "#946c00"},
                                               {25, "D", "porous", "#bd5209"},
                                               {0, "F", "wide open", "#c42b2b"}}};
  return *std::find_if(kBands.begin(), kBands.end() - 1,
                       [&](const Band& band) { return score >= band.least; });
}

std::string score_text(int score) {
  return fmt::format("{}/100 {}", score, band_of(score).letter);
}

}  // namespace ironctl::scan
