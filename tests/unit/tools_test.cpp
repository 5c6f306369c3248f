// What a sandbox gets of the user's own tools and settings, and what it never gets.
#include <unistd.h>

#include "image/unpack/package_settings.hpp"
#include "sandbox/advice.hpp"
#include "support.hpp"
#include "workspace/git_settings.hpp"
#include "workspace/toolchains.hpp"

namespace ironctl {
namespace {

class UsersTools : public testing::Test {
 protected:
  UsersTools() { tree_.put("home/project/file"); }

  void link(const std::string& name, const std::string& target) const {
    make_dirs(HostPath(tree_ / name).parent());
    ASSERT_EQ(::symlink((tree_ / target).c_str(), (tree_ / name).c_str()), 0);
  }
  void program(const std::string& name) const {
    tree_.put(name);
    ASSERT_EQ(::chmod((tree_ / name).c_str(), 0755), 0);
  }
  // Those in the scratch tree, and from its top.
  std::vector<std::string> shown(const std::vector<std::string>& path) {
    policy_.caller.variables["HOME"] = tree_ / "home";
    policy_.caller.variables["PATH"] = "";
    for (const std::string& directory : path) policy_.caller.variables["PATH"] += tree_ / directory + ":";
    std::vector<std::string> sources;
    for (const Mount& mount : Toolchains::find(policy_, {}).mounts) {
      if (mount.source.str().starts_with(tree_ / ""))
        sources.push_back(mount.source.str().substr((tree_ / "").size()));
    }
    return sources;
  }

  Scratch tree_;
  Policy policy_{.image = "host", .workspace = HostPath(tree_ / "home/project"), .toolchains = true};
};

TEST_F(UsersTools, TheTablesRowsDoNotDependOnPath) {
  for (const char* name :
       {"home/.cargo/bin/cargo", "home/.cargo/credentials.toml", "home/.nvm/versions/node/v1/bin/node"})
    tree_.put(name);
  EXPECT_THAT(shown({}), ElementsAre("home/.cargo/bin", "home/.nvm"));
  EXPECT_EQ(shown({"home/.nvm/versions/node/v1/bin", "home/.cargo", "home"}), shown({}));
  policy_.deny_paths = {tree_ / "home/.car*"};
  EXPECT_THAT(shown({}), ElementsAre("home/.nvm"));
  policy_.toolchains = false;
  EXPECT_THAT(shown({}), ElementsAre());
}

TEST_F(UsersTools, PathLeadsToAnInstallationButNotToWhatLiesBesideIt) {
  for (const char* name :
       {"home/.local/share/keyrings/a", "home/zig/lib/a", "home/zig/notes/a", "home/other/lib/a"})
    tree_.put(name);
  program("home/zig/bin/zig");
  program("home/other/bin/tool");
  link("home/.local/bin/tool", "home/other/bin/tool");
  EXPECT_THAT(
      shown({"home/zig/bin", "home/.local/bin", "home/.local", "home/.local/share"}),
      ElementsAre("home/.local/bin", "home/other/bin", "home/other/lib", "home/zig/bin", "home/zig/lib"));
}

TEST_F(UsersTools, NoLinkWithinACommandsReachChoosesAnything) {
  program("home/private/bin/tool");
  link("home/project/bin", "home/private/bin");
  link("home/project/.venv/bin/python", "home/private/bin/tool");
  link("home/.nvm", "home/project/bin");
  link("home/elsewhere/bin", "home/private");
  EXPECT_THAT(shown({"home/project/bin", "home/project/.venv/bin", "home/elsewhere/bin"}), ElementsAre());
  EXPECT_THAT(shown({"home/private/bin"}), ElementsAre("home/private/bin"));
}

TEST(MavenSettings, OnlyAPasswordOutsideCommentsCounts) {
  EXPECT_FALSE(has_maven_login("<a><!-- <password>x</password> --></a>"));
  EXPECT_TRUE(has_maven_login("<a><!-- a --><password>x</password><!-- b --></a>"));
  EXPECT_TRUE(has_maven_login("<!-- <password>x</password>"));
}

TEST(PackageSettings, AreThePublicFilesThatStillMatchTheirPackage) {
  const Scratch tree;
  std::string status;
  for (const std::string name : {"kept", "edited", "private"}) {
    tree.put("etc/app/" + name, name == "edited" ? "password" : "a");
    ::chmod((tree / ("etc/app/" + name)).c_str(), name == "private" ? 0600 : 0644);
    ASSERT_EQ(::symlink(name.c_str(), (tree / ("etc/app/to-" + name)).c_str()), 0);
    status += " /etc/app/" + name + " 0cc175b9c0f1b6a831c399e269772661\n";
  }
  ::chmod((tree / "etc/app").c_str(), 0755);
  const PackageSettings settings = PackageSettings::find(status, tree / "etc");
  EXPECT_THAT(settings.files, ElementsAre(testing::Key(tree / "etc/app/kept")));
  EXPECT_THAT(settings.links, ElementsAre(testing::Pair(tree / "etc/app/to-kept", "kept")));
}

UserGitSettings git_settings_of(const std::vector<std::string>& settings) {
  UserGitSettings taken;
  for (const std::string& setting : settings) taken.take({}, setting);
  return taken;
}

TEST(UserGitSettings, CredentialsAndOtherProgramsSectionsStayOutside) {
  EXPECT_EQ(git_settings_of({"credential.helper\nstore", "http.extraheader\nX: y", "hub.key\n1",
                             "sendemail.smtppass\n1", "url.https://me:1@a.test/.insteadof\nhttps://a.test/",
                             "core.sshcommand\nssh -i k", "remote.a.proxy\nme:1@a.test",
                             "lfs.customtransfer.a.args\n1"})
                .carried,
            "");
  EXPECT_EQ(git_settings_of({"alias.l\nlog \"a\"\nb", "diff.a.b.binary"}).carried,
            "[alias]\n\tl = \"log \\\"a\\\"\\nb\"\n[diff \"a.b\"]\n\tbinary\n");
}

TEST(UserGitSettings, ACommandThatIsLeftOutFailsAndOneWithATellingNameDoesNot) {
  for (const std::string key : {"alias.up", "merge.a.driver", "diff.a.textconv", "filter.a.clean"})
    EXPECT_THAT(git_settings_of({key + "\ncurl -H 'X: hunter2' a.test"}).carried,
                testing::AllOf(HasSubstr("; false"), testing::Not(HasSubstr("hunter2"))));
  EXPECT_THAT(git_settings_of({"merge.secrets.driver\nmine %A"}).carried, HasSubstr("mine %A"));
}

TEST(UserGitSettings, TheLastWordOnSigningDecidesWhetherItIsLost) {
  EXPECT_THAT(git_settings_of({"commit.gpgsign\ntrue"}).lost, ElementsAre(HasSubstr("commit.gpgsign")));
  EXPECT_THAT(git_settings_of({"commit.gpgsign\ntrue", "commit.gpgsign\nfalse"}).lost, ElementsAre());
}

TEST(Advice, KnowsHowShellsSayThatAProgramIsMissing) {
  for (const char* line : {"sh: 1: zig: not found", "bash: line 1: zig: command not found\r",
                           "/usr/bin/env: ‘zig’: No such file or directory",
                           "ironctl: cannot run zig: No such file or directory"})
    EXPECT_EQ(missing_program(line), "zig") << line;
  for (const char* line :
       {"cat: zig: No such file or directory", "sh: 1: /root/zig: not found", ": not found"})
    EXPECT_EQ(missing_program(line), "") << line;
}

}  // namespace
}  // namespace ironctl
