#include <optional>
#include <set>

#include "doppio/base/text.h"
#include "doppio/runtime/tensor/quantized_tensor.h"
#include "doppio/runtime/tensor/tensor_proto.h"
#include "doppio/workspace/minidb.h"
#include "doppio/workspace/minidb_records.h"
#include "doppio/workspace/registry.h"

namespace doppio::internal {
namespace {

constexpr std::string_view kTensorType = "Tensor";
constexpr std::string_view kStringType = "std::string";
constexpr std::string_view kCounterType = "std::unique_ptr<Counter<int64_t>>";
constexpr std::string_view kChunkMark = "#%";
// Our first record. Its content is a TensorProto with the keys of all the others as strings.
constexpr std::string_view kContents = "doppio.contents";
// That TensorProto's name, if the records were written with checksums.
constexpr std::string_view kWithChecksums = "crc32";

std::string NameOf(const std::string& key) {
  const size_t mark = key.rfind(kChunkMark);
  const bool chunk =
      mark != std::string::npos &&
      key.find_first_not_of("0123456789", mark + kChunkMark.size()) == std::string::npos;
  return chunk ? key.substr(0, mark) : key;
}

// The records that a file's list of contents says are still to come.
class ExpectedRecords {
 public:
  // Caffe2 loads the list as a blob, and may save it again in a file that it does not describe.
  // There it has lost its checksum or, if it never had one, is seldom the first record.
  void Read(const RecordReader::Value& value, bool is_first_record) {
    TensorProto list;
    Require(list.ParsePartialFromString(value.blob.content()), "it is damaged");
    if (!value.has_checksum && (list.name() == kWithChecksums || !is_first_record)) return;
    for (const std::string& key : list.string_data()) has_checksum_[key] = value.has_checksum;
  }

  // Returns whether that record must have a checksum.
  bool MarkSeen(const std::string& key) {
    const auto node = has_checksum_.extract(key);
    return !node.empty() && node.mapped();
  }

  void RequireAllSeen() const {
    if (has_checksum_.empty()) return;
    Fail("the file is cut short or damaged: it lacks the record '{}'",
         Printable(has_checksum_.begin()->first));
  }

 private:
  std::map<std::string, bool> has_checksum_;
};

// A tensor whose chunks come in any order.
class ChunkedTensor {
 public:
  // An element takes at least a byte of the file, so `elements_left` bounds what is allocated.
  void Add(TensorProto proto, int64_t& elements_left) {
    const Shape shape(std::span(proto.dims().data(), proto.dims().size()));
    const int64_t begin = proto.segment().begin();
    const int64_t end = proto.has_segment() ? proto.segment().end() : shape.elements();
    Require(begin >= 0 && begin <= end && end <= shape.elements(),
            "a chunk from {} to {} lies outside {}", begin, end, shape);
    proto.clear_dims();
    proto.add_dims(end - begin);
    const Tensor chunk = TensorFromProto(proto);
    const TensorSpec spec = {chunk.dtype(), shape};
    if (chunks_.empty()) {
      elements_left -= shape.elements();
      Require(elements_left >= 0, "the file is too short to have all the chunks of {}", spec);
      tensor_.Resize(spec);
    }
    Require(tensor_.spec() == spec, "its chunks are of both {} and {}", tensor_.spec(), spec);
    Require(chunks_.emplace(begin, end).second, "it is there twice");
    CopyElements(spec.dtype, chunk.data(), end - begin,
                 static_cast<std::byte*>(tensor_.data()) + begin * SizeOf(spec.dtype));
  }

  Tensor Finish() {
    const int64_t count = tensor_.shape().elements();
    int64_t next = 0;
    for (const auto& [begin, end] : chunks_) {
      Require(begin >= next, "its chunks overlap at element {}", begin);
      Require(begin == next, "the chunk of its elements {} to {} is missing", next, begin);
      next = end;
    }
    Require(next == count, "the chunk of its elements {} to {} is missing", next, count);
    return std::move(tensor_);
  }

