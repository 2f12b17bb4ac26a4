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
