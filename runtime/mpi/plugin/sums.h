// Sums over the ranks, in two trips across the network however many ranks there are.
//
// A sum is cut into slices, and a slice into one part for each rank. Each rank gets its part from
// all others, adds them up in a fixed order, and sends the total to all. Many slices are on their
// way at once, also of different sums. MPI's own Allreduce takes several steps in sequence, with a
// handshake before each large message.
#pragma once

#include <deque>
#include <functional>
#include <span>

#include "doppio/runtime/mpi/group.h"
#include "doppio/runtime/mpi/plugin/calls.h"

namespace doppio::mpi {

// Is given a collective whose result or error is there.
using OnFinished = std::function<void(internal::Collective&)>;

class Sums {
 public:
  Sums();

  // All ranks must add sums of the same types and sizes, in the same order.
  void Add(std::shared_ptr<internal::Collective> sum);
  // Does what needs no waiting, and returns whether there was anything.
  bool Advance(const OnFinished& finished);
  bool empty() const { return queue_.empty() && begun_ == ended_; }

 private:
  struct Slice {
    std::shared_ptr<internal::Collective> sum;
    std::span<std::byte> bytes;
    bool is_last = false;
    bool added = false;
    int tag = 0;                      // Of the parts. The totals have the next.
    std::vector<std::byte> received;  // This rank's part, from each rank.
    std::vector<MPI_Request> requests;
  };

  Slice& At(size_t number) { return window_[number % window_.size()]; }
  std::span<std::byte> Part(const Slice& slice, int rank) const;
  void SendParts(Slice& slice);
  void AddAndSendTotal(Slice& slice);
  void Swap(Slice& slice, int peer, std::span<std::byte> out, std::span<std::byte> in) const;

  const World world_;
  std::deque<std::shared_ptr<internal::Collective>> queue_;
  size_t offset_ = 0;  // Of the next slice, in the first of the queue.
  std::vector<Slice> window_;
  size_t begun_ = 0;  // Slices, since the start.
  size_t ended_ = 0;
};

}  // namespace doppio::mpi
