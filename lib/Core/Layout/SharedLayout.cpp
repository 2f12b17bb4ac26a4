#include "raddle/Core/Layout/SharedLayout.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <bit>

using namespace mlir;
using namespace mlir::raddle;

constexpr uint32_t kBankBytes = 4;
constexpr uint32_t kVectorBytes = 16;
/// One wavefront serves each of the 32 banks once.
constexpr uint32_t kWavefrontBytes = 128;

int64_t SharedLayout::getOffset(ArrayRef<int64_t> coordinates) const {
  uint32_t inCore = offsets.apply(shape.pack(coordinates).first);
  int64_t offset =
      inCore % (1U << kPanelBit) + (inCore >> kPanelBit) * panelBytes;
  for (auto [dim, coordinate] : llvm::enumerate(coordinates))
    offset += (coordinate >> shape.getCoreBits(dim)) * repeatBytes[dim];
  return offset;
}

/// The wavefronts of the addresses that `lanes` span: how many distinct words
/// fall into one bank.
static int64_t countWavefronts(ArrayRef<uint32_t> lanes) {
  LinearMap span{llvm::to_vector<8>(lanes)};
  uint32_t words = ~(kBankBytes - 1);
  return int64_t{1} << (span.getRank(words) -
                        span.getRank(words & (kWavefrontBytes - 1)));
}

static bool areMultiples(ArrayRef<uint32_t> offsets, uint32_t bytes) {
  return llvm::all_of(offsets, [&](uint32_t at) { return at % bytes == 0; });
}

/// Whether `offsets` count through a run, from `first` bytes up.
static bool areConsecutive(ArrayRef<uint32_t> offsets, uint32_t first) {
  return llvm::all_of(llvm::enumerate(offsets), [&](auto offset) {
    return offset.value() == first << offset.index();
  });
}

/// `ldmatrix` reads up to four matrices of eight 16-byte rows. Lanes 0 to 7
/// name the rows of the first. A row goes to four neighbouring lanes, or,
/// transposed, 16 bits at a time to every fourth.
static std::optional<SharedAccess> planMatrix(ArrayRef<uint32_t> registers,
                                              ArrayRef<uint32_t> threads,
                                              uint32_t elementBytes) {
  if (elementBytes > kBankBytes)
    return std::nullopt;
  unsigned wordBits = llvm::Log2_32(kBankBytes / elementBytes);
  if (registers.size() < wordBits)
    return std::nullopt;
  ArrayRef<uint32_t> inWord = registers.take_front(wordBits);
  ArrayRef<uint32_t> others = registers.drop_front(wordBits);

  SharedAccess access;
  SmallVector<uint32_t, 8> &rows = access.threadOffsets.columns;
  if (areConsecutive(inWord, elementBytes) &&
      areConsecutive(threads.take_front(2), kBankBytes)) {
    access.kind = SharedAccess::Matrix;
    rows = {threads[2], threads[3], threads[4]};
  } else if (elementBytes == 2 && areConsecutive(threads.slice(2, 3), 2)) {
    access.kind = SharedAccess::TransposedMatrix;
    rows = {inWord[0], threads[0], threads[1]};
  } else {
    return std::nullopt;
  }
  int64_t perMatrix = countWavefronts(rows);
  ArrayRef<uint32_t> matrices = others.take_front(2);
  llvm::append_range(rows, matrices);
  rows.resize(5);
  llvm::append_range(rows, threads.drop_front(5));
  if (!areMultiples(rows, kVectorBytes) || !areMultiples(others, kVectorBytes))
    return std::nullopt;

  for (unsigned bit = 0; bit < wordBits + matrices.size(); ++bit)
    access.together.columns.push_back(1U << bit);
  access.idealWavefronts = int64_t{1} << matrices.size();
  access.wavefronts = perMatrix * access.idealWavefronts;
  return access;
}

static SharedAccess planVector(SmallVector<uint32_t, 8> registers,
                               ArrayRef<uint32_t> threads,
                               ArrayRef<uint32_t> slices,
                               uint32_t elementBytes) {
  SharedAccess access;
  access.threadOffsets.columns.assign(threads.begin(), threads.end());
  uint32_t bytes = elementBytes;
  for (; bytes < kVectorBytes; bytes *= 2) {
    auto *next = llvm::find(registers, bytes);
    if (next == registers.end())
      break;
    *next = 0;
    if (!areMultiples(registers, 2 * bytes) ||
        !areMultiples(threads, 2 * bytes) || !areMultiples(slices, 2 * bytes))
      break;
    access.together.columns.push_back(1U << (next - registers.begin()));
  }
  // Wide accesses are served a half or a quarter of a warp at a time.
  access.idealWavefronts = std::max(bytes / kBankBytes, 1U);
  access.wavefronts =
      access.idealWavefronts * countWavefronts(threads.take_front(
                                   5 - llvm::Log2_64(access.idealWavefronts)));
  return access;
}

