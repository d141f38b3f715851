"""The options that change a recipe's augmentation."""

from dataclasses import dataclass, replace

from frcnn_cli.arguments import Numbers, parse_numbers
from frcnn_cli.data.augment import Augmentation
from frcnn_cli.errors import UsageError

LEAST_SCALE, MOST_SCALE = 0.1, 8


@dataclass(frozen=True)
class AugmentationOptions:
    """None keeps what the recipe has."""

    rotation: float | None = None
    scale: tuple[float, float] | None = None
    colour: float | None = None
    mosaic: float | None = None

    def __post_init__(self) -> None:
        for name, most in {"rotation": 180, "colour": 0.9, "mosaic": 1}.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int | float) and 0 <= value <= most):
                raise UsageError(f"--{name} takes a number from 0 to {most}.")

    def apply(self, recipe: Augmentation) -> Augmentation:
        given = {
            name: float(each) for name, each in vars(self).items() if isinstance(each, int | float)
        }
        recipe = replace(recipe, **given)  # type: ignore[arg-type]
        if not self.scale:
            return recipe
        # The range that was asked for is the whole of it.
        stretch = recipe.stretch if self.scale[0] < self.scale[1] else 0.0
        return replace(recipe, zoom=self.scale, canvas_scales=(1.0,), stretch=stretch)


def parse_scale(value: Numbers | None) -> tuple[float, float] | None:
    """The least and the largest factor. One number is how far they lie from 1."""
    wrong = UsageError(
        f"--scale takes MIN,MAX from {LEAST_SCALE} to {MOST_SCALE}, as in 0.5,1.5; or one number "
        f"from 0 to {1 - LEAST_SCALE}, where 0.5 means the same."
    )
    try:
        factors = sorted(parse_numbers("--scale", value, 0, MOST_SCALE))
    except UsageError:
        raise wrong from None
    if len(factors) == 1:
        factors = [round(1 - factors[0], 9), round(1 + factors[0], 9)]
    if factors and (len(factors) > 2 or factors[0] < LEAST_SCALE):
        raise wrong
    return (factors[0], factors[1]) if factors else None
