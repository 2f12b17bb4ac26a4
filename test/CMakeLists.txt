# The lit configuration finds its tools here, in a build and in the archive.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/test-tools)
foreach(tool IN ITEMS FileCheck count not split-file)
  file(CREATE_LINK ${LLVM_TOOLS_BINARY_DIR}/${tool}
    ${PROJECT_BINARY_DIR}/test-tools/${tool} SYMBOLIC)
endforeach()
file(CREATE_LINK ${RADDLE_CUDA_HOME} ${PROJECT_BINARY_DIR}/cuda SYMBOLIC)

add_subdirectory(Unit)
add_subdirectory(Fuzz)
