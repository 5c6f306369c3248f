#include "builder/instructions.hpp"

#include <algorithm>
#include <regex>

#include "base/text.hpp"
#include "image/unpack/digest.hpp"

namespace ironctl::builder {
namespace {

using Words = std::vector<std::string>;

constexpr const char* kScriptPath = "/dev/.ironctl-script";

// Of --mount=type=cache,target=/a.
Variables mount_options(std::string_view text) {
  Variables options{{"type", "bind"}};
  for (const std::string& option : split(text, ',')) {
    const std::string key = to_lower(variable_name(option));
    options[key == "dst" || key == "destination" ? "target" : key] =
        option.substr(std::min(key.size() + 1, option.size()));
  }
  return options;
}

// As Go writes one: 1m30s.
int64_t nanoseconds_in(std::string_view duration) {
  constexpr std::array<std::pair<std::string_view, double>, 4> kUnits{
      {{"ms", 1e6}, {"s", 1e9}, {"m", 6e10}, {"h", 3.6e12}}};
  double total = 0;
  for (std::string_view rest = duration; !rest.empty();) {
    const size_t digits = std::min(rest.find_first_not_of("0123456789."), rest.size());
    const auto* unit = std::ranges::find_if(
        kUnits, [&](const auto& known) { return rest.substr(digits).starts_with(known.first); });
    if (unit == kUnits.end()) throw Error(quote(duration) + " is no time such as 30s or 1m30s");
    total += parse_number(rest.substr(0, digits), 0, 1e6) * unit->second;
    rest.remove_prefix(digits + unit->first.size());
  }
  return static_cast<int64_t>(std::min(total, 1e18));
}

void add_text_item(wire::ItemWriter& out, const std::string& name, const std::string& text, uint32_t mode) {
  out.add({.kind = wire::TreeItem::Kind::kFile,
           .path = name,
           .mode = mode,
           .modified = std::time(nullptr) * 1'000'000'000,
           .size = text.size()});
  out.add_content(text);
}

}  // namespace

std::string describe(const Instruction& instruction) {
  Words words = instruction.flags;
  words.insert(words.begin(), instruction.keyword);
  words.push_back(instruction.text);
  return join(words, " ");
}

void refuse_unsupported(const Dockerfile& file, const Instruction& instruction) {
  const std::string& keyword = instruction.keyword;
  if (keyword == "ONBUILD")
    throw Error("ONBUILD is not supported. Put the instruction into the Dockerfile that needs it");
  const std::string_view known = keyword == "FROM"   ? " --platform "
                                 : keyword == "RUN"  ? " --mount "
                                 : keyword == "COPY" ? " --from --chown --chmod --link "
                                 : keyword == "ADD"  ? " --chown --chmod --link "
                                 : keyword == "HEALTHCHECK"
                                     ? " --interval --timeout --start-period --start-interval --retries "
                                     : "";
  for (const std::string& flag : instruction.flags) {
    const std::string name = variable_name(flag);
    if (!contains(known, " " + name + " "))
      throw Error(fmt::format("{} {} is not supported. Remove it", keyword, quote(name)));
    if (name != "--mount") continue;
    const Variables options = mount_options(flag.substr(std::min(name.size() + 1, flag.size())));
    if (to_lower(options.at("type")) != "cache" || options.contains("from") || !options.contains("target"))
      throw Error(
          "only --mount=type=cache,target=PATH is supported. Use COPY for files, and --secret for a token");
  }
  if (const auto mode = instruction.flag("chmod");
      mode && !contains(*mode, "$") && mode->find_first_not_of("01234567") != std::string::npos)
    throw Error("--chmod takes an octal number, such as 755");
  if (keyword == "SHELL" && instruction.array.value_or(Words()).empty())
    throw Error(R"(SHELL takes a list, such as ["bash", "-c"])");
  if (keyword != "COPY" && keyword != "ADD") return;
  const Words words = instruction.array.value_or(file.words(instruction.text));
  if (words.size() < 2) throw Error(keyword + " takes a source and a destination");
  if (std::ranges::any_of(
          words, [](const std::string& word) { return contains(word, "://") || word.starts_with("git@"); }))
    throw Error(keyword +
                " cannot download, as that would pass by the policy's network. Use RUN with curl or git");
}

Variables Interpreter::variables() const {
  Variables all = stage_.draft.variables();
  all.insert(arguments_.begin(), arguments_.end());
  return all;
}

std::string Interpreter::expand(std::string_view word) const {
  const Variables known = variables();
  return around_.file.expand(word, [&](std::string_view name) {
    const auto found = known.find(std::string(name));
    return found == known.end() ? std::nullopt : std::optional(found->second);
  });
}

Words Interpreter::expanded_words(const Instruction& instruction) const {
  Words words = instruction.array.value_or(around_.file.words(instruction.text));
  for (std::string& word : words) word = expand(word);
  return words;
}

Words Interpreter::command_of(const Instruction& instruction) const {
  if (instruction.array) return *instruction.array;
  const Json& shell = member(stage_.draft.settings(), "Shell");
  Words argv = shell.is_array() ? shell.get<Words>() : Words{"/bin/sh", "-c"};
  std::string script = instruction.text;
  for (const HereDocument& document : instruction.here_documents)
    script += "\n" + document.content + document.delimiter;
  const bool is_whole_script = instruction.here_documents.size() == 1 && instruction.text.starts_with("<<") &&
                               around_.file.words(instruction.text).size() == 1;
  argv.push_back(is_whole_script ? instruction.here_documents[0].content : script);
  return argv;
}

std::string Interpreter::directory() const {
  return absolute_path(text_member(stage_.draft.settings(), "WorkingDir"), "/");
}

void Interpreter::apply(const Instruction& instruction) {
  const std::string& keyword = instruction.keyword;
  if (keyword == "RUN") return run(instruction);
  if (keyword == "COPY" || keyword == "ADD") return copy(instruction);
  if (keyword == "WORKDIR") return enter_directory(instruction);
  keyword == "ARG" || keyword == "ENV" || keyword == "LABEL" ? assign(instruction)
                                                             : set_metadata(instruction);
  stage_.draft.add_step(describe(instruction));
}

void Interpreter::assign(const Instruction& instruction) {
  // One ENV sees only the values from before it.
  std::vector<std::pair<std::string, std::string>> values;
  for (const auto& [written_name, written] : around_.file.assignments(instruction)) {
    const std::string name = expand(written_name);
    if (instruction.keyword != "ARG") {
      values.emplace_back(name, expand(written.value_or("")));
    } else if (around_.given.contains(name)) {
      arguments_[name] = around_.given.at(name);
    } else if (written || around_.global.contains(name)) {
      arguments_[name] = written ? expand(*written) : around_.global.at(name);
    }
  }
  for (const auto& [name, value] : values)
    instruction.keyword == "ENV" ? stage_.draft.set_variable(name, value)
                                 : void(stage_.draft.settings()["Labels"][name] = value);
}

void Interpreter::set_metadata(const Instruction& instruction) {
  const std::string& keyword = instruction.keyword;
  Json& settings = stage_.draft.settings();
  if (keyword == "USER") settings["User"] = expand(instruction.text);
  if (keyword == "STOPSIGNAL") settings["StopSignal"] = expand(instruction.text);
  if (keyword == "SHELL") settings["Shell"] = *instruction.array;
  if (keyword == "MAINTAINER") stage_.draft.config["author"] = instruction.text;
  if (keyword == "HEALTHCHECK") set_health_check(instruction);
  if (keyword == "CMD") settings["Cmd"] = command_of(instruction);
  has_own_command_ = has_own_command_ || keyword == "CMD";
  if (keyword == "ENTRYPOINT") settings["Entrypoint"] = command_of(instruction);
  // The base's was meant for its own entry point.
  if (keyword == "ENTRYPOINT" && !has_own_command_) settings.erase("Cmd");
  for (const std::string& word :
       keyword == "VOLUME" || keyword == "EXPOSE" ? expanded_words(instruction) : Words()) {
    if (keyword == "VOLUME") settings["Volumes"][word] = Json::object();
    for (const std::string& port : keyword == "EXPOSE" ? split(word, ' ') : Words())
      settings["ExposedPorts"][contains(port, "/") ? to_lower(port) : port + "/tcp"] = Json::object();
  }
}

void Interpreter::set_health_check(const Instruction& instruction) {
  Json check{{"Test", {"NONE"}}};
  if (to_lower(instruction.text) != "none") {
    if (!to_lower(instruction.text).starts_with("cmd")) throw Error("HEALTHCHECK takes CMD or NONE");
    const std::string command(trim(std::string_view(instruction.text).substr(3)));
    Json list = Json::parse(command, nullptr, false);
    if (list.is_array()) list.insert(list.begin(), "CMD");
    check["Test"] = list.is_array() ? list : Json::array({"CMD-SHELL", command});
  }
  for (const auto& [flag, key] : {std::pair{"interval", "Interval"},
                                  {"timeout", "Timeout"},
                                  {"start-period", "StartPeriod"},
                                  {"start-interval", "StartInterval"}}) {
    if (const auto time = instruction.flag(flag)) check[key] = nanoseconds_in(*time);
  }
  if (const auto retries = instruction.flag("retries"))
    check["Retries"] = parse_integer(*retries, 0, 1'000'000);
  stage_.draft.settings()["Healthcheck"] = check;
}

void Interpreter::enter_directory(const Instruction& instruction) {
  const std::string path = absolute_path(expand(instruction.text), directory());
  const std::string user = text_member(stage_.draft.settings(), "User");
  stage_.draft.settings()["WorkingDir"] = path;
  stage_.add_layer(describe(instruction), {"WORKDIR", path, user}, [&] {
    stage_.copy_in(
        spool_items(around_.workshop.cache,
                    [](wire::ItemWriter& out) { out.add({.kind = wire::TreeItem::Kind::kDirectory}); }),
        path + "/", user);
  });
}

void Interpreter::run(const Instruction& instruction) {
  Stage::Program program{command_of(instruction), variables(), text_member(stage_.draft.settings(), "User"),
                         directory()};
  if (program.argv.empty()) throw Error("RUN takes a command");
  for (const std::string& flag : instruction.flags) {
    Variables options = mount_options(expand(flag.substr(flag.find('=') + 1)));
    const std::string place = absolute_path(options["target"], directory());
    program.caches[place] =
        digest_of(around_.workshop.directory + "\n" + (options.contains("id") ? options["id"] : place)).hex();
  }
  stage_.add_layer(describe(instruction), {"RUN", wire::encode(program)}, [&] {
    if (const std::string script = program.argv.back();
        !instruction.here_documents.empty() && script.starts_with("#!")) {
      stage_.copy_in(spool_items(around_.workshop.cache,
                                 [&](wire::ItemWriter& out) { add_text_item(out, "script", script, 0755); }),
                     kScriptPath);
      program.argv = {kScriptPath};
    }
    stage_.run_with_lasting_caches(program);
  });
}

void Interpreter::copy(const Instruction& instruction) {
  Words sources = expanded_words(instruction);
  const std::string last = sources.back();
  sources.pop_back();
  const bool into_directory = last.ends_with('/') || last == "." || last.ends_with("/.");
  const Words how{absolute_path(last, directory()) + (into_directory ? "/" : ""),
                  expand(instruction.flag("chown").value_or("")),
                  expand(instruction.flag("chmod").value_or(""))};
  if (how[2].size() > 5 || how[2].find_first_not_of("01234567") != std::string::npos)
    throw Error("--chmod takes an octal number, such as 755");
  const std::optional<std::string> from = instruction.flag("from");
  if (!from) return copy_from_context(instruction, sources, how);
  Stage& source = around_.stage_named(expand(*from));
  for (std::string& path : sources) path = absolute_path(path, "/");
  stage_.add_layer(describe(instruction),
                   {"COPY --from", source.key().hex(), wire::encode(sources), wire::encode(how)},
                   [&] { stage_.copy_in(source.copy_out(sources), how[0], how[1], how[2]); });
}

void Interpreter::copy_from_context(const Instruction& instruction, const Words& sources, const Words& how) {
  const Context& context = around_.context;
  bool has_archive = false;
  const Fd items = spool_items(around_.workshop.cache, [&](wire::ItemWriter& out) {
    auto document = instruction.here_documents.begin();
    for (const std::string& source : sources) {
      if (source.starts_with("<<") && document != instruction.here_documents.end()) {
        // In double quotes, only variables are expanded.
        const std::string quoted =
            '"' + std::regex_replace(document->content, std::regex("\""), R"("'"'")") + '"';
        add_text_item(out, document->delimiter, document->expands ? expand(quoted) : document->content, 0644);
        ++document;
        continue;
      }
      for (const std::string& path : context.expand(source)) {
        const Fd file = instruction.keyword == "ADD" ? context.open(path) : Fd();
        const bool unpacks = file && is_archive(file);
        has_archive = has_archive || unpacks;
        unpacks ? write_archive_items(file, out) : context.write_items(path, out);
      }
    }
  });
  const std::string owner = how[1].empty() && !has_archive ? "0:0" : how[1];
  stage_.add_layer(describe(instruction), {"COPY", digest_of_items(items).hex(), owner, wire::encode(how)},
                   [&] { stage_.copy_in(items, how[0], owner, how[2]); });
}

}  // namespace ironctl::builder
