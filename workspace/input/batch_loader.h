// Internal: what the input operators share. A *batch* is the next records of a reader, and the
// tensors that are decoded from them.
//
// While the net runs, a thread of the loader's own prepares the batch that it expects to need next.
// It does so without moving the reader, and the batch is dropped if the reader has gone elsewhere.
// So prefetching changes no result: it loses no record, and a saved reader resumes exactly.
#pragma once

#include "doppio/runtime/net/workspace_op.h"
#include "doppio/workspace/db/reader.h"

namespace doppio::internal {

struct Batch : DbReader::Range {
  std::vector<Tensor> outputs;  // They keep their memory from one batch to the next.
  std::vector<std::string> warnings;
  Poll poll;

  // Calls `decode(i)` for the records from `first` to `last`, in parallel if each is work enough:
  // that of about `elements`. Throws the first error, with the key of its record.
  void ForRecords(int64_t first, int64_t last, int64_t elements,
                  const std::function<void(int64_t)>& decode) const;

  // Copies `field` to its place in an output that has one for each record.
  void SetField(size_t output, int64_t record, const Tensor& field);
};

// Beyond it, the size of a batch is surely a mistake.
constexpr int64_t kMaxBatchSize = 1 << 24;

class BatchLoader {
 public:
  struct Options {
    int64_t records;
    int threads;  // 0 for those of the run.
    // Fills the outputs. It may be called on any thread, and after the loader has gone.
    std::function<void(Batch&)> decode;
  };

  explicit BatchLoader(Options options) : options_(std::move(options)) {}
  BatchLoader(const BatchLoader&) = delete;
  // Does not wait for the thread, which ends by itself.
  ~BatchLoader();

  // Writes the next batch to the operator's outputs. A batch that cannot be decoded is used up.
  void Run(const DbReader& reader, const WorkspaceOpContext& context);

 private:
  class Prefetcher;

  void Abandon();

  Options options_;
  std::shared_ptr<Prefetcher> prefetcher_;
  // The reader's count after the last batch, and how many records others had taken before that one.
  std::optional<uint64_t> last_end_;
  uint64_t last_gap_ = 0;
};

// The reader in one of the operator's inputs.
const DbReader& ReaderInput(const WorkspaceOpContext& context, size_t index);

}  // namespace doppio::internal
