#include <cmath>
#include <numeric>

#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

// A layer with all its inputs, and its equations one unit at a time.
struct PlainRecurrence {
  std::string type;
  int64_t steps;
  int64_t batch;
  int64_t units;
  int64_t directions = 1;
  bool batch_first = false;
  bool variant = false;  // input_forget, or linear_before_reset.
  double clip = 1e9;

  using Row = std::vector<double>;
  static constexpr int64_t kFeatures = 3;

  int64_t gates() const { return type == "LSTM" ? 4 : type == "GRU" ? 3 : 1; }
  Index Ordered(int64_t other, int64_t sequence, int64_t last) const {
    return batch_first ? Index{sequence, other, last} : Index{other, sequence, last};
  }
  Index InY(int64_t time, int64_t direction, int64_t sequence, int64_t unit) const {
    return batch_first ? Index{sequence, time, direction, unit}
                       : Index{time, direction, sequence, unit};
  }

  void Advance(const Arrays& in, int64_t d, int64_t time, int64_t n, Row& h, Row& c) const {
    const auto of_x = [&](int64_t gate, int64_t u) {
      double sum = in[3][{d, gate * units + u}];
      for (int64_t k = 0; k < kFeatures; ++k)
        sum += in[0][Ordered(time, n, k)] * in[1][{d, gate * units + u, k}];
      return sum;
    };
    const auto of_h = [&](int64_t gate, int64_t u, const Row& state) {
      const double* weights = &in[2].values[in[2].Offset({d, gate * units + u, 0})];
      return std::inner_product(state.begin(), state.end(), weights,
                                in[3][{d, (gates() + gate) * units + u}]);
    };
    const auto squash = [&](double sum) { return std::tanh(std::clamp(sum, -clip, clip)); };
    const Row old = h;
    const auto gate = [&](int64_t index, int64_t u) {
      const double peep = type == "LSTM" ? in[7][{d, index * units + u}] * c[u] : 0;
      return 1 /
             (1 + std::exp(-std::clamp(of_x(index, u) + of_h(index, u, old) + peep, -clip, clip)));
    };
    Row reset = old;
    for (int64_t u = 0; type == "GRU" && u < units; ++u) reset[u] *= gate(1, u);
    for (int64_t u = 0; u < units; ++u) {
      if (type == "LSTM") {
        const double forget = variant ? 1 - gate(0, u) : gate(2, u);
        c[u] = forget * c[u] + gate(0, u) * squash(of_x(3, u) + of_h(3, u, old));
        h[u] = gate(1, u) * std::tanh(c[u]);
      } else if (type == "GRU") {
        const double past = variant ? gate(1, u) * of_h(2, u, old) : of_h(2, u, reset);
        h[u] = std::lerp(squash(of_x(2, u) + past), old[u], gate(0, u));
      } else {
        h[u] = squash(of_x(0, u) + of_h(0, u, old));
      }
    }
  }

  Arrays operator()(const Arrays& in) const {
    const bool lstm = type == "LSTM";
    Arrays out(lstm ? 3 : 2, Array(in[5].shape));
    out[0] = Array(Shape(InY(steps, directions, batch, units)));
    ForEachIndex({directions, batch}, [&](const Index& i) {
      const auto [d, n] = std::pair(i[0], i[1]);
      const auto length = static_cast<int64_t>(in[4].values[n]);
      const int64_t first = in[5].Offset(Ordered(d, n, 0));
      Row h(&in[5].values[first], &in[5].values[first] + units);
      Row c = lstm ? Row(&in[6].values[first], &in[6].values[first] + units) : h;
      for (int64_t step = 0; step < length; ++step) {
        const int64_t time = d == 1 ? length - 1 - step : step;
        Advance(in, d, time, n, h, c);
        std::ranges::copy(h, &out[0][InY(time, d, n, 0)]);
        std::ranges::copy(h, &out[1].values[first]);
        if (lstm) std::ranges::copy(c, &out[2].values[first]);
      }
    });
    return out;
  }

