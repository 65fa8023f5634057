import re
from importlib.resources import files
from pathlib import Path

from tests.support.prerequisites import missing

SETTINGS = """
khronos_validation.debug_action = VK_DBG_LAYER_ACTION_LOG_MSG
khronos_validation.log_filename = {log}
khronos_validation.report_flags = error,warn,perf,info
"""


def test_every_shader_runs_without_a_word_from_the_validation_layer(driver, run_python, tmp_path):
    log = tmp_path / "layer.log"
    (tmp_path / "vk_layer_settings.txt").write_text(SETTINGS.format(log=log))
    script = Path(__file__).with_name("every_shader.py").read_text()
    result = run_python(script, VK_LAYER_SETTINGS_PATH=str(tmp_path))
    if "validation needs the Khronos validation layer" in result.stderr:
        missing("vulkan-validationlayers")
    assert (result.returncode, result.stderr) == (0, "")

    shaders = (files("opgauge.vulkan") / "shaders").iterdir()
    assert {f"{part}.wgsl" for part in result.stdout.split()} == {path.name for path in shaders}

    # The layer's greeting proves that it loaded and that its messages end up in this file.
    messages = log.read_text()
    assert "Khronos Validation Layer Active" in messages
    assert re.findall(r"Validation (Error|Warning|Performance Warning)\b", messages) == [], messages


def test_asking_for_validation_without_the_layer_is_an_error(driver, run_python, tmp_path):
    script = "from opgauge import vulkan; vulkan.open_device(validation=True)"
    result = run_python(script, VK_LAYER_PATH=str(tmp_path))
    assert "MissingDependencyError" in result.stderr
    assert "install vulkan-validationlayers" in result.stderr
