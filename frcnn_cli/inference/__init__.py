"""Running a model that is open: back ends and tiling."""
