#include <gtest/gtest.h>

#include "scan/grade.hpp"
#include "scan/readings.hpp"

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

TEST(Readings, SpellingsOfRoot) {
  const auto user = [](const char* text) {
    return read_user({.kind = Node::Kind::kText, .value = text}).value;
  };
  for (const char* text : {"", " root :1", ":5", "+0", "-00"}) EXPECT_EQ(user(text), User::kRoot) << text;
  for (const char* text : {"10", "1:0", "rooted", "+"}) EXPECT_EQ(user(text), User::kNonRoot) << text;
}

}  // namespace
}  // namespace ironctl::scan
