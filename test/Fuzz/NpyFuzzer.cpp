// A libFuzzer target for the .npy reader. What it accepts must survive being
// written and read again.

#include "../../lib/Tools/Driver/Npy.h"

#include <cstdlib>

using namespace mlir::raddle;

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  llvm::Expected<NpyArray> array = parseNpy({data, size});
  if (!array) {
    llvm::consumeError(array.takeError());
    return 0;
  }
  std::string file;
  llvm::raw_string_ostream os(file);
  writeNpyHeader(os, array->dtype, array->shape);
  os.write(array->bytes.data(), array->bytes.size());
  NpyArray again = llvm::cantFail(parseNpy(file));
  if (again.dtype != array->dtype || again.shape != array->shape ||
      again.bytes != array->bytes)
    std::abort();
  return 0;
}
