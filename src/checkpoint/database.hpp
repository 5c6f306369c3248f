#pragma once

#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <string>
#include <variant>

struct sqlite3;
struct sqlite3_stmt;

namespace ironctl {

// One connection to an SQLite file, for one thread at a time.
class Database {
 public:
  // The error code for a file that is no sound database.
  static constexpr int kDamaged = -4;

  // A string is bound as a blob.
  using Value = std::variant<int64_t, std::string_view>;

  // Valid only during the call that it is given to.
  class Row {
   public:
    explicit Row(sqlite3_stmt* statement) : statement_(statement) {}
    [[nodiscard]] int64_t number(int column) const;
    [[nodiscard]] std::string_view bytes(int column) const;

   private:
    sqlite3_stmt* statement_;
  };

  // Creates the file if need be.
  explicit Database(std::string path);
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;
  ~Database();

  // One statement, which stays prepared. `each` must not run the same one.
  void run(const std::string& sql, std::initializer_list<Value> values = {},
           const std::function<void(const Row&)>& each = {});
  // The first column of the last row, or 0.
  int64_t number(const std::string& sql, std::initializer_list<Value> values = {});
  // All of it or nothing. It waits for other writers.
  void transaction(const std::function<void()>& body);

 private:
  void require(int status) const;

  std::string path_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
  std::map<std::string, std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>> statements_;
};

}  // namespace ironctl
