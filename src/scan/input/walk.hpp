#pragma once

#include <string>
#include <vector>

namespace ironctl::scan {

// The files below `root` whose names are `wanted`, sorted. Each path starts with `root`, unless that is ".".
// Links to directories are not followed, and tools' own directories such as .git and node_modules are left
// out. So is what matches a glob of `excluded`: by its name, or if the glob has a slash by its path from
// `root`. Throws if a directory cannot be read.
std::vector<std::string> find_files(const std::string& root, bool (*wanted)(std::string_view name),
                                    const std::vector<std::string>& excluded);

// By its ending: YAML or JSON.
bool is_document_name(std::string_view name);

std::string path_below(const std::string& directory, std::string_view name);
// With its last slash; empty for a bare name.
std::string directory_of(const std::string& path);
std::string_view base_name(std::string_view path);

}  // namespace ironctl::scan
