// The fuzzers' targets for data sets. See targets.h.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace doppio::test {

// A data.mdb.
void ReadAsLmdb(std::string_view bytes);
std::vector<std::string> LmdbSeeds();

// The value of a record, for each input operator. It may also be a saved reader.
void ReadAsRecord(std::string_view bytes);
std::vector<std::string> RecordSeeds();

// A JPEG or a PNG. The seeds are the files in tests/fuzz/images/.
void ReadAsImage(std::string_view bytes);
std::vector<std::string> ImageSeeds();

}  // namespace doppio::test
