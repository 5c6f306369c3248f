#include <gtest/gtest.h>
#include <regex.h>

#include <random>

#include "scan/grade.hpp"
#include "scan/input/documents.hpp"
#include "scan/input/expressions.hpp"
#include "scan/readings.hpp"
#include "scan/sources/ecs.hpp"
#include "scan/sources/pod.hpp"

namespace ironctl::scan {
namespace {

TEST(Grade, WhatIsNotKnownEarnsNothing) {
  const Posture blank;
  const Report report = grade(blank);
  EXPECT_EQ(report.score, 0);
  for (const Mark& mark : report.marks) EXPECT_EQ(mark.verdict, Verdict::kUnknown);
}

TEST(Grade, BandsStartAtTheirBounds) {
  std::string letters;
  for (const int score : {100, 90, 89, 75, 74, 50, 49, 25, 24, 0}) letters += band_of(score).letter;
  EXPECT_EQ(letters, "AABBCCDDFF");
}

TEST(Grade, AnExactSetOfCapabilitiesIsJudgedBySizeAndContent) {
  Posture posture{.privileged = {Answer::kNo}, .capabilities = {Baseline::kExact}};
  EXPECT_EQ(grade(posture).score, 20);
  posture.named_capabilities = {"CHOWN",  "FOWNER",  "FSETID", "KILL",  "SETFCAP",
                                "SETGID", "SETPCAP", "SETUID", "MKNOD", "NET_RAW"};
  EXPECT_EQ(grade(posture).score, 6);
  posture.named_capabilities.insert("AUDIT_WRITE");
  EXPECT_EQ(grade(posture).score, 4);
  posture.named_capabilities.insert("SYS_ADMIN");
  EXPECT_EQ(grade(posture).score, 0);
}

TEST(Readings, DirectoriesThatHoldASocket) {
  for (const char* source :
       {"/", "//", "/..", "/var/", "/etc/../run", "/var/run/k3s/containerd", "/run/user/7"})
    EXPECT_EQ(exposes_socket({source, "/x"}), Answer::kYes) << source;
  for (const char* source :
       {"", "run", "/var/lib", "/running", "/run/user/me", "/run/user/podman", "/var/var"})
    EXPECT_EQ(exposes_socket({source, "/x"}), Answer::kNo) << source;
}

TEST(Readings, APolicysPatternKnowsTheSameDirectories) {
  regex_t pattern;
  ASSERT_EQ(::regcomp(&pattern, socket_directory_pattern().c_str(), REG_EXTENDED | REG_NOSUB), 0);
  constexpr std::array kParts{"var", "run",    "run",  "user", "17", "docker", "containerd",
                              "k3s", "podman", "crio", ".",    "",   ".run"};
  std::mt19937 random(1);
  for (int round = 0; round < 20'000; ++round) {
    std::string path;
    for (size_t count = 1 + random() % 5; count > 0; --count)
      path += std::string("/") + kParts.at(random() % kParts.size());
    EXPECT_EQ(::regexec(&pattern, path.c_str(), 0, nullptr, 0) == 0, exposes_socket({path}) == Answer::kYes)
        << path;
  }
  ::regfree(&pattern);
}

// Each value of each input in turn, containers and lists too, is replaced by an expression.
TEST(Expressions, NeverRaiseAScoreOrFailAScan) {
  const auto read_task = [](const Node& task, Workloads& found) {
    read_task_definition(task, "task", found);
  };
  using Reader = void (*)(const Node&, Workloads&);
  for (
      const auto& [reader, text] : std::initializer_list<std::pair<Reader, std::string_view>>{
          {read_manifest, R"({"kind": "Pod", "spec": {"hostPID": true, "hostNetwork": true,
              "securityContext": {"runAsUser": 0, "runAsNonRoot": true, "seccompProfile": {"type": "Unconfined"}},
              "volumes": [{"name": "v", "hostPath": {"path": "/run"}}],
              "containers": [{"volumeMounts": [{"name": "v", "mountPath": "/m", "subPath": "docker"}], "securityContext":
                {"readOnlyRootFilesystem": false, "capabilities": {"drop": ["ALL"], "add": ["ALL"]}}}]}})"},
          {read_manifest,
           R"({"kind": "Pod", "spec": {"hostPID": false, "containers": [{"securityContext": {"runAsUser": 1}}],
              "initContainers": [{"securityContext": {"privileged": true, "capabilities": {"drop": ["ALL"]}}}]}})"},
          {read_task,
           R"({"networkMode": "host", "pidMode": "host", "volumes": [{"host": {"sourcePath": "/run"}}],
              "containerDefinitions": [{"user": "0", "dockerSecurityOptions": ["seccomp=unconfined"],
                "linuxParameters": {"capabilities": {"drop": ["ALL"], "add": ["ALL"]}}}]})"}}) {
    const NodePtr document = read_json(text, "input");
    const auto score_hiding = [&, read = reader](int chosen, int& seen) {
      Workloads found("test");
      read(*hide_expressions(*document, [&](const Node& /*node*/) { return seen++ == chosen ? "$X" : ""; }),
           found);
      const Postures postures = found.take();
      return weakest(grade_each(postures)).score;
    };
    int nodes = 0;
    const int known = score_hiding(-1, nodes);
    for (int chosen = 0, seen = 0; chosen < nodes; ++chosen, seen = 0)
      EXPECT_LE(score_hiding(chosen, seen), known) << chosen << text;
  }
}

TEST(Readings, SpellingsOfRoot) {
  const auto user = [](const char* text) {
    return read_user({.kind = Node::Kind::kText, .value = text}).value;
  };
  for (const char* text : {"", " root :1", ":5", "+0", "-00"}) EXPECT_EQ(user(text), User::kRoot) << text;
  for (const char* text : {"10", "1:0", "rooted", "+"}) EXPECT_EQ(user(text), User::kNonRoot) << text;
}

}  // namespace
}  // namespace ironctl::scan
