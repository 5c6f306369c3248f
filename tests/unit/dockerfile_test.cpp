#include "base/dockerfile.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "base/error.hpp"

namespace ironctl {
namespace {

std::string expand_with_a_path(std::string_view word) {
  return Dockerfile().expand(word, [](std::string_view name) -> std::optional<std::string> {
    if (name == "P") return "a/b/c.tar.gz";
    if (name == "HIDDEN") return std::string(1, '\0');
    return name == "EMPTY" ? std::optional<std::string>("") : std::nullopt;
  });
}

TEST(Dockerfile, HasStagesFlagsAndBothFormsOfACommand) {
  const Dockerfile file = Dockerfile::parse(R"(ARG V=1
from --platform=$P a:$V As Build
RUN --mount=type=cache,target="/a b" --network=none make \
  # a comment

  all
CMD ["a", "b c"]
CMD ['a']
FROM build
)",
                                            "f");
  ASSERT_EQ(file.stages.size(), 2);
  EXPECT_EQ(file.global_args.at(0).text, "V=1");
  const BuildStage& stage = file.stages[0];
  EXPECT_EQ(stage.base, "a:$V");
  EXPECT_EQ(stage.name, "build");
  EXPECT_EQ(stage.from.flag("platform"), "$P");
  EXPECT_THAT(stage.steps.at(0).flags,
              testing::ElementsAre("--mount=type=cache,target=\"/a b\"", "--network=none"));
  EXPECT_EQ(stage.steps[0].text, "make   all");
  EXPECT_THAT(stage.steps.at(1).array, testing::Optional(testing::ElementsAre("a", "b c")));
  EXPECT_EQ(stage.steps[1].line, 7);
  EXPECT_FALSE(stage.steps.at(2).array);
}

TEST(Dockerfile, HereDocumentsAreTakenWhole) {
  const Dockerfile file =
      Dockerfile::parse("FROM a\nRUN cat <<A 3<<-'B' \"<<C\" <<<D\n# x \\\n\nA\n\t$y\n\tB\nUSER u", "f");
  const std::vector<HereDocument>& documents = file.stages[0].steps.at(0).here_documents;
  ASSERT_EQ(documents.size(), 2);
  EXPECT_EQ(documents[0].content, "# x \\\n\n");
  EXPECT_EQ(documents[1].content, "$y\n");
  EXPECT_TRUE(documents[0].expands && !documents[1].expands);
  EXPECT_EQ(file.stages[0].steps.at(1).line, 8);
}

TEST(Dockerfile, ADirectiveCountsOnlyAtTheTop) {
  EXPECT_EQ(Dockerfile::parse("# syntax=x\n# Escape = `\nFROM a", "f").escape, '`');
  EXPECT_EQ(Dockerfile::parse("# note\n# escape=`\nFROM a", "f").escape, '\\');
}

TEST(Dockerfile, Substitutions) {
  for (const auto& [word, expected] : std::initializer_list<std::pair<std::string_view, std::string_view>>{
           {"$P.x", "a/b/c.tar.gz.x"},
           {"'$P'\\$P\"\\$\\a\"$", "$P$P$\\a$"},
           {"${NO:-${EMPTY:-'}'}}", "}"},
           {"${EMPTY-x}${EMPTY+y}${EMPTY:+z}${NO+z}$NO", "y"},
           {"${P#*/}", "b/c.tar.gz"},
           {"${P##*/}", "c.tar.gz"},
           {"${P%.*}", "a/b/c.tar"},
           {"${P%%.*}", "a/b/c"},
           {"${HIDDEN:+x}", {"\0", 1}}})
    EXPECT_EQ(expand_with_a_path(word), expected) << word;
  for (const char* word : {"${P", "${}", "\"a", "${NO:?why}", "${P/a/b}", "${P:"})
    EXPECT_THROW(expand_with_a_path(word), Error) << word;
}

TEST(Dockerfile, AQuotedValueComesBackWhereverItsLineIsContinued) {
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    std::string value;
    std::string line = "ENV A=1 B=\"";
    for (size_t length = random() % 12; length > 0; --length) {
      const char c = std::string_view("ab =\"'${}<")[random() % 10];
      value += c;
      line +=
          std::string(random() % 4 == 0 ? "\\\r\n# note\r\n" : "") + (c == '"' || c == '$' ? "\\" : "") + c;
    }
    const Dockerfile file = Dockerfile::parse("FROM a\n" + line + "\" C=3\n", "f");
    const std::vector<DockerfileAssignment> found = file.assignments(file.stages[0].steps.at(0));
    ASSERT_EQ(found.size(), 3) << line;
    EXPECT_EQ(expand_with_a_path(found[1].value.value_or("none")), value) << line;
  }
}

}  // namespace
}  // namespace ironctl
