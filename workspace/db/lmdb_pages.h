// Internal: LMDB maps its file and trusts every offset in it, so a damaged one crashes the process.
// This looks at all that reading will follow, before the library does.
#pragma once

#include <string>
#include <string_view>

namespace doppio::internal {

// Whether this regular file starts as an LMDB's data.mdb does.
bool LooksLikeLmdb(const std::string& path);

// Throws unless the tree in the content of a data.mdb is sound. It reads the pages that hold keys,
// and not those of large values. Another version of the format is left to the library.
void CheckLmdbPages(std::string_view file);

}  // namespace doppio::internal
