#include "scan/discover.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "base/files.hpp"
#include "base/locations.hpp"
#include "base/text.hpp"
#include "scan/input/documents.hpp"
#include "scan/input/walk.hpp"
#include "scan/sources/kustomize.hpp"
#include "scan/sources/terraform.hpp"

namespace ironctl::scan {
namespace {

const Source* owner_of_name(std::string_view name) {
  for (const Source& source : all_sources()) {
    if (source.owns_name != nullptr && source.owns_name(name)) return &source;
  }
  return nullptr;
}

const Source* owner_of_document(const Node& document) {
  for (const Source& source : all_sources()) {
    if (source.owns_document != nullptr && source.owns_document(document)) return &source;
  }
  return nullptr;
}

bool may_define_workloads(std::string_view name) {
  return is_document_name(name) || name.ends_with(".template") || name.ends_with(".tf") ||
         name.ends_with(".tofu") || owner_of_name(name) != nullptr;
}

// Most of a repository's YAML and JSON is about other things, and need not even be well formed.
bool has_marker(std::string_view text) {
  const auto is_there = [&](std::string_view marker) {
    return ::memmem(text.data(), text.size(), marker.data(), marker.size()) != nullptr;
  };
  return std::ranges::any_of(all_sources(), [&](const Source& source) {
    return std::ranges::any_of(source.markers, is_there) &&
           (source.second_markers.empty() || std::ranges::any_of(source.second_markers, is_there));
  });
}

class Explorer {
 public:
  Explorer(const std::string& root, Request request) : request_(std::move(request)) {
    request_.all = request_.discovered = true;
    files_ = find_files(root, may_define_workloads, request_.excluded);
  }

  Discovery explore() {
    for (const std::string& file : files_) attempt(file, [&] { claim_parts(file); });
    claim_included();
    for (const std::string& file : files_) {
      if (!failed_.contains(file) && !is_claimed(file)) attempt(file, [&] { read(file); });
    }
    require_plans();
    return std::move(found_);
  }

 private:
  // The code of Terraform and Pulumi is never run, so only a plan or an export can speak for it. Each
  // resource in those speaks for one declaration: that in its own folder, or else any one.
  void require_plans() {
    const auto take = [&](const std::string& file, const std::string& declared, bool from_anywhere) {
      const std::string folder = clean(directory_of(file));
      const auto found = std::ranges::find_if(planned_[declared], [&](const auto& resource) {
        return from_anywhere || resource.first == folder ||
               (declared == "pulumi" && is_within(resource.first, folder));
      });
      if (found == planned_[declared].end()) return false;
      planned_[declared].erase(found);
      return true;
    };
    std::set<std::pair<std::string, std::string>> met;
    std::erase_if(declarations_, [&](const auto& each) {
      return !met.emplace(directory_of(each.first), each.second).second ||
             take(each.first, each.second, false);
    });
    for (const auto& [file, declared] : declarations_) {
      if ((declared != "pulumi" && take(file, declared, true)) || !failed_.insert(file).second) continue;
      found_.faults.push_back(
          declared == "pulumi"
              ? file +
                    ": a Pulumi program is graded from its export. Save that of `pulumi stack export` as a "
                    ".json file in the folder"
              : fmt::format("{}: {} is in no plan or state here. Make one with `terraform plan -out=tfplan`",
                            file, quote(declared)));
    }
  }

  void attempt(const std::string& file, const std::function<void()>& work) {
    try {
      work();
    } catch (const Error& error) {
      const std::string_view cause = error.what();
      found_.faults.push_back(cause.starts_with(file) ? std::string(cause)
                                                      : fmt::format("{}: {}", file, cause));
      failed_.insert(file);
    }
  }

  [[nodiscard]] std::string clean(std::string_view path) const { return absolute_path(path, start_); }

  // A template or a patch is no workload by itself. It is graded through the project that it is part of.
  void claim_parts(const std::string& file) {
    const Source* source = owner_of_name(base_name(file));
    const std::string_view name = source == nullptr ? "" : source->name;
    const std::string folder = directory_of(file);
    if (name == "cdk") claimed_.insert(clean(folder + "cdk.out"));
    if ((name != "helm" && name != "kustomize") || is_claimed(file)) return;
    read_documents(read_regular_file(file), file, [&](const NodePtr& document) {
      if (document->peek("type").value == "library" || document->peek("kind").value == "Component")
        claimed_.insert(clean(file));
      if (name == "kustomize") note_references(*document, file);
    });
    if (name != "helm") return;
    for (const char* part : {"templates", "charts"}) claimed_.insert(clean(folder + part));
    for (const std::string& directory : {clean(folder), clean(folder + "ci")}) {
      for (const std::string& entry : list_dir_if_readable(directory)) {
        if (contains(entry, "values") && is_document_name(entry))
          claimed_.insert(path_below(directory, entry));
      }
    }
  }

