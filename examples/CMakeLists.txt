# Only so that clang-tidy sees it. The tests build it against an installed tree.
add_library(ToyOpt OBJECT EXCLUDE_FROM_ALL compiler/toy-opt.cpp)
target_include_directories(ToyOpt PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_include_directories(ToyOpt SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
