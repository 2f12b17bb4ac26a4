#ifndef RADDLE_OUTPUT_LIBRARY_OPTIONS_H
#define RADDLE_OUTPUT_LIBRARY_OPTIONS_H

#include <array>
#include <string>
#include <vector>

namespace mlir::raddle {

constexpr std::array kUsualChips = {"sm_80", "sm_90a"};

struct LibraryOptions {
  /// The chips that get code of their own. Empty for the usual ones.
  std::vector<std::string> arches;
  bool omitPortable = false;
  bool omitCubins = false;
};

} // namespace mlir::raddle

#endif // RADDLE_OUTPUT_LIBRARY_OPTIONS_H
