#include "checkpoint/database.hpp"

#include <fmt/core.h>
#include <sqlite3.h>

#include "base/error.hpp"
#include "base/files.hpp"

namespace ironctl {

int64_t Database::Row::number(int column) const {
  return sqlite3_column_int64(statement_, column);
}

std::string_view Database::Row::bytes(int column) const {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {data, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
}

Database::Database(std::string path) : path_(std::move(path)), connection_(nullptr, sqlite3_close) {
  constexpr int kPatienceMs = 60'000;
  sqlite3* opened = nullptr;
  const int status = sqlite3_open_v2(
      path_.c_str(), &opened, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, nullptr);
  connection_.reset(opened);
  require(status);
  sqlite3_busy_timeout(opened, kPatienceMs);
}

Database::~Database() {
  // Moving the log into the file waits for the disk, and a long log slows each later opening.
  constexpr off_t kShortLog = 512 << 10;
  FileStatus log{};
  if (::stat((path_ + "-wal").c_str(), &log) == 0 && log.st_size < kShortLog)
    sqlite3_db_config(connection_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
}

void Database::require(int status) const {
  if (status == SQLITE_OK || status == SQLITE_ROW || status == SQLITE_DONE) return;
  if (status == SQLITE_CORRUPT || status == SQLITE_NOTADB)
    throw Error(fmt::format("{} is damaged. `ironctl prune` removes it", path_), kDamaged);
  throw Error(fmt::format("cannot use {}: {}", path_, sqlite3_errmsg(connection_.get())),
              status == SQLITE_FULL ? ENOSPC : 0);
}

void Database::run(const std::string& sql, std::initializer_list<Value> values,
                   const std::function<void(const Row&)>& each) {
  auto known = statements_.find(sql);
  if (known == statements_.end()) {
    sqlite3_stmt* prepared = nullptr;
    require(sqlite3_prepare_v2(connection_.get(), sql.c_str(), -1, &prepared, nullptr));
    known = statements_.try_emplace(sql, prepared, sqlite3_finalize).first;
  }
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> running(known->second.get(), sqlite3_reset);
  int position = 0;
  for (const Value& value : values) {
    const auto* bytes = std::get_if<std::string_view>(&value);
    // A null pointer would bind NULL.
    require(bytes == nullptr
                ? sqlite3_bind_int64(running.get(), ++position, std::get<int64_t>(value))
                : sqlite3_bind_blob64(running.get(), ++position, bytes->empty() ? "" : bytes->data(),
                                      bytes->size(), SQLITE_STATIC));
  }
  int status = 0;
  while ((status = sqlite3_step(running.get())) == SQLITE_ROW) {
    if (each) each(Row(running.get()));
  }
  require(status);
}

int64_t Database::number(const std::string& sql, std::initializer_list<Value> values) {
  int64_t found = 0;
  run(sql, values, [&](const Row& row) { found = row.number(0); });
  return found;
}

void Database::transaction(const std::function<void()>& body) {
  run("BEGIN IMMEDIATE");
  try {
    body();
    run("COMMIT");
  } catch (const std::exception&) {
    sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
    throw;
  }
}

}  // namespace ironctl
