#include "raddle/Core/Chips/Chip.h"

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/Operation.h"

using namespace mlir;
using namespace mlir::raddle;

using enum MmaInstruction::Operands;

constexpr MmaInstruction kTuring[] = {{"mma.m16n8k8.f16", F16, 16, 8, 8}};
constexpr MmaInstruction kHopper[] = {
    {"mma.m16n8k16.f16", F16, 16, 8, 16},
    {"mma.m16n8k16.bf16", BF16, 16, 8, 16},
    {"mma.m16n8k8.tf32", TF32, 16, 8, 8},
    {"mma.m16n8k32.i8", I8, 16, 8, 32},
    {"wgmma.m64k16.f16", F16, 64, 8, 16, true},
    {"wgmma.m64k16.bf16", BF16, 64, 8, 16, true},
    {"wgmma.m64k8.tf32", TF32, 64, 8, 8, true, false},
    {"wgmma.m64k32.i8", I8, 64, 16, 32, true, false},
    {"wgmma.m64k32.f8", F8, 64, 8, 32, true, false, true}};
constexpr ArrayRef<MmaInstruction> kAmpere(kHopper, 4);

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
    {"sm_86", 86, 78, 99 * kiB, 84, 1536, true, kAmpere, k3090Ti},
    {"sm_89", 89, 78, 99 * kiB, 128, 1536, true, kAmpere, k4090},
    {"sm_90", 90, 80, 227 * kiB, 132, 2048, true, kAmpere, kH100},
    {"sm_90a", 90, 80, 227 * kiB, 132, 2048, true, kHopper, kH100},
    {"sm_100", 100, 86, 227 * kiB, 148, 2048, true, kAmpere, kB200},
    {"sm_120", 120, 87, 99 * kiB, 170, 1536, true, kAmpere, k5090},
};

static std::optional<MmaInstruction::Operands> classify(Type type) {
  if (type.isF16())
    return F16;
  if (type.isBF16())
    return BF16;
  if (type.isF32())
    return TF32;
  if (type.isInteger(8))
    return I8;
  if (isa<Float8E4M3FNType, Float8E5M2Type>(type))
    return F8;
  return std::nullopt;
}

bool MmaInstruction::takes(Type lhs, Type rhs, Type accumulator) const {
  return classify(lhs) == operands && classify(rhs) == operands &&
         (operands == I8 ? accumulator.isInteger(32) : accumulator.isF32());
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
