from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from opgauge.checking.sharding import UNEVEN, digest, shard


def selection(sizes, dtypes=("f32", "f16", "bf16"), folder="here"):
    return {
        Path(folder, f"op{number}.ptn"): [f"case{n}_{d}" for n in range(size) for d in dtypes]
        for number, size in enumerate(sizes)
    }


def flat(selected):
    return sorted((path.stem, name) for path, names in selected.items() for name in names)


def split(selected, count):
    return [shard(selected, number, count) for number in range(1, count + 1)]


@settings(max_examples=40, deadline=None, database=None, derandomize=True)
@given(st.lists(st.integers(1, 12), min_size=1, max_size=8), st.integers(1, 12))
def test_every_method_is_in_one_shard_whatever_the_order_and_the_folder(sizes, count):
    selected = selection(sizes)
    shards = list(map(flat, split(selected, count)))
    assert sorted(method for own in shards for method in own) == flat(selected)
    assert sum(map(bool, shards)) == min(count, 3 * sum(sizes))
    elsewhere = {p: names[::-1] for p, names in reversed(selection(sizes, folder="there").items())}
    assert list(map(flat, split(elsewhere, count))) == shards
    assert digest(elsewhere) == digest(selected) != digest(selection([*sizes, 1]))


def test_packages_stay_whole_while_the_shards_are_even():
    selected = selection([93, 64, 46, 40, 38, 38, 32, 18, 16, 14, 13, 12, 9, 9])
    for count in (2, 3, 4):
        shards = split(selected, count)
        assert all(own[path] == selected[path] for own in shards for path in own)
        assert max(len(flat(own)) for own in shards) <= UNEVEN * len(flat(selected)) / count


def test_a_package_too_large_for_one_shard_is_split_between_its_dtypes():
    shards = split(selection([40, 3, 3, 3]), 3)
    assert [len(flat(own)) for own in shards] == [49, 49, 49]
    dtypes = [{name.split("_")[1] for name in own[Path("here/op0.ptn")]} for own in shards]
    assert sorted(map(list, dtypes)) == [["bf16"], ["f16"], ["f32"]]


def test_a_dtype_is_split_only_to_give_an_idle_shard_work():
    assert [len(flat(own)) for own in split(selection([40, 4], ["f32"]), 2)] == [40, 4]
    assert [len(flat(own)) for own in split(selection([40], ["f32"]), 2)] == [20, 20]
