#include <nlohmann/json.hpp>

#include "base/json.hpp"
#include "base/locations.hpp"
#include "base/root_dir.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "mcp/id_finder.hpp"
#include "mcp/json_rpc.hpp"
#include "support.hpp"

namespace ironctl {
namespace {

using namespace std::string_literals;

TEST(Text, ReplacesWhatIsNotUtf8) {
  EXPECT_EQ(valid_utf8("aé€😀"), "aé€😀");
  EXPECT_EQ(valid_utf8("a\xff"), "a�");
  EXPECT_EQ(valid_utf8("\xc0\x80"), "��");
  EXPECT_EQ(valid_utf8("\xed\xa0\x80"), "���");
  EXPECT_EQ(valid_utf8("\xf4\x90\x80\x80"), "����");
}

TEST(Text, SpellsOutControlCharacters) {
  EXPECT_EQ(printable("é\x1b[2J\n\xc2\x9b"), "é\\x1b[2J\\n\\xc2\\x9b");
  EXPECT_EQ(printable("a\nb\r", "\n"), "a\nb\\x0d");
}

TEST(Units, ReadsSizesAsPeopleWriteThem) {
  for (const char* text : {"512m", "512M", "512MB", "512MiB", "512 Mi", "0.5g", "536870912"}) {
    EXPECT_EQ(parse_size(text, 0, kGiB), 512 * kMiB) << text;
  }
  for (const char* text :
       {"banana", "", "-1m", "1e3", "m", "1.2.3m", "2g", "12mm", "99999999999999999999999g"}) {
    EXPECT_THAT(failure_of([&] { parse_size(text, 0, kGiB); }), HasSubstr("is not a size from 0 to 1g"))
        << text;
  }
  EXPECT_THAT(failure_of([] { parse_number("nan", 0, 1); }), HasSubstr("not a number"));
}

TEST(Json, RefusesInputPastItsLimits) {
  EXPECT_TRUE(parse_json(std::string(64, '[') + std::string(64, ']')).is_array());
  EXPECT_THAT(failure_of([] { parse_json(std::string(1'000'000, '[')); }), HasSubstr("limit of 64 levels"));
  std::string wide = "[";
  for (size_t i = 0; i < kMaxJsonValues; ++i) wide += "0,";
  EXPECT_THAT(failure_of([&] { parse_json(wide + "0]"); }), HasSubstr("limit of 200000 values"));
  EXPECT_THAT(failure_of([] { parse_json("{}\0junk"s); }), HasSubstr("NUL"));
}

TEST(Json, ReadsALoneSurrogateAsTheReplacementCharacter) {
  EXPECT_EQ(parse_json(R"("a\ud83d")"), "a�");
  EXPECT_EQ(parse_json(R"("\uDE00\uD83D\n")"), "��\n");
  EXPECT_EQ(parse_json(R"("\ud83d\ud83d\ude00\ude00")"), "�😀�");
  EXPECT_EQ(parse_json(R"("\ud83d\u0041\ud7ff\ue000")"), "�A\ud7ff\ue000");
  EXPECT_EQ(parse_json(R"("\\ud83d\\\ud83d\\ude00")"), R"(\ud83d\�\ude00)");
  EXPECT_EQ(parse_json(R"({"\ud83d": 1})"), (Json{{"�", 1}}));
  for (const char* text : {R"("\ud83")", R"("\ud83d)", R"("\ud83d\)", R"("\ud83d\ude0")", R"(\ud83d)"})
    EXPECT_THAT(failure_of([&] { parse_json(text); }), HasSubstr("not valid JSON")) << text;
}

TEST(JsonRpc, OnlyIdsKeepTheirLoneSurrogates) {
  const std::string id = R"("\udc00�\"\\ud83d)"
                         "\ue83d\ud7ff"
                         R"(😀\udbff")";
  const Json batch = mcp::parse_message(R"([7, {"id":)" + id + R"(, "params": {"requestId": "\uD800",
      "_meta": {"progressToken": "\udfff"}, "arguments": {"id": "\ud800"}}}])");
  const Json& params = batch.at(1).at("params");
  EXPECT_EQ(mcp::dump_id(batch.at(1).at("id")), id);
  EXPECT_EQ(mcp::dump_id(params.at("requestId")), R"("\ud800")");
  EXPECT_EQ(mcp::dump_id(params.at("_meta").at("progressToken")), R"("\udfff")");
  EXPECT_EQ(params.at("arguments").at("id"), "�");
}

