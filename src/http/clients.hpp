#pragma once

#include "base/file_stamps.hpp"
#include "http/client.hpp"

namespace ironctl::http {

// Whom a server serves: the holder of its single token, and those of its clients file. Any thread may use it.
class Clients {
 public:
  struct Options {
    std::string token;  // empty for none
    std::string file;   // the same
    std::function<void(std::string_view)> log;
  };

  // Throws if the file cannot be used.
  Clients(Options options, std::shared_ptr<mcp::Tools> tools, Metrics& metrics, Replicas& replicas);

  [[nodiscard]] bool need_tokens() const { return !options_.token.empty() || !options_.file.empty(); }
  // The one with no name.
  [[nodiscard]] const std::shared_ptr<Client>& own() const { return own_; }
  // Null for a wrong token. Throws while the file cannot be used, as it may have been meant to revoke this
  // one.
  std::shared_ptr<Client> find(const std::string& token);
  // Reads the file if it has changed. A client that has gone, or has another profile, loses its sessions.
  void refresh();

 private:
  struct Known {
    std::shared_ptr<Client> client;
    std::string profile;
  };

  void load();

  const Options options_;
  const std::shared_ptr<mcp::Tools> tools_;
  Metrics& metrics_;
  Replicas& replicas_;
  const std::shared_ptr<Client> own_;
  std::mutex mutex_;
  FileStamps read_from_;
  std::string fault_;
  Clock::time_point retry_at_;
  std::map<std::string, Known> by_name_;
  std::map<std::string, std::shared_ptr<Client>> by_digest_;
};

}  // namespace ironctl::http
