// Collectives, carried out with MPI. No call blocks inside MPI, so the heartbeat never stops.
//
// The ranks first meet, to make sure that they all mean the same. Where they do not, each gets an
// error and they stay in step. They meet for later collectives while earlier sums still travel.
#pragma once

#include "doppio/runtime/mpi/plugin/sums.h"

namespace doppio::mpi {

class Exchanges {
 public:
  // `idle` is called while Advance waits for the data of a broadcast or a gather.
  Exchanges(OnFinished finished, std::function<void()> idle)
      : finished_(std::move(finished)), idle_(std::move(idle)) {}

  void Start(std::shared_ptr<internal::Collective> collective);
  // Returns whether any collective has come further.
  bool Advance();
  bool empty() const { return meetings_.empty() && sums_.empty(); }
  const World& world() const { return for_data_; }

 private:
  struct Header {
    uint64_t hash;
    int64_t description_bytes;
    int64_t bytes;
    int64_t rows;
  };

  struct Meeting {
    std::shared_ptr<internal::Collective> collective;
    std::vector<Header> headers;  // Of each rank.
    MPI_Request request;
  };

  void Transfer(const Meeting& meeting);
  void RequireAgreement(const Meeting& meeting) const;
  void Broadcast(std::vector<std::byte>& bytes, int root) const;
  template <class Bytes>
  Bytes Gathered(const Bytes& own, const Meeting& meeting, int64_t Header::*size) const;

  const OnFinished finished_;
  const std::function<void()> idle_;
  // The calls on each are in one order on all ranks, but the two interleave as timing has it.
  const World for_meetings_;
  const World for_data_;
  std::deque<Meeting> meetings_;
  Sums sums_;
};

}  // namespace doppio::mpi
