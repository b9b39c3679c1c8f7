"""How large an input may be. Each cap is far above real use, and stops a wrong or damaged file from filling memory."""

from __future__ import annotations

LINE_BYTES = 16 << 20  # one JSON entry
NESTING = 100  # JSON levels
COLUMNS = 2000
RULES = 200_000  # in one floors file
FIELDS = 12  # that floors depend on
MODEL_BYTES = 256 << 20
SMALL_FILE_BYTES = 32 << 20  # floors files and plans
SETTINGS_BYTES = 1 << 20
CSV_LINE_BYTES = 2 << 20
SHEET_BYTES = 1 << 30  # a spreadsheet, unpacked
SHEET_CELLS = 30_000_000
MOST_REPORT_DAYS = 400  # of a report are read, the latest
