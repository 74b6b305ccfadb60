#include <cmath>
#include <set>

#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

Array FeatureInts(const std::vector<double>& values, DType dtype = DType::kInt32) {
  return {{std::ssize(values)}, values, dtype};
}
Array FeatureReals(const std::vector<double>& values) {
  return FeatureInts(values, DType::kFloat32);
}
Array IntMatrix(int64_t rows, const std::vector<double>& values) {
  return {{rows, std::ssize(values) / rows}, values, DType::kInt32};
}

void ExpectFeatures(const std::string& op, const Arrays& inputs, const Arrays& outputs) {
  CheckForward({.op = op,
                .inputs = inputs,
                .reference = [&](const Arrays&) { return outputs; },
                .late_outputs = true});
}

// For an operator that moves the elements of one input. `sources` says where each of the result
// comes from; -1 stands for `other`.
void ExpectMoves(const std::string& op, const Arrays& inputs, size_t moved, const Array& sources,
                 double other = 0, const std::vector<size_t>& constants = {}) {
  const auto reference = Giving([&](const Arrays& in) {
    return Tabulate(sources.shape, [&](const Index& i) {
      return sources[i] < 0 ? other : in[moved].values[static_cast<size_t>(sources[i])];
    });
  });
  CheckBoth({op, inputs, reference, 1e-6, constants, std::nullopt, /*late_outputs=*/true});
}

TEST(Feature, Conversions) {
  const Array lengths = FeatureInts({1, 0, 4});
  const Array ids = FeatureInts({0, 2, 2, 2, 2});
  ExpectFeatures("LengthsToSegmentIds", {lengths}, {ids});
  ExpectFeatures("LengthsToSegmentIds", {FeatureInts({})}, {FeatureInts({})});
  ExpectFeatures("LengthsRangeFill", {lengths}, {FeatureInts({0, 0, 1, 2, 3})});
  ExpectFeatures("LengthsToWeights", {lengths}, {FeatureReals({1, 0.5, 0.5, 0.5, 0.5})});
  ExpectFeatures("LengthsToWeights power=2", {FeatureInts({2})}, {FeatureReals({0.25, 0.25})});
  ExpectFeatures("LengthsToRanges", {lengths}, {IntMatrix(3, {0, 1, 1, 0, 1, 4})});
  ExpectFeatures("LengthsToOffsets include_last_offset=1", {lengths}, {FeatureInts({0, 1, 1, 5})});
  ExpectFeatures("LengthsToShape", {FeatureInts({4, 4, 4})}, {FeatureInts({3, 4})});
  ExpectFeatures("SegmentIdsToLengths", {ids}, {lengths});
  ExpectFeatures("SegmentIdsToRanges", {ids, Array({4})}, {IntMatrix(4, {0, 1, 1, 0, 1, 4, 0, 0})});
}

TEST(Feature, SegmentsAndRanges) {
  const Array x = FeatureReals({5, 1, 7, 3, 2});
  const Array lengths = FeatureInts({1, 0, 4});
  ExpectMoves("LengthsTile", {FeatureReals({5, 1, 7}), FeatureInts({1, 0, 5})}, 0,
              FeatureInts({0, 2, 2, 2, 2, 2}));
  ExpectFeatures("LengthsGather", {x, lengths, FeatureInts({2, 1, 0})},
                 {FeatureReals({1, 7, 3, 2, 5})});
  ExpectFeatures("LengthsPad target_length=2", {FeatureInts({8, 9, 7}), FeatureInts({1, 2})},
                 {FeatureInts({8, -1, 9, 7})});
  CheckBoth({"LengthsTopK k=2", {x, lengths}, [](const Arrays& in) {
               const std::vector<double>& v = in[0].values;
               return Arrays{Array({3, 2}, {v[0], 0, 0, 0, v[2], v[3]}),
                             IntMatrix(3, {0, -1, -1, -1, 1, 2})};
             }});
  const Array ranges({2, 2, 2}, {3, 2, 0, 1, 9, 0, 1, 2}, DType::kInt64);
  ExpectFeatures("GatherRanges", {x, ranges}, {FeatureReals({3, 2, 5, 1, 7}), FeatureInts({3, 2})});
  ExpectFeatures("GatherRangesToDense lengths=[2,2]",
                 {x, ranges, FeatureInts({0, 0, 0, 9, 8}, DType::kInt64)},
                 {Array({2, 2}, {2, 3, 0, 0}), Array({2, 2}, {0, 0, 1, 7})});
  EXPECT_TRUE(Throws(
      [&] {
        Results("GatherRangesToDense lengths=[2,2] min_observation=1",
                {x.ToTensor(), ranges.ToTensor()}, 2);
      },
      {"feature 1", "max_mismatched_ratio"}));
  EXPECT_EQ(Results("LengthsTile",
                    {Tensor::Of<std::string>({1}, {"a"}), Tensor::Of<int32_t>({1}, {3})})[0],
            Tensor::Of<std::string>({3}, {"a", "a", "a"}));
}

