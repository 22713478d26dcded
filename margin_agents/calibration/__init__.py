"""From a stated confidence to a calibrated one."""

from margin_agents.calibration.margin import Averages, MarginCalibrator, Settings, Trust, check_share

__all__ = ["Averages", "MarginCalibrator", "Settings", "Trust", "check_share"]
