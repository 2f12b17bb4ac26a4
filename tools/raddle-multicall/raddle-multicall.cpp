// The archive's one program, so that it holds LLVM only once. It is the tool by
// whose name it is called.

#include "../raddle-opt/OptMain.h"
#include "raddle/Tools/Driver/Main.h"
#include "raddle/Tools/Runner/Main.h"

#include <string_view>

int main(int argc, char **argv) {
  std::string_view name = argv[0];
  if (name.ends_with("-opt"))
    return mlir::raddle::optMain(argc, argv);
  if (name.ends_with("-runner"))
    return mlir::raddle::runnerMain(argc, argv);
  return mlir::raddle::raddleMain(argc, argv);
}
