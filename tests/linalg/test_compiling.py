import os
import subprocess
import sys


def test_kernels_run_where_no_folder_can_cache_them():
    # Numba is left only the folder that NUMBA_CACHE_DIR names, and it names none.
    environment = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": ""}
    script = (
        "import numpy, dist_smmcl.cli.commands; from dist_smmcl.linalg import grouping;"
        "print(grouping.group_by(numpy.array([1, 0]), 2)[0], grouping._counting_sort.stats.cache_path)"
    )
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True)
    assert done.stdout.strip() == "[1 0] None"
