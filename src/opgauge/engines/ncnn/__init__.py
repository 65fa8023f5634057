"""ncnn. It has no batch axis and at most four others, so each op is a net of its own, and NumPy
reshapes and loops over samples between them.
"""
