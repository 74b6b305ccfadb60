#include "doppio/runtime/mpi/plugin/exchange.h"

#include <climits>
#include <sstream>

namespace doppio::mpi {
namespace {

using internal::Collective;

// MPI counts with an int.
constexpr size_t kPieceBytes = size_t{1} << 30;

struct Header {
  uint64_t hash;
  int64_t description_bytes;
  int64_t bytes;
  int64_t rows;
};

// FNV-1a, which unlike std::hash is the same on every machine.
uint64_t HashOf(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char c : text) hash = (hash ^ c) * 0x100000001b3;
  return hash;
}

std::vector<Header> MeetAll(const Collective& own, MPI_Comm ranks,
                            const std::function<void()>& idle) {
  int size = 0;
  Check(MPI_Comm_size(ranks, &size));
  const Header header = {HashOf(own.description), std::ssize(own.description),
                         std::ssize(own.bytes), own.rows};
  std::vector<Header> headers(size);
  MPI_Request request;
  Check(MPI_Iallgather(&header, sizeof(Header), MPI_BYTE, headers.data(), sizeof(Header), MPI_BYTE,
                       ranks, &request));
  for (int met = 0; Check(MPI_Test(&request, &met, MPI_STATUS_IGNORE)), met == 0;) idle();
  return headers;
}

template <class Bytes>
Bytes Gathered(const Bytes& own, const std::vector<Header>& headers, int64_t Header::*size,
               MPI_Comm ranks) {
  std::vector<int> counts;
  std::vector<int> offsets;
  int64_t total = 0;
  for (const Header& header : headers) {
    offsets.push_back(static_cast<int>(total));
    counts.push_back(static_cast<int>(header.*size));
    total += header.*size;
  }
  Require(total <= INT_MAX, "the ranks have {} bytes together, but MPI gathers under 2 GiB", total);
  Bytes all(total, {});
  Check(MPI_Allgatherv(own.data(), static_cast<int>(own.size()), MPI_BYTE, all.data(),
                       counts.data(), offsets.data(), MPI_BYTE, ranks));
  return all;
}

// Names the first line in which a rank differs from rank 0.
void RequireAgreement(const Collective& own, const std::vector<Header>& headers, MPI_Comm ranks) {
  size_t other = 0;
  int64_t offset = 0;
  while (other < headers.size() && headers[other].hash == headers[0].hash)
    offset += headers[other++].description_bytes;
  if (other == headers.size()) return;

  const std::string all = Gathered(own.description, headers, &Header::description_bytes, ranks);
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

template <class Send>
void InPieces(std::vector<std::byte>& bytes, const Send& send) {
  for (size_t at = 0; at < bytes.size(); at += kPieceBytes)
    Check(send(&bytes[at], static_cast<int>(std::min(kPieceBytes, bytes.size() - at))));
}

}  // namespace

void Check(int status) {
  if (status == MPI_SUCCESS) return;
  char text[MPI_MAX_ERROR_STRING];
  int length = 0;
  MPI_Error_string(status, text, &length);
  Fail("MPI failed: {}", std::string_view(text, length));
}

void Exchange(Collective& collective, MPI_Comm ranks, const std::function<void()>& idle) {
  const std::vector<Header> headers = MeetAll(collective, ranks, idle);
  collective.agreed = Collective::Clock::now();
  RequireAgreement(collective, headers, ranks);
  switch (collective.kind) {
    case Collective::Kind::kSum:
      return InPieces(collective.bytes, [&](void* data, int bytes) {
        return MPI_Allreduce(MPI_IN_PLACE, data, bytes / static_cast<int>(SizeOf(collective.dtype)),
                             MpiTypeOf(collective.dtype), MPI_SUM, ranks);
      });
    case Collective::Kind::kBroadcast:
      collective.bytes.resize(headers[collective.root].bytes);
      return InPieces(collective.bytes, [&](void* data, int bytes) {
        return MPI_Bcast(data, bytes, MPI_BYTE, collective.root, ranks);
      });
    case Collective::Kind::kGather:
      collective.bytes = Gathered(collective.bytes, headers, &Header::bytes, ranks);
      collective.rows = 0;
      for (const Header& header : headers) collective.rows += header.rows;
      return;
    case Collective::Kind::kBarrier:
      return;
  }
}

}  // namespace doppio::mpi
