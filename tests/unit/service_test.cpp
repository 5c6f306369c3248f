// What keeps a server's clients within bounds, and a copy within its destination.
#include <random>

#include "base/text.hpp"
#include "http/clients_file.hpp"
#include "http/throttle.hpp"
#include "mcp/sessions.hpp"
#include "mcp/tools.hpp"
#include "runtime/diagnosis.hpp"
#include "support.hpp"
#include "wire/tree_transfer.hpp"

namespace ironctl {
namespace {

TEST(Budget, AdmitsExactlyWhatFitsBothTheQuotaAndTheCapacity) {
  std::mt19937 dice(1);
  mcp::Budget budget({100, mcp::kUnlimited, mcp::kUnlimited, mcp::kUnlimited});
  const std::array tenants{mcp::Tenant{"a", "", {60, 0, 0, 0}}, mcp::Tenant{"b"}};
  std::array<uint64_t, 2> used{};
  std::vector<std::tuple<std::shared_ptr<mcp::Budget::Share>, size_t, uint64_t>> held;
  for (int round = 0; round < 2000; ++round) {
    const size_t who = dice() % 2;
    const uint64_t memory = 1 + dice() % 40;
    const bool fits =
        used[0] + used[1] + memory <= 100 && used.at(who) + memory <= tenants.at(who).quota.memory;
    try {
      held.emplace_back(budget.admit(tenants.at(who), {.memory = memory}), who, memory);
      used.at(who) += memory;
      ASSERT_TRUE(fits);
    } catch (const Error& error) {
      ASSERT_TRUE(!fits && error.code() == mcp::kServerBusy);
      const auto gone = held.begin() + static_cast<long>(dice() % held.size());
      if (dice() % 2 == 0) std::get<0>(*gone)->release();
      used.at(std::get<1>(*gone)) -= std::get<2>(*gone);
      held.erase(gone);
    }
    ASSERT_EQ(budget.used().memory, used[0] + used[1]);
  }
}

TEST(Throttle, GivesABurstAndThenOneGuessASecond) {
  Clock::time_point now = Clock::now();
  http::Throttle throttle([&] { return now; });
  EXPECT_TRUE(throttle.may_accept("proxy", "known"));
  for (int guess = 0; guess < http::Throttle::kBurst; ++guess) EXPECT_TRUE(throttle.may_refuse("proxy"));
  EXPECT_FALSE(throttle.may_refuse("proxy"));
  EXPECT_FALSE(throttle.may_accept("proxy", "guessed"));
  EXPECT_TRUE(throttle.may_accept("proxy", "known"));
  EXPECT_TRUE(throttle.may_accept("elsewhere", "guessed"));
  now += http::Throttle::kInterval;
  EXPECT_TRUE(throttle.may_refuse("proxy"));
  EXPECT_FALSE(throttle.may_refuse("proxy"));
}

TEST(ClientsFile, ReadsAsPeopleSaveIt) {
  const auto entries = http::parse_clients_file(
      "\xef\xbb\xbf{\"Clients\": {\r\n // Ours.\r\n \"CI-1\": {\"Tokens\": [\" a \", \"b\",], "
      "\"Max-Memory\": \"1G\", "
      "\"max_cpus\": 0.5, \"max_calls\": \"2\", \"profile\": \"Small\"}}}");
  ASSERT_EQ(entries.size(), 1);
  const auto& [name, profile, quota] = entries[0].tenant;
  EXPECT_THAT(entries[0].tokens, ElementsAre("a", "b"));
  EXPECT_EQ(std::tuple(name, profile, quota.memory, quota.millicpus, quota.calls, quota.sessions),
            std::tuple("CI-1", "small", kGiB, 500, 2, mcp::kUnlimited));
}

TEST(ClientsFile, NamesTheLineOfAMistakeAndNoToken) {
  for (const auto& [text, words] : std::map<std::string, std::string>{
           {"{\"clients\": {\"a\": {\"token\": \"SECRET\"},\n\"b\": {\"token\": \"SECRET\"}}}",
            "line 2: this token is there twice"},
           {"{\"clients\": {\n\"a\": {}}}", "line 2: this client has no token"},
           {R"({"clients": {"a": "SECRET"}})", "an object is needed"},
           {R"({"clients": {"a": {"token": "SECRET)", "line 1"},
           {R"({"clients": {"a": {"token": "SECRET\u0001"}}})", "printable ASCII"},
           {R"({"clients": {"": {"token": "SECRET"}}})", "a client's name"},
           {R"({"version": 2})", "Upgrade"}}) {
    EXPECT_THAT(failure_of([&, &typed = text] { http::parse_clients_file(typed); }),
                testing::AllOf(HasSubstr(words), testing::Not(HasSubstr("SECRET"))));
  }
}

TEST(Handle, NamesAReplicaOnlyByANumber) {
  EXPECT_EQ(mcp::replica_of("s-12-ab"), 12);
  for (const char* other : {"s-ab", "s-host-ab", "s-1.2-ab", "x-1-ab", ""})
    EXPECT_FALSE(mcp::replica_of(other)) << other;
}

TEST(WholeCharacters, AnyCutOfValidTextLeavesItsLongestValidStart) {
  const std::string_view text = "a\u00e9\u20ac\U0001F600b";
  for (size_t size = 0; size <= text.size(); ++size) {
    std::string_view longest = text.substr(0, size);
    while (valid_utf8(longest) != longest) longest.remove_suffix(1);
    EXPECT_EQ(whole_characters(text.substr(0, size)), longest);
  }
}

TEST(TreeTransfer, NoStreamReachesBesideItsTop) {
  using ItemKind = wire::TreeItem::Kind;
  std::mt19937 dice(1);
  const Scratch scratch;
  scratch.put("into/beside/file", "mine");
  const std::vector<std::string> names{"top", "top", "a", "a", "file", "..", ".", "", "beside"};
  const std::vector<std::string> targets{
      "..", "../beside", "../beside/file", scratch / "into/beside", "beside/file", "top/a/file"};
  int whole = 0;
  for (int round = 0; round < 1000; ++round) {
    std::string stream;
    for (int count = 0; count < 2; ++count) {
      std::string path = dice() % 8 == 0 ? names[dice() % names.size()] : "top";
      for (size_t depth = dice() % 3; depth > 0; --depth) path += "/" + names[dice() % names.size()];
      stream += wire::header_of(
          {static_cast<ItemKind>(1 + dice() % 7), path, targets[dice() % targets.size()], 0755});
    }
    scratch.put("stream", stream + wire::header_of({}));
    const Fd file = open_at(AT_FDCWD, scratch / "stream", O_RDONLY);
    wire::ItemReader in(file.get());
    whole +=
        failure_of([&] { wire::unpack_tree(in, "top", scratch / "into"); }) == "(nothing was thrown)" ? 1 : 0;
    ASSERT_THAT(list_dir_if_exists(scratch / "into"), testing::IsSubsetOf({"beside", "top"}));
    ASSERT_THAT(list_dir_if_exists(scratch / "into/beside"), ElementsAre("file"));
    ASSERT_EQ(read_file(scratch / "into/beside/file"), "mine");
    ASSERT_EQ(status_at(AT_FDCWD, scratch / "into/beside/file").value_or(FileStatus{}).st_nlink, 1);
    if (round % 4 == 0) remove_tree(AT_FDCWD, scratch / "into/top");
  }
  EXPECT_GT(whole, 50);
}

TEST(Pod, TheMissingRightIsNamed) {
  const auto cure = [](bool filtered, const std::string& failure) {
    return explain_blocked_namespaces({.in_pod = true, .has_seccomp_filter = filtered}, failure).cure;
  };
  EXPECT_THAT(cure(true, "cannot create a user namespace"), HasSubstr("seccompProfile"));
  EXPECT_THAT(cure(false, "cannot mount /proc in a user namespace"), HasSubstr("procMount: Unmasked"));
  EXPECT_THAT(cure(false, "cannot detach the mount namespace"), HasSubstr("appArmorProfile"));
}

}  // namespace
}  // namespace ironctl
