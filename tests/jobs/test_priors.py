import re

import numpy as np
import pandas as pd
import pytest

from dist_smmcl import SMMCL, InputError
from dist_smmcl.cli import main
from tests.cases import accuracy, blobs, seeded, write_inputs, write_seeds

VIEWS, TRUTH = blobs(1400, 5, (20, 12), noise=1.2)
SOURCE, LABELS = [view[:600] for view in VIEWS], TRUTH[:600]
TARGET, TARGET_TRUTH = [1.5 * view[600:] + 2 for view in VIEWS], TRUTH[600:]
NONE = np.full(800, -1)


@pytest.mark.parametrize("settings", [{"method": "laplace"}, {"method": "lgc"}, {"preset": "paper"}], ids=str)
def test_a_method_that_cannot_overrule_priors_refuses_them(settings):
    for priors in {"X_source": SOURCE, "y_source": LABELS}, {"guesses": TARGET_TRUTH}:
        with pytest.raises(InputError, match="cannot use priors"):
            SMMCL(**settings).fit(TARGET, None, **priors)


def test_a_source_alone_labels_the_target_and_no_row_passes_for_a_seed():
    model = SMMCL().fit(TARGET, None, X_source=SOURCE, y_source=LABELS)
    frame = model.to_frame()
    assert accuracy(model.transduction_, TARGET_TRUTH, NONE) > 0.9
    assert (set(frame.status), frame["round"].min(), model.estimate_) == ({"inferred"}, 1, None)
    assert len(model.result_.suggest(5)) == 5


def test_real_seeds_keep_their_labels_and_can_add_a_class():
    names = np.array(["b", "c", "d", "e", "a", None], object)
    y = np.where(TARGET_TRUTH > 1, seeded(TARGET_TRUTH, 3), -1)
    model = SMMCL().fit(TARGET, names[y], X_source=SOURCE, y_source=names[np.where(LABELS < 4, LABELS, -1)])
    assert list(model.classes_) == ["a", "b", "c", "d", "e"]
    np.testing.assert_array_equal(model.to_frame().status == "seed", y >= 0)
    assert accuracy(model.transduction_, names[TARGET_TRUTH], y) > 0.85
    assert model.estimate_.rows == (y >= 0).sum()


def test_an_audit_scores_a_run_without_steering_it():
    audit = np.arange(100)
    y = np.where(np.arange(800) < 100, TARGET_TRUTH, -1)
    honest, lying = (
        SMMCL().fit(TARGET, each, audit=audit, X_source=SOURCE, y_source=LABELS) for each in (y, np.minimum(y, 0))
    )
    np.testing.assert_array_equal(honest.transduction_[100:], lying.transduction_[100:])
    assert honest.estimate_.accuracy.value > 0.85 > lying.estimate_.accuracy.value


def test_classes_that_are_named_differently_are_refused():
    with pytest.raises(InputError, match="no class in common"):
        SMMCL().fit(TARGET, seeded(TARGET_TRUTH, 1), X_source=SOURCE, y_source=LABELS.astype(str))


def test_the_command_takes_a_source_and_reuses_its_adaptation(tmp_path, capsys):
    (tmp_path / "old").mkdir()
    names = {"--view": "--source", "--labels": "--source-labels"}
    source = [names.get(option, option) for option in write_inputs(tmp_path / "old", SOURCE, LABELS)]
    y = seeded(TARGET_TRUTH, 1)
    target = write_inputs(tmp_path, TARGET, y)
    command = ["label", *source, "--store", str(tmp_path / "s.zarr"), "--out", str(tmp_path / "out.csv")]
    assert main([*command, *target[:-2]]) == main([*command, *target]) == 0
    assert re.search("Reused from the store: .*adaptation", capsys.readouterr().out)
    assert accuracy(pd.read_csv(tmp_path / "out.csv").label, TARGET_TRUTH, y) > 0.9
    write_seeds(target[-1], np.where(y < 2, y, -1))
    assert main(["label", *command[-4:], *target[-2:]]) == 0  # the store remembers what the source predicted
    assert accuracy(pd.read_csv(tmp_path / "out.csv").label, TARGET_TRUTH, y) > 0.9
    assert main([*command, *target[-2:]]) == 2
    assert "Give all rows as --view" in capsys.readouterr().err
