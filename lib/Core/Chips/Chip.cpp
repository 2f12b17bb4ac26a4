#include "raddle/Core/Chips/Chip.h"

#include "mlir/IR/Diagnostics.h"

using namespace mlir;
using namespace mlir::raddle;

ArrayRef<Chip> raddle::getChips() {
  constexpr int64_t kiB = 1024;
  static const Chip chips[] = {
      {"sm_75", 75, 70, 64 * kiB, 40, 1024},
      {"sm_80", 80, 78, 163 * kiB, 108, 2048},
      {"sm_86", 86, 78, 99 * kiB, 84, 1536},
      {"sm_89", 89, 78, 99 * kiB, 128, 1536},
      {"sm_90", 90, 80, 227 * kiB, 132, 2048},
      {"sm_90a", 90, 80, 227 * kiB, 132, 2048},
      {"sm_100", 100, 86, 227 * kiB, 148, 2048},
      {"sm_120", 120, 87, 99 * kiB, 170, 1536},
  };
  return chips;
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
