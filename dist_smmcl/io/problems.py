"""Every problem with a job's input at once, before any compute is spent."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from dist_smmcl.errors import InputError
from dist_smmcl.io.collection import Collection, join, open_file
from dist_smmcl.io.opened import EdgeList, OpenedView
from dist_smmcl.io.seed_files import read_files
from dist_smmcl.io.seeds import merge, require_classes
from dist_smmcl.io.specs import Spec


def find_problems(
    specs: Sequence[str],
    graphs: Sequence[str],
    label_specs: Sequence[str],
    *,
    id_column: str = "",
    unlabelled: Sequence[str] = (),
    later_wins: bool = False,
) -> list[str]:
    """Return a message for the first fault of each view, and for each bad seed. This reads all the data."""
    problems: list[str] = []
    opened_views: list[OpenedView | EdgeList] = []
    for spec, is_graph in [*((spec, False) for spec in specs), *((spec, True) for spec in graphs)]:
        with _noting(problems):
            opened_views += open_file(spec, is_graph, id_column, label_specs).views
    for opened in opened_views:
        if isinstance(opened, OpenedView):
            with _noting(problems):
                for _ in opened.view.scan():
                    pass
    collection = _join_what_fits(opened_views, problems) if opened_views or not problems else None

    files, earlier = [], len(problems)
    for spec in label_specs:
        with _noting(problems):
            files += read_files([spec], collection.size if collection else None, id_column, unlabelled)
    if collection and files:
        are_all_read = len(problems) == earlier
        with _noting(problems):
            seeds = merge(files, collection.size, collection.ids, later_wins)
            problems += seeds.set_aside
            if are_all_read:
                require_classes(seeds, ", ".join(Spec.parse(spec).origin for spec in label_specs))
    else:
        problems += [message for file in files for message in file.bad]
    return list(dict.fromkeys(problems))


def _join_what_fits(opened_views: Sequence[OpenedView | EdgeList], problems: list[str]) -> Collection | None:
    """Join all the views; or, if that fails, add them one at a time, so that one misfit does not hide the next."""
    with _noting(problems):
        return join(opened_views)
    collection = None
    fitting: list[OpenedView | EdgeList] = []
    for opened in opened_views:
        with _noting(problems):
            collection = join([*fitting, opened])
            fitting.append(opened)
    return collection


@contextmanager
def _noting(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        problems.append(str(error))
