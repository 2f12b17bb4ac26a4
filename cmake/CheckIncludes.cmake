# Fails if a file under ROOT includes one of a later wing, or if a step of the
# stages includes another step. WINGS has the wings in their order.

cmake_minimum_required(VERSION 3.25)

foreach(wing IN LISTS WINGS)
  list(APPEND allowed ${wing})
  file(GLOB_RECURSE files RELATIVE ${ROOT}
    ${ROOT}/lib/${wing}/* ${ROOT}/include/raddle/${wing}/*)
  foreach(file IN LISTS files)
    string(REGEX MATCH "/Stages/[^/]+/" step ${file})
    file(STRINGS ${ROOT}/${file} lines REGEX "^#include [\"<](raddle/|lib/|include/|.*\\.\\./)")
    foreach(line IN LISTS lines)
      # The public headers belong to the stages.
      set(other Stages)
      if(line MATCHES "raddle/([^/]+)/")
        set(other ${CMAKE_MATCH_1})
      endif()
      string(REGEX MATCH "/Stages/[^/]+/" other_step ${line})
      if(line MATCHES "\\.\\./|[\"<](lib|include)/")
        message(SEND_ERROR "${file}: ${line} reaches into another folder")
      elseif(NOT other IN_LIST allowed)
        message(SEND_ERROR "${file}: ${line} is of a later wing")
      elseif(step AND other STREQUAL Stages AND NOT other_step STREQUAL step)
        message(SEND_ERROR "${file}: ${line} is not of this step")
      endif()
    endforeach()
  endforeach()
endforeach()
