// Internal: the checksum of the files that we write.
#pragma once

#include <zlib.h>

#include <cstdint>
#include <string_view>

namespace doppio::internal {

// The CRC-32 of some bytes, or of `bytes` appended to those whose CRC-32 is `so_far`.
inline uint32_t Crc32(std::string_view bytes, uint32_t so_far = 0) {
  if (bytes.empty()) return so_far;  // zlib starts over at a null pointer.
  return crc32_z(so_far, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

}  // namespace doppio::internal
