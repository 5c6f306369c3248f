#include "builder/commit.hpp"

#include "builder/stage.hpp"
#include "session/saved_root.hpp"

namespace ironctl::builder {
namespace {

Draft draft_on(const Store& store, const RootBase& base) {
  if (base.image == kHostImage) {
    throw Error(
        "the session runs on the image host, which is this machine's own /usr and cannot be committed. It "
        "keeps "
        "what it has installed for its next start. For an image, start from one, as with --image debian");
  }
  const std::string id = HostPath(base.rootfs).name();
  if (id == builtin_rootfs_id()) return Draft::on_builtin();
  const std::optional<ImageRecord> image = find_image(store, base.image);
  if (!image || image->rootfs.hex() != id)
    throw Error(fmt::format("the image {} has been replaced or removed. Stop the session, and start it again",
                            base.image));
  return Draft::on(store, *image);
}

}  // namespace

ImageRecord commit_session(const Locations& locations, const std::string& session, const std::string& tag) {
  validate_image_name(tag);
  const Store store(locations.store);
  const SessionDir dir = SessionDir::existing(locations.state, session);
  save_root(locations.state, dir);
  const std::optional<SavedRoot> saved = SavedRoot::open(dir);
  if (!saved)
    throw Error(fmt::format("the session {} has no root of its own. Start it with --writable-root", session));
  Draft draft = draft_on(store, saved->base);
  const StepCache cache(locations);
  const auto owners = lost_owners(draft.layers, cache.owners_path(draft.rootfs_id));

  const auto staging = store.stage();
  LayerWriter layer(staging->path() + "/layer");
  wire::ItemReader in(saved->items.get());
  while (std::optional<wire::TreeItem> item = in.next()) {
    // /usr/local is the user's only so that they can install there.
    const bool is_roots = saved->base.root_is_the_user || is_within(item->path, "/usr/local");
    for (uint32_t* id : {&item->uid, &item->gid}) *id = is_roots && *id == saved->base.user ? 0 : *id;
    if (item->uid == 0 && item->gid == 0 && owners.contains(item->path))
      std::tie(item->uid, item->gid) = std::pair(owners.at(item->path).uid, owners.at(item->path).gid);
    layer.add(*item, in);
  }
  draft.add_step("ironctl image commit", layer.finish());
  return draft.publish(store, tag);
}

}  // namespace ironctl::builder
