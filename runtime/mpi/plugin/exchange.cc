#include "doppio/runtime/mpi/plugin/exchange.h"

#include <climits>
#include <sstream>

#include "doppio/base/error.h"

namespace doppio::mpi {
namespace {

using internal::Collective;

// A heartbeat may have to queue behind one.
constexpr size_t kPieceBytes = size_t{64} << 20;

// FNV-1a, which unlike std::hash is the same on every machine.
uint64_t HashOf(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char c : text) hash = (hash ^ c) * 0x100000001b3;
  return hash;
}

}  // namespace

void Exchanges::Start(std::shared_ptr<Collective> collective) {
  Meeting& meeting = meetings_.emplace_back();
  meeting.headers.resize(for_meetings_.size);
  meeting.headers[for_meetings_.rank] = {HashOf(collective->description),
                                         std::ssize(collective->description),
                                         std::ssize(collective->bytes), collective->rows};
  meeting.collective = std::move(collective);
  Check(MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, meeting.headers.data(), sizeof(Header), MPI_BYTE,
                       for_meetings_.comm, &meeting.request));
}

bool Exchanges::Advance() {
  const bool met = !meetings_.empty() && IsComplete(meetings_.front().request);
  if (met) {
    Collective& collective = *meetings_.front().collective;
    collective.agreed = Collective::Clock::now();
    try {
      Transfer(meetings_.front());
    } catch (const std::exception& error) {
      collective.error = error.what();
      finished_(collective);
    }
    meetings_.pop_front();
  }
  return sums_.Advance(finished_) || met;
}

void Exchanges::Transfer(const Meeting& meeting) {
  RequireAgreement(meeting);
  Collective& collective = *meeting.collective;
  switch (collective.kind) {
    case Collective::Kind::kSum:
      return sums_.Add(meeting.collective);
    case Collective::Kind::kBroadcast:
      collective.bytes.resize(meeting.headers[collective.root].bytes);
      Broadcast(collective.bytes, collective.root);
      break;
    case Collective::Kind::kGather:
      collective.bytes = Gathered(collective.bytes, meeting, &Header::bytes);
      collective.rows = 0;
      for (const Header& header : meeting.headers) collective.rows += header.rows;
      break;
    case Collective::Kind::kBarrier:
      break;
  }
  finished_(collective);
}

// Names the first line in which a rank differs from rank 0.
void Exchanges::RequireAgreement(const Meeting& meeting) const {
  const std::vector<Header>& headers = meeting.headers;
  size_t other = 0;
  int64_t offset = 0;
  while (other < headers.size() && headers[other].hash == headers[0].hash)
    offset += headers[other++].description_bytes;
  if (other == headers.size()) return;

  const std::string all =
      Gathered(meeting.collective->description, meeting, &Header::description_bytes);
  std::istringstream texts[] = {
      std::istringstream(all.substr(0, headers[0].description_bytes)),
      std::istringstream(all.substr(offset, headers[other].description_bytes))};
  std::string lines[2];
  while (lines[0] == lines[1] && (texts[0] || texts[1])) {
    for (const int i : {0, 1}) {
      if (!std::getline(texts[i], lines[i])) lines[i] = "has no more to send";
    }
  }
  Fail("the ranks disagree: rank 0 {}, but rank {} {}", lines[0], other, lines[1]);
}

void Exchanges::Broadcast(std::vector<std::byte>& bytes, int root) const {
  for (size_t at = 0; at < bytes.size(); at += kPieceBytes) {
    MPI_Request request;
    Check(MPI_Ibcast(&bytes[at], static_cast<int>(std::min(kPieceBytes, bytes.size() - at)),
                     MPI_BYTE, root, for_data_.comm, &request));
    while (!IsComplete(request)) idle_();
  }
}

template <class Bytes>
Bytes Exchanges::Gathered(const Bytes& own, const Meeting& meeting, int64_t Header::*size) const {
  std::vector<int> counts;
  std::vector<int> offsets;
  int64_t total = 0;
  for (const Header& header : meeting.headers) {
    offsets.push_back(static_cast<int>(total));
    counts.push_back(static_cast<int>(header.*size));
    total += header.*size;
  }
  Require(total <= INT_MAX, "the ranks have {} bytes together, but MPI gathers under 2 GiB", total);
  Bytes all(total, {});
  MPI_Request request;
  Check(MPI_Iallgatherv(own.data(), static_cast<int>(own.size()), MPI_BYTE, all.data(),
                        counts.data(), offsets.data(), MPI_BYTE, for_data_.comm, &request));
  while (!IsComplete(request)) idle_();
  return all;
}

}  // namespace doppio::mpi
