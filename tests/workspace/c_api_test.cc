#include "doppio/workspace/c_api.h"

#include <array>

#include "doppio/base/files.h"
#include "doppio/tests/support/folder.h"
#include "doppio/tests/support/nets.h"
#include "doppio/tests/support/onnx_models.h"

namespace doppio::test {
namespace {

using OwnedNet = std::unique_ptr<doppio_net, decltype(&doppio_net_free)>;

OwnedNet ForC(const std::vector<std::string>& lines) {
  const std::string bytes = Net(lines).SerializeAsString();
  doppio_net* net = nullptr;
  EXPECT_EQ(doppio_net_parse(bytes.data(), bytes.size(), &net), DOPPIO_OK);
  return {net, doppio_net_free};
}

bool LastErrorHas(const char* words) { return std::strstr(doppio_last_error(), words) != nullptr; }

TEST(CApi, APredictor) {
  doppio_predictor* predictor = nullptr;
  ASSERT_EQ(doppio_predictor_create(ForC({"ConstantFill -> w shape=[2] value=2.0"}).get(),
                                    ForC({"Mul x,w -> y"}).get(), &predictor),
            DOPPIO_OK);
  std::array<float, 2> x = {3, 4};
  const doppio_tensor input = {"x", DOPPIO_FLOAT32, 1, {2}, x.data()};
  doppio_results* results = nullptr;
  ASSERT_EQ(doppio_predictor_run(predictor, &input, 1, &results), DOPPIO_OK);

  x = {5, 6};
  std::array<float, 2> y = {};
  const doppio_tensor output = {nullptr, DOPPIO_FLOAT32, 1, {2}, y.data()};
  EXPECT_EQ(doppio_predictor_run_into(predictor, &input, 1, &output, 1), DOPPIO_OK);
  EXPECT_EQ(y, (std::array<float, 2>{10, 12}));
  doppio_predictor_free(predictor);

  ASSERT_EQ(doppio_results_count(results), 1);
  EXPECT_STREQ(doppio_results_get(results, 0)->name, "y");
  EXPECT_EQ(static_cast<float*>(doppio_results_get(results, 0)->data)[1], 8);
  EXPECT_EQ(doppio_results_get(results, 1), nullptr);
  doppio_results_free(results);
}

TEST(CApi, APredictorInBFloat16) {
  const OwnedNet init =
      ForC({"ConstantFill -> w shape=[1,1] value=257.0", "ConstantFill -> b shape=[1]"});
  const OwnedNet net = ForC({"FC x,w,b -> y"});
  // 0 if the options are refused.
  const auto result = [&](const doppio_precision_options& options) {
    float x = 1;
    float y = 0;
    doppio_predictor* predictor = nullptr;
    if (doppio_predictor_create_with(init.get(), net.get(), &options, &predictor) != DOPPIO_OK)
      return y;
    const doppio_tensor input = {"x", DOPPIO_FLOAT32, 2, {1, 1}, &x};
    const doppio_tensor output = {nullptr, DOPPIO_FLOAT32, 2, {1, 1}, &y};
    EXPECT_EQ(doppio_predictor_run_into(predictor, &input, 1, &output, 1), DOPPIO_OK);
    doppio_predictor_free(predictor);
    return y;
  };
  const std::array<const char*, 2> names = {"y", "z"};
  EXPECT_EQ(result({}), 257);
  EXPECT_EQ(result({"bfloat16"}), 256);
  EXPECT_EQ(result({"bfloat16", names.data(), 1}), 257);
  EXPECT_EQ(result({"bfloat16", names.data(), 2}), 0);
  EXPECT_TRUE(LastErrorHas("keep_float32 has 'z'"));
  EXPECT_EQ(result({"bfloat16", nullptr, 1}), 0);
  EXPECT_TRUE(LastErrorHas("keep_float32 is NULL"));
  EXPECT_EQ(result({"half"}), 0);
  EXPECT_TRUE(LastErrorHas("must be float32, bfloat16 or float16"));
}

TEST(CApi, AnOnnxModel) {
  const std::string bytes = OnnxModelOf({"Add x,w -> y"}).SerializeAsString();
  const Folder folder;
  internal::WriteFile(folder / "model", bytes);
  doppio_predictor* predictor = nullptr;
  EXPECT_EQ(doppio_predictor_from_onnx_bytes(bytes.data(), 9, &predictor), DOPPIO_BAD_INPUT);
  EXPECT_TRUE(LastErrorHas("not a whole ONNX model"));
  ASSERT_EQ(doppio_predictor_from_onnx_bytes(bytes.data(), bytes.size(), &predictor), DOPPIO_OK);
  doppio_predictor_free(predictor);
  ASSERT_EQ(doppio_predictor_from_onnx((folder / "model").c_str(), &predictor), DOPPIO_OK);

  doppio_value_info info;
  EXPECT_EQ(doppio_predictor_output_count(predictor), 1);
  ASSERT_EQ(doppio_predictor_output(predictor, 0, &info), DOPPIO_OK);
  EXPECT_EQ(fmt::format("{} {} {}", info.name, info.type, info.rank), "y 1 -1");
  EXPECT_EQ(doppio_predictor_input_count(predictor), 1);
  EXPECT_EQ(doppio_predictor_input(predictor, 1, &info), DOPPIO_BAD_INPUT);
  ASSERT_EQ(doppio_predictor_input(predictor, 0, &info), DOPPIO_OK);
  EXPECT_EQ(fmt::format("{} {} {} {}", info.rank, info.dims[0], info.dim_names[0], info.dims[3]),
            "4 -1 batch 2");

  std::array<float, 8> x = {0, 0.5};
  const doppio_tensor input = {info.name, info.type, 4, {1, 2, 2, 2}, x.data()};
  doppio_results* results = nullptr;
  ASSERT_EQ(doppio_predictor_run(predictor, &input, 1, &results), DOPPIO_OK);
  EXPECT_EQ(static_cast<float*>(doppio_results_get(results, 0)->data)[9], 9.5);
  doppio_results_free(results);
  doppio_predictor_free(predictor);
}

TEST(CApi, AWorkspace) {
  doppio_workspace* workspace = nullptr;
  ASSERT_EQ(doppio_workspace_create(&workspace), DOPPIO_OK);
  int64_t x = 2;
  doppio_tensor tensor = {"fed", DOPPIO_INT64, 0, {}, &x};
  EXPECT_EQ(doppio_workspace_feed(workspace, &tensor), DOPPIO_OK);
  tensor.name = "bound";
  EXPECT_EQ(doppio_workspace_bind(workspace, &tensor), DOPPIO_OK);
  EXPECT_EQ(doppio_workspace_create_net(workspace, "n", ForC({"Add fed,bound -> y"}).get()),
            DOPPIO_OK);
  x = 40;
  EXPECT_EQ(doppio_workspace_run_net(workspace, "n"), DOPPIO_OK);
  ASSERT_EQ(doppio_workspace_peek(workspace, "y", &tensor), DOPPIO_OK);
  EXPECT_EQ(*static_cast<int64_t*>(tensor.data), 42);
  doppio_workspace_free(workspace);
}

TEST(CApi, FailuresHaveAStatusAndAMessage) {
  doppio_net* net = nullptr;
  EXPECT_EQ(doppio_net_parse("op {", 4, &net), DOPPIO_BAD_INPUT);
  EXPECT_TRUE(LastErrorHas(":1:5:"));
  EXPECT_EQ(net, nullptr);
  EXPECT_EQ(doppio_net_read(nullptr, &net), DOPPIO_BAD_CALL);
  EXPECT_EQ(doppio_workspace_run_net(nullptr, "n"), DOPPIO_BAD_CALL);

  doppio_workspace* workspace = nullptr;
  ASSERT_EQ(doppio_workspace_create(&workspace), DOPPIO_OK);
  float x = 0;
  for (const doppio_tensor& bad :
       {doppio_tensor{"x", 99, 0, {}, &x}, doppio_tensor{"x", 4, 0, {}, &x},
        doppio_tensor{"x", DOPPIO_FLOAT32, 17, {}, &x},
        doppio_tensor{"x", DOPPIO_FLOAT32, -1, {}, &x},
        doppio_tensor{"x", DOPPIO_FLOAT32, 1, {-1}, &x}})
    EXPECT_EQ(doppio_workspace_feed(workspace, &bad), DOPPIO_BAD_INPUT);
  EXPECT_EQ(doppio_workspace_run_net(workspace, "absent"), DOPPIO_BAD_INPUT);
  EXPECT_TRUE(LastErrorHas("absent"));
  doppio_workspace_free(workspace);
}

}  // namespace
}  // namespace doppio::test
