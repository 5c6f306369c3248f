#pragma once

#include <array>
#include <string_view>

namespace ironctl::scan {

constexpr std::array<std::string_view, 3> kKustomizationNames{"kustomization.yaml", "kustomization.yml",
                                                              "Kustomization"};

}  // namespace ironctl::scan
