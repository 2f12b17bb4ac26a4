// All ops and attributes.

include "raddle/Core/Dialect/Layout.td"
include "raddle/Core/Dialect/Schedule.td"
include "raddle/Core/Dialect/AsyncOps.td"
include "raddle/Core/Dialect/InputOps.td"
include "raddle/Core/Dialect/ThreadOps.td"
include "raddle/Core/Dialect/TileOps.td"
