#include <random>

#include "checkpoint/line_diff.hpp"
#include "checkpoint/refs.hpp"
#include "checkpoint/undo.hpp"
#include "support.hpp"
#include "workspace/git_files.hpp"

namespace ironctl {
namespace {

TEST(MergeLines, KeepsEditsToDifferentLinesEvenIfTheyTouch) {
  EXPECT_EQ(merge_lines("a\nb\nc\n", "A\nb\nc\n", "a\nB\nc\n"), "A\nB\nc\n");
  EXPECT_EQ(merge_lines("a\nb\nc\n", "b\nc\n", "a\nb\nc\nd"), "b\nc\nd");
  EXPECT_EQ(merge_lines("a\n", "A\n", "a\nb\n"), "A\nb\n");
  // As after an apply that was killed.
  EXPECT_EQ(merge_lines("a\nb\nc\n", "A\nB\nc\n", "a\nB\nc\n"), "A\nB\nc\n");
}

TEST(MergeLines, RefusesWhatHasNoOneAnswer) {
  EXPECT_FALSE(merge_lines("a\n", "b\n", "c\n"));
  EXPECT_FALSE(merge_lines("a\nb\nc\n", "a\nc\n", "a\nB\nc\n"));
  EXPECT_FALSE(merge_lines("a\n", "a\nb\n", "a\nc\n"));
  EXPECT_FALSE(merge_lines("a\n", "A\nb\n", "a\nb\n"));
  EXPECT_FALSE(merge_lines("a\n", "A", "a\nb\n"));
}

std::string index_entry(int version, char time, const std::string& path, const std::string& stored_name) {
  std::string entry =
      std::string(24, time) + std::string(36, 'x') + '\0' + static_cast<char>(path.size()) + stored_name;
  return entry.append(version == 4 ? 1 : 8 - entry.size() % 8, '\0');
}

std::string index_file(int version, char time) {
  using namespace std::string_literals;
  return "DIRC\0\0\0"s + static_cast<char>(version) + "\0\0\0\2"s +
         index_entry(version, time, "d/a", version == 4 ? "\0d/a"s : "d/a") +
         index_entry(version, time, "d/bc", version == 4 ? "\1bc" : "d/bc") + std::string(20, 's');
}

TEST(GitIndex, MeansItsEntriesInAnyVersion) {
  for (const int version : {2, 3, 4}) {
    const std::string index = index_file(version, 't');
    EXPECT_THAT(paths_in_index(index), ElementsAre("d/a", "d/bc"));
    EXPECT_EQ(meaning_of_index(index, 1), meaning_of_index(index_file(2, 'u'), 1));
    EXPECT_NE(meaning_of_index(index, 1), meaning_of_index(std::string(index).replace(60, 1, "y"), 1));
    for (size_t size = 0; size + 30 < index.size(); ++size)
      EXPECT_EQ(meaning_of_index(index.substr(0, size), 1), 0);
  }
}

TEST(GitFiles, NamesAreReadAsGitReadsThem) {
  EXPECT_EQ(within_repository("a/.git/refs/heads/objects/x"), "refs/heads/objects/x");
  EXPECT_EQ(within_repository(".git/modules/libs/x/objects/ab"), "objects/ab");
  EXPECT_EQ(within_repository(".git/worktrees/w/HEAD"), "HEAD");
  EXPECT_EQ(within_repository("x.git/HEAD"), "");
  EXPECT_TRUE(is_ref_name("refs/heads/a/b-1.0"));
  for (const char* name :
       {"config", "refs/../config", "refs/a/.b", "refs/a.lock", "refs/a b", "refs/a/", "refs/a\nb"})
    EXPECT_FALSE(is_ref_name(name)) << name;
}

class CheckpointTest : public testing::Test {
 protected:
  CheckpointTest() { scratch.put("work/file", "old\n"); }

  [[nodiscard]] std::vector<std::string> names() const { return list_dir_if_exists(place.root); }

  void run(const std::string& command, const std::function<void()>& effect) {
    History history(store, place);
    const RunningCommand running = history.begin(history.advance().root, command, {});
    effect();
    history.advance(&running);
  }

