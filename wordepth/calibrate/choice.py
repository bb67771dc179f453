"""Decides what the new bundle holds: a scale, or a mount, whose floor sets the scale."""

from collections.abc import Callable
from contextlib import suppress
from typing import Literal, NamedTuple

from msgspec.structs import replace

from wordepth.calibrate.measurements import Survey
from wordepth.calibrate.scale_fit import check_unit, fit_scale, mean_error
from wordepth_runtime import Mount, WordepthError
from wordepth_runtime.bundle import Manifest

# It takes the mount, and whether to keep doubted frames even if the user did not ask for that.
Surveyor = Callable[[Mount | Literal[False], bool], Survey]
# Without its mount, a camera just above the floor can read several times too far.
_LEAST_RATIO_WHEN_LOW = 1 / 6
# A mount also gives scans, so it is kept unless a scale is better by more than this relative error.
_MOUNTS_HEAD_START = 0.02


class Choice(NamedTuple):
    manifest: Manifest
    survey: Survey
    report: list[str]


def choose(surveyor: Surveyor, old: Manifest, mount: Mount | None, *, fitted: bool) -> Choice:
    """A mount that was `fitted` has to prove itself, since hand-held frames from one spot give one too."""
    if mount is None:
        return _scaled(surveyor(False, False), old)
    # A fitted mount is in the measurements' own unit, so only depth without it can tell a wrong one.
    plain = surveyor(False, True)
    check_unit(plain.pairs, old.scale, _LEAST_RATIO_WHEN_LOW)
    survey = surveyor(mount, False)
    if fitted:
        with suppress(WordepthError):
            rival = fit_scale(plain.pairs, old.scale, old.depth_range)
            if (error := mean_error(survey.pairs)) > min(rival.before, rival.after) + _MOUNTS_HEAD_START:
                choice = _scaled(surveyor(False, False), old)
                remark = f"With that mount the error is {error:.1%}, so it is not stored; --mount stores it anyway."
                return choice._replace(report=[remark, *choice.report])
    fit = fit_scale(survey.pairs, 1, old.depth_range)
    report = [
        "With a mount the floor sets the scale, so none is fitted. Mean relative error, with your camera's lens:",
        f"  before  {mean_error(plain.pairs):.1%}, without the mount",
        f"  after   {mean_error(survey.pairs):.1%}, with it; the measured depth is {fit.factor:.3f} times that",
    ]
    return Choice(replace(old, camera=survey.camera, mount=mount), survey, report)


def _scaled(survey: Survey, old: Manifest) -> Choice:
    fit = fit_scale(survey.pairs, old.scale, old.depth_range)
    helps = fit.after < fit.before
    report = [
        f"Fitted a factor of {fit.factor:.3f}.",
        f"Mean relative error on data left out of the fit ({fit.parts} parts, each in turn), with your camera's lens:",
        f"  before  {fit.before:.1%}",
        f"  after   {fit.after:.1%}",
        *["That is no better, so the scale stays as it was."] * (not helps),
    ]
    scale = old.scale * fit.factor if helps else old.scale
    return Choice(replace(old, camera=survey.camera, scale=scale, mount=None), survey, report)
