// Stands in for libFuzzer: runs a target once on each file of a directory.
#include <cstdint>
#include <cstdio>

#include "base/files.hpp"
#include "target.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

int main(int argc, char** argv) {
  using namespace ironctl;
  fuzz::require(argc == 2, "the one argument is a directory of inputs");
  const std::vector<std::string> names = list_dir(open_dir(argv[1]).get());
  fuzz::require(!names.empty(), "there are inputs to replay");
  for (const std::string& name : names) {
    std::fprintf(stderr, "%s\n", name.c_str());
    const std::string input = read_file(argv[1] + ("/" + name));
    LLVMFuzzerTestOneInput(reinterpret_cast<const uint8_t*>(input.data()), input.size());
  }
}
