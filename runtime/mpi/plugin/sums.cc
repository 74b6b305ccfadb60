#include "doppio/runtime/mpi/plugin/sums.h"

#include <algorithm>

#include "doppio/base/error.h"

namespace doppio::mpi {
namespace {

// Over TCP, Open MPI sends up to 64 KiB without first asking the receiver.
constexpr size_t kPartBytes = 60 << 10;
// Enough to keep a link of 25 Gb/s busy for two trips of 1 ms.
constexpr size_t kWindowBytes = 8 << 20;

MPI_Datatype MpiTypeOf(DType dtype) {
  switch (dtype) {
    case DType::kFloat32:
      return MPI_FLOAT;
    case DType::kFloat64:
      return MPI_DOUBLE;
    case DType::kInt32:
      return MPI_INT32_T;
    case DType::kInt64:
      return MPI_INT64_T;
    default:
      Fail("MPI cannot add {}", dtype);
  }
}

bool AreComplete(std::vector<MPI_Request>& requests) {
  while (!requests.empty() && IsComplete(requests.back())) requests.pop_back();
  return requests.empty();
}

}  // namespace

Sums::Sums() : window_(std::max<size_t>(kWindowBytes / (kPartBytes * world_.size), 2)) {
  for (int i = 0; i < std::ssize(window_); ++i) window_[i].tag = 2 * i;
}

void Sums::Add(std::shared_ptr<internal::Collective> sum) { queue_.push_back(std::move(sum)); }

bool Sums::Advance(const OnFinished& finished) {
  bool advanced = false;
  for (size_t number = ended_; number < begun_; ++number) {
    Slice& slice = At(number);
    if (!slice.added && AreComplete(slice.requests)) {
      AddAndSendTotal(slice);
      advanced = true;
    }
    if (number == ended_ && slice.added && AreComplete(slice.requests)) {
      if (slice.is_last) finished(*slice.sum);
      slice.sum = nullptr;
      ++ended_;
      advanced = true;
    }
  }
  if (queue_.empty() || begun_ - ended_ == window_.size()) return advanced;
  SendParts(At(begun_++));
  return true;
}

std::span<std::byte> Sums::Part(const Slice& slice, int rank) const {
  const size_t element = SizeOf(slice.sum->dtype);
  const auto start = [&](int i) {
    return slice.bytes.size() / element * i / world_.size * element;
  };
  return slice.bytes.subspan(start(rank), start(rank + 1) - start(rank));
}

void Sums::SendParts(Slice& slice) {
  slice.sum = queue_.front();
  const std::span rest = std::span(slice.sum->bytes).subspan(offset_);
  slice.bytes = rest.first(std::min(rest.size(), kPartBytes * world_.size));
  slice.is_last = slice.bytes.size() == rest.size();
  slice.added = false;
  offset_ = slice.is_last ? 0 : offset_ + slice.bytes.size();
  if (slice.is_last) queue_.pop_front();

  const size_t own = Part(slice, world_.rank).size();
  slice.received.resize(std::max(slice.received.size(), own * world_.size));
  // Each rank starts with its neighbour, so that they do not all send to the same one at once.
  for (int step = 1; step < world_.size; ++step) {
    const int peer = (world_.rank + step) % world_.size;
    Swap(slice, peer, Part(slice, peer), std::span(slice.received).subspan(own * peer, own));
  }
}

void Sums::AddAndSendTotal(Slice& slice) {
  const std::span<std::byte> total = Part(slice, world_.rank);
  const DType dtype = slice.sum->dtype;
  for (int peer = 0; peer < world_.size && !total.empty(); ++peer) {
    if (peer == world_.rank) continue;
    Check(MPI_Reduce_local(&slice.received[total.size() * peer], total.data(),
                           static_cast<int>(total.size() / SizeOf(dtype)), MpiTypeOf(dtype),
                           MPI_SUM));
  }
  slice.added = true;
  for (int step = 1; step < world_.size; ++step) {
    const int peer = (world_.rank + step) % world_.size;
    Swap(slice, peer, total, Part(slice, peer));
  }
}

void Sums::Swap(Slice& slice, int peer, std::span<std::byte> out, std::span<std::byte> in) const {
  const int tag = slice.tag + (slice.added ? 1 : 0);
  if (!in.empty())
    Check(MPI_Irecv(in.data(), static_cast<int>(in.size()), MPI_BYTE, peer, tag, world_.comm,
                    &slice.requests.emplace_back()));
  if (!out.empty())
    Check(MPI_Isend(out.data(), static_cast<int>(out.size()), MPI_BYTE, peer, tag, world_.comm,
                    &slice.requests.emplace_back()));
}

}  // namespace doppio::mpi
