// These run only on a processor with AMX, or under scripts/emulate_cpu.
#include "doppio/kernels/gemm/amx.h"

#ifdef DOPPIO_AMX

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <random>
#include <thread>

namespace doppio::ops {
namespace {

// An array that ends at a page which cannot be touched. Sanitizers do not see the loads of tiles.
template <class T>
class FencedArray {
 public:
  explicit FencedArray(int64_t size) : bytes_((size * sizeof(T) / kPage + 2) * kPage) {
    pages_ = static_cast<char*>(
        mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    EXPECT_EQ(mprotect(pages_ + bytes_ - kPage, kPage, PROT_NONE), 0);
    data = reinterpret_cast<T*>(pages_ + bytes_ - kPage) - size;
  }
  FencedArray(const FencedArray&) = delete;
  ~FencedArray() { munmap(pages_, bytes_); }

  const std::byte* bytes() const { return reinterpret_cast<const std::byte*>(data); }

  T* data;

 private:
  static constexpr size_t kPage = 4096;
  size_t bytes_;
  char* pages_;
};

struct AmxIntegers {
  using A = uint8_t;
  using B = int8_t;
  using Sum = int32_t;
  static constexpr auto kMultiply = &MultiplyIntegersOnAmx;

  static int64_t RowWords(int64_t words) { return words; }
  static A DrawA(uint32_t random) { return random; }
  // An emulator that gets negative weights wrong can still check the rest.
  static B DrawB(uint32_t random) {
    static const uint32_t mask = CanUseAmxForIntegers() ? 0xff : 0x7f;
    return static_cast<B>(random & mask);
  }
  static Sum Value(int element) { return element; }
};

// Whole numbers, so that the order of a sum does not matter.
struct AmxBFloat16 {
  using A = uint16_t;
  using B = uint16_t;
  using Sum = float;
  static constexpr auto kMultiply = &MultiplyBFloat16OnAmx;

  static int64_t RowWords(int64_t words) { return (words + 15) / 16 * 16; }
  static uint16_t Bits(float value) { return std::bit_cast<uint32_t>(value) >> 16; }
  static A DrawA(uint32_t random) { return Bits(static_cast<float>(random % 64) - 32); }
  static B DrawB(uint32_t random) { return DrawA(random); }
  static Sum Value(uint32_t element) { return std::bit_cast<float>(element << 16); }
};

template <class Types>
struct AmxProduct {
  using Sum = typename Types::Sum;
  static constexpr int64_t kInWord = 4 / sizeof(typename Types::A);

  AmxProduct(int64_t rows, int64_t words, int64_t panels)
      : rows(rows), words(words), panels(panels) {
    std::minstd_rand random(rows + words);
    for (int64_t i = 0; i < rows; ++i)
      std::generate_n(a.data + i * a_stride, depth, [&] { return Types::DrawA(random()); });
    std::generate_n(b.data, depth * columns, [&] { return Types::DrawB(random()); });
  }

  void Multiply() {
    Types::kMultiply({a.bytes(), Types::RowWords(words) * 4, rows, words, b.bytes(), words * 64,
                      panels, sums.data, columns * 4});
  }

  int64_t WrongSums() {
    Multiply();
    int64_t wrong = 0;
    for (int64_t i = 0; i < rows * columns; ++i) {
      const int64_t column = i % columns;
      const auto* row = a.data + i / columns * a_stride;
      const auto* word = b.data + column / 16 * 16 * depth + column % 16 * kInWord;
      Sum sum = 0;
      for (int64_t k = 0; k < depth; ++k)
        sum += Types::Value(row[k]) * Types::Value(word[k / kInWord * 16 * kInWord + k % kInWord]);
      wrong += std::bit_cast<uint32_t>(sum) != std::bit_cast<uint32_t>(sums.data[i]) ? 1 : 0;
    }
    return wrong;
  }

