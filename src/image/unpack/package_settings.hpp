#pragma once

#include <map>
#include <string>

namespace ironctl {

// What the image `host` has of /etc by rule: each file that all may read and that is, byte for byte, what its
// package shipped. Such a file is public, whereas one that was edited or generated may hold a secret.
struct PackageSettings {
  struct File {
    std::string content;
    bool executable = false;
  };
  // By path. Files of more than 1 MiB are left out.
  std::map<std::string, File> files;
  // Those beside them that lead to one of them, or into /usr. With their targets.
  std::map<std::string, std::string> links;

  // `status` is the text of dpkg's database, and `etc` the real path of /etc.
  static PackageSettings find(std::string_view status, const std::string& etc = "/etc");
};

}  // namespace ironctl
