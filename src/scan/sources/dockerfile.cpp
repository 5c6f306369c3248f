#include "base/dockerfile.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "scan/input/documents.hpp"
#include "scan/input/walk.hpp"
#include "scan/readings.hpp"
#include "scan/sources/dockerfile_steps.hpp"
#include "scan/sources/sources.hpp"

namespace ironctl::scan {
namespace {

constexpr size_t kMaxStages = 1000;
// Each stage may copy them. A variable past either bound is forgotten, and so is unknown.
constexpr size_t kMaxVariables = 256;
constexpr size_t kLongestKeptValue = 256;

constexpr Advice kDockerfileAdvice{"end the last stage with USER 65532:65532",
                                   "name the base by its digest: FROM IMAGE:TAG@sha256:...",
                                   "pass it with RUN --mount=type=secret, or when the container starts, and "
                                   "replace the one that was exposed",
                                   "use COPY, and check the digest of what is downloaded",
                                   "give the files to their user with chown, and let only that user write",
                                   "add a HEALTHCHECK to the last stage",
                                   "remove the cache in the RUN that installs, or use apk add --no-cache"};

// What a stage hands on to one that is built on it.
struct StageState {
  std::map<std::string, std::string, std::less<>> environment;
  Fact<Practice> user, base, health, caches;
};

class DockerfileReader {
 public:
  explicit DockerfileReader(const std::string& path)
      : file_(Dockerfile::parse(read_input(path), input_name(path))), place_(whole_file(input_name(path))) {}

  Posture read() {
    if (file_.stages.size() > kMaxStages)
      throw place_.error(fmt::format("more than the limit of {} stages", kMaxStages));
    for (const Instruction& argument : file_.global_args) apply(argument);
    std::map<std::string, StageState> named;
    for (const BuildStage& stage : file_.stages) {
      place_.line = stage.from.line;
      stage_ = {};
      const std::string image = expand(stage.base);
      const auto earlier = named.find(to_lower(image));
      stage_ = earlier != named.end() ? earlier->second : start_from(stage.base, image);
      for (const Instruction& step : stage.steps) apply(step);
      if (!stage.name.empty()) named[stage.name] = stage_;
    }
    return {.target = *place_.file,
            .place = {place_.file, file_.stages.back().from.line},
            .subject = Subject::kDockerfile,
            .practices = {stage_.user, stage_.base, secrets_, adds_, modes_, stage_.health, stage_.caches},
            .origin = {.syntax = Syntax::kAdvised, .advice = &kDockerfileAdvice}};
  }

 private:
  // Only what ENV sets is known. A build can give an ARG any value, and the base can set any variable.
  [[nodiscard]] std::string expand(std::string_view word) const {
    try {
      return file_.expand(word, [&](std::string_view name) {
        const auto found = stage_.environment.find(name);
        return found == stage_.environment.end() ? std::string(1, kUnresolved) : found->second;
      });
    } catch (const Error& error) {
      throw place_.error(error.what());
    }
  }

  [[nodiscard]] Fact<Practice> judge_base(const std::string& written, std::string_view image) const {
    const std::string name = "FROM " + quote(written);
    const size_t digest = image.find("@sha256:");
    if (image == "scratch" || (digest != std::string_view::npos && !is_unresolved(image.substr(digest))))
      return {Practice::kFollowed, name + " cannot change", place_};
    if (is_unresolved(image)) return {Practice::kUnknown, name + " depends on a build argument", place_};
    if (!contains(base_name(image), ":") || image.ends_with(":latest"))
      return {Practice::kBroken, name + " follows the latest tag", place_};
    return {Practice::kPartial, name + " has a tag, but no digest", place_};
  }

  [[nodiscard]] StageState start_from(const std::string& written, const std::string& image) const {
    return {
        .user = contains(image, "nonroot")
                    ? Fact<Practice>{Practice::kPartial, "no USER is set, but the base's name says nonroot"}
                    : Fact<Practice>{Practice::kBroken, "no USER is set in the last stage"},
        .base = judge_base(written, image),
        .health = {Practice::kBroken, "the last stage has no HEALTHCHECK"},
        .caches = {Practice::kFollowed, "no install leaves its cache in the image"}};
  }

  // The first of the worst is the one that is shown.
  void lower(Fact<Practice>& fact, Practice level, std::string evidence) const {
    if (level < fact.value) fact = {level, std::move(evidence), place_};
  }

  [[nodiscard]] std::vector<DockerfileAssignment> assignments(const Instruction& step) const {
    try {
      return file_.assignments(step);
    } catch (const Error& error) {
      throw place_.error(error.what());
    }
  }

