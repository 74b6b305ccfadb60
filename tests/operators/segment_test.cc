#include <cmath>
#include <numeric>

#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

using SegmentTerms = std::vector<double>;

double PlainReduction(const std::string& op, const SegmentTerms& terms) {
  if (terms.empty()) return 0;
  if (op.ends_with("Max")) return *std::ranges::max_element(terms);
  double sum = 0;
  for (const double term : terms) sum += op.ends_with("Exp") ? std::exp(term) : term;
  if (op.find("Mean") != std::string::npos) sum /= static_cast<double>(terms.size());
  return op.ends_with("Exp") ? std::log(sum) : sum;
}

// The operator's name says what it reads and how it reduces.
void CheckSegments(const std::string& op, const std::vector<double>& lengths, int64_t width) {
  const auto has = [&](const char* word) { return op.find(word) != std::string::npos; };
  Random random;
  std::vector<double> ids;
  for (size_t i = 0; i < lengths.size(); ++i)
    ids.insert(ids.end(), static_cast<size_t>(lengths[i]), static_cast<double>(i));
  if (has("Unsorted")) std::shuffle(ids.begin(), ids.end(), std::mt19937(0));
  const int64_t rows = std::ssize(ids);
  const int64_t count = std::ssize(lengths);
  Arrays inputs = {random.Distinct({has("Sparse") ? 11 : rows, width})};
  for (double& x : inputs[0].values) x = has("Exp") ? static_cast<float>(std::sin(x)) : x;
  if (has("Weighted")) inputs.push_back(random.Values({rows}));
  if (has("Sparse")) inputs.push_back(random.Below(11, {rows}, DType::kInt64));
  inputs.push_back(has("Lengths") ? Array({count}, lengths, DType::kInt32)
                                  : Array({rows}, ids, DType::kInt32));
  const auto reference = Giving([&](const Arrays& in) {
    std::vector<SegmentTerms> terms(count * width);
    for (int64_t i = 0; i < rows; ++i) {
      const auto row = has("Sparse") ? static_cast<int64_t>(in[in.size() - 2].values[i]) : i;
      const auto first = static_cast<int64_t>(ids[i]) * width;
      const double weight =
          !has("Weighted") ? 1 : in[1].values[has("Positional") ? terms[first].size() : i];
      for (int64_t k = 0; k < width; ++k)
        terms[first + k].push_back(weight * in[0].values[row * width + k]);
    }
    return Tabulate({count, width},
                    [&](const Index& i) { return PlainReduction(op, terms[i[0] * width + i[1]]); });
  });
  const bool learns_weights = has("Weighted") && !has("Positional");
  OperatorCase test = {op + (learns_weights ? " grad_on_weights=1" : ""), inputs, reference};
  test.late_outputs = !has("Lengths");
  CheckForward(test);
  if (!has("Positional") && rows < 100) CheckGradient(test);
}

TEST(Segment, EveryGroupingAndReducer) {
  std::vector<std::string> ops = {"LengthsMax", "SparseLengthsPositionalWeightedSum"};
  for (const char* grouping : {"Lengths", "SortedSegment", "UnsortedSegment"}) {
    for (const char* reducer : {"Sum", "Mean", "WeightedSum"}) {
      for (const char* lookup : {"", "Sparse"})
        ops.push_back(fmt::format("{}{}{}", lookup, grouping, reducer));
    }
  }
  for (const char* reducer : {"Sum", "Mean", "Max", "LogSumExp", "LogMeanExp"})
    ops.push_back(fmt::format("SortedSegmentRange{}", reducer));
  for (const std::string& op : ops) {
    const double gap = op.find("Sorted") != std::string::npos ? 1 : 0;
    CheckSegments(op, {2, gap, 9}, 1);
    CheckSegments(op, {gap, 3, 1}, 9);
    CheckSegments(op, {}, 3);
  }
  for (const char* op : {"SparseUnsortedSegmentWeightedSum", "SortedSegmentRangeLogSumExp"})
    CheckSegments(op, std::vector<double>(15, 41), 67);
}