  OperatorCase Case(Random& random) const {
    const Shape state(Ordered(directions, batch, units));
    Array r = random.Values({directions, gates() * units, units});
    for (double& weight : r.values) weight /= 16;
    Array lengths = random.Below(steps + 1, {batch});
    if (batch > 0) lengths.values[0] = static_cast<double>(steps);
    Arrays inputs = {random.Values(Shape(Ordered(steps, batch, kFeatures))),
                     random.Values({directions, gates() * units, kFeatures}),
                     r,
                     random.Values({directions, 2 * gates() * units}),
                     lengths,
                     random.Values(state)};
    if (type == "LSTM")
      inputs.insert(inputs.end(), {random.Values(state), random.Values({directions, 3 * units})});
    const char* option = !variant ? "" : type == "GRU" ? "linear_before_reset=1" : "input_forget=1";
    return {fmt::format("{} direction={} layout={:d} clip={:.1f} {}", type,
                        directions == 2 ? "bidirectional" : "forward", batch_first, clip, option),
            inputs, *this, 1e-5};
  }
};

TEST(Recurrent, EveryCellFollowsItsEquations) {
  Random random;
  for (const std::string type : {"RNN", "GRU", "LSTM"}) {
    const bool variant = type != "RNN";
    for (const PlainRecurrence& layer : std::vector<PlainRecurrence>{
             {type, 4, 3, 5},
             {type, 3, 4, 17, 2, /*batch_first=*/true, variant, /*clip=*/1.5},
             {type, 2, 2, 260},  // Threads share the units, and in the next the sequences.
             {type, 2, 100, 33, 2},
             {type, 0, 2, 3},
             {type, 2, 0, 3}})
      CheckForward(layer.Case(random));
  }
}

TEST(Recurrent, AnEmptyInputIsAbsent) {
  Random random;
  for (const int64_t units : {5, 260}) {
    const PlainRecurrence layer = {"LSTM", 2, 1, units};
    OperatorCase test = layer.Case(random);
    Arrays zeroed = test.inputs;
    for (const int i : {3, 5, 6, 7}) {
      zeroed[i] = Array(zeroed[i].shape);
      test.inputs[i] = Array({0});
    }
    test.reference = [=](const Arrays&) { return layer(zeroed); };
    CheckForward(test);
  }
}

TEST(Recurrent, GatesKeepTheirDigitsAtAnySize) {
  const std::vector<float> sums = {1e-20F, -1e-4F, 0.17F, -0.35F, 0.7F, 3, -9, 30, -70, HUGE_VALF};
  const Tensor x = Floats({1, std::ssize(sums), 1}, sums);
  ForEachSimdTarget([&] {
    for (const std::string name : {"Tanh", "Sigmoid"}) {
      const Tensor y =
          Results("RNN activations=" + name, {x, Floats({1, 1, 1}, {1}), Zeros({1, 1, 1})})[0];
      for (size_t i = 0; const double sum : sums) {
        const double exact = name == "Tanh" ? std::tanh(sum) : 1 / (1 + std::exp(-sum));
        EXPECT_NEAR(y.values<float>()[i++] / exact, 1, 5e-7) << name << " of " << sum;
      }
    }
  });
}

TEST(Recurrent, ANaNStaysInItsSequence) {
  Random random;
  OperatorCase test = PlainRecurrence{"LSTM", 3, 2, 5}.Case(random);
  test.inputs[0][{1, 0, 0}] = NAN;
  CheckForward(test);
}

TEST(Recurrent, Errors) {
  const TensorSpec x = F32({4, 2, 3});
  const TensorSpec w = F32({1, 5, 3});
  const TensorSpec r = F32({1, 5, 5});
  EXPECT_TRUE(Rejects("GRU X,W,R -> Y", {x, w, r}, {"'W'", "[1, 15, 3]"}));
  EXPECT_TRUE(Rejects("RNN X,W,R -> Y hidden_size=4", {x, w, r}, {"hidden_size is 4"}));
  EXPECT_TRUE(Rejects("RNN X,W,R -> Y clip=-1.0", {x, w, r}, {"positive"}));
  EXPECT_THROW(Results("RNN", {Zeros(x.shape), Zeros(w.shape), Zeros(r.shape), Zeros({0}),
                               Tensor::Of<int32_t>({2}, {4, 5})}),
               Error);
}

}  // namespace
}  // namespace doppio::test