  void assign(const Instruction& step) {
    // One instruction sees only the values from before it.
    std::vector<std::pair<std::string, std::string>> changes;
    for (const auto& [written_name, written] : assignments(step)) {
      const std::string name = expand(written_name);
      const std::string value = expand(written.value_or(""));
      // A default, as in ${TOKEN:-abc}, is stored like any literal.
      const size_t fallback = written.value_or("").find(":-");
      const std::string literal = !is_unresolved(value) ? value
                                  : value.size() == 1 && fallback != std::string::npos
                                      ? written->substr(fallback + 2, written->rfind('}') - fallback - 2)
                                      : "";
      // The value is never shown, as a report may be posted in public.
      if ((!literal.starts_with('$') && looks_secret(name, literal)) ||
          (is_unresolved(value) && value.size() > 1 && !value.starts_with(kUnresolved) &&
           !contains(value, "/") && looks_secret(name, value)))
        lower(secrets_, Practice::kBroken,
              fmt::format("{} gives {} a literal value", step.keyword, quote(name)));
      if (step.keyword == "ENV") changes.emplace_back(name, value);
    }
    for (auto& [name, value] : changes) {
      if (value.size() > kLongestKeptValue || name.size() > kLongestKeptValue ||
          stage_.environment.size() >= kMaxVariables) {
        stage_.environment.erase(name);
      } else {
        stage_.environment[name] = std::move(value);
      }
    }
  }

  void set_user(const Instruction& step) {
    const Fact<User> user = read_user(
        {.kind = Node::Kind::kText, .name = "USER", .value = expand(step.text), .written = step.text});
    stage_.user = {user.value == User::kNonRoot ? Practice::kFollowed
                   : user.value == User::kRoot  ? Practice::kBroken
                                                : Practice::kUnknown,
                   user.evidence, place_};
  }

  void add(const Instruction& step) {
    const std::vector<std::string> words = step.array.value_or(file_.words(step.text));
    for (size_t i = 0; i + 1 < words.size(); ++i) {
      const std::string source = expand(words[i]);
      // An address may hold a password.
      if (contains(source, "://") || source.starts_with("git@")) {
        lower(adds_, Practice::kBroken, "ADD downloads from an address");
      } else if (source.starts_with(kUnresolved)) {
        lower(adds_, Practice::kUnknown, "a variable decides where ADD takes its files from");
      } else {
        lower(adds_, Practice::kPartial, "ADD takes local files");
      }
    }
  }

  void apply(const Instruction& step) {
    place_.line = step.line;
    const std::string& keyword = step.keyword;
    if (keyword == "ARG" || keyword == "ENV") assign(step);
    if (keyword == "USER") set_user(step);
    if (keyword == "ADD") add(step);
    if (keyword == "HEALTHCHECK") {
      const bool none = to_lower(step.text) == "none";
      stage_.health = {none ? Practice::kBroken : Practice::kFollowed,
                       none ? "HEALTHCHECK is NONE" : "a HEALTHCHECK is set", place_};
    }
    if (const auto written = step.flag("chmod")) {
      const std::string mode = expand(*written);
      if (is_unresolved(mode) || lets_all_write(mode))
        lower(modes_, is_unresolved(mode) ? Practice::kUnknown : Practice::kBroken,
              "--chmod is " + quote(*written));
    }
    if (keyword != "RUN") return;
    if (const auto mode = open_mode_in(step))
      lower(modes_, Practice::kBroken, fmt::format("chmod {} lets everybody write", quote(*mode)));
    if (const auto manager = cache_left_by(step))
      lower(stage_.caches, Practice::kPartial, *manager + " leaves its cache in the layer");
  }

  Dockerfile file_;
  Place place_;
  StageState stage_;
  // These count in any stage: its files can be copied on, and a build's cache keeps its variables.
  Fact<Practice> secrets_{Practice::kFollowed, "no such variable has a literal value"};
  Fact<Practice> adds_{Practice::kFollowed, "there is no ADD"};
  Fact<Practice> modes_{Practice::kFollowed, "no chmod lets everybody write"};
};

bool is_surely_dockerfile(std::string_view name) {
  const std::string ending = to_lower(name.substr(name.rfind('.') + 1));
  return ending == "dockerfile" || ending == "containerfile";
}

// Dockerfile.dev may be one, but not a template of one, a page about one, or the ignore file beside one.
bool is_dockerfile_name(std::string_view name) {
  return (contains(name, "ockerfile") || contains(name, "ontainerfile")) &&
         !contains(
             " dockerignore gz md txt rst html j2 jinja jinja2 tmpl tpl template in erb bak orig json yaml "
             "yml ",
             " " + to_lower(name.substr(name.rfind('.') + 1)) + " ");
}

// Only that tells Dockerfile.go, which builds Go, from a program about Dockerfiles.
bool starts_like_dockerfile(const std::string& file) {
  for (const std::string& text : split(decode_text_file(read_regular_file(file)), '\n')) {
    const std::string line = to_lower(trim(text));
    if (!line.empty() && !line.starts_with('#'))
      return (line.starts_with("from ") && !contains(line, " import ")) || line.starts_with("arg ");
  }
  return false;
}

void load_dockerfiles(const std::string& path, const Request& request, Workloads& found) {
  for (const std::string& file : files_at(path, is_dockerfile_name, request)) {
    const bool named = file == path && !request.discovered;
    if (named || is_surely_dockerfile(base_name(file)) || starts_like_dockerfile(file))
      found.add(DockerfileReader(file).read());
  }
}

}  // namespace

Source dockerfile_source() {
  return {.name = "dockerfile",
          .help = "Grade the Dockerfiles that are given as targets; - is stdin",
          .wanted = "Dockerfile",
          .load = load_dockerfiles,
          .owns_name = is_dockerfile_name};
}

}  // namespace ironctl::scan
