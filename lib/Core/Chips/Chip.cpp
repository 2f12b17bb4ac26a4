#include "raddle/Core/Chips/Chip.h"

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/Operation.h"

#include <array>

using namespace mlir;
using namespace mlir::raddle;

using enum MmaInstruction::Operands;

constexpr MmaInstruction kTuring[] = {{"mma.m16n8k8.f16", F16, 16, 8, 8}};
/// What all later chips have, and `more`.
template <typename... More>
constexpr auto withAmperes(More... more) {
  return std::to_array<MmaInstruction>({{"mma.m16n8k16.f16", F16, 16, 8, 16},
                                        {"mma.m16n8k16.bf16", BF16, 16, 8, 16},
                                        {"mma.m16n8k8.tf32", TF32, 16, 8, 8},
                                        {"mma.m16n8k32.i8", I8, 16, 8, 32},
                                        more...});
}
constexpr MmaInstruction getF8(bool hasShortSums) {
  return {"mma.m16n8k32.f8", F8, 16, 8, 32, false, true, hasShortSums, 84};
}
// The chips for graphics have `f64` too, but no faster than their FMAs.
constexpr MmaInstruction kF64{"mma.m16n8k4.f64", F64, 16, 8, 4};
constexpr auto kAmpere =
    withAmperes(MmaInstruction{"mma.m8n8k4.f64", F64, 8, 8, 4});
constexpr auto kAmpereRTX = withAmperes();
constexpr auto kAda = withAmperes(getF8(/*hasShortSums=*/true));
constexpr auto kPortableHopper = withAmperes(kF64);
constexpr auto kBlackwell = withAmperes(kF64, getF8(false));
constexpr auto kBlackwellRTX = withAmperes(getF8(false));
constexpr auto kHopper = withAmperes(
    kF64, MmaInstruction{"wgmma.m64k16.f16", F16, 64, 8, 16, true},
    MmaInstruction{"wgmma.m64k16.bf16", BF16, 64, 8, 16, true},
    MmaInstruction{"wgmma.m64k8.tf32", TF32, 64, 8, 8, true, false},
    MmaInstruction{"wgmma.m64k32.i8", I8, 64, 16, 32, true, false},
    MmaInstruction{"wgmma.m64k32.f8", F8, 64, 8, 32, true, false, true});

constexpr Rates kT4{1.59, 65, 64, 0.32, 1.3, 4};
constexpr Rates kA100{1.41, 270, 64, 1.9, 7.2, 40};
constexpr Rates k3090Ti{1.86, 160, 128, 1.0, 2.5, 6};
constexpr Rates k4090{2.52, 330, 128, 1.0, 5.0, 72};
constexpr Rates kH100{1.98, 790, 128, 3.0, 8.9, 50};
constexpr Rates kB200{1.965, 380, 128, 7.5, 16, 126};
constexpr Rates k5090{2.41, 419, 128, 1.8, 8.7, 96};

constexpr int64_t kiB = 1024;
// The Python package's list of chips is made from these lines.
constexpr Chip kChips[] = {
    {"sm_75", 75, 70, 64 * kiB, 40, 1024, false, kTuring, kT4},
    {"sm_80", 80, 78, 163 * kiB, 108, 2048, true, kAmpere, kA100},
    {"sm_86", 86, 78, 99 * kiB, 84, 1536, true, kAmpereRTX, k3090Ti},
    {"sm_89", 89, 78, 99 * kiB, 128, 1536, true, kAda, k4090},
    {"sm_90", 90, 80, 227 * kiB, 132, 2048, true, kPortableHopper, kH100},
    {"sm_90a", 90, 80, 227 * kiB, 132, 2048, true, kHopper, kH100},
    {"sm_100", 100, 86, 227 * kiB, 148, 2048, true, kBlackwell, kB200},
    {"sm_120", 120, 87, 99 * kiB, 170, 1536, true, kBlackwellRTX, k5090},
};

static std::optional<MmaInstruction::Operands> classify(Type type) {
  if (type.isF16())
    return F16;
  if (type.isBF16())
    return BF16;
  if (type.isF32())
    return TF32;
  if (type.isF64())
    return F64;
  if (type.isInteger(8))
    return I8;
  if (isa<Float8E4M3FNType, Float8E5M2Type>(type))
    return F8;
  return std::nullopt;
}

bool MmaInstruction::takes(Type lhs, Type rhs, Type accumulator) const {
  if (classify(lhs) != operands || classify(rhs) != operands)
    return false;
  if (operands == I8)
    return accumulator.isInteger(32);
  return operands == F64 ? accumulator.isF64() : accumulator.isF32();
}

int64_t Chip::getPTXVersion(Operation *kernels) const {
  auto needed = kernels->getAttrOfType<IntegerAttr>(kPTXVersionAttr);
  return std::max<int64_t>(ptxVersion, needed ? needed.getInt() : 0);
}

const MmaInstruction *Chip::findInstruction(StringRef name) const {
  for (const MmaInstruction &instruction : instructions)
    if (instruction.name == name)
      return &instruction;
  return nullptr;
}

const MmaInstruction *Chip::findInstruction(bool isAsync, Type lhs, Type rhs,
                                            Type accumulator) const {
  for (const MmaInstruction &instruction : instructions)
    if (instruction.isAsync == isAsync &&
        instruction.takes(lhs, rhs, accumulator))
      return &instruction;
  return nullptr;
}

const MmaInstruction *raddle::findInstruction(StringRef name) {
  for (const Chip &chip : getChips())
    if (const MmaInstruction *instruction = chip.findInstruction(name))
      return instruction;
  return nullptr;
}

ArrayRef<Chip> raddle::getChips() { return kChips; }

const Chip &raddle::getChip(Operation *op) {
  for (; op; op = op->getParentOp())
    if (auto name = op->getAttrOfType<StringAttr>(kTargetAttr))
      if (const Chip *chip = findChip(name))
        return *chip;
  return *findChip("sm_90a");
}

const Chip *raddle::findChip(StringRef name) {
  for (const Chip &chip : getChips())
    if (chip.name == name)
      return &chip;
  return nullptr;
}

const Chip *raddle::findChipOrReport(StringRef name, Location loc) {
  if (const Chip *chip = findChip(name))
    return chip;
  InFlightDiagnostic error = emitError(loc);
  error << "unknown chip '" << name << "'; expected one of ";
  llvm::interleaveComma(getChips(), error,
                        [&](const Chip &chip) { error << chip.name; });
  return nullptr;
}
