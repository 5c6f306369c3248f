#include "copy/commits.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "copy/bare_repository.hpp"
#include "workspace/git.hpp"
#include "workspace/git_files.hpp"

namespace ironctl {
namespace {

constexpr size_t kMaxNewTips = 1000;
constexpr size_t kSha256Digits = 64;
constexpr size_t kShortId = 7;
constexpr std::string_view kTagPrefix = "refs/tags/";
constexpr std::string_view kRemotePrefix = "refs/remotes/";

// Something that keeps a commit alive.
struct Tip {
  std::string name;  // a ref's, or "detached" or "stash"
  std::string id;

  [[nodiscard]] bool is_branch() const { return name.starts_with(kBranchPrefix); }
  [[nodiscard]] bool is_ref() const { return name.starts_with("refs/"); }
  bool operator==(const Tip&) const = default;
};

std::vector<Tip> tips_of(const Refs& refs) {
  std::vector<Tip> tips;
  for (const auto& [name, id] : refs.ids) tips.push_back({name, id});
  for (const std::string& id : refs.stashes) tips.push_back({"stash", id});
  for (const std::string& head : refs.other_heads) {
    if (is_object_id(head)) tips.push_back({"detached", head});
  }
  if (is_object_id(refs.head)) tips.push_back({"detached", refs.head});
  return tips;
}

std::vector<std::string> ids_of(const std::vector<Tip>& tips) {
  std::vector<std::string> ids;
  std::ranges::transform(tips, std::back_inserter(ids), &Tip::id);
  return ids;
}

std::string short_name(const std::string& name) {
  return name.substr(name.starts_with(kBranchPrefix) ? kBranchPrefix.size()
                     : name.starts_with("refs/")     ? 5
                                                     : 0);
}

// Nothing for the workspace's own.
std::string label_of(const RelPath& git_dir) {
  if (git_dir == RelPath(".git")) return {};
  return (name_of(git_dir) == ".git" ? git_dir.parent() : git_dir).str() + ": ";
}

// One repository, as the baseline and a review of the copy have it.
struct CopiedRepository {
  RelPath git_dir;
  Refs base;
  Refs now;

  CopiedRepository(PrivateCopy& copy, const Review& review, const RelPath& directory)
      : git_dir(directory),
        base(Refs::read(copy.store(), copy.baseline().root, {directory, directory})),
        now(Refs::read(copy.store(), review.root, {directory, directory})) {}

  [[nodiscard]] std::vector<Tip> new_tips() const {
    const std::vector<std::string> old_ids = ids_of(tips_of(base));
    std::vector<Tip> tips = tips_of(now);
    for (const std::string& id : now.left_behind) {
      if (std::ranges::count(base.left_behind, id) == 0 && std::ranges::count(tips, id, &Tip::id) == 0)
        tips.push_back({"detached", id});
    }
    std::erase_if(tips, [&](const Tip& tip) {
      return tip.name.starts_with(kRemotePrefix) ||
             (tip.is_ref() ? base.id_of(tip.name) == tip.id : std::ranges::count(old_ids, tip.id) > 0);
    });
    return tips;
  }
};

TreeChange baseline_change(PrivateCopy& copy, const RelPath& path, const TreeEntry& entry) {
  return {path, entry_at(copy.store(), copy.baseline().root, path), entry};
}

// Plans what one repository of the workspace gets.
class Landing {
 public:
  Landing(PrivateCopy& copy, const Review& review, const RelPath& git_dir, TreeEdit& edit, CommitPlan& plan)
      : copy_(copy),
        review_(review),
        copied_(copy, review, git_dir),
        place_(copy.workspace_place()),
        dirs_(GitDirs::in(place_, git_dir)),
        host_(Refs::read(place_, dirs_)),
        edit_(edit),
        plan_(plan) {}

  void run() {
    const std::vector<Tip> tips = copied_.new_tips();
    std::vector<std::string> ids = ids_of(tips);
    if (copied_.now.head != copied_.base.head && !copied_.now.head_id().empty())
      ids.push_back(copied_.now.head_id());
    if (ids.empty()) return;
    refuse_if_unfit(tips.size());
    fetch(ids);
    if (host_.head.empty()) create_repository();
    const bool head_moved = move_head();
    std::vector<std::string> branches;
    for (const Tip& tip : tips) {
      if (tip.is_branch()) branches.push_back(tip.id);
    }
    for (const Tip& tip : tips) {
      if (tip.is_ref() || !checked_->reaches(tip.id, branches)) land(tip, head_moved);
    }
  }

