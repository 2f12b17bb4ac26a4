add_library(RaddleCompiler STATIC Pipelines.cpp Registration.cpp)
raddle_use_mlir(RaddleCompiler)

add_subdirectory(Dialect)
add_subdirectory(Target)

add_subdirectory(Input)
add_subdirectory(Fused)
add_subdirectory(Scheduled)
add_subdirectory(Tiled)
add_subdirectory(Bufferized)
add_subdirectory(Launch)
add_subdirectory(Distributed)
add_subdirectory(NVVM)

add_subdirectory(Host)
add_subdirectory(Check)
add_subdirectory(Driver)
add_subdirectory(Runner)
