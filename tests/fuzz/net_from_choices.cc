#include <cmath>
#include <limits>

#include "doppio/tests/fuzz/targets.h"
#include "doppio/workspace/operators.h"
#include "doppio/workspace/registry.h"

namespace doppio::test {
namespace {

using internal::ArgInfo;
using internal::Arity;
using internal::PortInfo;

class NetChooser {
 public:
  explicit NetChooser(std::string_view bytes) : bytes_(bytes) {}

  NetDef Choose() {
    shape_ = AnyShape();
    for (size_t count = OneOf({1, 1, 1, 2, 3, 5}); count > 0; --count) AddOperator();
    Argument& init = *net_.add_arg();
    init.set_name("init_net");
    *init.mutable_n() = init_net_;
    return net_;
  }

 private:
  // Once the bytes run out, every choice is the first.
  size_t Below(size_t bound) {
    if (bytes_.empty()) return 0;
    const auto byte = static_cast<uint8_t>(bytes_.front());
    bytes_.remove_prefix(1);
    return byte % bound;
  }
  bool OneIn(size_t count) { return Below(count) == count - 1; }

  template <class T>
  T OneOf(std::initializer_list<T> values) {
    return values.begin()[Below(values.size())];
  }

  int64_t AnyInteger() {
    using Limits = std::numeric_limits<int64_t>;
    if (!OneIn(8)) return OneOf({1, 0, 2, 1, 3, -1, 2, 4, 5, -2, 10});
    return OneOf<int64_t>({17, 64, 300, 1 << 16, 1 << 24, INT32_MAX, INT32_MIN, int64_t{1} << 32,
                           int64_t{1} << 62, Limits::max(), Limits::min()});
  }

  float AnyFloat() {
    return OneOf<float>({1, 0.5, 0, 1.5, 2, -1, 1e-3, 3, 1e-38, 1e30, -1e30, INFINITY, NAN});
  }

  int64_t AnyDimension() {
    if (OneIn(64)) return OneOf<int64_t>({1000, 1 << 20, int64_t{1} << 31, int64_t{1} << 40});
    return OneOf({2, 1, 3, 4, 1, 8, 5, 0, 16, 17, 3, 33});
  }

  Integers AnyShape() {
    Integers shape(OneOf({2, 4, 1, 4, 3, 0, 5}));
    for (int64_t& dimension : shape) dimension = AnyDimension();
    return shape;
  }

  // Operators want shapes that have to do with each other.
  Integers RelatedShape() {
    const auto axis = [&](size_t i) { return i < shape_.size() ? shape_[i] : 1; };
    switch (Below(10)) {
      case 3:
        return {axis(1)};
      case 4:
        return {axis(0)};
      case 5:
        return OneOf<Integers>({{1}, {}});
      case 6:
        return {AnyDimension(), axis(1)};
      case 7:
        return {OneOf<int64_t>({axis(1), 8, 1}), OneOf<int64_t>({axis(1), 1}), OneOf({3, 1, 5, 2}),
                OneOf({3, 1, 5, 2})};
      case 8:
        return shape_ = AnyShape();
      case 9:
        return AnyShape();
      default:
        return shape_;
    }
  }

  static Argument& AddArgument(OperatorDef& op, std::string_view name) {
    Argument& arg = *op.add_arg();
    arg.set_name(std::string(name));
    return arg;
  }

  std::string NewInput(const PortInfo& port) {
    if (port.object_type != nullptr) {
      OperatorDef& create = *init_net_.add_op();
      create.set_type("CreateMutex");
      return *create.add_output() = fmt::format("mutex{}", init_net_.op_size());
    }
    std::vector<int> types;
    for (int type = 0; type < 32; ++type) {
      if ((port.type_mask >> type & 1) != 0) types.push_back(type);
    }
    const std::string name = init_net_.op().empty() ? "x" : fmt::format("w{}", blobs_.size());
    OperatorDef& fill = *init_net_.add_op();
    fill.set_type("UniformFill");
    fill.add_output(name);
    const Integers shape = name == "x" ? shape_ : RelatedShape();
    AddArgument(fill, "shape").mutable_ints()->Add(shape.begin(), shape.end());
    const auto [min, max] = OneOf<std::pair<float, float>>(
        {{0, 2}, {-2, 2}, {1, 1}, {0, 0}, {1, 4}, {-9, 300}, {-1e30, 1e30}, {3e9, 1e19}});
    AddArgument(fill, "min").set_f(min);
    AddArgument(fill, "max").set_f(max);

    OperatorDef& cast = *init_net_.add_op();
    cast.set_type("Cast");
    cast.add_input(name);
    cast.add_output(name);
    const int type = types.empty() ? 1 : types[OneIn(4) ? Below(types.size()) : 0];
    if (IsQuantized(static_cast<DType>(type))) {
      cast.set_type("Int8Quantize");
      AddArgument(cast, "Y_zero_point").set_i(OneOf({0, 128, 255}));
    } else {
      AddArgument(cast, "to").set_i(type);
    }
    return blobs_.emplace_back(name);
  }

