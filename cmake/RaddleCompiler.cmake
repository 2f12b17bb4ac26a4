# Finds MLIR and defines how the compiler's libraries and tools are built.

find_program(RADDLE_LLVM_CONFIG NAMES llvm-config-22 llvm-config REQUIRED)
execute_process(COMMAND ${RADDLE_LLVM_CONFIG} --prefix
  OUTPUT_VARIABLE RADDLE_LLVM_PREFIX OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(MLIR 22.1 REQUIRED CONFIG HINTS ${RADDLE_LLVM_PREFIX}/lib/cmake/mlir)
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)

# One set of flags for all code that includes MLIR, so that one precompiled
# header serves it all.
add_library(RaddleMLIR INTERFACE)
target_include_directories(RaddleMLIR INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_include_directories(RaddleMLIR SYSTEM INTERFACE
  ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS} ${PROJECT_BINARY_DIR}/include)
target_compile_options(RaddleMLIR INTERFACE -O1 -fno-exceptions -Wall
  -ffunction-sections -fdata-sections
  "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")
target_link_libraries(RaddleMLIR INTERFACE MLIR LLVM)

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/Precompiled.cpp CONTENT "")
add_library(RaddlePrecompiled OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
target_link_libraries(RaddlePrecompiled PRIVATE RaddleMLIR)
target_precompile_headers(RaddlePrecompiled PRIVATE
  ${PROJECT_SOURCE_DIR}/cmake/Precompiled.h)

add_custom_target(RaddleGenerated)

# raddle_tablegen(<folder> <file.td> <output> <flags>...) generates
# include/raddle/<folder>/<output> in the build tree.
function(raddle_tablegen folder definitions output)
  set(result ${PROJECT_BINARY_DIR}/include/raddle/${folder}/${output})
  set(source ${PROJECT_SOURCE_DIR}/include/raddle/${folder}/${definitions})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include/raddle/${folder})
  add_custom_command(OUTPUT ${result} DEPENDS ${source} DEPFILE ${result}.d
    COMMAND ${MLIR_TABLEGEN_EXE} ${ARGN} -I ${PROJECT_SOURCE_DIR}/include
            -I ${RADDLE_LLVM_PREFIX}/include ${source} -o ${result}
            -d ${result}.d --write-if-changed)
  string(MAKE_C_IDENTIFIER Raddle${folder}/${output} target)
  add_custom_target(${target} DEPENDS ${result})
  add_dependencies(RaddleGenerated ${target})
endfunction()

function(raddle_use_mlir target)
  target_link_libraries(${target} PUBLIC RaddleMLIR)
  target_precompile_headers(${target} REUSE_FROM RaddlePrecompiled)
  add_dependencies(${target} RaddleGenerated)
endfunction()

# Each may use only those before it.
set(RADDLE_WINGS Core Stages Output Tools)

# raddle_wing(<name> <libraries>...) makes the library Raddle<name> of all
# sources under the current folder.
function(raddle_wing name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(Raddle${name} STATIC ${sources})
  raddle_use_mlir(Raddle${name})
  target_link_libraries(Raddle${name} PUBLIC ${ARGN})
endfunction()

function(raddle_executable name)
  add_executable(${name} ${ARGN})
  raddle_use_mlir(${name})
  target_link_libraries(${name} PRIVATE RaddleTools)
endfunction()

# Lets the tests that a runner compiles find the runtime's functions in the
# process, without --shared-libs.
function(raddle_export_runtime target)
  target_link_libraries(${target} PRIVATE raddle_runtime)
  target_link_options(${target} PRIVATE LINKER:--no-as-needed
    LINKER:--export-dynamic-symbol=raddle*)
endfunction()

# raddle_static_executable(<name> <sources>...) builds static/<name> on request,
# for the wheel or the archive. It needs no LLVM where it runs, but keeps libc
# dynamic, since it loads the CUDA driver.
function(raddle_static_executable name)
  file(GLOB archives ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a)
  list(FILTER archives EXCLUDE REGEX "Test[^/]*$")
  # lld starts every back end and Polly, for link-time optimisation. Empty
  # functions take those calls, so that the code stays out.
  set(unused ${LLVM_TARGETS_TO_BUILD})
  list(REMOVE_ITEM unused ${LLVM_NATIVE_ARCH} NVPTX)
  set(stubs "")
  foreach(target IN LISTS unused)
    foreach(part IN ITEMS TargetInfo Target TargetMC AsmPrinter AsmParser)
      string(APPEND stubs "void LLVMInitialize${target}${part}(void) {}\n")
    endforeach()
  endforeach()
  string(APPEND stubs "void _Z18getPollyPluginInfov(void) { __builtin_trap(); }\n")
  file(CONFIGURE OUTPUT UnusedBackEnds.c CONTENT "${stubs}")
  add_executable(${name}-static EXCLUDE_FROM_ALL ${ARGN} UnusedBackEnds.c)
  target_include_directories(${name}-static SYSTEM PRIVATE
    $<TARGET_PROPERTY:RaddleMLIR,INTERFACE_INCLUDE_DIRECTORIES>)
  add_dependencies(${name}-static RaddleTools)
  # By file, since the targets would bring the shared LLVM with them.
  target_link_libraries(${name}-static PRIVATE $<TARGET_FILE:RaddleTools>
    $<TARGET_FILE:RaddleOutput> $<TARGET_FILE:RaddleStages> $<TARGET_FILE:RaddleCore>
    RaddleRuntime RaddleLibraryFiles ${RADDLE_LLD_ELF} ${RADDLE_LLD_COMMON}
    ${archives} -l:libminizip.a -l:libzstd.a -l:libz.a)
  target_link_options(${name}-static PRIVATE -s -Wl,--gc-sections)
  set_target_properties(${name}-static PROPERTIES OUTPUT_NAME ${name}
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/static)
endfunction()
