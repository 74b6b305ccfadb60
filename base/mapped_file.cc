#include "doppio/base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <system_error>

#include "doppio/base/error.h"

namespace doppio::internal {

MappedFile::MappedFile(const std::string& path) {
  // Opening a pipe would otherwise wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) Fail("cannot read {}: {}", path, std::generic_category().message(errno));
  struct stat status = {};
  const bool regular = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
  size_ = regular ? status.st_size : 0;
  void* data = size_ == 0 ? nullptr
                          : mmap(nullptr, size_, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_NORESERVE, descriptor, 0);
  const int error = errno;
  close(descriptor);
  Require(regular, "{} is not a regular file", path);
  if (data == MAP_FAILED) Fail("cannot map {}: {}", path, std::generic_category().message(error));
  data_ = static_cast<std::byte*>(data);
}

MappedFile::~MappedFile() {
  if (data_ != nullptr) munmap(data_, size_);
}

std::shared_ptr<void> MappedFile::Part(size_t offset, size_t bytes) {
  return {data_ + offset, [file = shared_from_this(), offset, bytes](void*) {
            const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
            const size_t begin = (offset + page - 1) / page * page;
            const size_t end = (offset + bytes) / page * page;
            if (begin < end) madvise(file->data_ + begin, end - begin, MADV_DONTNEED);
          }};
}

}  // namespace doppio::internal
