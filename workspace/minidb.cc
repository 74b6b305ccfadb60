#include <bit>
#include <filesystem>
#include <fstream>
#include <optional>
#include <set>

#include "doppio/base/files.h"
#include "doppio/base/log.h"
#include "doppio/base/text.h"
#include "doppio/operators/optimizer/mutex.h"
#include "doppio/runtime/tensor/tensor_proto.h"
#include "doppio/workspace/minidb.h"

namespace doppio::internal {
namespace {

constexpr std::string_view kTensorType = "Tensor";
constexpr std::string_view kStringType = "std::string";
constexpr std::string_view kChunkMark = "#%";
// Our first record. Its content is a TensorProto with the keys of all the others as strings.
constexpr std::string_view kContents = "doppio.contents";

struct Lengths {
  int32_t key;
  int32_t value;
};

std::string NameOf(const std::string& key) {
  const size_t mark = key.rfind(kChunkMark);
  const bool chunk =
      mark != std::string::npos &&
      key.find_first_not_of("0123456789", mark + kChunkMark.size()) == std::string::npos;
  return chunk ? key.substr(0, mark) : key;
}

class Records {
 public:
  explicit Records(const std::string& path) : file_(path, std::ios::binary) {
    std::error_code error;
    size_ = static_cast<int64_t>(std::filesystem::file_size(path, error));
    Require(!error && file_, "{}",
            (error ? error : std::error_code(errno, std::generic_category())).message());
    Require(size_ > 0, "the file is empty");
  }

  int64_t size() const { return size_; }

  // Nothing at the end of the file.
  std::optional<std::string> NextKey() {
    if (next_ == size_) return std::nullopt;
    const auto require_room = [&](int64_t bytes) {
      Require(bytes <= size_ - next_,
              "the file is cut short in the record at byte {}, or is no minidb", next_);
    };
    require_room(sizeof(Lengths));
    file_.seekg(next_);
    Read(&lengths_, sizeof(lengths_));
    Require(lengths_.key > 0 && lengths_.value > 0, "there is no minidb record at byte {}", next_);
    const int64_t bytes = int64_t{sizeof(Lengths)} + lengths_.key + lengths_.value;
    require_room(bytes);
    next_ += bytes;
    return ReadText(lengths_.key);
  }

  BlobProto Value() {
    BlobProto blob;
    Require(blob.ParseFromString(ReadText(lengths_.value)), "its record is no BlobProto");
    return blob;
  }

 private:
  void Read(void* to, int64_t bytes) {
    Require(!file_.read(static_cast<char*>(to), bytes).fail(), "reading failed");
  }

  std::string ReadText(int32_t bytes) {
    std::string text(bytes, '\0');
    Read(text.data(), bytes);
    return text;
  }