  int64_t rows;
  int64_t words;
  int64_t panels;
  int64_t depth = words * kInWord;
  int64_t columns = panels * 16;
  int64_t a_stride = Types::RowWords(words) * kInWord;
  FencedArray<typename Types::A> a{rows * a_stride};
  FencedArray<typename Types::B> b{depth * columns};
  FencedArray<Sum> sums{rows * columns};
};

class Amx : public testing::Test {
  void SetUp() override {
    if (!CanUseAmx()) GTEST_SKIP() << "There is no AMX here.";
  }
};

template <class Types>
void ExpectExactAtTheEdgesOfTiles() {
  // The last is large enough for A to be streamed.
  constexpr int64_t kSizes[][3] = {{1, 1, 1},   {5, 15, 2},  {16, 16, 3}, {17, 17, 4},
                                   {31, 31, 1}, {32, 32, 2}, {33, 7, 3},  {49, 18, 2},
                                   {65, 2, 1},  {83, 33, 1}, {96, 3, 4},  {17, 259, 1}};
  for (const auto& [rows, words, panels] : kSizes) {
    EXPECT_EQ(AmxProduct<Types>(rows, words, panels).WrongSums(), 0)
        << rows << " rows, " << words << " words, " << panels << " panels";
  }
}

TEST_F(Amx, IntegersAreExactAtTheEdgesOfTiles) { ExpectExactAtTheEdgesOfTiles<AmxIntegers>(); }
TEST_F(Amx, BFloat16IsExactAtTheEdgesOfTiles) { ExpectExactAtTheEdgesOfTiles<AmxBFloat16>(); }

TEST_F(Amx, WeightsAreSigned) {
  AmxProduct<AmxIntegers> product(2, 2, 1);
  std::fill_n(product.a.data, 2 * product.depth, 255);
  std::fill_n(product.b.data, product.depth * product.columns, -128);
  product.Multiply();
  if (product.sums.data[0] == 8 * 255 * 128) {
    ASSERT_FALSE(CanUseAmxForIntegers());
    GTEST_SKIP() << "This tdpbusd takes B for unsigned, as that of Bochs 3.0 does.";
  }
  EXPECT_EQ(product.WrongSums(), 0);
  EXPECT_TRUE(CanUseAmxForIntegers());
}

TEST_F(Amx, IntegerSumsWrapAround) {
  constexpr int64_t kWords = 17000;
  AmxProduct<AmxIntegers> product(1, kWords, 1);
  std::fill_n(product.a.data, product.depth, 255);
  std::fill_n(product.b.data, product.depth * product.columns, 127);
  product.Multiply();
  EXPECT_EQ(product.sums.data[15], static_cast<int32_t>(kWords * 4 * 255 * 127));
}

TEST_F(Amx, PaddingMakesNoNanOfAnInfinity) {
  AmxProduct<AmxBFloat16> product(3, 17, 1);
  std::fill_n(product.b.data, product.depth * product.columns, AmxBFloat16::Bits(1));
  product.a.data[31] = AmxBFloat16::Bits(std::numeric_limits<float>::infinity());
  EXPECT_EQ(product.WrongSums(), 0);
}

TEST_F(Amx, WorksInANewThreadAndInAForkedChild) {
  AmxProduct<AmxIntegers> product(20, 20, 2);
  std::thread([&] { EXPECT_EQ(product.WrongSums(), 0); }).join();
  const pid_t child = fork();
  if (child == 0) _exit(product.WrongSums() == 0 ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST_F(Amx, ReplacesTheHostsConfigurationAndLeavesNone) {
  alignas(64) std::array<uint8_t, 64> config = {1};
  config[16] = 4;  // One tile, of one word.
  config[48] = 1;
  AmxProduct<AmxIntegers> product(20, 20, 2);
  asm volatile("ldtilecfg %0" ::"m"(config));
  EXPECT_EQ(product.WrongSums(), 0);
  uint32_t in_use = 0;
  asm volatile("xgetbv" : "=a"(in_use) : "c"(1) : "edx");
  constexpr uint32_t kTileConfiguration = 1U << 17;
  EXPECT_EQ(in_use & kTileConfiguration, 0U);
}

}  // namespace
}  // namespace doppio::ops

#endif
