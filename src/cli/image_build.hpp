#pragma once

#include "cli/command_line.hpp"
#include "image/catalog.hpp"

namespace ironctl::cli {

std::vector<Option> build_options();
ImageRecord build_image(const Arguments& arguments);

}  // namespace ironctl::cli
