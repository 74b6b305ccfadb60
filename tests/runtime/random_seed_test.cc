#include "doppio/runtime/net/random_seed.h"

#include "doppio/tests/support/nets.h"
#include "doppio/workspace/c_api.h"
#include "doppio/workspace/predictor.h"

namespace doppio::test {
namespace {

const char* const kRandomFill = "GaussianFill -> w shape=[8]";

Tensor DrawnBy(Workspace workspace) {
  workspace.RunNetOnce(Net({kRandomFill}));
  return workspace.FetchBlob("w");
}

TEST(RandomSeed, WithoutOneEveryWorkspaceDrawsItsOwnNumbers) {
  SetSeed(std::nullopt);
  const Tensor first = DrawnBy({});
  SetSeed(std::nullopt);
  EXPECT_NE(DrawnBy({}), first);
}

TEST(RandomSeed, CoversWorkspacesPredictorsAndNetsThatExist) {
  Workspace old;
  old.CreateNet(Net({kRandomFill}));
  const auto draws = [&](uint64_t seed) {
    doppio_set_seed(seed);
    old.RunNet("net");
    Predictor predictor(Net({kRandomFill}), Net({"GaussianFill w -> noise", "Add w,noise -> y"}));
    const std::vector all = {old.FetchBlob("w"), DrawnBy({}), DrawnBy(old.CreateChild()),
                             predictor.Run({})[0], predictor.Run({})[0]};
    for (const Tensor& draw : all) EXPECT_EQ(std::ranges::count(all, draw), 1);
    return all;
  };
  EXPECT_EQ(draws(1), draws(1));
  EXPECT_NE(draws(1), draws(2));
}

TEST(RandomSeed, AWorkspacesOwnComesFirst) {
  const auto draw = [](uint64_t process_seed) {
    SetSeed(process_seed);
    Workspace workspace;
    workspace.SetSeed(5);
    return DrawnBy(workspace.CreateChild());
  };
  EXPECT_EQ(draw(1), draw(2));
}

}  // namespace
}  // namespace doppio::test
