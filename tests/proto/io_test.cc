#include "doppio/proto/io.h"

#include "doppio/tests/support/nets.h"

namespace doppio::test {
namespace {

using namespace std::string_literals;

constexpr const char* kText = R"(name: "n"
op {
  input: "x"
  output: "y"
  type: "Relu"
  arg {
    name: "a"
    ints: 1
    ints: 2
  }
}
external_output: "y"
)";

// kText, encoded by hand from Caffe2's field numbers.
const std::string kBinary =
    "\x0a\x01n\x12\x15\x0a\x01x\x12\x01y\x22\x04Relu\x2a\x07\x0a\x01"
    "a\x30\x01\x30\x02\x42\x01y"s;

testing::AssertionResult Refuses(const std::string& bytes, const std::vector<std::string>& words) {
  return Throws([&] { ParseNet(bytes, "f"); }, words);
}

TEST(NetFiles, TextAndBinaryAreToldByContent) {
  EXPECT_EQ(ParseNet(kText).SerializeAsString(), kBinary);
  EXPECT_EQ(ToText(ParseNet(kBinary)), kText);
}

TEST(NetFiles, BinaryThatLooksLikeText) {
  NetDef net = ParseNet(kText);
  net.set_name(std::string(0x2020, 'n'));  // Even its length is printable.
  EXPECT_EQ(ParseNet(net.SerializeAsString()).name(), net.name());
}

TEST(NetFiles, BinaryThatParsesAsAComment) {
  NetDef net;
  net.set_name(std::string(35, 'n'));  // Its length is the code of '#'.
  net.add_op()->set_type("Relu");
  EXPECT_EQ(ParseNet(net.SerializeAsString()).op_size(), 1);
  EXPECT_EQ(ParseNet("\n# Nothing but a comment\n").op_size(), 0);
}

TEST(NetFiles, BinaryWithAFieldFromAnotherVersion) {
  EXPECT_EQ(ParseNet(kBinary + "\xa0\x01\x07").op(0).type(), "Relu");
}

TEST(NetFiles, ByteOrderMarkAndCrlf) {
  std::string text = "\xef\xbb\xbf# Saved on Windows\r\n";
  for (const char c : std::string_view(kText)) text += c == '\n' ? "\r\n" : std::string(1, c);
  EXPECT_EQ(ToText(ParseNet(text)), kText);
}

TEST(NetFiles, BareCarriageReturnsEndComments) {
  EXPECT_EQ(ParseNet("op {}\r# A comment\rop {}\r").op_size(), 2);
}

TEST(NetFiles, OldFieldNames) {
  const NetDef net = ParseNet(R"(
      name: "cuda_gpu_id: \" uuid"  # It's "net_type
      net_type: "dag"
      device_option { device_type: 0 cuda_gpu_id: 3 }
      op { uuid: 12 device_option { device_type: CUDA hip_gpu_id: 2 } }
      op { device_option { device_type: CPU } arg { t { custom_data_type: "x" dims: 4 } } })");
  EXPECT_EQ(net.name(), "cuda_gpu_id: \" uuid");
  EXPECT_EQ(net.type(), "dag");
  EXPECT_EQ(net.device_option().device_id(), 3);
  EXPECT_EQ(net.op(0).device_option().device_type(), 1);
  EXPECT_EQ(net.op(0).device_option().device_id(), 2);
  EXPECT_TRUE(net.op(1).device_option().has_device_type());
  EXPECT_EQ(net.op(1).arg(0).t().dims(0), 4);
}

TEST(NetFiles, OldFieldNamesAfterTabsAndInLists) {
  const NetDef net = ParseNet("name: 'a\tb'\r\n\top: [{ device_option <\tcuda_gpu_id: 1 > }, {}]");
  EXPECT_EQ(net.name(), "a\tb");
  EXPECT_EQ(net.op(0).device_option().device_id(), 1);
}

TEST(NetFiles, AWordThatIsAValueIsNotTakenForAField) {
  EXPECT_TRUE(Refuses("arg { floats: [inf, -inf, nan] f: -inf t { data_type: FLOAT } nam: 'a' }",
                      {"f:1:63: Argument has no field 'nam'"}));
  EXPECT_TRUE(Refuses("arg { t { data_type: FLAOT } }", {"enumeration value", "FLAOT"}));
}

TEST(NetFiles, TheFirstOfTwoMistakesIsReported) {
  EXPECT_TRUE(Refuses("name: 3\nopp { }", {"f:1:7:", "Expected string"}));
  EXPECT_TRUE(Refuses("opp { }\nname: 3", {"f:1:1: NetDef has no field 'opp'"}));
}

TEST(NetFiles, AnUnknownFieldIsAnErrorWithItsPlace) {
  EXPECT_TRUE(Refuses("name: 'n'\nop { device_option { cuda_gpu_id: 0 } inptu: 'x' }",
                      {"f:2:39: OperatorDef has no field 'inptu'; did you mean 'input'?"}));
}

TEST(NetFiles, SyntaxErrorsHaveTheirPlace) {
  EXPECT_TRUE(Refuses("op {\n  type: Relu\n}", {"f:2:9:", "Expected string"}));
  EXPECT_TRUE(Refuses("op {\n  type: 'Relu'\n", {"f:3:1:"}));
  EXPECT_TRUE(Refuses("name: “n”", {"f:1:7:", "curly quote"}));
}

TEST(NetFiles, ATypoIsLocatedWhateverFollowsIt) {
  EXPECT_TRUE(Refuses("name: 'n'\n  opp\n{ }", {"f:2:3: NetDef has no field 'opp'"}));
  EXPECT_TRUE(Refuses("op { }\f\n\topp { }", {"f:2:2:"}));
  EXPECT_TRUE(Refuses("op { }\nlayer { }", {"f:2:1:", "Caffe prototxt"}));
  PlanDef plan;
  EXPECT_TRUE(Throws(
      [&] { internal::ParseMessage("network { }\nexecution_step { num_itr: 3 }", "f", plan); },
      {"f:2:18: ExecutionStep has no field 'num_itr'; did you mean 'num_iter'?"}));
}

TEST(NetFiles, OtherFormatsAreNamed) {
  EXPECT_TRUE(
      Refuses("version https://git-lfs.github.com/spec/v1\noid sha256:00\n", {"Git LFS pointer"}));
  EXPECT_TRUE(Refuses("name: 'LeNet'\ninput: 'data'\nlayer { name: 'conv1' }", {"Caffe prototxt"}));
  EXPECT_TRUE(Refuses("\x0a\x01n\xa2\x06\x03\x0a\x01x", {"Caffe model"}));
  EXPECT_TRUE(Refuses("\x08\x07\x12\x07pytorch\x3a\x03\x12\x01g\x42\x02\x10\x0d", {"ONNX"}));
  EXPECT_TRUE(Refuses("\x08\x07\x3a\x03\x12\x01g", {"ONNX"}));
  EXPECT_TRUE(Refuses("ir_version: 7 graph {}", {"ONNX"}));
  EXPECT_TRUE(Refuses("network {} execution_step {}", {"PlanDef"}));
  EXPECT_TRUE(Refuses("\n<!DOCTYPE html>", {"HTML"}));
  EXPECT_TRUE(Refuses("\xff\xfen\0a\0"s, {"UTF-16"}));
  EXPECT_TRUE(Refuses("{\"op\": []}", {"JSON"}));
  EXPECT_TRUE(Refuses("PK\x03\x04", {"zip"}));
  EXPECT_TRUE(Refuses("", {"f is empty"}));
}

TEST(NetFiles, ABinaryNetThatIsCutShort) {
  EXPECT_TRUE(Refuses(kBinary.substr(0, kBinary.size() / 2), {"cut short"}));
}

TEST(NetFiles, NestingIsBounded) {
  std::string text;
  for (int i = 0; i < 100000; ++i) text += "arg { n { ";
  EXPECT_TRUE(Refuses(text, {"f:1:", "too deep"}));
  EXPECT_TRUE(Refuses("op { uuid { " + text, {"f:1:", "too deep"}));
  EXPECT_TRUE(Refuses("op { uuid: " + std::string(1000000, '['), {"f:1:"}));
}

}  // namespace
}  // namespace doppio::test
