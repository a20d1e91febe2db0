"""Which of a lesion's phases a model cannot do without."""

from collections.abc import Sequence

from ...errors import InputError, suggestion

# The manifest's column that names the phases that an image with all phases lacks.
MISSING = "missing_phases"


def reference_of(phases: Sequence[str], reference: str | None) -> str:
    if reference is not None and reference not in phases:
        raise InputError(f"reference_phase is {reference}. {suggestion(reference, phases)}")
    return phases[len(phases) // 2] if reference is None else reference


def required_phases(*, phases: Sequence[str], reference: str | None, only_phases: Sequence[str]) -> list[str]:
    """The phase in which lesions are marked; and if the network does not see that one, all that it sees."""
    marked = reference_of(phases, reference)
    return [phase for phase in phases if phase == marked or (marked not in only_phases and phase in only_phases)]
