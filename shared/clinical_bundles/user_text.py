"""The settings that hold users' own text, in which Fire and MONAI must not read "#", "$", "%" or "@"."""

import re
from typing import Any

# A run must not keep a machine's paths either.
PATHS = ("manifest", "dataset_dir", "output_dir", "initial_weights")
# Lists of a manifest's columns.
COLUMN_LISTS = ("clinical_numbers", "clinical_categories", "phases", "only_phases", "subgroups", "comparators")
AS_TYPED = (*PATHS, *COLUMN_LISTS)


def column_list(value: Any) -> Any:
    """A list of columns, or their names with commas between, as a config holds it."""
    if value is None or (isinstance(value, str) and re.match(r"null$|\$(\[|.*@)", value)):  # Nothing, or an expression.
        return value
    if isinstance(value, str):
        typed = value.strip()[1:-1] if re.fullmatch(r"\s*\[.*\]\s*", value) else value
        value = [name for each in typed.split(",") if (name := each.strip().strip("'\""))]
    return [_literal(str(name)) for name in (value if isinstance(value, list | tuple) else [value])]


def _literal(text: str) -> str:
    """Text that MONAI would take for code, a macro, a reference or an id becomes an expression that gives it."""
    if not re.search(r"^[$%@]|#", text) or text.startswith(("$'", '$"')):
        return text
    return "$" + repr(text).replace("@", r"\x40").replace("#", r"\x23")
