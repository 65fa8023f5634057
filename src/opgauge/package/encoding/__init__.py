"""What the weight formats of `codecs/` are written in, and a weight that is stored in one.

A format only says where its fields lie and how their bits read as numbers. Packing, decoding, the
faults that diagnosis tries and the tables of the C header all follow from that.
"""
