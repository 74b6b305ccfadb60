// The operators on queues of blobs.
#include "doppio/operators/named.h"
#include "doppio/workspace/blobs_queue.h"
#include "doppio/workspace/registry.h"

namespace doppio::internal {
namespace {

struct QueueHandle : Unsaved {
  static constexpr std::string_view kName = "BlobsQueue";
  std::shared_ptr<BlobsQueue> queue;
};

// A copy, since another thread may replace the blob while this one waits.
std::shared_ptr<BlobsQueue> QueueOf(const WorkspaceOpContext& context) {
  std::shared_ptr<BlobsQueue> queue = ObjectAt<QueueHandle>(context, 0).queue;
  Require(queue != nullptr, "'{}' was not made by CreateBlobsQueue", context.names.inputs[0]);
  return queue;
}

struct CreateBlobsQueue {
  static constexpr std::string_view kName = "CreateBlobsQueue";
  static constexpr std::string_view kDoc =
      "Makes a queue between threads. Each of its records has the values of a few blobs.";
  static constexpr bool kOnlyItsBlobs = true;
  int64_t capacity = 1;
  int64_t num_blobs = 1;
  bool enforce_unique_name = false;
  Literal field_names;

  void Describe(Schema& op) {
    op.ObjectOutput<QueueHandle>("queue", "An empty queue.");
    op.Arg("capacity", capacity, "The most records that it holds.").AtLeast(1);
    op.Arg("num_blobs", num_blobs, "The blobs in a record.").AtLeast(1);
    op.Arg("enforce_unique_name", enforce_unique_name, "Refuses to replace another queue.");
    op.Arg("field_names", field_names, "Names for the blobs, which have no effect.");
  }

  void Run(const WorkspaceOpContext& context) const {
    auto& handle = MutableObject<QueueHandle>(*context.outputs[0]);
    Require(!enforce_unique_name || !handle.queue, "there already is a queue '{}'",
            context.names.outputs[0]);
    handle.queue = std::make_shared<BlobsQueue>(capacity, num_blobs);
  }
};

struct CloseBlobsQueue {
  static constexpr std::string_view kName = "CloseBlobsQueue";
  static constexpr std::string_view kDoc =
      "Ends all waiting on a queue, now and later. The records in it can still be taken.";
  static constexpr bool kOnlyItsBlobs = true;

  static void Describe(Schema& op) { op.ObjectInput<QueueHandle>("queue", "The queue."); }
  static void Run(const WorkspaceOpContext& context) { QueueOf(context)->Close(); }
};

// What the four that move records have in common. A *safe* one reports a closed queue in a last
// output, and the others fail.
struct QueueTransfer {
  static constexpr bool kOnlyItsBlobs = true;
  explicit QueueTransfer(bool is_safe) : safe(is_safe) {}

  void DescribeTimeout(Schema& op) {
    op.Arg("timeout_secs", timeout_secs, "A longer wait is an error. 0 sets no limit.");
  }

  void RequireOutputs(const WorkspaceOpContext& context, const BlobsQueue& queue) const {
    Require(context.outputs.size() == queue.blob_count() + (safe ? 1 : 0),
            "has {} outputs, but needs one for each of the queue's {} blobs{}",
            context.outputs.size(), queue.blob_count(), safe ? " and a status" : "");
  }

  void Report(const WorkspaceOpContext& context, bool closed) const {
    if (safe) return WriteFlag(closed, *context.outputs.back());
    Require(!closed, "the queue '{}' is closed", context.names.inputs[0]);
  }

  bool safe;
  float timeout_secs = 0;
};

struct Enqueue : QueueTransfer {
  using QueueTransfer::QueueTransfer;

  void Describe(Schema& op) {
    op.ObjectInput<QueueHandle>("queue", "From CreateBlobsQueue.");
    op.Inputs("blobs", kAnyType, "The record.");
    op.Outputs("same", safe ? "The same blobs, and then a bool: the queue is closed and full."
                            : "The same blobs, which keep their values.");
    DescribeTimeout(op);
  }

