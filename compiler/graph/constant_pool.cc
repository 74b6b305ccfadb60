#include "doppio/compiler/graph/constant_pool.h"

#include <string_view>

namespace doppio::internal {
namespace {

constexpr size_t kSmallestInterned = 16 << 10;

// It reads only a little from the middle. A collision costs no more than a chance to share.
size_t FingerprintOf(const Tensor& tensor) {
  const std::string_view bytes(static_cast<const char*>(tensor.data()), tensor.spec().bytes());
  return std::hash<std::string_view>()(bytes.substr(bytes.size() / 2, 2048)) + bytes.size();
}

}  // namespace

std::shared_ptr<const Tensor> ConstantPool::Intern(Tensor tensor) {
  auto given = std::make_shared<const Tensor>(std::move(tensor));
  const TensorSpec& spec = given->spec();
  if (spec.cpu_only() || spec.bytes() < kSmallestInterned) return given;
  // Borrowed memory may not last as long as the next reader.
  if (given->capacity() == 0) return given;

  const std::scoped_lock lock(mutex_);
  std::weak_ptr<const Tensor>& entry = by_fingerprint_[FingerprintOf(*given)];
  const std::shared_ptr<const Tensor> earlier = entry.lock();
  if (!earlier) entry = given;
  return earlier && *earlier == *given ? earlier : given;
}

}  // namespace doppio::internal
