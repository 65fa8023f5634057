"""Spoiling a file in one place, as a quick stand-in for a fuzzer."""

WORDS = [b"\0", b"\1", b"\xff", b"\xff\xff\xff\x7f", b"-1", b"9", b"[", b'"', b"{}", b"null"]


def damaged(data, rng):
    at = rng.randrange(len(data))
    word = rng.choice([*WORDS, bytes([data[at] ^ 1 << rng.randrange(8)])])
    return data[:at] + word + data[at + rng.choice([len(word)] * 9 + [0, 7, len(data)]) :]
