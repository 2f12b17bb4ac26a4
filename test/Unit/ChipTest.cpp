#include "raddle/Core/Chips/Chip.h"

#include "gtest/gtest.h"

using namespace mlir::raddle;

TEST(Chip, EveryChipIsFoundByItsOwnName) {
  for (const Chip &chip : getChips()) {
    EXPECT_EQ(findChip(chip.name), &chip);
    EXPECT_EQ(chip.name.rtrim('a'), "sm_" + std::to_string(chip.capability));
  }
}

TEST(Chip, OtherNamesAreNotFound) {
  for (const char *name : {"", "sm_70", "sm_8", "sm_80a", "80"})
    EXPECT_EQ(findChip(name), nullptr) << name;
}

TEST(Chip, AnInstructionIsOneStepOfKOrHalf) {
  // In the order of MmaInstruction::Operands.
  constexpr int64_t kBytes[] = {2, 2, 4, 1, 1, 8};
  for (const Chip &chip : getChips()) {
    for (const MmaInstruction &instruction : chip.instructions) {
      EXPECT_EQ(chip.findInstruction(instruction.name), &instruction);
      int64_t bytes = instruction.k * kBytes[instruction.operands];
      EXPECT_TRUE(bytes == kInstructionKBytes ||
                  2 * bytes == kInstructionKBytes)
          << instruction.name.str();
    }
  }
}