  std::ifstream file_;
  int64_t size_;
  int64_t next_ = 0;
  Lengths lengths_ = {};
};

// A tensor whose chunks come in any order.
class Assembly {
 public:
  // An element takes at least a byte of the file, so `room` bounds what is allocated.
  void Add(TensorProto proto, int64_t& room) {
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
      room -= shape.elements();
      Require(room >= 0, "the file is too short to have all the chunks of {}", spec);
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

// Caffe2's other types, such as its readers, hold no numbers that a net could use here.
std::optional<TensorProto> TensorOf(BlobProto blob) {
  if (blob.type() == kTensorType) return std::move(*blob.mutable_tensor());
  if (blob.type() == ops::kMutex) return TensorToProto(NewMutex());
  if (blob.type() != kStringType || blob.content_num_chunks() > 1) return std::nullopt;
  return TensorToProto(Tensor::Of<std::string>({}, {blob.content()}));
}

template <class Action>
void About(const std::string& name, const Action& action) try {
  action();
} catch (const Error& error) {
  Fail("'{}': {}", Printable(name), error.what());
}

void AppendRecord(Replacement& file, std::string_view key, const BlobProto& blob) {
  const size_t bytes = blob.ByteSizeLong();
  Require(bytes <= std::numeric_limits<int32_t>::max(),
          "a record of '{}' would take {} bytes, and the limit is 2 GiB; lower chunk_size",
          blob.name(), bytes);
  const auto lengths = std::bit_cast<std::array<char, sizeof(Lengths)>>(
      Lengths{static_cast<int32_t>(key.size()), static_cast<int32_t>(bytes)});
  file.Append({lengths.data(), lengths.size()});
  file.Append(key);
  file.Append(blob.SerializeAsString());
}

BlobProto BlobOf(std::string_view name, std::string_view type) {
  BlobProto blob;
  blob.set_name(std::string(name));
  blob.set_type(std::string(type));
  return blob;
}

BlobProto ChunkOf(const std::string& name, const Tensor& tensor, int64_t begin, int64_t chunk) {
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
    const int64_t last = std::max<int64_t>(tensor->shape().elements() - 1, 0) / chunk;
    const bool bare =
        IsMutex(*tensor) && !name.empty() && NameOf(name) == name && name != kContents;
    for (int64_t i = 0; i <= last; ++i)
      visit(bare ? name : fmt::format("{}{}{}", name, kChunkMark, i), name, *tensor, i * chunk);
  }
}

}  // namespace

Tensor NewMutex() { return Tensor::Of<std::string>({}, {std::string(ops::kMutex)}); }

bool IsMutex(const Tensor& tensor) {
  return tensor.spec() == TensorSpec(DType::kString, {}) &&
         tensor.values<std::string>()[0] == ops::kMutex;
}

// There the second number is the upper half of the header's length, which is 0.
bool LooksLikeMinidb(const std::string& path) {
  constexpr int32_t kLongestKey = 1 << 16;
  Lengths lengths = {};
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error)) return false;
  std::ifstream(path, std::ios::binary).read(reinterpret_cast<char*>(&lengths), sizeof(lengths));
  return lengths.key > 0 && lengths.key < kLongestKey && lengths.value > 0;
}

NamedTensors ReadMinidb(const std::string& path, const Wanted& wanted) try {
  Records records(path);
  int64_t room = records.size();
  std::set<std::string> to_come;
  std::map<std::string, Assembly> assemblies;
  while (const std::optional<std::string> key = records.NextKey()) {
    const std::string name = NameOf(*key);
    to_come.erase(*key);
    About(name, [&] {
      if (*key == kContents) {
        TensorProto keys;
        Require(keys.ParseFromString(records.Value().content()), "it is damaged");
        to_come.insert(keys.string_data().begin(), keys.string_data().end());
      } else if (wanted(name)) {
        BlobProto blob = records.Value();
        const std::string type = blob.type();
        if (std::optional<TensorProto> tensor = TensorOf(std::move(blob)))
          return assemblies[name].Add(std::move(*tensor), room);
        Warn(fmt::format("'{}' in {} is a {}, which cannot be loaded", Printable(name), path,
                         Printable(type)));
      }
    });
  }
  if (!to_come.empty())
    Fail("the file is cut short: it lacks the record '{}'", Printable(*to_come.begin()));
  NamedTensors tensors;
  for (auto& named : assemblies)
    About(named.first, [&] { tensors[named.first] = named.second.Finish(); });
  return tensors;
} catch (const Error& error) {
  Fail("cannot read {}: {}", path, error.what());
}

void WriteMinidb(const std::string& path, const std::map<std::string, const Tensor*>& tensors,
                 int64_t chunk) {
  TensorProto keys;
  ForRecords(tensors, chunk,
             [&](const std::string& key, const auto&...) { keys.add_string_data(key); });
  BlobProto contents = BlobOf(kContents, kStringType);
  contents.set_content(keys.SerializeAsString());

  Replacement file(path);
  AppendRecord(file, kContents, contents);
  ForRecords(
      tensors, chunk,
      [&](const std::string& key, const std::string& name, const Tensor& tensor, int64_t begin) {
        AppendRecord(file, key,
                     key == name ? BlobOf(name, ops::kMutex) : ChunkOf(name, tensor, begin, chunk));
      });
  file.Commit();
}

}  // namespace doppio::internal
