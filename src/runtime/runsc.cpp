#include "runtime/runsc.hpp"

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <cctype>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/locations.hpp"
#include "base/process.hpp"
#include "base/state_dir.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "policy/search_path.hpp"

namespace ironctl {
namespace {

constexpr std::string_view kInstall =
    "Install gVisor (Debian's package is runsc; on Debian 12 take it from bookworm-backports), or name the "
    "binary with --runsc or IRONCTL_RUNSC";

// Go's runtime crashes or hangs under a low limit on memory, which must not pass for a broken binary.
void blame_memory_rlimit(std::string_view symptom) {
  if (const auto limit = tightest_memory_rlimit(); limit && limit->too_low_to_boot)
    throw Error(fmt::format("runsc cannot run: {}; {}. {}", limit->detail, symptom, limit->cure));
}

ProgramOutput ask_runsc(const std::string& path, const std::string& directories,
                        const std::string& question) {
  try {
    return run_program({.argv = {path, question},
                        .extra_environment = {"PATH=" + directories},
                        .timeout = std::chrono::seconds(20)});
  } catch (const Error& error) {
    blame_memory_rlimit(error.what());
    throw;
  }
}

std::vector<std::string> ask_for_flags(const std::string& path, const std::string& directories) {
  const ProgramOutput output = ask_runsc(path, directories, "flags");
  std::vector<std::string> flags;
  for (const std::string& line : split(output.out + output.err, '\n')) {
    if (line.starts_with("  -")) flags.push_back(line.substr(3, line.find_first_of(" \t", 3) - 3));
  }
  if (std::find(flags.begin(), flags.end(), "oci-seccomp") == flags.end()) {
    const std::string said = summarise_runsc_log(output.err);
    if (!said.empty()) blame_memory_rlimit(said);
    throw Error(
        fmt::format("{} is not a working runsc: asked for its flags, it ended with code {} and listed no "
                    "--oci-seccomp{}. {}",
                    path, output.exit_code, said.empty() ? "" : " (" + said + ")", kInstall));
  }
  return flags;
}

std::string runsc_name(const Policy& policy) {
  return policy.runsc.empty() ? environment_variable("IRONCTL_RUNSC").value_or("runsc") : policy.runsc;
}

}  // namespace

std::string sidecar_directory(const std::string& runsc) {
  return absolute_path("../gvisor-bin", real_path(runsc));
}

std::vector<std::string> Runsc::places(const Policy& policy) {
  const std::string name = runsc_name(policy);
  const auto path = find_runsc(policy, name);
  if (!path) return {};
  std::vector<std::string> places{*path, sidecar_directory(*path)};
  // A later run may have another workspace, or none, and would then take what it finds first.
  for (const std::string& directory : contains(name, "/") ? std::vector<std::string>() : search_path()) {
    if (fmt::format("{}/{}", directory, name) == *path) break;
    places.push_back(absolute_path(name, directory));
  }
  return places;
}

Runsc Runsc::find(const Policy& policy, const std::string& state) {
  const std::string name = runsc_name(policy);
  const auto path = find_runsc(policy, name);
  if (!path) {
    throw Error(fmt::format("runsc was not found: {} is {}. {}", quote(name),
                            contains(name, "/") ? "not an executable file" : "not on PATH", kInstall));
  }
  const FileStatus status = status_of(open_at(AT_FDCWD, *path, O_PATH));
  const std::string directory = StateDir(state).runsc_flags();
  const std::string cache = fmt::format("{}/v1-{}-{}", directory, status.st_dev, change_stamp(status));
  std::vector<std::string> flags = split(try_read_file(cache).value_or(""), '\n');
  const std::string directories = search_path_out_of_reach(policy);
  if (flags.empty()) {
    flags = ask_for_flags(*path, directories);
    make_private_dir(state);
    make_dirs(directory);
    replace_file(cache, join(flags, "\n"));
  }
  return {*path, {flags.begin(), flags.end()}, directories};
}

std::string Runsc::version() const {
  const ProgramOutput output = ask_runsc(path_, program_directories_, "--version");
  if (output.exit_code != 0 && !output.err.empty()) blame_memory_rlimit(summarise_runsc_log(output.err));
  const std::string first_line = output.out.substr(0, output.out.find('\n'));
  return printable(first_line.substr(first_line.rfind(' ') + 1));
}

std::optional<uint64_t> release_date(std::string_view version) {
  std::string words(version);
  std::replace_if(
      words.begin(), words.end(), [](unsigned char byte) { return std::isalnum(byte) == 0; }, ' ');
  for (const std::string& word : split(words, ' ')) {
    // In the version of a Go module, the time of day follows.
    if ((word.size() == 8 || word.size() == 14) && word.starts_with("20") && to_integer(word))
      return to_integer(word.substr(0, 8));
  }
  return std::nullopt;
}

std::vector<std::string> Runsc::run_command(const Run& run) const {
  // runsc binds a socket in its state directory, and moves it to /tmp if the path is too long for one.
  constexpr size_t kLongestBundle = 64;
  const std::string state =
      absolute_path(kRunscState, run.bundle.size() > kLongestBundle ? "/proc/self/cwd" : run.bundle);
  const std::string log = absolute_path(kRunscLog, run.bundle);
  std::vector<std::string> argv{
      path_,
      "--root=" + state,
      "--log=" + log,
      "--panic-log=" + log,
      "--network=none",
      // Without it, linux.seccomp is ignored.
      "--oci-seccomp",
      // ironctl makes the cgroups: runsc would drop errors in silence, and remove the OOM counters too early.
      "--ignore-cgroups",
      "--host-uds=none",
      "--host-fifo=none",
  };
  if (run.mounts_immutable) argv.emplace_back("--file-access-mounts=exclusive");
  // The files that gVisor keeps open although nobody uses them, with up to two descriptors each. Left to
  // itself it keeps 1,000 for each mount: too few for a project, and too many under a low limit.
  constexpr uint64_t kMostCached = 32768;
  if (accepts("dcache"))
    argv.push_back(fmt::format("--dcache={}", std::min(run.open_files / 8, kMostCached)));
  // Without it, runsc takes CAP_NET_RAW from the init. Commands never have that.
  if (run.raw_sockets) argv.emplace_back("--net-raw");
  if (run.rootless) argv.emplace_back("--rootless");
  if (run.writable_root && is_old()) {
    throw Error(
        fmt::format("a writable root needs gVisor's overlay, which {} is too old for. {}", path_, kInstall));
  }
  // The flag's value cannot have a colon or a comma, which the bundle's path may.
  if (accepts("overlay2"))
    argv.push_back(run.writable_root ? fmt::format("--overlay2=root:dir=/proc/self/cwd/{}", kRunscOverlay)
                                     : "--overlay2=none");
  if (accepts("gofer-network-namespace")) argv.emplace_back("--gofer-network-namespace=new");
  argv.insert(argv.end(), {"run", "--bundle", run.bundle, run.name});
  return argv;
}

uint64_t most_open_files() {
  rlimit files{};
  check(::getrlimit(RLIMIT_NOFILE, &files), "read the limit on open files");
  return files.rlim_max;
}

std::optional<MemoryRlimit> tightest_memory_rlimit(uint64_t address_space, uint64_t data) {
  // With some margin: runsc 20240729 boots in 3.4 GiB of address space, and in 50 MiB of data.
  constexpr uint64_t kAddressSpaceToBoot = 4 * kGiB;
  constexpr uint64_t kDataToBoot = 128 * kMiB;
  const auto cure = [](char flag, std::string_view property) {
    return fmt::format(
        "Lift it, with `ulimit -{} unlimited`, in /etc/security/limits.conf or with {}=infinity, "
        "and bound sandboxes with --memory",
        flag, property);
  };
  if (address_space != RLIM_INFINITY && (address_space < kAddressSpaceToBoot || data >= kDataToBoot)) {
    return MemoryRlimit{fmt::format("the limit on address space (ulimit -v) is {}, and gVisor needs about {} "
                                    "plus the sandbox's memory",
                                    describe_size(address_space), describe_size(kAddressSpaceToBoot)),
                        cure('v', "LimitAS"), address_space < kAddressSpaceToBoot};
  }
  if (data == RLIM_INFINITY) return std::nullopt;
  return MemoryRlimit{
      fmt::format("the limit on data (ulimit -d) is {}, and gVisor can hang with less than {}",
                  describe_size(data), describe_size(kDataToBoot)),
      cure('d', "LimitDATA"), data < kDataToBoot};
}

std::optional<MemoryRlimit> tightest_memory_rlimit() {
  rlimit address_space{};
  rlimit data{};
  check(::getrlimit(RLIMIT_AS, &address_space), "read the limit on address space");
  check(::getrlimit(RLIMIT_DATA, &data), "read the limit on data");
  return tightest_memory_rlimit(address_space.rlim_cur, data.rlim_cur);
}

std::string summarise_runsc_log(std::string_view log) {
  constexpr size_t kMostLines = 3;
  constexpr std::string_view kMessage = R"({"msg":")";
  std::vector<std::string> lines;
  for (std::string line : split(log, '\n')) {
    if (line.starts_with(kMessage))
      line = line.substr(kMessage.size(), line.find(R"(","level")") - kMessage.size());
    std::erase(line, '\\');
    // All that this says is that a child died.
    if (contains(line, "cannot read client sync file") || trim(line).ends_with("EOF")) continue;
    // It warns of the barrier that quick_boot refuses it.
    if (contains(line, "MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED")) continue;
    line = printable(trim(line).substr(0, 400));
    if (!line.empty() && lines.size() < kMostLines &&
        std::find(lines.begin(), lines.end(), line) == lines.end()) {
      lines.push_back(line);
    }
  }
  return join(lines, "; ");
}

}  // namespace ironctl
