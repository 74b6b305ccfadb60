// The words and tiles of a strided copy on a GPU. Only with --device=cuda.
#include "doppio/tests/support/operator_case.h"
#include "doppio/workspace/function.h"

namespace doppio::test {
namespace {

class GpuCopies : public testing::Test {
 protected:
  void SetUp() override {
    if (!OnGpu()) GTEST_SKIP() << "needs --device=cuda";
  }

  // Compares a Transpose with the plain one, and returns its kernel's name.
  std::string KernelOfTranspose(const Shape& shape, const Index& axes,
                                DType dtype = DType::kFloat32) {
    SCOPED_TRACE(fmt::format("{}{} by {}", dtype, shape, List(axes)));
    const Array x = random_.Below(127, shape, dtype);
    Index sizes;
    for (const int64_t axis : axes) sizes.push_back(shape[static_cast<int>(axis)]);
    Index from(axes.size());
    const auto element = [&](const Index& to) {
      for (size_t i = 0; i < axes.size(); ++i) from[axes[i]] = to[i];
      return x[from];
    };
    Workspace workspace;
    workspace.FeedBlob("x", x.ToTensor());
    workspace.CreateNet(Net({"Transpose x -> y axes=" + List(axes)}));
    const Profile profile =
        workspace.BenchmarkNet("net", {.warmup = 0, .iterations = 1, .roofline = false});
    ExpectNear(workspace.PeekBlob("y"), Tabulate(Shape(sizes), element, dtype), 0);
    return profile.operators.at(0).kernel;
  }

  Random random_;
};

TEST_F(GpuCopies, TransposesOfEveryElementSizeAreTiled) {
  for (const DType dtype : {DType::kUInt8, DType::kFloat16, DType::kFloat32, DType::kInt64})
    EXPECT_EQ(KernelOfTranspose({2, 67, 35}, {0, 2, 1}, dtype), "tiled");
}

TEST_F(GpuCopies, ATileFitsItselfToShortAxes) {
  EXPECT_EQ(KernelOfTranspose({2, 3, 23, 29}, {0, 2, 3, 1}), "tiled");
  EXPECT_EQ(KernelOfTranspose({2, 23, 29, 3}, {0, 3, 1, 2}), "tiled");
  EXPECT_EQ(KernelOfTranspose({2100, 2}, {1, 0}, DType::kInt64), "tiled");
  EXPECT_EQ(KernelOfTranspose({301, 3, 5}, {0, 2, 1}), "tiled");
  EXPECT_EQ(KernelOfTranspose({2, 3}, {1, 0}), "tiled");
  // It has more tiles than the emulator's grid has blocks.
  EXPECT_EQ(KernelOfTranspose({2, 9, 11, 3, 2}, {4, 3, 2, 1, 0}), "tiled");
  EXPECT_EQ(KernelOfTranspose({3, 0, 5}, {2, 1, 0}), "empty");
}

TEST_F(GpuCopies, RunsMoveInTheWidestWordsThatDivideThem) {
  for (const int64_t run : {3, 4, 6, 8, 32}) {
    EXPECT_EQ(KernelOfTranspose({2, 5, 3, run}, {0, 2, 1, 3}), "strided");
    KernelOfTranspose({2, 5, 3, run}, {0, 2, 1, 3}, DType::kUInt8);
  }
  // A run that is one short word is an element of a transpose.
  EXPECT_EQ(KernelOfTranspose({37, 35, 2}, {1, 0, 2}), "tiled");
}

TEST_F(GpuCopies, ACallersArrayNeedNotBeAlignedToAWord) {
  const Tensor whole =
      Floats({17}, {9, 0, 0, 0, 1, 0, 0, 0, 2, 0, 0, 0, 3, 0, 0, 0, 4}).To(TestDevice());
  internal::Function function(Net({"Transpose x -> y axes=[1,0,2]"}), {"x"}, {"y"}, TestDevice());
  const TensorView x = {F32({2, 2, 4}), static_cast<const float*>(whole.data()) + 1, TestDevice()};
  EXPECT_EQ(function.Call({&x, 1})[0],
            Floats({2, 2, 4}, {0, 0, 0, 1, 0, 0, 0, 3, 0, 0, 0, 2, 0, 0, 0, 4}));
}

}  // namespace
}  // namespace doppio::test
