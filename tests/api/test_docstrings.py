import doctest
import inspect
import re
import shutil
from contextlib import ExitStack

import pytest
from distributed import Client

import dist_smmcl
from tests.cases import ROOT, local_cluster

PUBLIC = {name: getattr(dist_smmcl, name) for name in dist_smmcl.__all__}
PUBLIC = {name: each for name, each in PUBLIC.items() if not (inspect.isclass(each) and issubclass(each, Exception))}
NOT_BUILT_BY_USERS = "Result", "Recipe"


def callables():
    for name, each in PUBLIC.items():
        if name not in NOT_BUILT_BY_USERS:
            yield each
        for key, method in vars(each).items():
            if inspect.isfunction(method) and re.match(r"(?!_|set_|.*_table)", key):
                yield method


@pytest.mark.parametrize("function", list(callables()), ids=lambda each: each.__qualname__)
def test_every_parameter_is_documented_with_its_default(function):
    for name, parameter in inspect.signature(function).parameters.items():
        if name != "self":
            line = re.search(rf"^\**{name} : (.+)\n    \S", inspect.getdoc(function), re.MULTILINE)
            assert line, name
            if parameter.default is not parameter.empty:
                assert line[1].endswith("default=" + repr(parameter.default).replace("'", '"')), name


@pytest.mark.parametrize("name", sorted(PUBLIC.keys() - {"attach"}))
def test_the_example_runs(name, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "jobs", tmp_path / "jobs", ignore=shutil.ignore_patterns("*.zarr", "labels*"))
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), {}, name, None, 0)
    with ExitStack() as stack:
        if name == "submit":
            stack.enter_context(Client(stack.enter_context(local_cluster(1))))
        results = doctest.DocTestRunner().run(example)
    assert results.attempted and not results.failed
