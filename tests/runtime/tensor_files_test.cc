// benchmark_net's tests also pass .npy files to and from NumPy itself.
#include "doppio/runtime/tensor/npy.h"
#include "doppio/runtime/tensor/tensor_proto.h"
#include "doppio/tests/support/nets.h"

namespace doppio::test {
namespace {

using namespace std::string_literals;

std::vector<Tensor> OneOfEachType() {
  return {Floats({}, {7.5}),
          Floats({0, 3}, {}),
          Tensor::Of<double>({1}, {0.1}),
          Tensor::Of<Float16>({1, 2}, {{0x3c00}, {0xc000}}),
          Tensor::Of<int8_t>({1}, {-128}),
          Tensor::Of<int16_t>({1}, {-32768}),
          Tensor::Of<int32_t>({1}, {-1}),
          Tensor::Of<int64_t>({1}, {int64_t{1} << 62}),
          Tensor::Of<uint8_t>({1}, {255}),
          Tensor::Of<uint16_t>({1}, {65535}),
          Tensor::Of<bool>({2}, {true, false}),
          Tensor::Of<std::string>({2}, {"", "a\0\xff"s})};
}

Tensor FromText(const std::string& text) {
  TensorProto proto;
  internal::ParseMessage(text, "tensor", proto);
  return internal::TensorFromProto(proto);
}

std::string Npy(const std::string& header, const std::string& data) {
  return "\x93NUMPY\x01\0"s + static_cast<char>(header.size()) + '\0' + header + data;
}

TEST(TensorProto, RoundTripsEveryType) {
  for (const Tensor& tensor : OneOfEachType()) {
    EXPECT_EQ(internal::TensorFromProto(internal::TensorToProto(tensor)), tensor);
  }
}

TEST(TensorProto, Caffe2sEncodings) {
  EXPECT_EQ(FromText("dims: 2 float_data: [1, 2]"), Floats({2}, {1, 2}));
  EXPECT_EQ(FromText("data_type: FLOAT16 int32_data: 49152"), Tensor::Of<Float16>({}, {{0xc000}}));
  EXPECT_EQ(FromText(R"(dims: 2 data_type: BYTE byte_data: "\x01\xff")"),
            Tensor::Of<uint8_t>({2}, {1, 255}));
  EXPECT_EQ(FromText(R"(data_format: 1 raw_data: "\xc0\x3f")"), Floats({}, {1.5}));
}

TEST(TensorProto, Errors) {
  EXPECT_TRUE(Throws([] { FromText("dims: 1000000000000 float_data: 1"); }, {"holds 1 values"}));
  EXPECT_TRUE(Throws([] { FromText("data_type: UNDEFINED"); }, {"element type"}));
  EXPECT_TRUE(Throws([] { FromText("data_format: 9 float_data: 1"); }, {"data_format 9"}));
}

TEST(TensorProto, ATypoInTextIsLocated) {
  EXPECT_TRUE(Throws([] { internal::ParseTensors("name: 'x'\ntensor { dim: 1 }", "f"); },
                     {"f:2:10: TensorProto has no field 'dim'"}));
  EXPECT_TRUE(Throws([] { internal::ParseTensors("protos { }\nprotos { dim: 1 }", "f"); },
                     {"f:2:10: TensorProto has no field 'dim'"}));
}

TEST(Npy, RoundTripsEveryTypeButStrings) {
  for (const Tensor& tensor : OneOfEachType()) {
    if (tensor.dtype() == DType::kString) {
      EXPECT_TRUE(Throws([&] { internal::TensorToNpy(tensor); }, {"string"}));
    } else {
      EXPECT_EQ(internal::TensorFromNpy(internal::TensorToNpy(tensor)), tensor);
    }
  }
}

TEST(Npy, BigEndianFortranOrder) {
  EXPECT_EQ(
      internal::TensorFromNpy(Npy("{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }",
                                  "\0\1\0\4\0\2\0\5\0\3\0\6"s)),
      Tensor::Of<int16_t>({2, 3}, {1, 2, 3, 4, 5, 6}));
}

TEST(Npy, AFileCutAnywhereIsRefused) {
  const std::string whole = internal::TensorToNpy(Floats({2}, {1, 2}));
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_TRUE(Throws([&] { internal::TensorFromNpy(whole.substr(0, size)); }, {".npy"})) << size;
  }
}

TEST(Npy, BadHeaders) {
  const auto refuses = [](const std::string& header, const std::string& word) {
    return Throws([&] { internal::TensorFromNpy(Npy(header, "")); }, {word});
  };
  EXPECT_TRUE(refuses("{'descr': '<c8', 'shape': ()}", "<c8"));
  EXPECT_TRUE(refuses("{'descr': [('a', '<f4')], 'shape': ()}", "records"));
  EXPECT_TRUE(refuses("{'descr': '<f4'}", "no 'shape'"));
  EXPECT_TRUE(refuses("{'descr': '<f4', 'shape': (x,)}", "malformed"));
  EXPECT_TRUE(refuses("{'descr': '<f4', 'shape': (1099511627776,)}", "0 bytes of data"));
}

}  // namespace
}  // namespace doppio::test
