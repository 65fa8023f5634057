"""LiteRT and TFLite Micro, which run the same models.

`translation` turns a method into a `graph`, with the functions in `ops/`. `runtimes` says which
graphs each runtime can run, and `writer` packs one into a .tflite file.
"""
