#include "doppio/runtime/tensor/safetensors.h"

#include <array>
#include <bit>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

#include "doppio/base/checksum.h"
#include "doppio/base/files.h"

namespace doppio::internal {
namespace {

static_assert(std::endian::native == std::endian::little);

using Json = nlohmann::json;

constexpr std::string_view kMetadataKey = "__metadata__";
constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.

// Our headers end with the metadata, and that with the checksum of all that comes before it and of
// the data. The safetensors package writes the metadata first. So if it copies ours to a file with
// other tensors, the checksum is no longer at the end, and no longer counts.
constexpr std::string_view kChecksumStart = R"("doppio.crc32":")";

std::string HeaderEnd(uint32_t crc) { return fmt::format(R"({}{:08x}"}}}})", kChecksumStart, crc); }

// Splits a header into what its checksum covers and the checksum, which is empty if it has none.
std::pair<std::string_view, std::string_view> SplitAtChecksum(std::string_view header) {
  header = header.substr(0, header.find_last_not_of(' ') + 1);
  const size_t start = header.size() - std::min(header.size(), HeaderEnd(0).size());
  if (!header.substr(start).starts_with(kChecksumStart)) return {};
  return {header.substr(0, start), header.substr(start)};
}

std::string_view RawBytes(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.data()), tensor.spec().bytes()};
}

// The text of a JSON object, ready for one more member.
std::string Unclosed(const Json& object) {
  std::string text = object.dump();
  text.pop_back();
  return object.empty() ? text : text + ',';
}

struct TypeName {
  std::string_view name;
  DType dtype;
};
constexpr auto kTypeNames = std::to_array<TypeName>({{"F64", DType::kFloat64},
                                                     {"F32", DType::kFloat32},
                                                     {"F16", DType::kFloat16},
                                                     {"BF16", DType::kBFloat16},
                                                     {"I64", DType::kInt64},
                                                     {"I32", DType::kInt32},
                                                     {"I16", DType::kInt16},
                                                     {"I8", DType::kInt8},
                                                     {"U16", DType::kUInt16},
                                                     {"U8", DType::kUInt8},
                                                     {"BOOL", DType::kBool}});

struct StoredTensor {
  std::string name;
  TensorSpec spec;
  uint64_t begin;
  uint64_t end;
};

std::vector<int64_t> Counts(const Json& entry, const char* key) {
  const auto is_count = [](const Json& value) {
    return value.is_number_unsigned() && value.get<int64_t>() >= 0;
  };
  const auto list = entry.find(key);
  Require(
      list != entry.end() && list->is_array() && std::all_of(list->begin(), list->end(), is_count),
      "its '{}' is not a list of counts", key);
  return list->get<std::vector<int64_t>>();
}

DType ParseType(const Json& entry) {
  const auto name = entry.find("dtype");
  Require(name != entry.end() && name->is_string(), "it has no 'dtype'");
  for (const TypeName& type : kTypeNames) {
    if (type.name == name->get<std::string>()) return type.dtype;
  }
  Fail("its type {} is not supported", name->get<std::string>());
}

StoredTensor ParseEntry(const std::string& name, const Json& entry) try {
  const DType dtype = ParseType(entry);
  const TensorSpec spec(dtype, Shape(Counts(entry, "shape")));
  const std::vector<int64_t> range = Counts(entry, "data_offsets");
  Require(range.size() == 2 && range[1] - range[0] == static_cast<int64_t>(spec.bytes()),
          "its 'data_offsets' do not span the {} bytes of {}", spec.bytes(), spec);
  return {name, spec, static_cast<uint64_t>(range[0]), static_cast<uint64_t>(range[1])};
} catch (const Error& error) {
  Fail("tensor '{}': {}", name, error.what());
}

// A JSON object would silently keep only the last of two tensors with one name.
Json ParseHeader(const std::string& text) {
  std::set<std::string> names;
  const auto check = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    Require(depth < 8, "its header is nested too deeply");
    if (depth == 1 && event == Json::parse_event_t::key) {
      const auto name = parsed.get<std::string>();
      Require(names.insert(name).second, "it has two tensors named '{}'", name);
    }
    return true;
  };
  Json header = Json::parse(text, check, /*allow_exceptions=*/false);
  Require(header.is_object(), "its header is not a JSON object");
  return header;
}

// For what is often saved under this extension by mistake.
std::string_view Diagnosis(std::string_view start) {
  if (start.starts_with("PK") || start.starts_with("\x80")) return "; it looks like torch.save's";
  if (start.starts_with("version ")) return "; it looks like a Git LFS pointer";
  if (start.starts_with("{")) return "; it looks like JSON, such as an index of shards";
  if (start.starts_with("\x1f\x8b")) return "; it is compressed with gzip";
  return "";
}

void ReadBytes(std::ifstream& file, void* to, uint64_t count) {
  file.read(static_cast<char*>(to), static_cast<std::streamsize>(count));
  Require(file.good(), "it cannot be read to its end");
}