 private:
  void refuse_if_unfit(size_t tips) {
    const std::string label = label_of(dirs_.common);
    if (tips > kMaxNewTips)
      throw Error(
          fmt::format("{}the copy has more than the limit of {} new branches and tags. Delete some there",
                      label, kMaxNewTips));
    for (const char* name : {"index.lock", "HEAD.lock", "MERGE_HEAD", "rebase-merge", "rebase-apply"}) {
      if (!edit_.at(dirs_.own / name).is_absent())
        throw Error(fmt::format("{}git is at work in the workspace, as {} shows. Finish that first", label,
                                (dirs_.own / name).str()));
    }
  }

  void fetch(const std::vector<std::string>& ids) {
    const bool sha256 = ids[0].size() == kSha256Digits;
    const BareRepository untrusted(copy_.store(), ids, sha256);
    untrusted.take_objects(copy_.paths().place(), dirs_.common);
    // The copy's alternates are never obeyed, but the workspace's may have what they had.
    untrusted.borrow_objects(place_, dirs_.common);
    checked_.emplace(copy_.store(), ids_of(tips_of(host_)), sha256);
    checked_->borrow_objects(place_, dirs_.common);
    checked_->fetch(untrusted, ids);
    for_each_object({checked_->path()}, {}, [&](int directory, const RelPath& object) {
      const RelPath path = dirs_.common / object.str();
      const TreeEntry pack = read_leaf(copy_.store(), directory, name_of(object), path.str());
      if (!pack.is_kept())
        throw Error(fmt::format("the pack of the new commits {}", describe(pack.omission)));
      if (edit_.at(path).is_absent()) put(path, pack);
    });
  }

  void put(const RelPath& path, const TreeEntry& entry) {
    if (!edit_.put(path, entry))
      throw Error(
          fmt::format("{} cannot be written, as something else is in its way. Move that", quote(path.str())));
  }

  void create_repository() {
    const TreeEntry config = entry_at(copy_.store(), review_.root, dirs_.common / "config");
    const bool readable = config.kind == EntryKind::kFile && config.is_kept() && config.size <= kMiB;
    if (edit_.at(dirs_.common / "config").is_absent())
      put(dirs_.common / "config",
          text_entry(copy_.store(), harmless_git_config(readable ? copy_.store().read(config) : "")));
    for (const char* name : {"objects", "refs"})
      put(dirs_.common / name, {.kind = EntryKind::kDirectory, .mode = 0755});
    put(dirs_.own / "HEAD", ref_entry(copy_.store(), "refs/heads/main"));
    plan_.lines.push_back(fmt::format("{:<8} {}", "created", dirs_.common.str()));
  }

  [[nodiscard]] bool is_commit(const std::string& id) const {
    return trim(checked_->git({"cat-file", "-t", id}).out) == "commit";
  }

  // Whether the ref can have the id under its own name, as far as HEAD is not concerned.
  [[nodiscard]] bool can_keep_name(const Tip& tip) const {
    const std::string old = host_.id_of(tip.name);
    if (!tip.is_branch())
      return tip.name.starts_with(kTagPrefix) && (old.empty() || old == tip.id) &&
             host_.has_room_for(tip.name);
    return std::ranges::count(host_.other_heads, tip.name) == 0 && host_.has_room_for(tip.name) &&
           is_commit(tip.id) && (old.empty() || checked_->is_ancestor(old, tip.id));
  }

  // A sync also brings the user's commits on a branch that the copy has left, and those are in the baseline.
  [[nodiscard]] bool copy_has_seen(const std::string& id) const {
    return id.empty() || copied_.now.visited.contains(id) || checked_->is_ancestor(id, copied_.now.head_id());
  }

  // The files are those of the copy's HEAD, so the workspace's goes there too if it can.
  bool move_head() {
    const Tip target{copied_.now.head, copied_.now.head_id()};
    const bool as_it_was =
        host_.head.empty() || (host_.head == copied_.base.head && host_.head_id() == copied_.base.head_id() &&
                               copy_has_seen(host_.head_id()));
    // Nobody is taken off a branch.
    const bool possible =
        target.is_branch()
            ? (as_it_was || host_.head == target.name) && !target.id.empty() && can_keep_name(target)
            : as_it_was && !host_.head.starts_with(kBranchPrefix) && is_commit(target.id);
    if (!possible || (target.id != host_.head_id() && !move_index(target.id))) return false;
    if (target.is_branch()) set_ref(target.name, target.id);
    put(dirs_.own / "HEAD", ref_entry(copy_.store(), target.name));
    if (target.id != host_.head_id()) add_to_reflog(dirs_.own / "logs/HEAD", host_.head_id(), target.id);
    if (target.name != host_.head)
      plan_.lines.push_back(
          fmt::format("{:<8} {}{}", "HEAD", label_of(dirs_.common), short_name(target.name)));
    for (const char* name : {"HEAD", "index"}) {
      const RelPath path = dirs_.common / name;
      plan_.baseline_changes.push_back(
          baseline_change(copy_, path, entry_at(copy_.store(), review_.root, path)));
    }
    return true;
  }

