# The part of the runtime that goes into each compiled library.
add_library(RaddleLibraryObjects OBJECT
  Call.cpp CallMemory.cpp Module.cpp NarrowFloats.cpp Overlap.cpp Repack.cpp
  View.cpp)
target_compile_options(RaddleLibraryObjects PRIVATE -O2 -Wall -fno-exceptions
  -fvisibility=hidden -ffunction-sections)
target_link_libraries(RaddleLibraryObjects PRIVATE RaddleRuntime)

# One object file holds it with all that it needs besides libc, so that neither
# `raddle compile` nor the library needs a C++ toolchain. Host code may call
# these helpers of libgcc's.
set(helpers extendhfsf2 truncsfhf2 truncdfhf2 powisf2 powidf2
  divti3 udivti3 modti3 umodti3 fixsfti fixdfti fixunssfti fixunsdfti
  floattisf floattidf floatuntisf floatuntidf)
list(TRANSFORM helpers PREPEND -Wl,-u,__)
set(prelinked ${PROJECT_BINARY_DIR}/LibraryRuntime.o)
add_custom_command(OUTPUT ${prelinked} COMMAND_EXPAND_LISTS
  DEPENDS RaddleLibraryObjects $<TARGET_OBJECTS:RaddleLibraryObjects> RaddleRuntime
  COMMAND ${CMAKE_CXX_COMPILER} -r -nostdlib -Wl,--strip-debug -o ${prelinked}
          $<TARGET_OBJECTS:RaddleLibraryObjects> $<TARGET_FILE:RaddleRuntime>
          ${helpers} -l:libstdc++.a -lgcc -lgcc_eh -l:libc_nonshared.a)

# The compiler carries that object and the ABI's header inside itself.
add_library(RaddleLibraryFiles STATIC Embedded.c)
set_source_files_properties(Embedded.c PROPERTIES
  OBJECT_DEPENDS "${prelinked};${CMAKE_CURRENT_SOURCE_DIR}/Abi.h")
target_compile_options(RaddleLibraryFiles PRIVATE
  -I${PROJECT_BINARY_DIR} -I${CMAKE_CURRENT_SOURCE_DIR})
