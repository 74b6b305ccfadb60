// The sort, the scan and the checks behind the embeddings on a GPU, at the sizes where they change
// their way. The operators' own suites have the plain references. Only with --device=cuda.
#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

class GpuLookups : public testing::Test {
 protected:
  using Blobs = std::map<std::string, Array>;

  void SetUp() override {
    if (!OnGpu()) GTEST_SKIP() << "needs --device=cuda";
  }

  // Returns the error, if there is one.
  static std::string RunOn(bool gpu, const std::string& line, const Blobs& blobs,
                           Workspace& workspace) {
    OperatorDef op = Op(line);
    if (!gpu) op.clear_device_option();
    for (const std::string& name : op.input()) workspace.FeedBlob(name, blobs.at(name).ToTensor());
    try {
      workspace.RunOperatorOnce(op);
    } catch (const Error& error) {
      return error.what();
    }
    EXPECT_EQ(workspace.DeviceOf(op.output(0)).is_cuda(), gpu);
    return "";
  }

  // The emulator shuffles its threads anew at each launch, so a race would change the bits.
  static void Compare(const std::string& line, const Blobs& blobs, double tolerance = 1e-6) {
    SCOPED_TRACE(line);
    Workspace cpu;
    Workspace gpu;
    Workspace again;
    ASSERT_EQ(RunOn(false, line, blobs, cpu), "");
    ASSERT_EQ(RunOn(true, line, blobs, gpu), "");
    ASSERT_EQ(RunOn(true, line, blobs, again), "");
    const OperatorDef op = Op(line);
    for (const std::string& name : op.output()) {
      ExpectNear(gpu.FetchBlob(name), Array(cpu.FetchBlob(name)), tolerance);
      EXPECT_TRUE(gpu.FetchBlob(name) == again.FetchBlob(name)) << name;
    }
  }

  // Both devices give one message, and leave all inputs as they were.
  static void CompareErrors(const std::string& line, const Blobs& blobs) {
    SCOPED_TRACE(line);
    Workspace cpu;
    Workspace gpu;
    const std::string expected = RunOn(false, line, blobs, cpu);
    ASSERT_NE(expected, "");
    EXPECT_EQ(RunOn(true, line, blobs, gpu), expected);
    const OperatorDef op = Op(line);
    for (const std::string& name : op.input())
      EXPECT_EQ(gpu.FetchBlob(name), blobs.at(name).ToTensor()) << name;
  }

  static Array Vector(const std::vector<double>& values, DType dtype = DType::kInt64) {
    return {{std::ssize(values)}, values, dtype};
  }

  Random random_;
};

// No pass, one and three; several chunks; and with one row, a run through all of them.
TEST_F(GpuLookups, RepeatedRowsAreUpdatedInOrder) {
  constexpr int64_t kCount = 4200;
  for (const int64_t rows : {1, 200, 66000}) {
    Array indices = random_.Below(rows, {kCount});
    for (int64_t i = 1; i < kCount; i += 3) indices.values[i] = indices.values[i / 7];
    const Blobs blobs = {{"X", random_.Values({rows})},
                         {"M", random_.Positive({rows})},
                         {"i", indices},
                         {"g", random_.Values({kCount})},
                         {"lr", Array({1}, std::vector{0.5})}};
    Compare("SparseMomentumSGDUpdate g,M,lr,X,i -> g,M,X momentum=0.5", blobs, 1e-5);
    if (rows == 200) Compare("ScatterAssign X,i,g -> X", blobs, 0);
  }
}

TEST_F(GpuLookups, RowsOfEachAlignmentAndType) {
  for (const int64_t width : {1, 2, 3, 4, 8, 17}) {
    for (const DType dtype : {DType::kUInt8, DType::kFloat64}) {
      const Blobs blobs = {{"X", random_.Below(99, {5, width}, dtype)},
                           {"i", random_.Below(5, {9})},
                           {"rows", random_.Below(99, {9, width}, dtype)}};
      Compare("Gather X,i -> Y", blobs, 0);
      Compare("ScatterAssign X,i,rows -> X", blobs, 0);
    }
  }
}

TEST_F(GpuLookups, UniqueOfTheWidestKeys) {
  constexpr int64_t kMax = std::numeric_limits<int64_t>::max();
  const std::vector<Tensor> results =
      Results("Unique", {Tensor::Of<int64_t>({5}, {kMax, -1, -kMax - 1, kMax, 0})}, 2);
  EXPECT_EQ(results[0], Tensor::Of<int64_t>({4}, {-kMax - 1, -1, 0, kMax}));
  EXPECT_EQ(results[1], Tensor::Of<int32_t>({5}, {3, 1, 0, 3, 2}));
}

