"""A group's settings for harvest, gate and quality."""

from typing import Literal

from hopcat_core.base.yamlfile import Settings


class HarvestSettings(Settings):
    history: bool = True


class GateSettings(Settings):
    fail_on: Literal["blocking", "warnings", "never"] = "blocking"
    hold: Literal["wave", "affected"] = "wave"


class QualitySettings(Settings):
    fail_on: Literal["blocking", "warnings", "never"] = "blocking"
