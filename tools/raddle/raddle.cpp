#include "raddle/Tools/Driver/Main.h"

int main(int argc, char **argv) { return mlir::raddle::raddleMain(argc, argv); }
