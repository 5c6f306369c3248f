// ironctl-image: the `ironctl image` commands, and the unpacking of bundled images. It is a program of its
// own because its libraries are slow to load.

#include <fmt/core.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/locations.hpp"
#include "builder/commit.hpp"
#include "builder/stage.hpp"
#include "cli/image_build.hpp"
#include "cli/output.hpp"
#include "cli/progress_bar.hpp"
#include "image/host_image.hpp"
#include "image/image.hpp"
#include "image/transfer/export.hpp"
#include "image/transfer/import.hpp"
#include "image/transfer/pull.hpp"
#include "image/unpack/bundled.hpp"

namespace ironctl::cli {
namespace {

Store open_store() {
  return Store(Locations::from_environment().store);
}

std::string short_id(const ImageRecord& image) {
  return image.config.hex().substr(0, 12);
}

Json describe(const ImageRecord& image) {
  return {{"name", image.name},
          {"id", image.config.text()},
          {"platform", image.platform.text()},
          {"size", image.size()},
          {"layers", image.layers.size()}};
}

TransferOptions transfer_options(const Arguments& arguments, ProgressBar& bar) {
  TransferOptions options{.progress = [&bar](std::string_view what, uint64_t done,
                                             uint64_t total) { bar.show(what, done, total); },
                          .remark =
                              [&bar](const std::string& message) {
                                bar.wipe();
                                remark(message);
                              }};
  if (const auto platform = arguments.value("--platform")) options.platform = Platform::parse(*platform);
  if (const auto size = arguments.value("--max-size"))
    options.limits.bytes = parse_size(*size, kKiB, kGiB * kMiB);
  options.limits.entries = arguments.integer("--max-entries", options.limits.entries, 1, 1'000'000'000);
  return options;
}

int report(const Arguments& arguments, ProgressBar& bar, const std::vector<Installed>& installed) {
  bar.wipe();
  Json list = Json::array();
  std::string text;
  for (const auto& [image, unpacked] : installed) {
    list.push_back(describe(image));
    list.back()["unpacked"] = unpacked;
    text += fmt::format("{}: id {}, {}{}\n", image.name, short_id(image), describe_size(image.size()),
                        unpacked ? "" : ", already unpacked");
  }
  arguments.has("--json") ? print_json(list) : print(text);
  return 0;
}

int run_import(const Arguments& arguments) {
  ProgressBar bar;
  return report(arguments, bar,
                import_images(open_store(), arguments.values("PATH").at(0), arguments.value("--tag"),
                              transfer_options(arguments, bar)));
}

int run_pull(const Arguments& arguments) {
  ProgressBar bar;
  return report(arguments, bar,
                pull_image(open_store(), arguments.values("REF").at(0), arguments.has("--plain-http"),
                           transfer_options(arguments, bar)));
}

int run_export(const Arguments& arguments) {
  ProgressBar bar;
  export_image(open_store(), arguments.values("NAME").at(0), arguments.values("FILE").at(0),
               transfer_options(arguments, bar));
  return 0;
}

int report_made(const Arguments& arguments, const ImageRecord& image) {
  arguments.has("--json")
      ? print_json(describe(image))
      : print(fmt::format("{}: id {}, {}\n", image.name, short_id(image), describe_size(image.size())));
  return 0;
}

int run_build(const Arguments& arguments) {
  return report_made(arguments, build_image(arguments));
}

int run_commit(const Arguments& arguments) {
  return report_made(arguments,
                     builder::commit_session(Locations::from_environment(), arguments.values("NAME").at(0),
                                             arguments.values("--tag").at(0)));
}

int run_ls(const Arguments& arguments) {
  const ImageListing listing = list_images(open_store());
  Json list = Json::array();
  std::vector<std::vector<std::string>> rows{{"NAME", "ID", "PLATFORM", "SIZE"}};
  for (const std::string_view name : {kBuiltinImage, kHostImage}) {
    list.push_back({{"name", name}, {"platform", Platform::of_this_machine().text()}});
    rows.push_back({std::string(name), "-", Platform::of_this_machine().text(), "-"});
  }
  for (const ImageRecord& image : listing.images) {
    list.push_back(describe(image));
    rows.push_back({image.name, short_id(image), image.platform.text(), describe_size(image.size())});
  }
  arguments.has("--json") ? print_json(list) : print(format_table(rows));
  for (const std::string& fault : listing.faults) remark(fault);
  return 0;
}

Collected prune(const Store& store) {
  const Collected collected =
      collect_garbage(store, {builtin_rootfs_id(), std::string(kScratchImage),
                              HostImage::survey(false).rootfs_id, HostImage::survey(true).rootfs_id});
  if (collected.in_use > 0)
    remark("files that a sandbox is using were kept. `ironctl image prune` removes them once it has ended");
  return collected;
}

int run_rm(const Arguments& arguments) {
  const Store store = open_store();
  const Fd lock = store.lock();
  for (const std::string& name : arguments.values("NAME")) {
    if (name == kBuiltinImage || name == kHostImage)
      throw Error(fmt::format("the image {} is part of ironctl, and cannot be removed", name));
    if (!forget_image(store, name)) fail_for_unknown_image(store, name);
    print(fmt::format("removed {}\n", name));
  }
  prune(store);
  return 0;
}

int run_prune(const Arguments& arguments) {
  const Store store = open_store();
  const Fd lock = store.lock();
  const Collected collected = prune(store);
  builder::StepCache::clear(Locations::from_environment());
  arguments.has("--json")
      ? print_json({{"removed", collected.removed}, {"in_use", collected.in_use}})
      : print(fmt::format("removed {} blobs and unpacked images that had no name\n", collected.removed));
  return 0;
}

int run_unpack_bundled(const Arguments& arguments) {
  const std::string name = arguments.values("NAME").at(0);
  if (name == kHostImage) unpack_host(open_store(), arguments.has("--packages"));
  if (name == kBuiltinImage) unpack_builtin(open_store());
  if (name == kScratchImage) unpack_scratch(open_store());
  return 0;
}

int run_unpack_stored(const Arguments& arguments) {
  ProgressBar bar;
  unpack_stored(open_store(), arguments.values("NAME").at(0), transfer_options(arguments, bar));
  return 0;
}

std::vector<Subcommand> subcommands() {
  const auto operand = [](const char* name, const char* help, bool repeatable = false) {
    return Option{name, "", help, repeatable, true};
  };
  const Option json{"--json", "", "Print JSON"};
  const Option platform{"--platform", "OS/ARCH", "The platform to take (this machine's)"};
  const Option max_size{"--max-size", "SIZE", "Limit on the unpacked size (32g)"};
  const Option max_entries{"--max-entries", "N", "Limit on the number of files (2000000)"};
  return {
      {"image import",
       "Add an OCI layout or archive, a `docker save` archive, or a rootfs tar",
       {operand("PATH", "A file, a directory, or - for stdin"),
        {"--tag", "NAME", "The name to give it"},
        platform,
        max_size,
        max_entries,
        json},
       run_import},
      {"image pull",
       "Add an image from a registry",
       {operand("REF", "[HOST/]PATH[:TAG][@DIGEST]"),
        {"--plain-http", "", "Speak to the registry without TLS"},
        platform,
        max_size,
        max_entries,
        json},
       run_pull},
      {"image build", "Build an image from a Dockerfile or a devcontainer.json, in gVisor", build_options(),
       run_build},
      {"image commit",
       "Make an image of a session's writable root",
       {operand("NAME", "The session"), {"--tag", "NAME", "The name to give the image", false, true}, json},
       run_commit},
      {"image export",
       "Write an image as an OCI archive",
       {operand("NAME", "The image"), operand("FILE", "A file, or - for stdout")},
       run_export},
      {"image ls", "List the images", {json}, run_ls},
      {"image rm", "Remove images", {operand("NAME", "The images", true)}, run_rm},
      {"image prune", "Remove what no image needs, and the cache of builds", {json}, run_prune},
      {"unpack-bundled", "", {operand("NAME", ""), {"--packages"}}, run_unpack_bundled},
      {"unpack-stored", "", {operand("NAME", "")}, run_unpack_stored},
  };
}

}  // namespace
}  // namespace ironctl::cli

int main(int argc, char** argv) {
  if (const auto owner = ironctl::environment_variable(ironctl::kOwnerVariable)) {
    if (::prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || *owner != std::to_string(::getppid())) return 1;
  }
  return ironctl::cli::run_command_line(ironctl::cli::subcommands(), {argv + 1, argv + argc});
}