  Scratch scratch;
  TreePlace place{scratch / "work", scratch / "work"};
  CheckpointStore store{scratch / "state", place.root};
};

TEST_F(CheckpointTest, ContentHasOneIdHoweverItIsRead) {
  std::mt19937 random(1);
  for (const size_t size : {size_t{0}, size_t{kMaxChunk}, size_t{kMaxChunk + 1}, size_t{9 * kMiB}}) {
    std::string bytes(size, '\0');
    for (size_t at = size - std::min<size_t>(size, 200'000); at < size; ++at)
      bytes[at] = static_cast<char>(random());
    const Fd file = open_at(AT_FDCWD, scratch / std::to_string(size), O_RDWR | O_CREAT);
    write_sparsely(file, bytes, 0);
    const Content content = store.put(file, size);
    EXPECT_EQ(content.id, cut_into_chunks(store.seed(), bytes).id);
    EXPECT_NE(content.id, cut_into_chunks(store.seed() + 1, bytes).id);
    EXPECT_TRUE(store.read({.size = content.size, .id = content.id}) == bytes);
  }
}

TEST_F(CheckpointTest, ASaveAfterThePlanIsPutBack) {
  scratch.put("work/doomed", "old\n");
  TreeEdit edit(store, place);
  for (const char* name : {"file", "new", "other"}) edit.put(RelPath(name), text_entry(store, "ours\n"));
  edit.put(RelPath("doomed"), {});
  for (const char* name : {"work/file", "work/new", "work/doomed"}) scratch.put(name, "saved\n");
  const TreeWriter::Outcome outcome = edit.writer().write(edit.changes(), "token");
  EXPECT_THAT(outcome.raced, ElementsAre(RelPath("doomed"), RelPath("file"), RelPath("new")));
  EXPECT_THAT(names(), ElementsAre("doomed", "file", "new", "other"));
  for (const char* name : {"work/file", "work/new", "work/doomed"})
    EXPECT_EQ(read_file(scratch / name), "saved\n");
}

TEST_F(CheckpointTest, ASweepKeepsWhatARunningCommandNeedsAndWaitsForOthers) {
  const ObjectId old = cut_into_chunks(store.seed(), "old\n").id;
  store.set_count(1);
  std::optional<RunningCommand> running;
  {
    History history(store, place);
    running = history.begin(history.advance().root, "long", {});
    EXPECT_FALSE(sweep_store(store));
  }
  for (const char* text : {"one", "two"}) run(text, [&] { scratch.put("work/file", text); });
  EXPECT_TRUE(sweep_store(store) && store.contains(old));
  running.reset();
  EXPECT_TRUE(sweep_store(store) && !store.contains(old));
  History history(store, place);
  undo(history, {});
  EXPECT_EQ(read_file(scratch / "work/file"), "one");
}

TEST_F(CheckpointTest, AShortCommandsChangesAreNotThoseOfALongOneBesideIt) {
  History history(store, place);
  const RunningCommand server = history.begin(history.advance().root, "server", {});
  run("edit", [&] { scratch.put("work/new"); });
  undo(history, {});
  history.advance(&server);
  std::vector<std::string> commands;
  for (const Checkpoint& step : history.steps()) commands.push_back(step.command);
  EXPECT_THAT(commands, ElementsAre("edit", "ironctl undo (of 1)"));
}

TEST_F(CheckpointTest, AllOfALongCommandIsUndoneButNotAShortOneInBetween) {
  History history(store, place);
  const RunningCommand running = history.begin(history.advance().root, "long", {});
  scratch.put("work/early");
  run("short", [&] { scratch.put("work/other"); });
  scratch.put("work/late");
  history.advance(&running);
  EXPECT_EQ(undo(history, {}).undone.size(), 2);
  EXPECT_THAT(names(), ElementsAre("file", "other"));
}

TEST_F(CheckpointTest, RefsAreMergedByValueWhereverTheyAreStored) {
  const std::string a(40, 'a');
  const std::string b(40, 'b');
  const std::string c(40, 'c');
  const auto line = [](const std::string& id, const std::string& name) {
    return id + " refs/" + name + "\n";
  };
  for (const char* name : {"work/.git/refs/heads/moved", "work/.git/refs/heads/both"})
    scratch.put(name, a + "\n");
  run("move", [&] {
    for (const char* name : {"heads/moved", "heads/both", "tags/new"})
      scratch.put(std::string("work/.git/refs/") + name, b + "\n");
  });
  remove_tree(AT_FDCWD, scratch / "work/.git/refs");
  const std::string heads = line(c, "heads/both") + line(b, "heads/moved");
  scratch.put("work/.git/packed-refs", heads + line(b, "tags/new") + "^" + c + "\n" + line(c, "tags/users"));
  History history(store, place);
  EXPECT_THAT(undo(history, {}).edit.conflicts, ElementsAre(RelPath(".git/refs/heads/both")));
  EXPECT_EQ(read_file(scratch / "work/.git/packed-refs"), heads + line(c, "tags/users"));
  EXPECT_EQ(read_file(scratch / "work/.git/refs/heads/moved"), a + "\n");
}

TEST_F(CheckpointTest, WhatIsTooDeepOrIronctlsOwnIsLeftOut) {
  std::string deep = "d";
  for (size_t i = 0; i < kMaxTreeDepth; ++i) deep += "/d";
  scratch.put("work/" + deep + "/file");
  scratch.put("work/state/secret");
  place.hide(HostPath(scratch / "work/state"));
  const Snapshot snapshot = History(store, place).advance();
  EXPECT_THAT(snapshot.failures, ElementsAre(OmittedPath{deep, Omission::kTooDeep}));
  EXPECT_TRUE(entry_at(store, snapshot.root, RelPath("state")).is_opaque());
}

}  // namespace
}  // namespace ironctl