SharedAccess SharedAccess::plan(const Layout &layout,
                                const SharedLayout &shared, bool isRead) {
  LinearMap toOffsets;
  // The bits that choose a slice must keep its accesses aligned, as a thread's
  // do.
  SmallVector<uint32_t> slices;
  for (unsigned dim = layout.shape.getRank(); dim-- > 0;)
    for (unsigned bit = 0; bit < shared.shape.getCoreBits(dim); ++bit) {
      uint32_t offset = shared.offsets.apply(shared.shape.getBit(dim, bit));
      if (bit < layout.shape.getCoreBits(dim))
        toOffsets.columns.push_back(offset);
      else
        slices.push_back(offset);
    }
  LinearMap registers = layout.registers.then(toOffsets);
  LinearMap threads = layout.getThreads().then(toOffsets);

  SharedAccess access = planVector(registers.columns, threads.columns, slices,
                                   shared.elementBytes);
  if (isRead && areMultiples(slices, kVectorBytes))
    if (auto matrix =
            planMatrix(registers.columns, threads.columns, shared.elementBytes);
        matrix && matrix->together.size() > access.together.size())
      access = *matrix;
  access.instructions = layout.getNumRegisters() >> access.together.size();
  access.wavefronts *= access.instructions;
  access.idealWavefronts *= access.instructions;
  return access;
}

static SharedLayout unswizzled(const TileShape &shape, int64_t elementBytes,
                               unsigned fastest) {
  SharedLayout shared{shape, elementBytes, {}};
  shared.offsets.columns.resize(shape.getCoreBits());
  uint32_t next = elementBytes;
  auto place = [&](unsigned dim) {
    for (unsigned bit = 0; bit < shape.getCoreBits(dim); ++bit, next *= 2)
      shared.offsets.columns[std::countr_zero(shape.getBit(dim, bit))] = next;
  };
  place(fastest);
  for (unsigned dim = shape.getRank(); dim-- > 0;)
    if (dim != fastest)
      place(dim);
  shared.repeatBytes.resize(shape.getRank());
  for (unsigned dim = shape.getRank(); dim-- > 0;) {
    shared.repeatBytes[dim] = next;
    next *= shape.getSizes()[dim] >> shape.getCoreBits(dim);
  }
  return shared;
}

int64_t SharedLayout::getPitch(unsigned inner) const {
  return std::min<int64_t>(elementBytes << shape.getCoreBits(inner),
                           kWavefrontBytes);
}

SharedLayout SharedLayout::swizzled(ArrayRef<int64_t> sizes,
                                    int64_t elementBytes, unsigned inner) {
  SharedLayout shared{TileShape(sizes), elementBytes, {}};
  const TileShape &shape = shared.shape;
  shared.offsets.columns.resize(shape.getCoreBits());
  uint32_t pitch = shared.getPitch(inner);
  uint32_t next = elementBytes;
  auto place = [&](unsigned dim, unsigned from, unsigned to) {
    for (unsigned bit = from; bit < to; ++bit, next *= 2)
      shared.offsets.columns[std::countr_zero(shape.getBit(dim, bit))] =
          next ^ (next / kWavefrontBytes * kVectorBytes & (pitch - 1));
  };
  unsigned inPanel = llvm::Log2_64(pitch / elementBytes);
  place(inner, 0, inPanel);
  place(1 - inner, 0, shape.getCoreBits(1 - inner));
  shared.panelBytes = pitch * sizes[1 - inner];
  shared.repeatBytes.resize(2);
  shared.repeatBytes[1 - inner] = next;
  shared.repeatBytes[inner] = shared.panelBytes
                              << (shape.getCoreBits(inner) - inPanel);
  if (next != shared.panelBytes)
    next = 1U << kPanelBit;
  place(inner, inPanel, shape.getCoreBits(inner));
  return shared;
}

SharedLayout SharedLayout::choose(const Layout &written, const Layout &read,
                                  int64_t elementBytes,
                                  std::optional<unsigned> coalesced) {
  int64_t slices =
      llvm::product_of(written.getSizes()) / llvm::product_of(read.getSizes());
  auto getCost = [&](const SharedLayout &shared) {
    SharedAccess write = SharedAccess::plan(written, shared, false);
    SharedAccess slice = SharedAccess::plan(read, shared, true);
    auto cost = [](const SharedAccess &access) {
      // A conflict counts twice, as it also holds up other warps' requests.
      return 2 * access.wavefronts - access.idealWavefronts +
             access.instructions;
    };
    return cost(write) + slices * cost(slice);
  };

  // Each address bit above the banks may also flip some bank bits. That keeps
  // the map one to one, and a greedy search finds which.
  uint32_t step =
      coalesced ? kVectorBytes : std::max<uint32_t>(kBankBytes, elementBytes);
  SharedLayout best;
  int64_t bestCost = INT64_MAX;
  for (unsigned fastest = written.shape.getRank(); fastest-- > 0;) {
    if (coalesced && fastest != *coalesced)
      continue;
    SharedLayout shared =
        unswizzled(TileShape(written.getSizes()), elementBytes, fastest);
    int64_t cost = getCost(shared);
    for (bool improved = true; std::exchange(improved, false);) {
      for (uint32_t &column : shared.offsets.columns) {
        uint32_t above = column & ~(kWavefrontBytes - 1);
        for (uint32_t flip = 0; above && flip < kWavefrontBytes; flip += step) {
          uint32_t before = std::exchange(column, above | flip);
          if (int64_t tried = getCost(shared); tried < cost) {
            cost = tried;
            improved = true;
          } else {
            column = before;
          }
        }
      }
    }
    if (cost < bestCost) {
      best = shared;
      bestCost = cost;
    }
  }
  return best;
}
