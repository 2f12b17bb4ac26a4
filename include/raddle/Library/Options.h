#ifndef RADDLE_LIBRARY_OPTIONS_H
#define RADDLE_LIBRARY_OPTIONS_H

#include <string>
#include <vector>

namespace mlir::raddle {

struct LibraryOptions {
  /// The chips that get code of their own. Empty for the usual ones.
  std::vector<std::string> arches;
  bool omitPortable = false;
  bool omitCubins = false;
};

} // namespace mlir::raddle

#endif // RADDLE_LIBRARY_OPTIONS_H
