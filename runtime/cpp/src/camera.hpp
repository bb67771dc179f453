// Pinhole cameras, and how a frame fits the working grid.
#pragma once

#include "wordepth/wordepth.hpp"

namespace wordepth {

/// In degrees, across the long side.
double field_of_view(double focal, Size frame);

/// Those that are given, after checking that they can belong to a frame of this size, or else the camera's.
Intrinsics intrinsics_for(Size frame, const std::optional<Intrinsics>& given, const Camera& camera);

/// The graphs' `focal`: one focal length, over the frame's long side.
float relative_focal(const Intrinsics& intrinsics, Size frame);

Intrinsics resized(const Intrinsics& intrinsics, Size from, Size to);

/// The part of the grid that the frame fills, rounded exactly as the graphs round it.
Size fitted(Size frame, Size grid);

}  // namespace wordepth