  // False if that would lose what the user has staged since.
  bool move_index(const std::string& id) {
    const TreeEntry index = edit_.at(dirs_.own / "index");
    if (!index.is_kept()) return false;
    if (index.is_leaf()) write_file(checked_->path() + "/index", copy_.store().read(index));
    std::vector<std::string> words{"read-tree", "-i", "--reset", id};
    if (index.is_leaf() &&
        !same_content(index, entry_at(copy_.store(), copy_.baseline().root, dirs_.common / "index"))) {
      const std::string old = host_.head_id();
      words = {"read-tree", "-i", "-m",
               old.empty() ? std::string(trim(checked_->git({"hash-object", "-t", "tree", "/dev/null"}).out))
                           : old,
               id};
    }
    if (checked_->git(words).exit_code != 0) return false;
    TreeEntry moved = read_leaf(copy_.store(), open_dir(checked_->path()).get(), "index", ".git/index");
    moved.mode = index.is_leaf() ? index.mode : 0644;
    return moved.is_kept() && edit_.put(dirs_.own / "index", moved);
  }

  void land(const Tip& tip, bool head_moved) {
    if (host_.id_of(tip.name) == tip.id || ((head_moved || tip.name != host_.head) && can_keep_name(tip))) {
      set_ref(tip.name, tip.id);
      plan_.baseline_changes.push_back(
          baseline_change(copy_, dirs_.common / tip.name, ref_entry(copy_.store(), tip.id)));
      return;
    }
    if (checked_->reaches(tip.id)) return;
    std::string session = HostPath(copy_.paths().directory).name();
    std::ranges::replace(session, '.', '-');
    // Other refs, such as replacements, would change what git shows.
    const std::string prefix =
        (tip.is_branch() || !tip.is_ref()) && is_commit(tip.id) ? "refs/heads/ironctl" : "refs/ironctl";
    const Tip usual{fmt::format("{}/{}/{}", prefix, session, short_name(tip.name)), tip.id};
    const bool is_free = (!host_.ids.contains(usual.name) && host_.has_room_for(usual.name)) ||
                         (usual.name != host_.head && can_keep_name(usual));
    set_ref(is_free ? usual.name : fmt::format("{}-{}-{}", prefix, session, tip.id.substr(0, 2 * kShortId)),
            tip.id);
    if (tip.is_branch())
      plan_.lines.push_back(fmt::format("{:<8} the commits could not go onto {}, so merge the one above", "",
                                        short_name(tip.name)));
  }

  void set_ref(const std::string& name, const std::string& id) {
    const std::string old = host_.id_of(name);
    if (old == id || !set_refs_.insert(name).second) return;
    put(dirs_.common / name, ref_entry(copy_.store(), id));
    if (name.starts_with(kBranchPrefix)) add_to_reflog(dirs_.common / "logs" / name, old, id);
    // Not the branch that HEAD is on, whose old place is still needed.
    if (name != host_.head) host_.ids[name] = id;
    plan_.lines.push_back(fmt::format("{:<8} {}{} {}", name.starts_with(kBranchPrefix) ? "branch" : "ref",
                                      label_of(dirs_.common), short_name(name), id.substr(0, kShortId)));
  }

  void add_to_reflog(const RelPath& path, const std::string& old, const std::string& id) {
    const TreeEntry log = edit_.at(path);
    if (!log.is_kept() || log.is_directory() || log.size > 64 * kMiB) return;
    edit_.put(path,
              text_entry(copy_.store(), fmt::format("{}{} {} ironctl <> {} +0000\tironctl apply --commits\n",
                                                    log.is_leaf() ? copy_.store().read(log) : "",
                                                    old.empty() ? std::string(id.size(), '0') : old, id,
                                                    std::time(nullptr))));
  }

