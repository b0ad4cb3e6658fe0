"""Adding a case to a suite: its golden, its tolerances, and its lines in `suite.toml`."""

import tempfile
import uuid
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from mlp_parity.harness.errors import HarnessError
from mlp_parity.harness.families import family_of
from mlp_parity.harness.families.mlp.wrappers import whole_model
from mlp_parity.harness.goldens import npz
from mlp_parity.harness.goldens.cases import Case
from mlp_parity.harness.goldens.data import to_arrays
from mlp_parity.harness.goldens.store import GoldenError, Store
from mlp_parity.harness.goldens.suites import load_suite
from mlp_parity.harness.goldens.tolerances import FLOAT32_EXACT, Tolerances
from mlp_parity.harness.goldens.traces import PREDICTIONS, Recording, Trace
from mlp_parity.harness.intake.draft import Draft
from mlp_parity.harness.intake.limits import IntakeError, refuse_too_many_values
from mlp_parity.harness.intake.params import refuse_too_many_weights
from mlp_parity.harness.intake.place import Place, as_intake_error
from mlp_parity.harness.intake.receipt import Receipt
from mlp_parity.harness.judging import review
from mlp_parity.harness.judging.compare import compare
from mlp_parity.harness.judging.spread import metric_tolerance

_SEEDS = 10
_NOT_YET_DERIVED = {"exact": Tolerances.exact, "metric": 0}


def add_case(
    place: Place, draft: Draft, on_progress: Callable[[int, int], None] = lambda done, total: None
) -> Receipt:
    """Every fit runs before the first write, so that an interruption finds nothing to undo."""
    place.refuse_unless_free()
    case = rehearsed(place, draft)
    place.refuse_files_in_the_way(case)
    on_progress(0, _SEEDS)
    recording, exact = _recorded(case, is_stated="exact" in draft.tolerances)
    notes, derived = [], {"exact": exact or Tolerances.exact}
    if exact is None:
        draft = replace(draft, metric_only=True)
        notes.append(
            f"No part of this fit is the same in two runs, so check can hold {case.reference} "
            "only to its held-out error. Seed it from params, and give what it returns a "
            "loss_curve_, or take the number of epochs from params as max_iter."
        )
    elif case.reference and exact > Tolerances.exact and "exact" not in draft.tolerances:
        notes.append(
            f"{case.reference} agrees with itself to few digits, as float32 does, so a change "
            f"that moves it by less than {exact:g} goes unseen."
        )
    if "metric" not in draft.tolerances and len(case.tolerances.rmse) < case.n_errors:
        with as_intake_error(f"With another seed, the reference cannot fit {case.id}: "):
            derived["metric"] = metric_tolerance(
                case, _SEEDS, lambda done: on_progress(done, _SEEDS), recording.trace[PREDICTIONS]
            )

    with place.locked():
        # Someone may have edited the suite, or added to it, while the fits ran.
        place.refuse_unless_free()
        text, final = _appended(place, draft, derived)
        if final.meaning != case.meaning:
            raise IntakeError(f"{place.suite_file} changed meanwhile. Try again.")
        place.refuse_files_in_the_way(final)
        place.write(text, final, recording)
    return Receipt(place.root, final, recording, notes=notes, has_spread="metric" in derived)


def already_there(place: Place, draft: Draft) -> Receipt | None:
    """The case at `place` if it is this very model: a notebook's cells are run again and again."""
    if place.occupant() != place.case:
        return None
    (old,) = load_suite(place.folder, [place.case]).cases
    kept = old.tolerances
    new = rehearsed(place, draft, {"exact": kept.exact, "metric": kept.metric or 0})
    if (new.meaning, new.reference) != (old.meaning, old.reference):
        return None
    try:
        golden = Store(place.root).read(old)
    except GoldenError:
        return None
    if new.reference:
        again = family_of(new).recorder.replay(new, golden.horizon or 0)
        if compare(old, golden, again).first_departure:
            raise IntakeError(
                f"The case {old.id} already exists, and {new.reference} now gives another model. "
                f"To review the change: mlp-parity golden regen {old.id}, then golden diff."
            )
    if any(getattr(new.tolerances, key) != getattr(kept, key) for key in draft.tolerances):
        message = f"{old.id} keeps its tolerances: edit them in {place.suite_file}."
        warnings.warn(message, stacklevel=3)
    return Receipt(place.root, old, golden, is_new=False)


def rehearsed(place: Place, draft: Draft, derived: Mapping[str, float] = _NOT_YET_DERIVED) -> Case:
    """The case just as `check` would read it from the suite, even if its name is taken."""
    refuse_too_many_values(sum(array.size for array in draft.data.values()), "The data")
    name = uuid.uuid4().hex if place.occupant() else place.case
    case = replace(_appended(replace(place, case=name), draft, derived)[1], name=place.case)
    with as_intake_error(f"The reference cannot fit {case.id}: "):
        networks = [] if case.reference else whole_model(case).networks
    refuse_too_many_weights(networks)
    return case


def exact_tolerance(trace: Trace) -> float:
    is_single = any(array.dtype == np.float32 for array in trace.values())
    return FLOAT32_EXACT if is_single else Tolerances.exact


def _recorded(case: Case, is_stated: bool) -> tuple[Recording, float | None]:
    """The golden, and the exact tolerance that suits it; None if nothing in it is exact."""
    if case.reference and not is_stated:
        from mlp_parity.harness.families.function.recorder import record_tightest

        with as_intake_error(f"The reference cannot fit {case.id}: "):
            return record_tightest(case)
    with as_intake_error():
        recording = review.record(case)
    return recording, exact_tolerance(recording.trace)


def _appended(place: Place, draft: Draft, derived: Mapping[str, float]) -> tuple[bytes, Case]:
    """Return the new text of the suite, and the case as it is read back from there."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = replace(place, root=Path(scratch))
        copy.data_file.parent.mkdir(parents=True)
        try:
            copy.data_file.write_bytes(npz.to_bytes(to_arrays(draft.data)))
            text = draft.appended_to(place.suite_text(), place.case, derived)
            copy.suite_file.write_bytes(text)
            return text, load_suite(copy.folder, [place.case]).cases[0]
        except (HarnessError, ValueError, TypeError) as error:
            reason = str(error).removeprefix(f"{copy.suite_file}: ")
            raise IntakeError(f"Cannot add the case to {place.suite_file}: {reason}") from None