  size_t BlobCount(const PortInfo& port) {
    if (port.arity == Arity::kOne) return 1;
    return port.arity == Arity::kOptional ? Below(2) : 1 + Below(4);
  }

  void SetValue(const ArgInfo& info, Argument& arg) {
    const auto is = [&]<class... T>(T...) {
      return (std::holds_alternative<T*>(info.field) || ...);
    };
    if (is(bool{})) {
      arg.set_i(OneIn(4) ? 0 : 1);
    } else if (is(float{}, std::optional<float>{})) {
      arg.set_f(AnyFloat());
    } else if (is(std::string{})) {
      arg.set_s(std::string(info.choices.empty() ? "a" : info.choices[Below(info.choices.size())]));
    } else if (is(int64_t{}, std::optional<int64_t>{})) {
      arg.set_i(AnyInteger());
    } else if (is(internal::Subnet{})) {
      *arg.mutable_n()->mutable_op() = init_net_.op();
    } else if (is(Literal{}) && OneIn(2)) {
      for (size_t count = 1 + Below(4); count > 0; --count) arg.add_floats(AnyFloat());
    } else {
      for (size_t count = OneOf<size_t>({2, 1, shape_.size(), 4, 3, 0}); count > 0; --count)
        arg.add_ints(AnyInteger());
    }
  }

  void AddOperator() {
    static const std::vector<std::string> types = [] {
      std::vector<std::string> all = ListOperators();
      std::erase_if(all, [](const std::string& type) { return type.starts_with("Test"); });
      return all;
    }();
    const size_t high = Below(256);
    // The graph passes have most to do around these.
    const std::string type =
        OneIn(5) ? OneOf({"Conv", "Conv", "FC", "Relu", "Add", "Concat", "MaxPool", "SpatialBN"})
                 : types[(high * 256 + Below(256)) % types.size()];
    internal::Signature signature;
    Schema schema(signature, std::nullopt);
    const auto described = internal::GlobalRegistry().Find(type).create();
    described->Describe(schema);

    OperatorDef& op = *net_.add_op();
    op.set_type(type);
    for (const PortInfo& port : signature.inputs) {
      for (size_t count = BlobCount(port); count > 0; --count) {
        const bool follows = op.input().empty() && net_.op_size() > 1 && !blobs_.empty();
        op.add_input(follows                       ? blobs_.back()
                     : !blobs_.empty() && OneIn(6) ? blobs_[Below(blobs_.size())]
                                                   : NewInput(port));
      }
    }
    for (const PortInfo& port : signature.outputs) {
      for (size_t count = BlobCount(port); count > 0; --count) {
        const bool in_place = op.output_size() < op.input_size() && OneIn(4);
        op.add_output(in_place ? op.input(op.output_size())
                               : blobs_.emplace_back(fmt::format("y{}", blobs_.size())));
      }
    }
    for (size_t count = signature.args.empty() ? 0 : Below(4); count > 0; --count) {
      const ArgInfo& info = signature.args[Below(signature.args.size())];
      const auto same = [&](const Argument& arg) { return arg.name() == info.name; };
      if (std::none_of(op.arg().begin(), op.arg().end(), same))
        SetValue(info, AddArgument(op, info.name));
    }
  }

  std::string_view bytes_;
  Integers shape_;
  std::vector<std::string> blobs_;
  NetDef init_net_;
  NetDef net_;
};

}  // namespace

NetDef NetFromChoices(std::string_view bytes) { return NetChooser(bytes).Choose(); }

}  // namespace doppio::test
