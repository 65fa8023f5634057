"""Writes a package's outputs as one safetensors file, with `golden` in place of a device's results.

Then: opgauge check packages --outputs outputs
"""

from pathlib import Path

from safetensors.numpy import save_file

from opgauge.package import Package

package = Package("packages/linear_float.ptn")
samples, outputs = package.sample_set("golden"), {}
for number in samples.samples_of["small_f32"]:
    for call in samples[number]:
        results = call.outputs  # yours: run call.method on call.inputs
        outputs.update(zip(call.output_keys, results, strict=True))  # "samples[3].calls[0].out[0]"
Path("outputs").mkdir(exist_ok=True)
save_file(outputs, f"outputs/{package.name}.safetensors")
