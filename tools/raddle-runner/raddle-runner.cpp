#include "raddle/Tools/Runner/Main.h"

int main(int argc, char **argv) { return mlir::raddle::runnerMain(argc, argv); }
