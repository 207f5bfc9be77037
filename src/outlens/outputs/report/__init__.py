"""The HTML report of a scoring run."""

from outlens.outputs.report.builder import ReportBuilder

__all__ = ["ReportBuilder"]
