#include <cmath>
#include <numeric>

#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

Array SegmentLengthsOf(const std::vector<double>& lengths, DType dtype = DType::kInt32) {
  return {{std::ssize(lengths)}, lengths, dtype};
}

int64_t RowsBeforeSegment(const Array& lengths, int64_t segment) {
  return std::accumulate(lengths.values.begin(), lengths.values.begin() + segment, int64_t{0},
                         [](int64_t sum, double length) { return sum + std::lround(length); });
}

// Rows of `width` elements, or empty rows for a width of 0. The last has enough for threads.
const std::vector<std::pair<std::vector<double>, int64_t>> kSegmentCases = {
    {{3, 0, 5, 1}, 3}, {{2}, 1}, {{}, 2}, {{0, 0}, 2}, {{1, 2}, 0}, {{9, 4, 7, 0, 8}, 2001}};

TEST(Padding, PacksAndUnpacks) {
  Random random;
  for (const auto& [list, size] : kSegmentCases) {
    const int64_t width = size;
    const Array lengths = SegmentLengthsOf(list, width == 1 ? DType::kInt64 : DType::kInt32);
    const int64_t count = lengths.shape[0];
    const int64_t longest = list.empty() ? 0 : std::lround(std::ranges::max(list));
    const Array joined = random.Values({RowsBeforeSegment(lengths, count), width});
    const auto pack = [&](const Array& x, int64_t steps, int time, double padding = 0) {
      return Tabulate(time == 0 ? Shape{steps, count, width} : Shape{count, steps, width},
                      [&](const Index& i) {
                        return i[time] < std::lround(lengths[{i[1 - time]}])
                                   ? x[{RowsBeforeSegment(lengths, i[1 - time]) + i[time], i[2]}]
                                   : padding;
                      });
    };
    const auto unpack = [&](const Array& x, int time) {
      std::vector<double> values;
      int64_t rows = 0;
      ForEachIndex({count, x.shape[time]}, [&](const Index& i) {
        if (i[1] >= std::lround(lengths[{i[0]}])) return;
        ++rows;
        for (int64_t k = 0; k < width; ++k) values.push_back(x[{i[1 - time], i[time], k}]);
      });
      return Array({rows, width}, values);
    };
    for (const int64_t limit : {-1, 2, 10}) {
      const int64_t steps = limit < 0 ? longest : limit;
      const std::string args = fmt::format(" max_length={}", limit);
      CheckBoth(
          {"PackSegments" + args, {lengths, joined}, [&](const Arrays& in) {
             const auto present = [&](const Index& i) {
               return i[1] < std::lround(lengths[{i[0]}]) ? 1 : 0;
             };
             return Arrays{pack(in[1], steps, 1), Tabulate({count, steps}, present, DType::kBool)};
           }});
      CheckBoth({"UnpackSegments" + args,
                 {lengths, random.Values({count, limit < 0 ? longest + 1 : limit, width})},
                 Giving([&](const Arrays& in) { return unpack(in[1], 1); })});
    }
    CheckForward({"PackSegments pad_minf=1", {lengths, joined}, Giving([&](const Arrays& in) {
                    return pack(in[1], longest, 1, -HUGE_VAL);
                  })});
    CheckBoth({"PackRNNSequence", {joined, lengths}, Giving([&](const Arrays& in) {
                 return pack(in[0], longest, 0);
               })});
    const Arrays batch = {random.Values({longest + 1, count, width}), lengths};
    CheckBoth(
        {"UnpackRNNSequence", batch, Giving([&](const Arrays& in) { return unpack(in[0], 0); })});
    for (const bool reverse : {false, true}) {
      CheckBoth({reverse ? "ReversePackedSegs" : "VariableLengthSequencePadding", batch,
                 Giving([&](const Arrays& in) {
                   return Tabulate(in[0].shape, [&](const Index& i) {
                     const int64_t left = std::lround(lengths[{i[1]}]) - 1 - i[0];
                     if (left < 0) return reverse ? in[0][i] : 0;
                     return in[0][{reverse ? left : i[0], i[1], i[2]}];
                   });
                 })});
    }
  }
}

