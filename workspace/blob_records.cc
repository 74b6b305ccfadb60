#include "doppio/workspace/blob_records.h"

#include <google/protobuf/unknown_field_set.h>

#include <optional>
#include <set>

#include "doppio/base/checksum.h"
#include "doppio/base/text.h"
#include "doppio/runtime/tensor/quantized_tensor.h"
#include "doppio/runtime/tensor/tensor_proto.h"
#include "doppio/workspace/object_blobs.h"
#include "doppio/workspace/registry.h"

namespace doppio::internal {
namespace {

constexpr std::string_view kTensorType = "Tensor";
constexpr std::string_view kStringType = "std::string";
constexpr std::string_view kChunkMark = "#%";
// The record that we write first. Its content is a TensorProto with the keys of all the others as
// strings.
constexpr std::string_view kContents = "doppio.contents";
// That TensorProto's name, if the records were written with checksums.
constexpr std::string_view kWithChecksums = "crc32";

constexpr int kChecksumField = 1000;
constexpr size_t kChecksumBytes = 6;  // The field's tag and a fixed32.

// What follows `message` in the record's value.
std::string ChecksumField(std::string_view key, std::string_view message) {
  BlobProto field;
  field.mutable_unknown_fields()->AddFixed32(kChecksumField, Crc32(message, Crc32(key)));
  return field.SerializeAsString();
}

bool HasChecksum(const BlobProto& blob) {
  const google::protobuf::UnknownFieldSet& fields = blob.unknown_fields();
  for (int i = 0; i < fields.field_count(); ++i) {
    if (fields.field(i).number() == kChecksumField) return true;
  }
  return false;
}

// Throws if the record has a checksum that does not match.
BlobProto ParseRecord(std::string_view key, std::string_view value) {
  BlobProto blob;
  Require(value.size() <= std::numeric_limits<int32_t>::max() &&
              blob.ParsePartialFromArray(value.data(), static_cast<int>(value.size())) &&
              blob.IsInitialized(),
          "its record is damaged, or is no BlobProto");
  const std::string_view message = value.substr(0, value.size() - kChecksumBytes);
  Require(!HasChecksum(blob) || value.ends_with(ChecksumField(key, message)),
          "its record is damaged: the checksum does not match");
  return blob;
}

void PutRecord(DbWriter& writer, std::string_view key, const BlobProto& blob) {
  const size_t bytes = blob.ByteSizeLong() + kChecksumBytes;
  Require(bytes <= std::numeric_limits<int32_t>::max(),
          "a record of '{}' would take {} bytes, and the limit is 2 GiB; lower chunk_size",
          blob.name(), bytes);
  std::string value;
  value.reserve(bytes);
  Require(blob.AppendToString(&value), "a record of '{}' could not be serialised", blob.name());
  value += ChecksumField(key, value);
  writer.Put(key, value);
}

std::string NameOf(const std::string& key) {
  const size_t mark = key.rfind(kChunkMark);
  const bool chunk =
      mark != std::string::npos &&
      key.find_first_not_of("0123456789", mark + kChunkMark.size()) == std::string::npos;
  return chunk ? key.substr(0, mark) : key;
}

// Compares the records of a database with its list of contents, which may come anywhere among them.
class ExpectedRecords {
 public:
  // Caffe2 loads the list as a blob, and may save it again in a file that it does not describe.
  // There it has lost its checksum or, if it never had one, is seldom the first record.
  void ReadList(const BlobProto& blob) {
    TensorProto list;
    Require(list.ParsePartialFromString(blob.content()), "it is damaged");
    const bool is_first_record = seen_.size() == 1;
    if (!HasChecksum(blob) && (list.name() == kWithChecksums || !is_first_record)) return;
    for (const std::string& key : list.string_data()) needs_checksum_[key] = HasChecksum(blob);
  }

  void MarkSeen(const std::string& key) { seen_.insert(key); }
  void MarkUnchecked(const std::string& key) { unchecked_.insert(key); }

  void RequireAllSeen() const {
    Require(!seen_.empty(), "it has no records");
    for (const auto& [key, needs_checksum] : needs_checksum_) {
      if (!seen_.contains(key))
        Fail("the file is cut short or damaged: it lacks the record '{}'", Printable(key));
      if (needs_checksum && unchecked_.contains(key))
        Fail("'{}': its record is damaged: it has no checksum", Printable(NameOf(key)));
    }
  }