TEST(Segment, AGradientLargerThanTheCaches) {
  constexpr int64_t kRows = 1 << 16;
  const Tensor dy = Random().Values({2, 64}).ToTensor();
  const Tensor lengths = Tensor::Of<int32_t>({2}, {3, kRows - 3});
  ForEachSimdTarget([&] {
    const Tensor dx = Results("LengthsSumGradient", {dy, lengths})[0];
    for (int64_t row = 0; row < kRows; ++row) {
      ASSERT_TRUE(std::ranges::equal(dx.values<float>().subspan(row * 64, 64),
                                     dy.values<float>().subspan(row < 3 ? 0 : 64, 64)));
    }
  });
}

TEST(Segment, MaximaOfExtremeValues) {
  const Tensor x = Floats({6}, {-INFINITY, -INFINITY, 1, NAN, 1000, 1000});
  const Tensor ids = Tensor::Of<int32_t>({6}, {0, 0, 1, 1, 2, 2});
  ForEachSimdTarget([&] {
    for (const char* op : {"SortedSegmentRangeMax", "SortedSegmentRangeLogMeanExp"})
      ExpectNear(Results(op, {x, ids})[0], Array({3}, {-HUGE_VAL, std::nan(""), 1000}));
  });
}

TEST(Segment, UnsortedSumsDoNotDrift) {
  const Array tenths({100'000, 2}, std::vector<double>(200'000, 0.1F));
  ExpectNear(Results("UnsortedSegmentMean num_segments=2",
                     {tenths.ToTensor(), Tensor(DType::kInt32, {100'000})})[0],
             Array({2, 2}, {0.1F, 0.1F, 0, 0}), 1e-7);
}

// i is {0, bad}. Whatever it stands for, it is refused before it is used.
TEST(Segment, BadIdsLengthsAndRangesAreRefused) {
  for (const char* line : {"LengthsMax v,i -> Y",
                           "LengthsMean v,i -> Y",
                           "SortedSegmentSum v,i -> Y",
                           "UnsortedSegmentSum v,i -> Y num_segments=2",
                           "SparseUnsortedSegmentMean v,i,ok -> Y",
                           "SortedSegmentMeanGradient v,i -> Y",
                           "SortedSegmentRangeMaxGradient v,v,v,i -> Y",
                           "LengthsWeightedSumGradient v,v,i -> Y",
                           "SparseLengthsPositionalWeightedSum v,v,ok,i -> Y",
                           "SegmentIdsToLengths i,v -> Y",
                           "LengthsGather v,i,ok -> Y",
                           "LengthsGather v,ok,i -> Y",
                           "LengthsPad v,i -> Y target_length=2",
                           "LengthsTopK v,i -> Y,Z k=1",
                           "GatherRanges v,range -> Y,Z",
                           "SparseToDenseMask ok,v,x,i -> Y mask=[1]",
                           "SparseToDenseMaskGradient ok,X,i -> Y mask=[1,2]",
                           "BatchSparseToDense ok,i,v,X -> Y",
                           "BatchDenseToSparse ok,i,X -> Y",
                           "BatchDenseToSparse i,ok,X -> Y",
                           "BatchBucketOneHot X,i,v -> Y",
                           "BatchBucketize X,i,v,ok -> Y",
                           "MergeIdLists i,ok -> Y,Z",
                           "ScatterAssign v,i,v -> Y",
                           "Scatter v,i,v -> Y axis=0",
                           "RowWiseSparseAdagrad X,v,i,X,x -> Y,Z",
                           "SparseWngrad v,x,i,v,x -> Y,Z"}) {
    for (const int32_t bad : {3, -3, INT32_MAX}) {
      Workspace workspace;
      workspace.FeedBlob("X", Floats({2, 2}, {1, 2, 3, 4}));
      workspace.FeedBlob("v", Floats({2}, {1, 2}));
      workspace.FeedBlob("x", Floats({}, {1}));
      workspace.FeedBlob("ok", Tensor::Of<int32_t>({2}, {1, 1}));
      workspace.FeedBlob("i", Tensor::Of<int32_t>({2}, {0, bad}));
      workspace.FeedBlob("range", Tensor::Of<int32_t>({1, 1, 2}, {0, bad}));
      EXPECT_TRUE(Throws([&] { workspace.RunOperatorOnce(Op(line)); }, {std::to_string(bad)}))
          << line;
    }
  }
}

}  // namespace
}  // namespace doppio::test
