// Where a camera is above the floor.
#pragma once

#include "wordepth/wordepth.hpp"

namespace wordepth {

/// With `up` normalised, after checking that the mount is plausible.
Mount checked(Mount mount);

}  // namespace wordepth
