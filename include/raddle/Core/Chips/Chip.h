// The one table of chips, and of their tensor-core instructions.

#ifndef RADDLE_CORE_CHIPS_CHIP_H
#define RADDLE_CORE_CHIPS_CHIP_H

#include "mlir/IR/Location.h"
#include "mlir/IR/Types.h"
#include "mlir/Support/LLVM.h"

namespace mlir::raddle {

constexpr StringLiteral kTriple = "nvptx64-nvidia-cuda";
/// Addresses of shared, constant and local memory have 32 bits.
constexpr StringLiteral kDataLayout =
    "e-p3:32:32-p4:32:32-p5:32:32-p6:32:32-p7:32:32-i64:64-i128:128-i256:256-"
    "v16:16-v32:32-n16:32:64";

constexpr int64_t kWarpSize = 32;
constexpr int64_t kWarpgroupWarps = 4;
constexpr int64_t kMaxBlockWarps = 32;
/// The widest access that a thread makes.
constexpr int64_t kMaxAccessBytes = 16;
/// The stack that the driver keeps for each thread in any case.
constexpr int64_t kDefaultStackBytes = 1024;
/// The largest stack frame that a kernel may have.
constexpr int64_t kMaxFrameBytes = 8192;
/// The scalars that a kernel may be given for the contents of tensors. At eight
/// bytes each, they leave half of its 4 KiB of parameters for all else.
constexpr size_t kMaxKernelScalars = 256;

/// On a module: the name of the chip that it is compiled for.
constexpr StringLiteral kTargetAttr = "raddle.target";
/// On a launch or a gpu.module with an instruction that is newer than its chip:
/// the PTX version that it needs.
constexpr StringLiteral kPTXVersionAttr = "raddle.ptx_version";
/// A line of the caches.
constexpr int64_t kCacheLineBytes = 128;
/// A tensor-core step sums over this much of each operand's K.
constexpr int64_t kInstructionKBytes = 32;

/// The registers that each thread may have when a block of `warps` starts.
/// They come in eights.
constexpr int64_t getLaunchRegisters(int64_t warps) {
  return std::min<int64_t>(65536 / (warps * kWarpSize) / 8 * 8, 256);
}

/// How many of a tensor core's operands share a register.
constexpr int64_t countPerRegister(int64_t bytes) {
  return std::max<int64_t>(4 / bytes, 1);
}

struct MmaInstruction {
  enum Operands { F16, BF16, TF32, I8, F8, F64 };

  /// As `raddle.mma` names it.
  StringRef name;
  Operands operands;
  /// N is the least, and K may be half a step.
  int64_t m, n, k;
  /// A warpgroup starts it and goes on. It reads swizzled shared memory, which
  /// TMA or other warps fill.
  bool isAsync = false;
  /// Whether it also reads shared tiles whose K is not contiguous.
  bool transposes = true;
  /// Whether it adds with fewer bits than its accumulator has.
  bool hasShortSums = false;
  /// The first PTX that has it, where that is later than its chips' own.
  int ptxVersion = 0;

  bool takes(Type lhs, Type rhs, Type accumulator) const;
};

/// What the cost model knows of a family's flagship. Times are in microseconds.
struct Rates {
  double gigahertz;
  /// Dense 16-bit products, on the chip's best instruction in the table.
  double tensorTeraflops;
  /// The `f32` FMAs of a multiprocessor in a cycle.
  double fmaLanes;
  double dramTerabytes, l2Terabytes, l2Megabytes;
};

struct Chip {
  StringRef name;
  /// The compute capability, as in 80 for 8.0.
  int capability;
  /// The PTX ISA version to emit, as in 80 for 8.0.
  int ptxVersion;
  /// The most shared memory that one block may ask for.
  int64_t sharedBytes;
  /// Of the family's flagship. No result depends on it.
  int64_t multiprocessors;
  /// The most that one multiprocessor holds.
  int64_t residentThreads;
  /// Whether it has `cp.async`.
  bool hasAsyncCopy;
  ArrayRef<MmaInstruction> instructions;
  Rates rates;

  /// The driver keeps a kernel's frame for every thread that the chip can hold.
  int64_t getReservedBytes(int64_t frameBytes) const {
    return frameBytes * residentThreads * multiprocessors;
  }

  /// Whether its code runs on no later chip.
  bool isExclusive() const { return name.ends_with("a"); }
  /// Whether a launch can start before the last one ends.
  bool startsEarly() const { return capability >= 90; }

  /// Both give null if the chip has none.
  const MmaInstruction *findInstruction(StringRef name) const;
  const MmaInstruction *findInstruction(bool isAsync, Type lhs, Type rhs,
                                        Type accumulator) const;

  /// What a module of kernels needs, and the feature string that asks LLVM for
  /// that.
  int64_t getPTXVersion(Operation *kernels) const;
  std::string getFeatures(Operation *kernels) const {
    return "+ptx" + std::to_string(getPTXVersion(kernels));
  }
};

ArrayRef<Chip> getChips();

/// Returns null if the table has no such chip.
const Chip *findChip(StringRef name);

/// Like findChip, but reports an unknown name with the known ones.
const Chip *findChipOrReport(StringRef name, Location loc);

/// The chip of the module around `op`: sm_90a, unless it names another.
const Chip &getChip(Operation *op);

/// Of any chip. Gives null for an unknown name.
const MmaInstruction *findInstruction(StringRef name);

} // namespace mlir::raddle

#endif // RADDLE_CORE_CHIPS_CHIP_H