TEST(JsonRpc, FindsTheIdOfACompleteObjectWhereverItStands) {
  const std::string longest = '"' + std::string(mcp::kMaxFoundId - 2, 'x') + '"';
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"({"id":1,"params":{"id":2}})", "1"},
      {R"( { "params" : [{"id":2}, "}"] , "id" : -3 } )", "-3"},
      {R"({"a":"\",\"id\":2\\","id":"b, }"})", R"("b, }")"},
      {R"({"id":1,"\u0069d":"\ud83d"})", R"("\ud83d")"},
      {"{\"a\":\"\xff\t\0\",\"id\":4}"s, "4"},
      {R"({"a":)" + std::string(1000, '[') + std::string(1000, ']') + R"(,"id":5})", "5"},
      {R"({"id": )" + longest + " }", longest},
      {R"({"id":"x)" + longest.substr(1) + "}", "null"},
      {R"({"params":{"id":2}})", "null"},
      {R"({"a":"id","id2":1})", "null"},
      {R"({"id":1,"a":{})", "null"},
      {R"({"id":1,"a":"})", "null"},
      {R"({"id":1}{)", "null"},
      {R"({"id":1])", "null"},
      {R"([{"id":1}])", "null"},
      {R"({"id":1 2})", "null"},
      {R"({"id":1.5})", "null"},
      {R"({"id":1,"id":[1]})", "null"},
      {"{\"id\":\"\xff\"}", "null"},
  };
  for (const auto& [text, id] : cases) {
    mcp::IdFinder finder;
    for (const char& byte : text) finder.feed({&byte, 1});
    EXPECT_EQ(mcp::dump_id(finder.id()), id) << text;
    EXPECT_EQ(mcp::dump_id(mcp::find_id(text)), id) << text;
  }
}

TEST(Json, ReadsTypedFilesLikeCleanOnes) {
  const Json clean = parse_json(R"({"a": ["x,]", "//"]})");
  EXPECT_EQ(parse_typed_json("\xef\xbb\xbf{ // why\r\n\"a\": [\"x,]\", \"//\", /* , */ ],\r\n}"), clean);
  EXPECT_EQ(parse_typed_json("\xff\xfe[\0001\0]\0"s), Json::array({1}));
  EXPECT_THAT(failure_of([] { parse_typed_json(R"({"a": 1, "a": 2})"); }), HasSubstr("'a' appears twice"));
  EXPECT_THAT(failure_of([] { parse_typed_json("{\n\n oops}"); }), HasSubstr("line 3"));
}

TEST(Paths, AreCleanedAsText) {
  EXPECT_EQ(absolute_path("../../x/./y//", "/a"), "/x/y");
  EXPECT_TRUE(is_within("/a/b", "/a"));
  EXPECT_FALSE(is_within("/ab", "/a"));
}

TEST(RootDir, KeepsLinksInside) {
  const Scratch scratch;
  scratch.put("secret");
  scratch.put("root/etc/passwd", "inside");
  ASSERT_EQ(::symlink("/etc", (scratch / "root/absolute").c_str()), 0);
  ASSERT_EQ(::symlink("../../..", (scratch / "root/up").c_str()), 0);
  ASSERT_EQ(::symlink("loop", (scratch / "root/loop").c_str()), 0);
  const RootDir root(scratch / "root");
  EXPECT_EQ(root.find("absolute/passwd")->status.st_size, 6);
  EXPECT_EQ(root.find("up/etc/../absolute/passwd")->path, "/etc/passwd");
  EXPECT_FALSE(root.find("up/secret"));
  EXPECT_FALSE(root.find("../secret"));
  EXPECT_EQ(root.resolve("/absolute/new/file"), "/etc/new/file");
  EXPECT_THAT(failure_of([&] { return root.find("loop"); }), HasSubstr("Too many levels"));
}

TEST(RootDir, TellsEveryStepOfAChainOfLinks) {
  const Scratch scratch;
  scratch.put("bin/dash");
  scratch.put("home/other");
  ASSERT_EQ(::symlink("../home/middle", (scratch / "bin/sh").c_str()), 0);
  ASSERT_EQ(::symlink("/bin/dash", (scratch / "home/middle").c_str()), 0);
  const RootDir root(scratch / ".");
  EXPECT_THAT(root.steps_to("/bin/sh"),
              ElementsAre("/bin", "/bin/sh", "/home", "/home/middle", "/bin", "/bin/dash"));
  EXPECT_THAT(root.steps_to("/bin/none/../../home"), ElementsAre("/bin", "/bin/none", "/bin", "/", "/home"));
}

TEST(Files, RemovesDeepAndReadOnlyTreesWithoutFollowingLinks) {
  const Scratch scratch;
  scratch.put("kept/file");
  scratch.put("tree/locked/file");
  ASSERT_EQ(::symlink("../kept", (scratch / "tree/link").c_str()), 0);
  ASSERT_EQ(::chmod((scratch / "tree/locked").c_str(), 0), 0);
  Fd deep = open_dir(scratch / "tree");
  for (int depth = 0; depth < 3000; ++depth) {
    ASSERT_EQ(::mkdirat(deep.get(), "d", 0700), 0);
    deep = open_at(deep.get(), "d", O_RDONLY);
  }
  remove_tree(AT_FDCWD, scratch / "tree");
  EXPECT_FALSE(exists(scratch / "tree"));
  EXPECT_TRUE(exists(scratch / "kept/file"));
}

TEST(OwnedDir, IsSweptOnlyWithoutAnOwner) {
  const Scratch scratch;
  const OwnedDir live(scratch / "dirs", "");
  OwnedDir left(scratch / "dirs", "");
  left.abandon();
  sweep_owned_dirs(scratch / "dirs");
  EXPECT_TRUE(exists(live.path()));
  EXPECT_FALSE(exists(left.path()));
}

}  // namespace
}  // namespace ironctl
