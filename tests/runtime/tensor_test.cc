#include "doppio/tests/support/nets.h"

namespace doppio::test {
namespace {

TEST(Shape, Views) {
  const Shape shape = {2, 3, 4};
  EXPECT_EQ(shape.elements(), 24);
  EXPECT_EQ(shape.AsMatrix(-1).rows, 6);
  EXPECT_EQ(shape.AsMatrix(0).columns, 24);
  EXPECT_EQ(shape.From(1).Append(shape.Before(1)).With(0, 7), Shape({7, 4, 2}));
  EXPECT_EQ(Shape().elements(), 1);
  EXPECT_NE(Shape(), Shape({1}));
}

TEST(Shape, IsAlwaysValid) {
  constexpr int64_t kHuge = int64_t{1} << 40;
  EXPECT_TRUE(Throws([] { return Shape{2, -1}; }, {"[2, -1]", "negative"}));
  EXPECT_TRUE(Throws([] { return Shape{kHuge, kHuge}; }, {"too many"}));
  EXPECT_TRUE(Throws([] { return Shape{kHuge, 0, kHuge}; }, {"too many"}));
  EXPECT_TRUE(Throws([] { return Shape(std::vector<int64_t>(17, 1)); }, {"limit is 16"}));
  EXPECT_TRUE(Throws([] { return Shape{2}.Axis(-2); }, {"axis -2"}));
}

TEST(Tensor, StartsAsZerosAndChecksItsType) {
  const Tensor tensor(DType::kInt16, {2});
  EXPECT_EQ(tensor, Tensor::Of<int16_t>({2}, {0, 0}));
  EXPECT_TRUE(Throws([&] { tensor.values<float>(); }, {"int16[2]", "float32"}));
  EXPECT_TRUE(Throws([] { Floats({3}, {1}); }, {"takes 3 values"}));
}

TEST(Tensor, IsAValue) {
  for (const Tensor& original :
       {Floats({2}, {1, 2}), Tensor::Of<std::string>({1}, {"text"}), Tensor()}) {
    Tensor copy = Tensor::Of<std::string>({2}, {"a", "b"});
    copy = original;
    EXPECT_EQ(copy, original);
    EXPECT_TRUE(copy.data() != original.data() || original.data() == nullptr);
    const Tensor moved = std::move(copy);
    EXPECT_EQ(moved, original);
  }
}

TEST(Tensor, KeepsItsMemoryWhenItShrinks) {
  Tensor tensor = Zeros({100});
  const void* data = tensor.data();
  tensor.Resize({DType::kInt8, {3}});
  tensor.Resize({DType::kFloat64, {50}});
  EXPECT_EQ(tensor.data(), data);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(data) % 64, 0);
}

TEST(Tensor, AFailedResizeChangesNothing) {
  Tensor tensor = Floats({1}, {5});
  for (const DType dtype : {DType::kFloat32, DType::kString}) {
    EXPECT_TRUE(Throws([&] { tensor.Resize({dtype, {int64_t{1} << 50}}); }, {"out of memory"}));
  }
  EXPECT_EQ(tensor, Floats({1}, {5}));
}

TEST(Tensor, AnAbsentGpuIsAClearError) {
  EXPECT_TRUE(Throws(
      [] {
        return Tensor(DType::kFloat32, {1}, {DeviceType::kCuda, 99});
      },
      {"CUDA device 99"}));
}

}  // namespace
}  // namespace doppio::test
