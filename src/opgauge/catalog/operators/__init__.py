"""One file for each op. Each defines `OPS`.

An op's `cases()` lists its cases with their shapes, and the function that makes a case's data says
which fault it exposes. Some files hold what several ops share: `linear_probes.py`,
`static_probes.py` for static int8 and int16, and `block_probes.py` for weight formats.
`../norms.py` has the norms' cases.
"""