  PrivateCopy& copy_;
  const Review& review_;
  CopiedRepository copied_;
  TreePlace place_;
  GitDirs dirs_;
  Refs host_;
  TreeEdit& edit_;
  CommitPlan& plan_;
  std::optional<BareRepository> checked_;
  std::set<std::string> set_refs_;
};

// Its refs are in tables that only git reads.
bool is_in_reftable(const TreeChange& change) {
  return within_git_dir(change.path.str()).starts_with("reftable/");
}

}  // namespace

std::vector<std::string> find_unapplied_commits(PrivateCopy& copy, const Review& review) {
  std::vector<std::string> found;
  if (std::ranges::any_of(review.git_changes, is_in_reftable)) found.emplace_back("a reftable");
  for (const RelPath& git_dir : repositories_changed_by(review.git_changes)) {
    const CopiedRepository copied(copy, review, git_dir);
    std::set<std::string> elsewhere;
    for (const Tip& tip : tips_of(copied.base)) elsewhere.insert(tip.id);
    for (const auto& [name, id] : copied.now.ids) {
      if (name.starts_with(kRemotePrefix)) elsewhere.insert(id);
    }
    std::vector<Tip> tips = copied.new_tips();
    std::erase_if(tips, [&](const Tip& tip) { return elsewhere.contains(tip.id); });
    if (!tips.empty() && tips.size() <= kMaxNewTips && find_system_program("git") &&
        exists(copy.paths().workspace)) {
      const TreePlace place = copy.workspace_place();
      const BareRepository host(copy.store(), ids_of(tips_of(Refs::read(place, GitDirs::in(place, git_dir)))),
                                tips[0].id.size() == kSha256Digits);
      host.borrow_objects(place, git_dir);
      std::erase_if(tips, [&](const Tip& tip) { return host.reaches(tip.id); });
    }
    for (const Tip& tip : tips)
      found.push_back(label_of(git_dir) + (tip.is_ref()          ? short_name(tip.name)
                                           : tip.name == "stash" ? "a stash"
                                                                 : "a detached HEAD"));
  }
  return found;
}

CommitPlan plan_commits_to_workspace(PrivateCopy& copy, const Review& review, TreeEdit& edit,
                                     const std::function<bool(const RelPath&)>& is_allowed) {
  if (std::ranges::any_of(review.git_changes, is_in_reftable))
    throw Error(fmt::format(
        "--commits cannot read a reftable. Leave it out, and take them with `git fetch {} BRANCH`",
        copy.paths().tree()));
  CommitPlan plan;
  for (const RelPath& git_dir : repositories_changed_by(review.git_changes)) {
    if (is_allowed(git_dir)) Landing(copy, review, git_dir, edit, plan).run();
  }
  return plan;
}

CommitPlan plan_commits_to_copy(PrivateCopy& copy, const Review& review, const TreePlace& workspace,
                                const TreeEntry& now, const RelPath& git_dir, TreeEdit& edit) {
  CheckpointStore& store = copy.store();
  const GitDirs dirs = GitDirs::in(workspace, git_dir);
  const Refs host = Refs::read(store, now, dirs);
  const CopiedRepository copied(copy, review, git_dir);
  CommitPlan plan;
  const auto put = [&](const RelPath& path, const TreeEntry& entry) {
    if (edit.put(path, entry)) plan.baseline_changes.push_back(baseline_change(copy, path, entry));
  };
  const auto is_untouched = [&](const std::string& name) {
    return copied.now.has_room_for(name) &&
           (copied.now.id_of(name) == copied.base.id_of(name) || copied.now.id_of(name) == host.id_of(name));
  };
  const bool follows = !host.head.empty() && copied.now.head == copied.base.head &&
                       is_untouched(copied.now.head) &&
                       (is_object_id(host.head) || is_untouched(host.head)) &&
                       (same_content(entry_at(store, review.root, git_dir / "index"),
                                     entry_at(store, copy.baseline().root, git_dir / "index")) ||
                        same_content(entry_at(store, review.root, git_dir / "index"),
                                     entry_at(store, now, dirs.own / "index")));
  for (const auto& [name, id] : host.ids) {
    if (id == copied.base.id_of(name)) continue;
    const bool as_it_is =
        is_untouched(name) && (name != copied.now.head || follows || copied.now.id_of(name) == id);
    const std::string other = fmt::format("{}host/{}", kRemotePrefix, short_name(name));
    if (as_it_is) put(git_dir / name, ref_entry(store, id));
    if (!name.starts_with(kBranchPrefix) || copied.now.id_of(as_it_is ? name : other) == id) continue;
    if (!as_it_is) edit.put(git_dir / other, ref_entry(store, id));
    plan.lines.push_back(fmt::format("{:<8} {}{}{} {}", "branch", label_of(git_dir), as_it_is ? "" : "host/",
                                     short_name(name), id.substr(0, kShortId)));
    if (name != host.head || follows) continue;
    plan.notes.push_back(fmt::format(
        "{}the copy has moved on too, so its HEAD stays. Its files have the changes of the host's commits, "
        "and git "
        "merges nothing over uncommitted changes. To join the histories, run this in the session: "
        "git add -A && git commit -m Sync; git merge {}{}",
        label_of(git_dir), as_it_is ? "" : "host/", short_name(name)));
  }
  if (!follows) return plan;
  if (host.head != copied.now.head) {
    put(git_dir / "HEAD", ref_entry(store, host.head));
    plan.lines.push_back(fmt::format("{:<8} {}{}", "HEAD", label_of(git_dir), short_name(host.head)));
  }
  const TreeEntry index = entry_at(store, now, dirs.own / "index");
  if (index.is_leaf() && index.is_kept() &&
      !same_content(index, entry_at(store, copy.baseline().root, git_dir / "index")))
    put(git_dir / "index", index);
  return plan;
}

}  // namespace ironctl