 private:
  std::map<std::string, bool> needs_checksum_;
  std::set<std::string> seen_;
  std::set<std::string> unchecked_;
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

// Caffe2's strings load as tensors too.
std::optional<TensorProto> TensorOf(BlobProto blob) {
  if (blob.type() == kTensorType) return std::move(*blob.mutable_tensor());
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

// What Caffe2 holds as a string, and not as a tensor.
bool IsOneString(const Tensor& tensor) { return tensor.spec() == TensorSpec(DType::kString, {}); }

BlobProto ChunkOf(const std::string& name, const Tensor& tensor, int64_t begin, int64_t chunk) {
  if (tensor.dtype() == DType::kObject) return ObjectToBlob(name, tensor);
  if (IsQuantized(tensor.dtype())) return QuantizedToBlob(name, tensor);
  if (IsOneString(tensor)) {
    BlobProto blob = BlobOf(name, kStringType);
    blob.set_content(tensor.values<std::string>()[0]);
    return blob;
  }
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
    // Caffe2 has one record for each of these, and keys it by the name alone.
    const bool whole =
        tensor->dtype() == DType::kObject || IsQuantized(tensor->dtype()) || IsOneString(*tensor);
    const int64_t last = whole ? 0 : std::max<int64_t>(tensor->shape().elements() - 1, 0) / chunk;
    const bool bare = whole && !name.empty() && NameOf(name) == name && name != kContents;
    for (int64_t i = 0; i <= last; ++i)
      visit(bare ? name : fmt::format("{}{}{}", name, kChunkMark, i), name, *tensor, i * chunk);
  }
}

}  // namespace

StoredBlobs ReadBlobRecords(const Database& database, const Wanted& wanted) {
  int64_t elements_left = database.max_bytes();
  ExpectedRecords contents;
  std::map<std::string, ChunkedTensor> chunked;
  StoredBlobs blobs;
  const auto add = [&](const std::string& name, Tensor tensor) {
    Require(blobs.tensors.emplace(name, std::move(tensor)).second, "it is there twice");
  };
  const std::unique_ptr<Cursor> cursor = database.NewCursor();
  for (cursor->Seek({}); cursor->valid(); cursor->Next()) {
    const std::string key(cursor->key());
    const std::string name = NameOf(key);
    contents.MarkSeen(key);
    if (key != kContents && !wanted(name)) continue;
    WithBlobName(name, [&] {
      BlobProto blob = ParseRecord(key, cursor->value());
      if (key == kContents) return contents.ReadList(blob);
      if (!HasChecksum(blob)) contents.MarkUnchecked(key);
      const std::string type = blob.type();
      const ObjectType* object_type = GlobalRegistry().FindObjectType(type);
      if (object_type != nullptr && blob.content_num_chunks() <= 1)
        return add(name, ObjectFromBlob(object_type, blob));
      if (type == kInt8BlobType) return add(name, QuantizedFromProto(blob.qtensor()));
      if (std::optional<TensorProto> tensor = TensorOf(std::move(blob)))
        return chunked[name].Add(std::move(*tensor), elements_left);
      blobs.unsupported[name] = type;
    });
  }
  contents.RequireAllSeen();
  for (auto& named : chunked)
    WithBlobName(named.first, [&] { add(named.first, named.second.Finish()); });
  return blobs;
}

void WriteBlobRecords(DbWriter& writer, const std::map<std::string, const Tensor*>& tensors,
                      int64_t chunk) {
  TensorProto keys;
  keys.set_name(std::string(kWithChecksums));
  ForRecords(tensors, chunk,
             [&](const std::string& key, const auto&...) { keys.add_string_data(key); });
  BlobProto contents = BlobOf(kContents, kStringType);
  contents.set_content(keys.SerializeAsString());

  PutRecord(writer, kContents, contents);
  ForRecords(tensors, chunk,
             [&](const std::string& key, const std::string& name, const Tensor& tensor,
                 int64_t begin) { PutRecord(writer, key, ChunkOf(name, tensor, begin, chunk)); });
  writer.Commit();
}

}  // namespace doppio::internal