std::string ReadHeader(std::ifstream& file, uint64_t& bytes_left) {
  std::array<char, sizeof(uint64_t)> start;
  Require(bytes_left >= start.size(), "it has only {} bytes", bytes_left);
  ReadBytes(file, start.data(), start.size());
  bytes_left -= start.size();
  const auto length = std::bit_cast<uint64_t>(start);
  Require(length <= kMaxHeaderBytes, "it is not a safetensors file{}",
          Diagnosis({start.data(), start.size()}));
  Require(length <= bytes_left, "it is cut short in its header");
  std::string text(length, ' ');
  ReadBytes(file, text.data(), length);
  bytes_left -= length;
  return text;
}

// Sorts them, and checks that they fill the data with no gap and no overlap.
void RequireTiling(std::vector<StoredTensor>& entries, uint64_t data_bytes) {
  std::ranges::sort(entries, {}, [](const StoredTensor& t) { return std::pair(t.begin, t.end); });
  uint64_t end = 0;
  for (const StoredTensor& entry : entries) {
    Require(entry.begin == end, "tensor '{}' starts at byte {}, but the one before ends at {}",
            entry.name, entry.begin, end);
    end = entry.end;
    Require(end <= data_bytes, "it is cut short in tensor '{}'", entry.name);
  }
  Require(end == data_bytes, "it has {} bytes after its last tensor", data_bytes - end);
}

}  // namespace

Safetensors ReadSafetensors(const std::string& path) try {
  std::error_code error;
  uint64_t bytes_left = std::filesystem::file_size(path, error);
  Require(!error, "{}", error.message());
  std::ifstream file(path, std::ios::binary);
  if (!file) Fail("{}", std::generic_category().message(errno));
  const std::string text = ReadHeader(file, bytes_left);
  const Json header = ParseHeader(text);
  const auto [covered, checksum] = SplitAtChecksum(text);
  uint32_t crc = Crc32(covered);

  Safetensors content;
  std::vector<StoredTensor> entries;
  for (const auto& [name, entry] : header.items()) {
    if (name != kMetadataKey) {
      entries.push_back(ParseEntry(name, entry));
      continue;
    }
    for (const auto& [key, value] : entry.items()) {
      if (value.is_string()) content.metadata[key] = value.get<std::string>();
    }
  }
  RequireTiling(entries, bytes_left);
  for (const StoredTensor& entry : entries) {
    Tensor& tensor = content.tensors[entry.name];
    tensor.Resize(entry.spec);
    ReadBytes(file, tensor.data(), entry.spec.bytes());
    if (!checksum.empty()) crc = Crc32(RawBytes(tensor), crc);
    if (entry.spec.dtype != DType::kBool) continue;
    for (uint8_t& byte : std::span(static_cast<uint8_t*>(tensor.data()), entry.spec.bytes())) {
      byte = byte != 0 ? 1 : 0;
    }
  }
  Require(checksum.empty() || checksum == HeaderEnd(crc),
          "it is damaged: its checksum does not match");
  return content;
} catch (const Error& error) {
  Fail("cannot read {}: {}", path, error.what());
}

void WriteSafetensors(const std::string& path, const std::map<std::string, const Tensor*>& tensors,
                      const Metadata& metadata) {
  // The widest types go first, so that every tensor is aligned for a reader that maps the file.
  std::vector<std::pair<std::string, const Tensor*>> ordered(tensors.begin(), tensors.end());
  std::ranges::stable_sort(ordered, std::greater(),
                           [](const auto& named) { return SizeOf(named.second->dtype()); });
  Json header = Json::object();
  uint64_t end = 0;
  for (const auto& [name, tensor] : ordered) {
    const auto* type = std::ranges::find(kTypeNames, tensor->dtype(), &TypeName::dtype);
    Require(type != kTypeNames.end(), "a safetensors file cannot hold '{}', which is of {}", name,
            tensor->dtype());
    Require(name != kMetadataKey, "a tensor in a safetensors file cannot be named '{}'", name);
    const size_t bytes = tensor->spec().bytes();
    header[name] = {{"dtype", type->name},
                    {"shape", std::vector(tensor->shape().begin(), tensor->shape().end())},
                    {"data_offsets", {end, end + bytes}}};
    end += bytes;
  }
  std::string text;
  try {
    text = fmt::format(R"({}"{}":{})", Unclosed(header), kMetadataKey, Unclosed(metadata));
  } catch (const Json::type_error&) {
    Fail("the names in a safetensors file must be UTF-8");
  }
  uint32_t crc = Crc32(text);
  for (const auto& [name, tensor] : ordered) crc = Crc32(RawBytes(*tensor), crc);
  text += HeaderEnd(crc);
  text.resize(AlignUp(text.size(), sizeof(uint64_t)), ' ');
  const auto length = std::bit_cast<std::array<char, sizeof(uint64_t)>>(uint64_t{text.size()});
  AtomicFileWriter file(path);
  file.Append({length.data(), length.size()});
  file.Append(text);
  for (const auto& [name, tensor] : ordered) file.Append(RawBytes(*tensor));
  file.Commit();
}

}  // namespace doppio::internal