  void note_references(const Node& kustomization, const std::string& file) {
    std::vector<std::string>& included = includes_[clean(file)];
    for (const std::string_view key :
         {"resources", "bases", "components", "patches", "patchesStrategicMerge", "patchesJson6902"}) {
      for (const NodePtr& entry : kustomization[key].list()) {
        const std::string& path = entry->kind == Node::Kind::kMap ? (*entry)["path"].text() : entry->text();
        const std::string target = clean(path.starts_with('/') ? path : directory_of(file) + path);
        if (exists(target) && is_directory(target)) {
          // Only its kustomization: what that leaves out is still read.
          for (const std::string_view name : kKustomizationNames) {
            if (!path.empty()) included.push_back(path_below(target, name));
          }
        } else if (key.starts_with("patches")) {
          claimed_.insert(target);
        } else {
          included.push_back(target);
        }
      }
    }
  }

  // Only from those that are built, so that nothing hides in a cycle or in a component that none uses.
  void claim_included() {
    std::set<std::string_view> referred;
    for (const auto& [file, included] : includes_) referred.insert(included.begin(), included.end());
    std::vector<std::string_view> pending;
    for (const auto& [file, included] : includes_) {
      if (!referred.contains(file) && !claimed_.contains(file)) pending.push_back(file);
    }
    std::set<std::string_view> reached;
    while (!pending.empty()) {
      const auto found = includes_.find(pending.back());
      pending.pop_back();
      if (found == includes_.end()) continue;
      for (const std::string& path : found->second) {
        if (reached.insert(path).second) pending.push_back(path);
        claimed_.insert(path);
      }
    }
  }

  [[nodiscard]] bool is_claimed(const std::string& file) const {
    if (claimed_.empty()) return false;
    for (std::string path = clean(file); !path.empty(); path.resize(path.rfind('/'))) {
      if (claimed_.contains(path)) return true;
    }
    return false;
  }

  void keep(const Source& source, const std::string& file, Workloads& workloads) {
    if (source.name == "pulumi") planned_["pulumi"].emplace(clean(directory_of(file)), "");
    for (const Posture& posture : source.name == "terraform" ? workloads.since(0) : std::span<Posture>()) {
      const std::string address = terraform_address_of(posture.target);
      planned_[terraform_declaration_of(address)].emplace(clean(directory_of(file)), address);
    }
    if (found_.postures.size() + workloads.size() > kMaxContainers)
      throw Error(fmt::format("more than the limit of {} containers", kMaxContainers));
    for (Posture& posture : workloads.take()) found_.postures.push_back(std::move(posture));
  }

  void load(const Source& source, const std::string& file) {
    Workloads workloads(source.name);
    source.load(file, request_, workloads);
    keep(source, file, workloads);
  }

  void read(const std::string& file) {
    const std::string_view name = base_name(file);
    if (const Source* source = owner_of_name(name)) return load(*source, file);
    if (name == "Pulumi.yaml" || name == "Pulumi.yml") declarations_.emplace_back(file, "pulumi");
    const std::string text = decode_text_file(read_regular_file(file));
    // Any other template may be of a file in any language.
    const bool is_document = !name.ends_with(".template") || contains(text, "AWS::") ||
                             is_document_name(name.substr(0, name.rfind('.')));
    if (name.ends_with(".tf") || name.ends_with(".tofu") || name.ends_with(".tf.json")) {
      for (const std::string& declared : declared_terraform_workloads(text, file))
        declarations_.emplace_back(file, declared);
    } else if (is_document && has_marker(text)) {
      read_by_content(file, text);
    }
  }

  void read_by_content(const std::string& file, std::string_view text) {
    // By the place in the table, so that the order is the same in every run.
    std::map<const Source*, Workloads> by_source;
    read_documents(text, file, [&](const NodePtr& document) {
      const Source* source = owner_of_document(*document);
      if (source == nullptr) return;
      Workloads& workloads = by_source.try_emplace(source, source->name).first->second;
      if (source->read != nullptr) source->read(*document, workloads);
    });
    for (auto& [source, workloads] : by_source) {
      if (source->read == nullptr) source->load(file, request_, workloads);
      keep(*source, file, workloads);
    }
  }

  Request request_;
  std::string start_ = current_dir();
  std::vector<std::string> files_;
  std::set<std::string> claimed_;
  std::map<std::string, std::vector<std::string>, std::less<>> includes_;  // of each kustomization
  std::set<std::string> failed_;
  // What files of Terraform and Pulumi declare, and what of it plans and exports have shown.
  std::vector<std::pair<std::string, std::string>> declarations_;
  std::map<std::string, std::set<std::pair<std::string, std::string>>> planned_;  // folders and addresses
  Discovery found_;
};

}  // namespace

Discovery discover(const std::string& root, Request request) {
  return Explorer(root, std::move(request)).explore();
}

}  // namespace ironctl::scan
