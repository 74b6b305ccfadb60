// Internal: what each type of database provides to database.cc. Where the build lacks a library,
// its functions throw.
#pragma once

#include "doppio/workspace/db/database.h"

namespace doppio::internal {

// Tells a minidb from a safetensors file by its first bytes.
bool LooksLikeMinidb(const std::string& path);
std::unique_ptr<Database> OpenMinidb(const std::string& path);
std::unique_ptr<DbWriter> OpenMinidbWriter(const std::string& path, WriteMode mode);

// The writers below add to the database in `folder`, or start one there. Errors call it `name`.

bool HasLmdb();
std::unique_ptr<Database> OpenLmdb(const std::string& path);
std::unique_ptr<DbWriter> OpenLmdbWriter(const std::string& folder, const std::string& name);

bool HasLeveldb();
std::unique_ptr<Database> OpenLeveldb(const std::string& folder);
std::unique_ptr<DbWriter> OpenLeveldbWriter(const std::string& folder, const std::string& name);

// Those writers hold back so many bytes of records, to write them together.
constexpr size_t kDbWriteBatchBytes = 16 << 20;

}  // namespace doppio::internal
