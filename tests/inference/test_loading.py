"""What keeps a first answer quick. Nothing here is timed."""

import json

from tests import commands

PROGRAM = """
import json, os, sys
del os.environ["JAX_COMPILATION_CACHE_DIR"]
import rcore_jax
rcore_jax.Predictor(sys.argv[1])
import jax
print(json.dumps([jax.config.jax_compilation_cache_dir, list(sys.modules)]))
"""


def test_a_predictor_keeps_its_programs_at_home_and_imports_nothing_of_training(
    light_run, tmp_path
):
    printed = commands.python(PROGRAM, str(light_run), env={"HOME": str(tmp_path)})
    programs, modules = json.loads(printed)
    assert programs == str(tmp_path / ".cache/rcore-jax/programs")
    assert not {"grain", "orbax.checkpoint", "torch"} & set(modules)