TEST(Feature, SparseAndDense) {
  const Array values = FeatureReals({5, 1, 7, 3, 2});
  const Array lengths = FeatureInts({1, 0, 4});
  const Array columns = FeatureInts({1, 3, 0, 2, 1});
  ExpectMoves("SparseToDenseMask mask=[70000,4]",
              {FeatureInts({4, 4, 70000, -1, 4}), values, Array({}, std::vector{9.0}), lengths}, 1,
              IntMatrix(3, {-1, 0, -1, -1, 2, 4}), 9, {2});
  ExpectMoves("BatchSparseToDense dense_last_dim=4 default_value=9", {lengths, columns, values}, 2,
              IntMatrix(3, {-1, 0, -1, -1, -1, -1, -1, -1, 2, 4, 3, 1}), 9);
  ExpectMoves("BatchDenseToSparse", {lengths, columns, Random().Values({3, 4})}, 2,
              FeatureInts({1, 11, 8, 10, 9}));
  ExpectMoves("SparseToDense", {FeatureInts({3, 1}), FeatureReals({5, 7})}, 1,
              FeatureInts({-1, 1, -1, 0}));
  ExpectFeatures("SparseToDense", {columns, columns}, {FeatureInts({0, 2, 2, 3})});
  ExpectFeatures("SegmentOneHot", {FeatureInts({0, 2}), FeatureInts({2, 0}), FeatureInts({3})},
                 {Array({2, 3}, {0, 0, 0, 1, 0, 1})});
  ExpectFeatures("Scatter",
                 {IntMatrix(2, {1, 2, 3, 4}), IntMatrix(2, {1, 0}), IntMatrix(2, {8, 9})},
                 {IntMatrix(2, {1, 8, 9, 4})});
}

TEST(Feature, ScatterAssignChangesNothingIfAnIndexIsBad) {
  Workspace workspace;
  workspace.FeedBlob("X", Floats({3, 2}, {1, 2, 3, 4, 5, 6}));
  workspace.FeedBlob("rows", Floats({2, 2}, {7, 8, 9, 10}));
  workspace.FeedBlob("i", Tensor::Of<int32_t>({2}, {2, 0}));
  workspace.CreateNet(Net({"ScatterAssign X,i,rows -> X"}));
  workspace.RunNet("net");
  workspace.FeedBlob("i", Tensor::Of<int32_t>({2}, {1, 3}));
  EXPECT_TRUE(Throws([&] { workspace.RunNet("net"); }, {"index 3"}));
  EXPECT_EQ(workspace.FetchBlob("X"), Floats({3, 2}, {9, 10, 3, 4, 7, 8}));
}

TEST(Feature, Encodings) {
  const Array x({2, 2}, {2, 3, 4, 1});
  ExpectFeatures("BatchOneHot",
                 {IntMatrix(2, x.values), FeatureInts({2, 1}), FeatureInts({4, 2, 3})},
                 {IntMatrix(2, {0, 1, 1, 1, 0, 0})});
  ExpectFeatures("BatchBucketOneHot", {x, FeatureInts({1, 2}), FeatureReals({2, 3, 3})},
                 {Array({2, 5}, {1, 0, 0, 1, 0, 0, 1, 1, 0, 0})});
  ExpectFeatures("Bucketize boundaries=[1.0,2.0,3.5]", {x}, {IntMatrix(2, {1, 2, 3, 0})});
  ExpectFeatures("BatchBucketize", {x, FeatureInts({1}), FeatureReals({1, 2}), FeatureInts({2})},
                 {IntMatrix(2, {2, 0})});
  Random random;
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    Arrays inputs = {random.Values({3, 19}, dtype), random.Values({19}, dtype),
                     FeatureInts(std::vector(19, 3.0), dtype)};
    inputs[0].values[0] = -5;
    inputs[0].values[5] = std::nan("");
    inputs[1].values[0] = 0;
    inputs[1].values[1] = 0x1p-20;
    CheckForward({"BatchBoxCox", inputs, Giving([&](const Arrays& in) {
                    return Tabulate(
                        in[0].shape,
                        [&](const Index& i) {
                          const double t = std::max(in[0][i] + 3, 1e-6);
                          return in[1][i] == 0 ? std::log(t)
                                               : (std::pow(t, in[1][i]) - 1) / in[1][i];
                        },
                        dtype);
                  })});
  }
}

TEST(Feature, Ids) {
  for (const int64_t count : {0, 5, 3001}) {
    Array ids = Random().Below(2000, {count}, DType::kInt64);
    for (double& id : ids.values) id = (id - 1000) * 1e12;
    const std::set<double> set(ids.values.begin(), ids.values.end());
    const Array unique = FeatureInts({set.begin(), set.end()}, ids.dtype);
    const auto position = [&](const Index& i) {
      return static_cast<double>(std::ranges::lower_bound(unique.values, ids[i]) -
                                 unique.values.begin());
    };
    ExpectFeatures("Unique", {ids}, {unique, Tabulate(ids.shape, position, DType::kInt32)});
    ExpectFeatures("Find", {unique, ids}, {Tabulate(ids.shape, position, ids.dtype)});
  }
  ExpectFeatures("Find missing_value=9", {FeatureInts({4, 4}), FeatureInts({4, 5})},
                 {FeatureInts({1, 9})});
  ExpectFeatures(
      "MergeIdLists",
      {FeatureInts({2, 0}), FeatureInts({7, 3}), FeatureInts({1, 1}), FeatureInts({7, 5})},
      {FeatureInts({2, 1}), FeatureInts({3, 7, 5})});
  // 65537 to the power of 3 is 196609 in 32 bits.
  ExpectFeatures("IndexHash modulo=1000", {FeatureInts({0, 1, 255})}, {FeatureInts({0, 609, 391})});
}

}  // namespace
}  // namespace doppio::test
