cmake_minimum_required(VERSION 3.25)
project(Toy LANGUAGES C CXX)

find_package(Raddle 0.1 REQUIRED COMPONENTS Pipelines)
add_executable(toy-opt toy-opt.cpp)
target_link_libraries(toy-opt PRIVATE Raddle::Pipelines)

# `lit build/test` runs the tests.
configure_file(test/lit.site.cfg.py.in test/lit.site.cfg.py @ONLY)
