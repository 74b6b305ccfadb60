#include "doppio/runtime/tensor/npy.h"

#include <array>
#include <bit>
#include <charconv>
#include <cstring>

#include "doppio/base/lists.h"
#include "doppio/base/text.h"

namespace doppio::internal {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";

constexpr std::array kNpyTypes = {DType::kFloat16, DType::kFloat32, DType::kFloat64, DType::kInt8,
                                  DType::kInt16,   DType::kInt32,   DType::kInt64,   DType::kUInt8,
                                  DType::kUInt16,  DType::kBool};

// "f4" for float32: the initial of the type's name, and its size.
std::string TypeCode(DType dtype) { return fmt::format("{}{}", ToString(dtype)[0], SizeOf(dtype)); }

std::string_view Take(std::string_view& bytes, size_t count) {
  Require(count <= bytes.size(), "the .npy file is cut short");
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

// The header is a Python dict: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
// Returns it from the value of `key` on.
std::string_view ValueOf(std::string_view header, std::string_view key) {
  const size_t value = header.find_first_not_of(": ", header.find(':', header.find(key)));
  Require(value != std::string_view::npos, "the .npy header has no '{}'", key);
  return header.substr(value);
}

// What stands between the first character and the next `closing`.
std::string_view Enclosed(std::string_view text, char closing) {
  const size_t end = text.find(closing, 1);
  Require(end != std::string_view::npos && (closing != ')' || text[0] == '('),
          "the .npy header is malformed");
  return text.substr(1, end - 1);
}

DType ParseType(std::string_view descr) {
  for (const DType dtype : kNpyTypes) {
    if (descr.size() == 3 && descr.ends_with(TypeCode(dtype))) return dtype;
  }
  Fail("the .npy element type '{}' is not supported", descr);
}

Shape ParseShape(std::string_view tuple) {
  std::vector<int64_t> dims;
  for (const std::string& dim : SplitList(tuple, ',')) {
    if (dim.empty()) continue;  // After the comma of "(3,)".
    const auto parsed = std::from_chars(dim.data(), dim.data() + dim.size(), dims.emplace_back());
    Require(parsed.ec == std::errc(), "the .npy shape ({}) is malformed", tuple);
  }
  return Shape(dims);
}

// In Fortran order the first axis moves fastest.
int64_t FortranOffset(const Shape& shape, int64_t index) {
  int64_t offset = 0;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    offset = offset * shape[axis] + index % shape[axis];
    index /= shape[axis];
  }
  return offset;
}

}  // namespace

bool IsNpy(std::string_view bytes) { return bytes.starts_with(kMagic); }

Tensor TensorFromNpy(std::string_view bytes) {
  Require(Take(bytes, kMagic.size()) == kMagic, "not an .npy file");
  const int version = static_cast<unsigned char>(Take(bytes, 2)[0]);
  Require(version >= 1 && version <= 3, ".npy format version {} is unknown", version);
  const std::string_view length = Take(bytes, version == 1 ? 2 : 4);
  uint32_t header_bytes = 0;
  std::memcpy(&header_bytes, length.data(), length.size());
  const std::string_view header = Take(bytes, header_bytes);

  const std::string_view quoted = ValueOf(header, "descr");
  Require(quoted[0] != '[', "the .npy file holds records, not numbers");
  const std::string_view descr = Enclosed(quoted, quoted[0]);
  const TensorSpec spec(ParseType(descr), ParseShape(Enclosed(ValueOf(header, "shape"), ')')));
  Require(bytes.size() == spec.bytes(), "the .npy file has {} bytes of data, but {} takes {}",
          bytes.size(), spec, spec.bytes());

  const bool fortran = ValueOf(header, "fortran_order").starts_with("True");
  const auto size = static_cast<int64_t>(SizeOf(spec.dtype));
  Tensor tensor(spec.dtype, spec.shape);
  char* element = static_cast<char*>(tensor.data());
  for (int64_t i = 0; i < spec.shape.elements(); ++i, element += size) {
    std::copy_n(bytes.data() + (fortran ? FortranOffset(spec.shape, i) : i) * size, size, element);
    if (descr[0] == '>') std::reverse(element, element + size);
    if (spec.dtype == DType::kBool && *element != 0) *element = 1;
  }
  return tensor;
}

std::string TensorToNpy(const Tensor& tensor) {
  Require(Contains(kNpyTypes, tensor.dtype()), "an .npy file cannot hold a tensor of {}",
          tensor.dtype());
  std::string dims;
  for (const int64_t dim : tensor.shape()) dims += fmt::format("{}, ", dim);
  std::string header = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({})}}",
                                   TypeCode(tensor.dtype()), dims);

  // Blanks and a newline pad the header, so that the data starts at a multiple of 64.
  const size_t preamble = kMagic.size() + 4;
  header.resize(AlignUp(preamble + header.size() + 1) - preamble, ' ');
  header.back() = '\n';

  std::string bytes(kMagic);
  bytes += {1, 0, static_cast<char>(header.size() & 0xff), static_cast<char>(header.size() >> 8)};
  bytes += header;
  bytes += std::string_view(static_cast<const char*>(tensor.data()), tensor.spec().bytes());
  return bytes;
}

}  // namespace doppio::internal