 private:
  Tensor tensor_;
  std::set<std::pair<int64_t, int64_t>> chunks_;
};

// Caffe2's counters and strings load as tensors too.
std::optional<TensorProto> TensorOf(BlobProto blob) {
  if (blob.type() == kTensorType || blob.type() == kCounterType)
    return std::move(*blob.mutable_tensor());
  if (blob.type() != kStringType || blob.content_num_chunks() > 1) return std::nullopt;
  return TensorToProto(Tensor::Of<std::string>({}, {blob.content()}));
}

template <class Action>
void WithBlobName(const std::string& name, const Action& action) try {
  action();
} catch (const Error& error) {
  Fail("'{}': {}", Printable(name), error.what());
}

BlobProto BlobOf(std::string_view name, std::string_view type) {
  BlobProto blob;
  blob.set_name(std::string(name));
  blob.set_type(std::string(type));
  return blob;
}

BlobProto ChunkOf(const std::string& name, const Tensor& tensor, int64_t begin, int64_t chunk) {
  if (const ObjectType* type = tensor.spec().object_type) {
    BlobProto blob = BlobOf(name, type->name);
    blob.set_content(SaveObject(tensor));
    return blob;
  }
  if (IsQuantized(tensor.dtype())) return QuantizedToBlob(name, tensor);
  const int64_t count = std::min(chunk, tensor.shape().elements() - begin);
  const auto* first = static_cast<const std::byte*>(tensor.data()) + begin * SizeOf(tensor.dtype());
  BlobProto blob = BlobOf(name, kTensorType);
  TensorProto& proto = *blob.mutable_tensor() =
      TensorToProto(Borrowed({tensor.dtype(), {count}}, first));
  proto.mutable_dims()->Assign(tensor.shape().begin(), tensor.shape().end());
  proto.mutable_segment()->set_begin(begin);
  proto.mutable_segment()->set_end(begin + count);
  return blob;
}

// Calls `visit(key, name, tensor, first element)` for each record.
template <class Visit>
void ForRecords(const std::map<std::string, const Tensor*>& tensors, int64_t chunk,
                const Visit& visit) {
  for (const auto& [name, tensor] : tensors) {
    // Caffe2 has one record for an object or a quantised tensor, and keys it by the name alone.
    const bool whole = tensor->dtype() == DType::kObject || IsQuantized(tensor->dtype());
    const int64_t last = whole ? 0 : std::max<int64_t>(tensor->shape().elements() - 1, 0) / chunk;
    const bool bare = whole && !name.empty() && NameOf(name) == name && name != kContents;
    for (int64_t i = 0; i <= last; ++i)
      visit(bare ? name : fmt::format("{}{}{}", name, kChunkMark, i), name, *tensor, i * chunk);
  }
}

}  // namespace

StoredBlobs ReadMinidb(const std::string& path, const Wanted& wanted) try {
  RecordReader records(path);
  int64_t elements_left = records.file_size();
  ExpectedRecords contents;
  std::map<std::string, ChunkedTensor> chunked;
  StoredBlobs blobs;
  const auto add = [&](const std::string& name, Tensor tensor) {
    Require(blobs.tensors.emplace(name, std::move(tensor)).second, "it is there twice");
  };
  for (bool first = true; const std::optional<std::string> key = records.NextKey(); first = false) {
    const std::string name = NameOf(*key);
    const bool needs_checksum = contents.MarkSeen(*key);
    if (*key != kContents && !wanted(name)) continue;
    WithBlobName(name, [&] {
      RecordReader::Value value = records.ReadValue();
      Require(value.has_checksum || !needs_checksum, "its record is damaged: it has no checksum");
      if (*key == kContents) return contents.Read(value, first);
      const std::string type = value.blob.type();
      const ObjectType* object_type = GlobalRegistry().FindObjectType(type);
      if (object_type != nullptr && value.blob.content_num_chunks() <= 1)
        return add(name, LoadObject(object_type, value.blob.content()));
      if (type == kInt8BlobType) return add(name, QuantizedFromProto(value.blob.qtensor()));
      if (std::optional<TensorProto> tensor = TensorOf(std::move(value.blob)))
        return chunked[name].Add(std::move(*tensor), elements_left);
      blobs.unsupported[name] = type;
    });
  }
  contents.RequireAllSeen();
  for (auto& named : chunked)
    WithBlobName(named.first, [&] { add(named.first, named.second.Finish()); });
  return blobs;
} catch (const Error& error) {
  Fail("cannot read {}: {}", path, error.what());
}

void WriteMinidb(const std::string& path, const std::map<std::string, const Tensor*>& tensors,
                 int64_t chunk) {
  TensorProto keys;
  keys.set_name(std::string(kWithChecksums));
  ForRecords(tensors, chunk,
             [&](const std::string& key, const auto&...) { keys.add_string_data(key); });
  BlobProto contents = BlobOf(kContents, kStringType);
  contents.set_content(keys.SerializeAsString());

  AtomicFileWriter file(path);
  AppendRecord(file, kContents, contents);
  ForRecords(tensors, chunk,
             [&](const std::string& key, const std::string& name, const Tensor& tensor,
                 int64_t begin) { AppendRecord(file, key, ChunkOf(name, tensor, begin, chunk)); });
  file.Commit();
}

}  // namespace doppio::internal