  void Run(const WorkspaceOpContext& context) const {
    const std::shared_ptr<BlobsQueue> queue = QueueOf(context);
    const std::span blobs = context.inputs.subspan(1);
    Require(blobs.size() == queue->blob_count(), "is given {} blobs, but the queue takes {}",
            blobs.size(), queue->blob_count());
    RequireOutputs(context, *queue);
    BlobsQueue::Record record = queue->NewRecord();
    for (size_t i = 0; i < blobs.size(); ++i) {
      const std::string& name = context.names.inputs[i + 1];
      const TensorSpec& spec = blobs[i]->tensor().spec();
      Require(spec.dtype != DType::kUndefined, "input '{}' has no value yet", name);
      Require(spec.object_type != &kObjectType<QueueHandle>, "a queue cannot hold the queue '{}'",
              name);
      CopyBlob(*blobs[i], (*record)[i]);
    }
    for (size_t i = 0; i < blobs.size(); ++i) {
      if (context.outputs[i] != blobs[i]) CopyBlob((*record)[i], *context.outputs[i]);
    }
    Report(context, !queue->Push(std::move(record), {context.environment, timeout_secs}));
  }
};

// Joins one blob of each record along the first axis.
void JoinRecords(std::span<const BlobsQueue::Record> records, size_t index, Blob& output) {
  const TensorSpec first = (*records[0])[index].tensor().spec();
  Require(first.shape.rank() > 0, "records of {} have no axis to be joined along", first);
  const auto without_rows = [](TensorSpec spec) {
    if (spec.shape.rank() > 0) spec.shape = spec.shape.With(0, 0);
    return spec;
  };
  int64_t rows = 0;
  for (const BlobsQueue::Record& record : records) {
    const TensorSpec& spec = (*record)[index].tensor().spec();
    Require(without_rows(spec) == without_rows(first) &&
                !__builtin_add_overflow(rows, spec.shape[0], &rows),
            "records of {} and {} cannot be joined", first, spec);
  }
  auto* to = static_cast<std::byte*>(
      output.Resized({first.dtype, first.shape.With(0, rows), first.quantization}, {}));
  output.CountWrite();
  for (const BlobsQueue::Record& record : records) {
    const Tensor& part = (*record)[index].tensor();
    CopyInto(part, {part.spec(), to});
    to += part.spec().bytes();
  }
}

struct Dequeue : QueueTransfer {
  using QueueTransfer::QueueTransfer;
  int64_t num_records = 1;

  void Describe(Schema& op) {
    op.ObjectInput<QueueHandle>("queue", "From CreateBlobsQueue.");
    op.Outputs("blobs", safe ? "The record, and then a bool: the queue is closed and empty, and "
                               "the other outputs are left as they were."
                             : "The record.");
    DescribeTimeout(op);
    if (!safe) return;
    op.Arg("num_records", num_records,
           "Joins this many records along the first axis, or all that a closed queue has left.")
        .AtLeast(1);
  }

  void Run(const WorkspaceOpContext& context) const {
    const std::shared_ptr<BlobsQueue> queue = QueueOf(context);
    RequireOutputs(context, *queue);
    std::vector<BlobsQueue::Record> records;
    try {
      while (std::ssize(records) < num_records) {
        BlobsQueue::Record record = queue->Pop({context.environment, timeout_secs});
        if (!record) break;
        records.push_back(std::move(record));
      }
    } catch (...) {
      queue->PutBack(std::move(records));
      throw;
    }
    for (size_t i = 0; i < queue->blob_count() && !records.empty(); ++i) {
      num_records == 1 ? CopyBlob((*records[0])[i], *context.outputs[i])
                       : JoinRecords(records, i, *context.outputs[i]);
    }
    for (BlobsQueue::Record& record : records) queue->Recycle(std::move(record));
    Report(context, records.empty());
  }
};

using EnqueueBlobs =
    ops::Named<"EnqueueBlobs", ops::With<Enqueue, false>,
               "Adds a record to a queue. Waits while the queue is full, and fails "
               "if it is closed as well.">;
using SafeEnqueueBlobs = ops::Named<"SafeEnqueueBlobs", ops::With<Enqueue, true>,
                                    "EnqueueBlobs, with a status in place of the failure.">;
using DequeueBlobs = ops::Named<"DequeueBlobs", ops::With<Dequeue, false>,
                                "Takes the oldest record from a queue. Waits while the queue is "
                                "empty, and fails if it is closed as well.">;
using SafeDequeueBlobs = ops::Named<"SafeDequeueBlobs", ops::With<Dequeue, true>,
                                    "DequeueBlobs, with a status in place of the failure.">;

}  // namespace

std::span<const OpEntry> QueueOps() {
  return kWorkspaceOps<CreateBlobsQueue, CloseBlobsQueue, EnqueueBlobs, SafeEnqueueBlobs,
                       DequeueBlobs, SafeDequeueBlobs>;
}

}  // namespace doppio::internal
