#include "doppio/tests/simt/abort.h"

#include <cinttypes>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>

namespace doppio::simt {

uint64_t Seed() {
  const char* given = secure_getenv("DOPPIO_SIMT_SEED");
  return given != nullptr ? std::strtoull(given, nullptr, 10) : 1;
}

void Abort(const char* format, ...) {
  std::fprintf(stderr, "emulated GPU (DOPPIO_SIMT_SEED=%" PRIu64 "): ", Seed());
  va_list arguments;
  va_start(arguments, format);
  std::vfprintf(stderr, format, arguments);
  va_end(arguments);
  std::fputc('\n', stderr);
  std::abort();
}

}  // namespace doppio::simt