TEST_F(GpuLookups, LengthsInSeveralChunks) {
  for (const int64_t count : {4095, 4096, 9000})
    Compare("LengthsToRanges n -> Y", {{"n", random_.Below(4, {count})}}, 0);
}

TEST_F(GpuLookups, ATableOfFloat16AndSegmentsSharedByThreads) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat16}) {
    Compare("SparseLengthsMean X,i,n -> Y", {{"X", random_.Values({50, 12}, dtype)},
                                             {"i", random_.Below(50, {700})},
                                             {"n", Vector({3, 0, 697})}});
  }
}

TEST_F(GpuLookups, AMaskTooLongForOneLaunch) {
  std::vector<int64_t> mask(401);
  for (int64_t i = 0; i < 401; ++i) mask[i] = i * 7 % 401 * 2;
  const Blobs blobs = {{"keys", random_.Below(900, {600})},
                       {"X", random_.Values({600, 2})},
                       {"other", random_.Values({2})},
                       {"n", Vector({450, 0, 150})}};
  Compare("SparseToDenseMask keys,X,other,n -> Y,presence mask=" + List(mask), blobs, 0);
}

TEST_F(GpuLookups, RectifiedAdamAndWngrad) {
  for (const double iteration : {0, 20}) {
    const Blobs blobs = {{"X", random_.Values({4, 5})},   {"M", random_.Values({4, 5})},
                         {"S", random_.Positive({4, 5})}, {"i", random_.Below(4, {7})},
                         {"g", random_.Values({7, 5})},   {"b", random_.Positive({1})},
                         {"lr", random_.Values({1})},     {"t", Vector({iteration})}};
    Compare("SparseAdam X,M,S,i,g,lr,t -> X,M,S,g enableRAdam=1", blobs);
    Compare("SparseWngrad X,b,i,g,lr -> X,b", blobs);
  }
}

TEST_F(GpuLookups, BadValuesGetTheCpusMessageAndChangeNothing) {
  for (const double bad : {-5.0, 7.0, 0x1p62}) {
    const Blobs blobs = {{"X", random_.Values({3, 3})},
                         {"M", random_.Positive({3, 3})},
                         {"v", random_.Positive({3})},
                         {"g", random_.Values({3, 3})},
                         {"b", random_.Positive({1})},
                         {"lr", random_.Values({1})},
                         {"ok", Vector({1, 0, 2})},
                         {"few", Vector({1, 0, 1})},
                         {"all", Vector({0, 0, 3})},
                         {"negative", Vector({-1, 0, -1})},
                         {"range", Array({1, 2, 2}, {0, 1, 1, bad}, DType::kInt64)},
                         {"i", Vector({0, bad, bad})}};
    for (const char* line :
         {"SparseLengthsSum X,i,ok -> Y",
          "SparseLengthsSum X,ok,i -> Y",
          "SparseLengthsSum X,ok,few -> Y",
          "SparseLengthsSum X,i,negative -> Y",
          "SparseLengthsPositionalWeightedSum X,b,ok,all -> Y",
          "LengthsWeightedSumWithMainInputGradient v,g,i,X -> Y,Z",
          "LengthsSumGradient g,negative -> Y",
          "SortedSegmentSum X,i -> Y",
          "UnsortedSegmentSum X,i -> Y num_segments=3",
          "UnsortedSegmentSum X,negative -> Y",
          "UnsortedSegmentMeanGradient g,i -> Y",
          "SparseToDense negative,g -> Y",
          "LengthsToWeights negative -> Y",
          "GatherRanges v,range -> Y,Z",
          "SparseToDenseMask negative,v,b,ok -> Y mask=[0] max_skipped_indices=2",
          "ScatterAssign X,i,g -> X",
          "Scatter v,i,v -> v axis=0",
          "ScatterWeightedSum X,b,i,g,lr -> X",
          "SparseAdagrad X,M,i,g,lr -> X,M",
          "SparseWngrad X,b,i,g,lr -> X,b",
          "RowWiseSparseAdagrad X,v,i,g,lr -> X,v"})
      CompareErrors(line, blobs);
  }
}

}  // namespace
}  // namespace doppio::test