TEST(Padding, AddsAndRemovesBorders) {
  Random random;
  for (const auto& [list, size] : kSegmentCases) {
    const int64_t width = size;
    const Array lengths = SegmentLengthsOf(list);
    const int64_t count = lengths.shape[0];
    const int64_t rows = RowsBeforeSegment(lengths, count);
    const auto pad = [&](const Arrays& in) {
      Arrays out = {Array({rows + 3 * count, width}, std::vector<double>()), lengths};
      const auto append = [&](const Array& x, int64_t row, int64_t length) {
        out[0].values.insert(out[0].values.end(), x.values.begin() + row * width,
                             x.values.begin() + (row + length) * width);
      };
      const Array zeros({width});
      for (int64_t i = 0; i < count; ++i) {
        append(in.size() > 2 ? in[2] : zeros, 0, 1);
        append(in[0], RowsBeforeSegment(lengths, i), std::lround(lengths[{i}]));
        for (int k = 0; k < 2; ++k) append(in.size() > 2 ? in.back() : zeros, 0, 1);
        out[1].values[i] += 3;
      }
      return out;
    };
    Arrays inputs = {random.Values({rows, width}), lengths};
    CheckForward(
        {"RemovePadding end_padding_width=2", pad(inputs), [&](const Arrays&) { return inputs; }});
    for (; inputs.size() <= 4; inputs.push_back(random.Values({width})))
      CheckBoth({"AddPadding end_padding_width=2", inputs, pad});
  }
  CheckBoth({"RemovePadding", {random.Values({7}), SegmentLengthsOf({2, 5})}, [](const Arrays& in) {
               return Arrays{Tabulate({3}, [&](const Index& i) { return in[0][{i[0] + 3}]; })};
             }});
  CheckForward({"GatherPadding padding_width=9 end_padding_width=0",
                {random.Values({11, 5})},
                Giving([](const Arrays& in) {
                  return SumTo({9, 5}, {5}, [&](const Index& i) { return in[0][i]; });
                })});
  CheckForward({"GatherPadding padding_width=2 end_padding_width=1",
                {Array({4}, {1, 2, 4, 8}, DType::kInt64)},
                Giving([](const Arrays&) { return Array({}, {11}, DType::kInt64); })});
  CheckForward({"PadEmptySamples",
                {SegmentLengthsOf({0, 2, 0, 0, 1}), Array({3}, {4, 5, 6})},
                [](const Arrays&) {
                  return Arrays{SegmentLengthsOf({1, 2, 1, 1, 1}), Array({6}, {0, 4, 5, 0, 0, 6})};
                }});
}

TEST(Padding, MovesStrings) {
  const Tensor words = Tensor::Of<std::string>({3}, {"a", std::string(99, 'b'), "c"});
  EXPECT_EQ(Results("PackSegments", {Tensor::Of<int32_t>({2}, {1, 2}), words})[0],
            Tensor::Of<std::string>({2, 2}, {"a", "", std::string(99, 'b'), "c"}));
}

TEST(Padding, MasksSequences) {
  Random random;
  const Array bounds = SegmentLengthsOf({-4, 2, 99});
  using Masks = bool (*)(int64_t row, int64_t column, int64_t bound);
  for (const auto& test : std::vector<std::pair<std::string, Masks>>{
           {"sequence", [](int64_t, int64_t j, int64_t bound) { return j >= bound; }},
           {"window radius=1", [](int64_t, int64_t j, int64_t c) { return std::abs(j - c) > 1; }},
           {"upper", [](int64_t i, int64_t j, int64_t) { return j > i; }},
           {"upperdiag", [](int64_t i, int64_t j, int64_t) { return j >= i; }},
           {"lower", [](int64_t i, int64_t j, int64_t) { return j < i; }},
           {"lowerdiag", [](int64_t i, int64_t j, int64_t) { return j <= i; }}}) {
    const auto check = [&](const std::string& args, const Shape& shape, int axis) {
      CheckBoth({"SequenceMask fill_val=7.0 mode=" + test.first + args,
                 {random.Values(shape), bounds},
                 Giving([&](const Arrays& in) {
                   return Tabulate(shape, [&](const Index& i) {
                     const int64_t row = i[axis - 1];
                     return test.second(row, i[axis], std::lround(bounds[{row}])) ? 7 : in[0][i];
                   });
                 })});
    };
    check("", {3, 5}, 1);
    check(" batch=0 axis=2", {2, 3, 5}, 2);
    check(" batch=0 axis=2", {0, 3, 5}, 2);
    if (test.first == "sequence") check(" repeat_from_axis=2", {3, 5, 4001}, 1);
  }
}

TEST(Padding, RefusesLengthsThatDoNotFit) {
  const auto refuses = [](const std::string& op, const std::vector<int32_t>& list,
                          const std::string& words) {
    std::vector<Tensor> inputs = {Zeros({4, 2, 3}), Tensor::Of<int32_t>({std::ssize(list)}, list)};
    if (op.find("Segments") != std::string::npos) std::swap(inputs[0], inputs[1]);
    return Throws([&] { Results(op, inputs); }, {words});
  };
  EXPECT_TRUE(refuses("PackSegments", {1, 2}, "add up to 3"));
  EXPECT_TRUE(refuses("PackSegments max_length=2", {3, 3}, "more than the 4 rows"));
  EXPECT_TRUE(refuses("PackRNNSequence", {-1, 4, 1}, "at least 0"));
  EXPECT_TRUE(refuses("UnpackSegments", {1, 1, 1, 3}, "from 0 to the 2 steps"));
  EXPECT_TRUE(refuses("UnpackRNNSequence", {1}, "each of the 1 lengths"));
  EXPECT_TRUE(refuses("ReversePackedSegs", {5, 1}, "from 0 to 4"));
  EXPECT_TRUE(refuses("GatherPadding", {3, 1}, "at least 2"));
  EXPECT_TRUE(refuses("RemovePadding", {1, 1, 2}, "fewer than the 6 rows"));
  EXPECT_TRUE(refuses("SequenceMask mode=window", {1}, "each of the 4 rows"));
}

}  // namespace
}  // namespace doppio::test
