// What a guest says of its root, and what a build takes of its context.
#include <sys/mman.h>
#include <unistd.h>

#include <random>

#include "builder/context.hpp"
#include "image/unpack/package_manager.hpp"
#include "sandbox/root_changes.hpp"
#include "support.hpp"

namespace ironctl {
namespace {

using wire::TreeItem;

TreeItem directory_item(const std::string& path,
                        std::optional<std::vector<std::string>> names = std::nullopt) {
  return {.kind = TreeItem::Kind::kDirectory, .path = path, .names = std::move(names)};
}

TreeItem link_item(TreeItem::Kind kind, const std::string& path, const std::string& target) {
  return {.kind = kind, .path = path, .target = target};
}

std::vector<TreeItem> pass_through(RootChanges& changes, const std::vector<TreeItem>& items) {
  const Fd file(::memfd_create("items", 0));
  wire::ItemWriter out(file.get());
  for (const TreeItem& item : items) out.add(item);
  out.finish();
  ::lseek(file.get(), 0, SEEK_SET);
  std::vector<TreeItem> passed;
  changes.read(file.get(), [&](const TreeItem& item, wire::ItemReader& /*in*/) { passed.push_back(item); });
  return passed;
}

std::vector<std::string> removed_by(RootChanges& changes, const std::vector<TreeItem>& items) {
  std::vector<std::string> paths;
  for (const TreeItem& item : pass_through(changes, items)) {
    if (item.kind == TreeItem::Kind::kRemoved) paths.push_back(item.path);
  }
  return paths;
}

TEST(RootChanges, EachStreamIsComparedWithTheOneBefore) {
  const Scratch base;
  for (const char* name : {"a/kept", "a/gone", "b/old"}) base.put(name);
  RootChanges changes({.rootfs = base / ""});
  EXPECT_THAT(removed_by(changes, {directory_item("/", {{"a"}}), directory_item("/a", {{"kept", "new"}})}),
              ElementsAre("/b", "/a/gone"));
  EXPECT_THAT(removed_by(changes, {directory_item("/", {{"a", "b"}}), directory_item("/a", {{"kept"}}),
                                   directory_item("/b", {{"other"}})}),
              ElementsAre("/a/new"));
}

TEST(RootChanges, NoStreamGetsAnEntryBelowALinkOrOutsideTheRoot) {
  const Scratch base;
  const std::vector<std::string> paths{"/a", "/a/b", "/b", "/a/b/c", "/../a", "a", "/a/", "//a", ""};
  std::mt19937 random(17);
  size_t accepted = 0;
  for (int round = 0; round < 3000; ++round) {
    std::vector<TreeItem> items{directory_item("/")};
    while (items.size() == 1 || random() % 2 == 0)
      items.push_back(link_item(static_cast<TreeItem::Kind>(1 + random() % 7), paths[random() % paths.size()],
                                paths[random() % paths.size()]));
    RootChanges changes({.rootfs = base / ""});
    std::map<std::string, TreeItem::Kind> kinds{{"", TreeItem::Kind::kDirectory}};
    try {
      items = pass_through(changes, items);
    } catch (const Error&) {
      continue;
    }
    ++accepted;
    for (const TreeItem& item : items) {
      ASSERT_LT(std::ranges::find(paths, item.path) - paths.begin(), 4) << item.path;
      ASSERT_EQ(kinds[item.path.substr(0, item.path.rfind('/'))], TreeItem::Kind::kDirectory);
      ASSERT_TRUE(item.kind != TreeItem::Kind::kHardLink || kinds[item.target] == TreeItem::Kind::kFile);
      ASSERT_TRUE(kinds.emplace(item.path, item.kind).second);
    }
  }
  EXPECT_GT(accepted, 100U);
}

TEST(DockerIgnore, PatternsStartAtTheRootAndTheLastOneDecides) {
  const builder::IgnoreFile file(
      "\xef\xbb\xbf# a\r\n*.md\r\n!README.md\r\n /out/ \r\n**/*.log\r\n./a/../b?\r\n");
  for (const char* path : {"x.md", "out", "out/deep/file", "x.log", "deep/er/x.log", "b1"})
    EXPECT_TRUE(file.excludes(path)) << path;
  for (const char* path : {"README.md", "docs/x.md", "src/out", "# a", "b", "x.logs"})
    EXPECT_FALSE(file.excludes(path)) << path;
}

TEST(DockerIgnore, OnlyAnExceptionThatCanMatchBelowADirectoryOpensIt) {
  const builder::IgnoreFile file("*\n!keep.log\n!s*/main/**/x\n");
  for (const char* path : {"src", "src/main", "src/main/deep/er"})
    EXPECT_TRUE(file.may_want_below(path)) << path;
  for (const char* path : {"node_modules", "src/test", "keep.log"})
    EXPECT_FALSE(file.may_want_below(path)) << path;
}

TEST(PackageSources, LoseTheirLoginsAndNothingElse) {
  EXPECT_EQ(without_logins("deb https://me:a@b@host/x@y main\nURIs: http://host/ http://t@other"),
            "deb https://host/x@y main\nURIs: http://host/ http://other");
}

}  // namespace
}  // namespace ironctl
